"""Run a command with an agent's Hermes home and keys."""

import os
import signal
import sys

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import load_fleet
from fleetmem.cli.output import progress
from fleetmem.cli.settings import current_settings
from fleetmem.controller.profiles.agent_command import launch_for
from fleetmem.controller.state.grants import Grants


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("agent", shell_complete=complete_agents)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(agent: str, words: tuple[str, ...]) -> None:
    """Run a command on the agent's host, with its Hermes home and its keys in the environment.

    Input, output and the exit code are the command's own: fleetmem exec ops -- hermes -z "Hello"
    """
    words = words[1:] if words[:1] == ("--",) else words
    if not words:
        raise click.UsageError('Give a command, as in: fleetmem exec ops -- hermes -z "Hello"')
    fleet = load_fleet()
    grants = Grants(fleet.inventory, current_settings().state_folder)
    launch = launch_for(fleet, agent, words, grants, terminal=sys.stdin.isatty() and sys.stdout.isatty())
    if launch.warning:
        progress(launch.warning)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(launch.command[0], launch.command, launch.environment)
