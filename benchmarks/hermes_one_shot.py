"""The time of a whole `hermes -z`, when the model takes 15 s to extract a write.

The real Hermes runs with one profile in three ways: through the gate with that model, against a stock sidecar with
the same model, and through the gate with a model that takes no time. All three start by `fleetmem exec`, in turns,
after a run that warms Hermes's caches. Each figure is a median, and every fact is looked for in its bank afterwards.
Hermes's start varies from run to run, so a difference of under a tenth of the write's time counts as no wait.
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure
from tests.support.hermes import hermes_fleet
from tests.support.stock import StockSidecar

WRITE_SECONDS = 15.0


def run(rounds=3):
    times = {"instant": [], "gate": [], "stock": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        hermes_fleet(Path(folder, "fleet"), hosts={"atlas": ["ops"]}) as fleet,
        StockSidecar("2.0.6", Path(folder, "stock"), fleet.gateway.url) as stock,
    ):
        fleet.gateway.keys = None
        fleet.run("apply")
        fleet.tell("ops", "Hello")
        env = fleet.home("ops") / ".env"
        wired = env.read_text()
        for number in range(rounds):
            for way, taken in times.items():
                fleet.drain()
                fleet.gateway.latency = {} if way == "instant" else {"extract": WRITE_SECONDS}
                env.write_text(wired + (f"HY_MEMORY_SERVER_URL={stock.url}\n" if way == "stock" else ""))
                started = time.monotonic()
                fleet.tell("ops", f"The {way} number {number} is ready.")
                taken.append(time.monotonic() - started)
        stored = len(fleet.agent("ops").facts()) + len(stock.facts("sam-ops", "ops"))
    instant, gate, baseline = (statistics.median(taken) for taken in times.values())
    yield Figure("hermes -z", f"{gate:.1f} s through the gate; {baseline:.1f} s against stock")
    result = f"{gate - instant:.1f} s; against stock, {baseline - instant:.1f} s"
    yield Figure("of which waiting for the write", result, "none", gate - instant < WRITE_SECONDS / 10)
    yield Figure("facts stored", str(stored), str(len(times) * rounds), stored == len(times) * rounds)
