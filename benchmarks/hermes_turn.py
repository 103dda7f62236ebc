"""The time of a turn in the real Hermes 0.19.0, with the provider `fleetmem` and with plugin 0.2.8.

Two agents of one host, one on each provider, have the same 20 facts. A turn is a whole `hermes -z`, which loads the
provider, recalls, talks with an instant model and writes. They take turns, after one run each that warms Hermes's
caches, and the node is idle when each begins. Which goes first alternates. "No longer" is missed if the median of the
ratios within a round is above 1 with 95% confidence. Every fact is looked for in its bank afterwards.
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, median_with_bounds
from fleetmem.demo.sentences import topic_facts
from tests.support.hermes import hermes_fleet


def run(rounds=20):
    times = {"own": [], "plugin": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        hermes_fleet(Path(folder, "fleet"), hosts={"atlas": list(times)}) as fleet,
    ):
        fleet.inventory["profiles"]["own"] = fleet.profile | {"provider": "fleetmem"}
        fleet.inventory["agents"]["own"]["profile"] = "own"
        fleet.run("apply")
        for agent in times:
            for topic in ("boiler", "garden", "piano", "kayak"):
                fleet.tell(agent, " ".join(topic_facts(topic, 5)))
        told = [f"The boiler part {number} is ready." for number in range(rounds)]
        for number, fact in enumerate(told):
            for agent in sorted(times, reverse=bool(number % 2)):
                fleet.drain()
                started = time.monotonic()
                fleet.tell(agent, fact)
                times[agent].append(time.monotonic() - started)
        fleet.drain()
        stored = sum(
            fact in facts for facts in (fleet.agent(name).facts() for name in times) for fact in told
        )
    own, plugin = map(statistics.median, times.values())
    ratio, low, high = median_with_bounds(
        [ours / theirs for ours, theirs in zip(*times.values(), strict=True)]
    )
    result = f"{own:.2f} s; {plugin:.2f} s with the plugin; ratio {ratio:.2f} ({low:.2f} to {high:.2f})"
    yield Figure("a turn with the provider fleetmem", result, "no longer", low <= 1)
    yield Figure("facts stored", str(stored), str(2 * rounds), stored == 2 * rounds)
