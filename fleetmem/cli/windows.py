"""Prints how windows ended."""

from collections.abc import Mapping
from typing import Any, NoReturn

from fleetmem.cli.fleet import finish
from fleetmem.cli.output import iso_time, print_json, say
from fleetmem.errors import FleetmemError
from fleetmem.protocol.windows import Outcome, WindowRecord

Results = Mapping[str, WindowRecord | FleetmemError]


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


def print_windows(results: Results) -> None:
    for host, record in results.items():
        if isinstance(record, FleetmemError):
            continue
        took = f"in {(record.ended or record.started) - record.started:.0f} s"
        snapshot = f"snapshot {record.snapshot}" if record.snapshot else "no snapshot"
        say(f"{host}: {record.outcome} {took}, {snapshot}" + (f": {record.reason}" if record.reason else ""))
        for agent in record.agents:
            counts = f"{agent.facts} facts, {agent.clusters} clusters, {agent.schemas} new schemas"
            say(f"  {agent.agent}: {agent.outcome}, {agent.reason or counts}")


def conclude(results: Results, as_json: bool) -> NoReturn:
    records = [result for result in results.values() if isinstance(result, WindowRecord)]
    failed = not all(record.ok for record in records)
    if as_json:
        ok = not failed and len(records) == len(results)
        print_json({"ok": ok, "windows": [window_json(host, result) for host, result in results.items()]})
    else:
        print_windows(results)
    finish(results, failed=failed)
