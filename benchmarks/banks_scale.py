"""How `migrate --dry-run`, `export` and `repair embeddings` grow from 1,000 to 10,000 memories.

The bank is filled by `migrate` from an export, in pro mode, and grown between the rounds. Time is that of the whole
command. Memory is the peak resident size of the command and of the node, sampled every 20 ms; the runner, which holds
Chroma's index, is Hy-Memory's. The smaller bank is the baseline of the larger. Each export must hold every memory.
"""

import contextlib
import json
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from fleetmem.demo.gateway import ScriptedGateway
from tests.support.fleet import LocalFleet
from tests.support.waiting import free_port

FLAT = 1.2  # the most that memory may grow by, for ten times the memories


def measured(fleet, *arguments):
    node = psutil.Process(fleet.report().node_pid)
    peaks, started = [0, 0], time.perf_counter()
    errors = fleet.folder / "stderr"
    with (fleet.folder / "stdout").open("w") as stdout, errors.open("w") as stderr:
        process = fleet.start(*arguments, stdout=stdout, stderr=stderr)
        command = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peaks = [
                    max(peak, p.memory_info().rss) for peak, p in zip(peaks, (command, node), strict=True)
                ]
            time.sleep(0.02)
    assert process.returncode == 0, errors.read_text()[-3000:]
    return time.perf_counter() - started, *(peak / 2**20 for peak in peaks)


def round_of(fleet, size):
    source = fleet.folder / "memories.jsonl"
    with source.open("w") as file:
        for n in range(size):
            line = {"content": f"The shelf{n} label is box{n}.", "created_at": 1.7e9 + n, "layer": "l2_fact"}
            print(json.dumps(line), file=file)
    migrate = ("migrate", source, "--from", "jsonl", "--agent", "ops")
    fleet.run(*migrate)
    fleet.inventory["sidecar"]["embedder"]["model"] = f"embedder-{size}"
    costs = {"repair embeddings": measured(fleet, "repair", "embeddings", "atlas", "--yes")}
    costs["export"] = measured(fleet, "export", "ops")
    assert len((fleet.folder / "stdout").read_text().splitlines()) == size
    return costs | {"migrate --dry-run": measured(fleet, *migrate, "--dry-run")}


def run(sizes=(1000, 10_000)):
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedGateway(port=free_port()) as gateway,
        LocalFleet(Path(folder), gateway, hosts={"atlas": ["ops"]}, mode="pro") as fleet,
    ):
        fleet.run("apply")
        small, large = (round_of(fleet, size) for size in sizes)
    growth = sizes[1] / sizes[0]
    measures = (
        ("time", "s", growth),
        ("the command's memory", "MiB", FLAT),
        ("the node's memory", "MiB", FLAT),
    )
    for name in small:
        for (what, unit, most), before, after in zip(measures, small[name], large[name], strict=True):
            yield Figure(
                f"{name}, {sizes[0]:,} to {sizes[1]:,}: {what}",
                f"{before:.1f} to {after:.1f} {unit}: {after / before:.2f} times",
                f"at most {most:g} times",
                after <= most * before,
            )
