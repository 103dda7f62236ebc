"""Prints how windows ended."""

from collections.abc import Mapping
from typing import Any, NoReturn

from fleetmem.cli.output import finish, iso_time, print_json, say
from fleetmem.errors import FleetmemError
from fleetmem.operations.fleet import errors_in, successes_in
from fleetmem.protocol.windows import Outcome, WindowRecord


def window_json(host: str, result: WindowRecord | FleetmemError) -> dict[str, Any]:
    if isinstance(result, FleetmemError):
        return {
            "host": host,
            "outcome": Outcome.FAILED,
            "reason": str(result),
            "started": None,
            "ended": None,
            "agents": [],
        }
    shown = result.model_dump(mode="json", include={"outcome", "reason", "snapshot", "agents"})
    return {"host": host, "started": iso_time(result.started), "ended": iso_time(result.ended), **shown}


def print_windows(records: Mapping[str, WindowRecord]) -> None:
    for host, record in records.items():
        took = f"in {(record.ended or record.started) - record.started:.0f} s"
        snapshot = f"snapshot {record.snapshot}" if record.snapshot else "no snapshot"
        say(f"{host}: {record.outcome} {took}, {snapshot}" + (f": {record.reason}" if record.reason else ""))
        for agent in record.agents:
            counts = f"{agent.facts} facts, {agent.clusters} clusters, {agent.schemas} new schemas"
            say(f"  {agent.agent}: {agent.outcome}, {agent.reason or counts}")


def conclude(results: Mapping[str, WindowRecord | FleetmemError], as_json: bool) -> NoReturn:
    records, errors = successes_in(results), errors_in(results)
    failed = not all(record.ok for record in records.values())
    if as_json:
        windows = [window_json(host, result) for host, result in results.items()]
        print_json({"ok": not failed and not errors, "windows": windows})
    else:
        print_windows(records)
    finish(errors, failed=failed)
