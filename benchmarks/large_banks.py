"""The time and the memory of each job, as one bank grows from 10,000 to 20,000 and then to 100,000 memories.

The bank is on Hy-Memory 2.0.6 in ultra mode, with embedded Chroma and 256 dimensions. It is filled by `migrate`, with
facts of eight words drawn evenly from 30,000, and a cluster of four in every thousand. A write and a search are medians
of 15 through the gate, and the rest are whole commands. The import's time is for each thousand new facts. Memory is
sampled every 50 ms: the largest runner, and the sum of the command, the node and all its runners. The smallest bank is
the baseline of the largest.
"""

import contextlib
import json
import random
import statistics
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.figures import Figure
from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from tests.support.fleet import LocalFleet
from tests.support.stores import server_for, use_store
from tests.support.waiting import free_port

RUNNER_LIMIT = 10**9 / 2**20


class Cost(NamedTuple):
    seconds: float
    runner: float  # MiB
    together: float

    def __str__(self):
        return f"{self.seconds:.3g} s; {self.runner:,.0f} MiB in a runner, {self.together:,.0f} in all"


def facts_between(start, end):
    draw = random.Random(0)
    words = ["".join(draw.choices("bdfgklmnprtvaiou", k=7)) for _ in range(30_000)]
    draw.seed(start)
    for n in range(start, end):
        yield (
            topic_facts(f"hobby{n // 1000}", 4)[n % 1000]
            if n % 1000 < 4
            else " ".join(draw.choices(words, k=8))
        )


def measured(fleet, job, turns=1):
    """`job` returns its process, if it has one."""
    node, peaks, over, commands = psutil.Process(fleet.report().node_pid), [0, 0], threading.Event(), []

    def sizes(processes):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                yield process.memory_info().rss / 2**20

    def sample():
        while not over.wait(0.05):
            runners = list(sizes(node.children()))
            peaks[:] = max([peaks[0], *runners]), max(peaks[1], sum([*runners, *sizes([node, *commands])]))

    (sampler := threading.Thread(target=sample)).start()
    took = []
    try:
        for turn in range(turns):
            started = time.perf_counter()
            if process := job(turn):
                commands.append(psutil.Process(process.pid))
                _, errors = process.communicate()
                assert process.returncode == 0, errors[-3000:]
            took.append(time.perf_counter() - started)
    finally:
        over.set()
        sampler.join()
    return Cost(statistics.median(took), *peaks)


def round_of(fleet, start, end):
    ops, facts, source = fleet.agent("ops"), list(facts_between(start, end)), fleet.folder / "memories.jsonl"
    lines = (
        {"content": fact, "created_at": 1.7e9 + n, "layer": "l2_fact"} for n, fact in enumerate(facts, start)
    )
    source.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def command(*arguments):
        return measured(fleet, lambda _: fleet.start(*arguments))

    def write(turn):
        ops.store(f"The shelf{end} label{turn} is box{turn}.")

    def search(turn):
        assert facts[-1 - turn] in ops.recall(facts[-1 - turn])

    imported = command("migrate", source, "--from", "jsonl", "--agent", "ops")
    fleet.gateway.calls.clear()
    return {
        "import": imported._replace(seconds=imported.seconds * 1000 / len(facts)),
        "write": measured(fleet, write, 15),
        "search": measured(fleet, search, 15),
        "digest": command("digest"),
        "backup": command("backup"),
        "restore": command("restore", "atlas", "--yes"),
    }


@contextlib.contextmanager
def fleet_on(store):
    with (
        tempfile.TemporaryDirectory() as folder,
        server_for(store, Path(folder, "server")) as server,
        ScriptedGateway(port=free_port()) as gateway,
        LocalFleet(Path(folder, "fleet"), gateway, hosts={"atlas": ["ops"]}) as fleet,
    ):
        use_store(fleet, store, server)
        fleet.run("apply")
        yield fleet


def run(sizes=(10_000, 20_000, 100_000)):
    rounds = []
    with fleet_on("chroma") as fleet:
        for start, end in zip((0, *sizes), sizes, strict=False):
            rounds.append(round_of(fleet, start, end))
            yield from (Figure(f"{job}, {end:,}", str(cost)) for job, cost in rounds[-1].items())
            if len(rounds) == 2:
                peak = max(rounds[-1][job].runner for job in ("import", "digest"))
                measure = f"the runner through an import and a digest, {end:,}"
                yield Figure(measure, f"{peak:,.0f} MiB", "under 1 GB", peak < RUNNER_LIMIT)
    for job, small in rounds[0].items():
        # An import's time is that of a thousand facts, so it should not grow at all.
        large, growth = rounds[-1][job], sizes[-1] / sizes[0]
        times = (
            large.seconds / small.seconds * (growth if job == "import" else 1),
            large.together / small.together,
        )
        result = "time {:.1f} times, memory {:.1f} times".format(*times)
        yield Figure(
            f"{job}, {sizes[0]:,} to {sizes[-1]:,}", result, f"at most {growth:g} times", max(times) <= growth
        )
