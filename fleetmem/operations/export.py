"""Write an agent's memories as JSON Lines, with their dates, layers and chains."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.migrate.agent_bank import AgentBank
from fleetmem.migrate.export import Line, lines_of
from fleetmem.operations.events import Listener, ProgressLine
from fleetmem.operations.fleet import OpenFleet


@dataclass(frozen=True)
class ExportResult:
    host: str
    memories: int
    chains: int  # memories with a history
    undelivered: int  # queued or parked writes, which are not in the export


def run(fleet: OpenFleet, agent: str, to: Path | BinaryIO, listener: Listener) -> ExportResult:
    bank = AgentBank(fleet, agent)
    listener(ProgressLine(f"{agent}: reading its bank on {bank.link.host.name}"))
    lines = lines_of(bank.rows())
    counts = _save(lines, to) if isinstance(to, Path) else _write(lines, to)
    return ExportResult(bank.link.host.name, counts["memories"], counts["chains"], bank.undelivered)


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
