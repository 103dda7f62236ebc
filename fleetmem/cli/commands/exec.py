"""Run a command with an agent's Hermes home and keys."""

import sys

import click

from fleetmem.cli.options import agent_argument, load_fleet
from fleetmem.cli.output import progress
from fleetmem.operations import exec as exec_operation


@click.command("exec", context_settings={"allow_interspersed_args": False})
@agent_argument
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(agent: str, words: tuple[str, ...]) -> None:
    """Run a command on the agent's host, with its Hermes home and its keys in the environment.

    Input, output and the exit code are the command's own: fleetmem exec ops -- hermes -z "Hello"
    """
    words = words[1:] if words[:1] == ("--",) else words
    if not words:
        raise click.UsageError('Give a command, as in: fleetmem exec ops -- hermes -z "Hello"')
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    process = exec_operation.plan(load_fleet(), agent, words, terminal=terminal)
    if process.warning:
        progress(process.warning)
    exec_operation.run(process)
