"""Test recall with a suite of real questions. It writes nothing."""

from collections.abc import Sequence
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.operations.fleet import OpenFleet
from fleetmem.probe.ask import ProbeResult as ProbeResult
from fleetmem.probe.ask import run_probes
from fleetmem.probe.suite import load_suite


def run(fleet: OpenFleet, limit: Sequence[str], suite: Path) -> list[ProbeResult]:
    results = run_probes(fleet, load_suite(suite, fleet.inventory), fleet.inventory.select(limit))
    if not results:
        raise BadInputError(f"{suite} has no question for an agent on these hosts. Widen --limit.")
    return results
