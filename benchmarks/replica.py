"""What a replica on a real S3 server costs, and how far it lags.

Lag: five agents write ten times a second in all, for a minute, to Hy-Memory 2.0.6 with an instant model, so the node
also delivers as fast as it can. A watcher lists the bucket every 50 ms and reads each new segment. A write's lag runs
from its acknowledgement until the watcher has seen it. The baseline is a bare upload of 2 kB, and its listing.

Acknowledging: two nodes take turns without a pause while their model hangs. One has an encrypted replica.
"""

import contextlib
import gzip
import re
import statistics
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.figures import Figure, median_with_bounds
from benchmarks.gate import TEXT, in_turns
from fleetmem.demo import faults
from fleetmem.demo.gateway import ScriptedGateway
from tests.support.fleet import LocalFleet
from tests.support.s3 import is_level, running_s3
from tests.support.waiting import wait_until

AGENTS = ["ops", "main", "scout", "clerk", "cook"]


@contextlib.contextmanager
def fleet_with(folder, s3=None, **options):
    with ScriptedGateway() as gateway, LocalFleet(folder, gateway, hosts={"atlas": AGENTS}) as fleet:
        fleet.store = s3 and s3.give_to(fleet, **options)
        fleet.run("apply")
        if s3:
            fleet.wait_for(is_level, "the first snapshot to be in the replica")
        yield fleet


def _lag(fleet, seconds=60, rate=10):
    acknowledged, seen, read, over = {}, {}, set(), threading.Event()

    def watch():
        while not over.wait(0.05):
            names = {found["path"] for found in fleet.store.list("atlas/journal").collect()}
            for name in sorted(name for name in names - read if "/log-" in name):
                text = gzip.decompress(fleet.store.get(name).bytes().to_bytes()).decode()
                for write_id in re.findall(r'"write_id": "(\w+)"', text):
                    seen.setdefault(write_id, time.monotonic())
            read.update(names)

    watcher, started = threading.Thread(target=watch), time.monotonic()
    watcher.start()
    try:
        for number in range(seconds * rate):
            time.sleep(max(started + number / rate - time.monotonic(), 0))
            said = fleet.agent(AGENTS[number % 5]).say(f"The shelf{number} colour is red. " + TEXT[26:])
            acknowledged[said["request_id"]] = time.monotonic()
        wait_until(lambda: acknowledged.keys() <= seen.keys(), "the last write to be in the replica")
    finally:
        over.set()
        watcher.join()
    lags = [seen[write_id] - at for write_id, at in acknowledged.items()]
    (bare,) = in_turns(
        50, lambda n: (fleet.store.put(f"bare/{n}", TEXT.encode()), fleet.store.list("bare").collect())
    )
    tail = statistics.quantiles(lags, n=100)[98]
    result = (
        f"{tail:.2f} s at the 99th percentile, {statistics.median(lags):.2f} s median, {max(lags):.2f} s at most; "
        f"{statistics.median(bare):.0f} ms for a bare upload"
    )
    return Figure(f"lag, {len(lags)} writes at {rate} a second", result, "under 2 s", tail < 2)


def run(samples=2000):
    with tempfile.TemporaryDirectory() as scratch, running_s3(Path(scratch)) as s3:
        folder = Path(scratch, "fleets")
        with fleet_with(folder / "lag", s3) as fleet:
            yield _lag(fleet)
        with fleet_with(folder / "with", s3, encrypted=True) as ours, fleet_with(folder / "without") as plain:
            for fleet in (ours, plain):
                fleet.gateway.inject(faults.Hangs(), "extract")
            agents = [fleet.agent("ops") for fleet in (ours, plain)]
            with_it, without = in_turns(samples, *(lambda _, a=agent: a.say(TEXT) for agent in agents))
            ratio, low, high = median_with_bounds([a / b for a, b in zip(with_it, without, strict=True)])
            result = (
                f"{statistics.median(with_it):.2f} ms against {statistics.median(without):.2f} without: "
                f"{ratio:.2f} times ({low:.2f} to {high:.2f})"
            )
            yield Figure("acknowledging", result, "within 1.1 times", ratio <= 1.1)
            ours.wait_for(is_level, "the replica to be level")
            used, usual = (_peak_memory(fleet) for fleet in (ours, plain))
            yield Figure(
                "node memory at its peak",
                f"{used:.0f} MB; {usual:.0f} MB without",
                "under 100 MB",
                used < 100,
            )


def _peak_memory(fleet):
    status = Path(f"/proc/{fleet.report().node_pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6
