"""The jobs of `large_banks` on each vector store, at 10,000 memories. Embedded Chroma is the baseline.

A server runs on the same machine, and its own memory is not counted.
"""

from benchmarks.figures import Figure
from benchmarks.large_banks import fleet_on, round_of
from tests.support.stores import STORES


def run(size=10_000, stores=STORES):
    for store in stores:
        with fleet_on(store) as fleet:
            yield from (
                Figure(f"{job}, {store}", str(cost)) for job, cost in round_of(fleet, 0, size).items()
            )
