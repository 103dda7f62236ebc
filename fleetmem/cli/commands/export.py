"""Write an agent's memories as JSON Lines, with their dates, layers and chains."""

import sys
from pathlib import Path

import click

from fleetmem.cli.options import agent_argument, json_option, load_fleet
from fleetmem.cli.output import print_json, progress, show_event
from fleetmem.errors import BadInputError
from fleetmem.operations import export


@click.command("export")
@agent_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write this file, which only you can read, instead of standard output.",
)
@json_option
def command(agent: str, output: Path | None, as_json: bool) -> None:
    """Write AGENT's current memories, oldest first. `migrate --from jsonl` reads them back with no LLM call."""
    if as_json and output is None:
        raise BadInputError("--json prints a report on standard output, so the memories need --output FILE.")
    done = export.run(load_fleet(), agent, output or sys.stdout.buffer, show_event)
    progress(f"{agent}: {done.memories} memories, {done.chains} of them with a history")
    if done.undelivered:
        progress(
            f"{agent}: {done.undelivered} queued or parked writes are not in the bank, nor in this export. "
            f"See: fleetmem writes list --limit {done.host}"
        )
    if as_json:
        counts = {"memories": done.memories, "chains": done.chains, "undelivered": done.undelivered}
        print_json({"ok": True, "agent": agent, "file": str(output), **counts})
