"""Write an agent's memories as JSON Lines, with their dates, layers and chains."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import load_fleet
from fleetmem.cli.options import json_option
from fleetmem.cli.output import print_json, progress
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.migrate.agent_bank import AgentBank
from fleetmem.migrate.export import Line, lines_of


@click.command("export")
@click.argument("agent", shell_complete=complete_agents)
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
    bank = AgentBank(load_fleet(), agent)
    progress(f"{agent}: reading its bank on {bank.link.host.name}")
    lines = lines_of(bank.rows())
    counts = _save(lines, output) if output else _write(lines, sys.stdout.buffer)
    progress(f"{agent}: {counts['memories']} memories, {counts['chains']} of them with a history")
    if bank.undelivered:
        progress(
            f"{agent}: {bank.undelivered} queued or parked writes are not in the bank, nor in this export. "
            f"See: fleetmem writes list --limit {bank.link.host.name}"
        )
    if as_json:
        report = {"ok": True, "agent": agent, "file": str(output)}
        print_json(
            report | {key: counts[key] for key in ("memories", "chains")} | {"undelivered": bank.undelivered}
        )


def _write(lines: Iterable[Line], stream: BinaryIO) -> Counter[str]:
    counts = Counter[str]()
    for line in lines:
        stream.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
        counts.update(memories=1, chains=int("history" in line))
    stream.flush()
    return counts


def _save(lines: Iterable[Line], path: Path) -> Counter[str]:
    """The file appears only when it is whole, and has been read back."""
    if path.exists() and not path.is_file():
        raise BadInputError(
            f"{path} is not a regular file. Leave --output out, and redirect standard output."
        )
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "w+b") as file:
            counts = _write(lines, file)
            os.fsync(file.fileno())
            file.seek(0)
            if sum("content" in json.loads(line) for line in file) != counts["memories"]:
                raise FleetmemError(f"{path} does not hold all that was written to it.")
        durable.rename(partial, path)
    except OSError as error:
        raise FleetmemError(f"cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
    return counts
