"""Restoring 1,000 writes from their effects, beside replaying them, and what the effects add to the journal.

Five agents write to Hy-Memory 2.0.6 in ultra mode. Each turn has 2 kB of words, drawn by Zipf's law, and two facts, of
which one soon replaces an earlier fact. The journal's growth is taken over 150 writes at 4,096 dimensions. The restores
are whole commands at 256, since at 4,096 the scripted embedder itself takes 33 ms a text. For the replay the model
takes 2 s an answer, and the five agents' writes go side by side.
"""

import contextlib
import itertools
import random
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.replica import AGENTS
from fleetmem.demo.gateway import ScriptedGateway
from tests.support.fleet import LocalFleet

DAYS, A_DAY = 14, 1000


def _write(fleet, count):
    draw = random.Random(0)
    words = ["".join(draw.choices("bdfgklmnprtvaiou", k=draw.randint(3, 9))) for _ in range(30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        talk = " ".join(draw.choices(words, cum_weights=weights, k=280))
        new, changed = " ".join(words[100 + 2 * number :][:2]), " ".join(words[number // 5 % 20 * 2 :][:2])
        fleet.agent(AGENTS[number % 5]).say(
            f"The {new} is v{number}. The {changed} is w{number}. Well, {talk}!"
        )
    return fleet.drain(timeout=1200)


def _timed_restore(fleet, *options):
    started = time.monotonic()
    process = fleet.start("restore", "atlas", "--yes", "--json", *options)
    process.wait(3000)
    return time.monotonic() - started, fleet.finish(process).json


@contextlib.contextmanager
def _fleet(dims):
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedGateway() as gateway,
        LocalFleet(Path(scratch), gateway, hosts={"atlas": AGENTS}) as fleet,
    ):
        fleet.inventory["sidecar"]["embedder"]["dims"] = dims
        fleet.run("apply")
        fleet.run("backup")
        yield fleet


def _growth(writes):
    with _fleet(4096) as fleet:
        empty = fleet.report().journal.size
        journal = _write(fleet, writes).journal
    each = (journal.size - empty) / writes
    yield Figure("journal's growth", f"{each / 1e3:.1f} kB a write; one vector alone would take 16.4 kB")
    needed = each * DAYS * A_DAY
    result = f"{needed / 2**20:.0f} MiB of {journal.size_limit / 2**20:.0f} MiB"
    yield Figure(f"{DAYS} days of {A_DAY:,} writes", result, "within the limit", needed < journal.size_limit)


def run(writes=1000):
    yield from _growth(150)
    with _fleet(256) as fleet:
        _write(fleet, writes)
        gateway, before = fleet.gateway, [fleet.agent(name).facts() for name in AGENTS]
        gateway.latency.update(extract=2, reconcile=2)
        gateway.forget_calls()
        exact, done = _timed_restore(fleet)
        assert done["exact"] == writes and before == [fleet.agent(name).facts() for name in AGENTS]
        embedded = sum(len(call.texts) for call in gateway.calls_to("embed"))
        yield Figure("exact restore", f"{exact:.0f} s, and {embedded:,} texts embedded")
        replay, done = _timed_restore(fleet, "--ask-model")
        assert (done["exact"], done["replayed"]) == (0, writes)
        waited = 2 * len([*gateway.calls_to("extract"), *gateway.calls_to("reconcile")]) / len(AGENTS)
        result = (
            f"{exact:.0f} s against {replay:.0f} s ({waited:.0f} in the model): {replay / exact:.1f} times"
        )
        yield Figure(f"restoring {writes:,} writes", result, "20 times faster", replay >= 20 * exact)
