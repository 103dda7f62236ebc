"""What agents notice of a digest: fleetmem's window, beside a script that stops, digests and starts.

Both get a copy of one bank: 2,000 facts at 4,096 dimensions, in 20 users of 100 facts, written by the stock
SDK (see window_bank.py).
One user has a cluster to digest, and the model takes 20 s over it. Meanwhile that user writes and searches
once a second, each request in its own thread, with no retry and the Hermes plugin's 5 s limit on a search.
The gap is the longest time between two full answers, so it is never under a second.
"""

import http.client
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import Figure
from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from tests.support.fleet import LocalFleet, request
from tests.support.stock import StockSidecar
from tests.support.tools import HY_VERSIONS
from tests.support.waiting import wait_until

DIMS, FACTS, DIGEST_SECONDS = 4096, 2000, 20
SCOPE = {"user_id": "sam-ops", "agent_id": "ops"}


class Traffic:
    def __init__(self, port):
        self.port = port
        self.answered, self.writes, self.searches = [], [], []

    def during(self, action):
        over = threading.Event()
        with ThreadPoolExecutor(200) as pool:
            ticker = pool.submit(self._tick, pool, over)
            try:
                self._for_at_least(2)
                action()
                self._for_at_least(3)
            finally:
                over.set()
            ticker.result()
        return self

    def _for_at_least(self, seconds):
        """And until a search is answered, so that a gap always has two ends."""
        since = time.monotonic()
        time.sleep(seconds)
        wait_until(lambda: max(self.answered, default=0) > since, "a full answer")

    def _tick(self, pool, over):
        for number in itertools.count():
            if over.wait(1):
                return
            pool.submit(self._search, number)
            pool.submit(self._write, number)

    def _post(self, route, body, timeout):
        try:
            return request(self.port, "POST", f"/api/v1/{route}", body, timeout=timeout).json
        except (OSError, http.client.HTTPException):
            return {}

    def _write(self, number):
        self.writes.append(
            bool(self._post("add", {"text": f"Errand{number} is done.", **SCOPE}, 120).get("success"))
        )

    def _search(self, number):
        reply = self._post("search", {"query": f"garden budget {number}", "agent_ids": ["ops"], **SCOPE}, 5)
        self.searches.append("modest" in str(reply) and not reply.get("degraded"))
        if self.searches[-1]:
            self.answered.append(time.monotonic())

    @property
    def gap(self):
        return max(later - earlier for earlier, later in itertools.pairwise(sorted(self.answered)))

    @property
    def failures(self):
        writes, searches = (f"{done.count(False)} of {len(done)}" for done in (self.writes, self.searches))
        return f"{writes} writes, {searches} searches"


def _filled_sidecar(version, folder, gateway, facts):
    """Unrelated facts, which need no reconciling and form no cluster; and one cluster."""
    sidecar = StockSidecar(version, folder / "stock", gateway.url, {"MEMORY_EMBEDDING_DIMS": str(DIMS)})
    batches = [
        {"contents": [f"Thing{batch}x{n} is value{batch}y{n}." for n in range(20)]}
        | (SCOPE if batch < 5 else {"user_id": f"other{batch // 5}", "agent_id": "a"})
        for batch in range(facts // 20)
    ]
    (folder / "facts.json").write_text(json.dumps(batches))
    paths = os.pathsep.join([sidecar.env["PYTHONPATH"], str(Path(__file__).parents[1])])
    fill = [sidecar.python, "-m", "benchmarks.window_bank", folder / "facts.json"]
    env = sidecar.env | {"PYTHONPATH": paths}
    done = subprocess.run(fill, env=env, cwd=sidecar.home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    with sidecar:
        # As a conversation: the stock 2.x digest goes round and round on a cluster that came without one.
        sidecar.post("add", {"text": " ".join(topic_facts("garden", 6)), **SCOPE})
    return sidecar


def _compare(sidecar, gateway):
    version, folder = sidecar.version, sidecar.home.parent
    shutil.copytree(sidecar.data_dir, folder / "bank")
    gateway.latency["digest"] = DIGEST_SECONDS

    def script():
        sidecar.stop()
        sidecar.digest(*SCOPE.values())
        sidecar.start()

    with sidecar:
        sidecar.search("warm up", *SCOPE.values())
        scripted = Traffic(sidecar.port).during(script)
    with LocalFleet(folder / "fleet", gateway, version, {"atlas": ["ops"]}) as fleet:
        fleet.inventory["sidecar"]["embedder"]["dims"] = DIMS
        fleet.inventory["hosts"]["atlas"]["data_dir"] = str(folder / "bank")
        fleet.run("apply", expect=None)  # it reports the other users' memories, which no agent has
        fleet.drain()
        ours = Traffic(fleet.port()).during(lambda: fleet.run("digest"))
        fleet.drain()
        size = subprocess.check_output(["du", "-sm", folder / "bank/data"], text=True).split()[0]
        stored = sum(fact.startswith("Errand") for fact in fleet.agent("ops").facts())
    lost = ours.writes.count(False) + ours.searches.count(False)
    yield Figure(
        f"{version}, {size} MiB: the script", f"{scripted.failures} failed; gap {scripted.gap:.2f} s"
    )
    result = f"{ours.failures}; {stored} writes stored"
    yield Figure(f"{version}: failed or degraded", result, "none", not lost and stored == len(ours.writes))
    share = ours.gap / scripted.gap
    result = f"{ours.gap:.2f} s: {share:.1%} of the script's"
    yield Figure(f"{version}: longest gap in recall", result, "at most 10%", share <= 0.1)


def run(facts=FACTS, versions=HY_VERSIONS):
    with tempfile.TemporaryDirectory() as name, ScriptedGateway() as gateway:
        with ThreadPoolExecutor() as pool:
            filled = [pool.submit(_filled_sidecar, v, Path(name, v), gateway, facts) for v in versions]
        for sidecar in filled:
            yield from _compare(sidecar.result(), gateway)
