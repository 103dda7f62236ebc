"""A search by words in a bank of 100,000 memories, beside a vector search in one of 1,000.

Each bank has one agent, on Hy-Memory 2.0.6 in pro mode. Its rows are copies of one real fact, each with ten words drawn
by Zipf's law from 30,000. A query is six words of a stored fact. Both kinds of search go through a gate, in turns.
The large bank's gateway is stopped, so its time includes the runner's failure to embed the query.
"""

import contextlib
import itertools
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.gate import medians
from fleetmem.host.layout import BankFiles, Layout
from tests.support.fleet import DIMS, running_fleet
from tests.support.tools import hy_python

_FILL = """
import json, sys, uuid, chromadb
from fleetmem.demo.embedding import embed
(collection,) = [c for c in chromadb.PersistentClient(sys.argv[1]).list_collections() if c.count()]
model = collection.get(where={"layer": "l2_fact"})["metadatas"][0]
facts = json.load(sys.stdin)
for start in range(0, len(facts), 2000):
    texts = facts[start : start + 2000]
    ids = [str(uuid.uuid4()) for _ in texts]
    rows = [model | {"node_id": key, "content": text} for key, text in zip(ids, texts)]
    collection.add(ids, [embed(text, int(sys.argv[2]), "scripted-embedder") for text in texts], rows, texts)
"""


def generated_facts(count):
    draw = random.Random(0)
    words = ["".join(draw.choices("bdfgklmnprtvaiou", k=7)) for _ in range(30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [f"The user {' '.join(draw.choices(words, cum_weights=weights, k=10))}" for _ in range(count)]


def fill(fleet, facts):
    """Returns the seconds from the start of `apply` until the catalog holds them all."""
    fleet.agent("ops").store("The kettle colour is red.")
    fleet.run("down")
    command = [hy_python("2.0.6"), "-c", _FILL, BankFiles(fleet.data_dir()).chroma.parent, str(DIMS)]
    env = {
        "HOME": fleet.env["HOME"],
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "ANONYMIZED_TELEMETRY": "0",
    }
    subprocess.run(command, input=json.dumps(facts), text=True, env=env, check=True)
    started = time.monotonic()
    fleet.run("apply")
    fleet.wait_for(lambda report: report.catalog.memories == len(facts) + 1, "the catalog", timeout=600)
    return time.monotonic() - started


def run(small=1_000, large=100_000, searches=200):
    facts = generated_facts(large)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        usual, dark = (
            stack.enter_context(running_fleet(folder / name, mode="pro", hosts={"atlas": ["ops"]}))
            for name in "ab"
        )
        brief, seconds = fill(usual, facts[:small]), fill(dark, facts)
        size = Layout(dark.root()).catalog.stat().st_size / 1e6
        yield Figure(
            f"apply and fill, {large:,}", f"{seconds:.0f} s and {size:.0f} MB; {brief:.0f} s for {small:,}"
        )
        dark.gateway.stop()
        found = []

        def ask(fleet, fact):
            return fleet.agent("ops").search(" ".join(fact.split()[:8]))

        def by_words(number):
            reply = ask(dark, fact := facts[number * (large // searches)])
            found.append(reply["degraded"] and fact in str(reply["memories"]))

        def by_vector(number):
            assert "degraded" not in ask(usual, facts[number % small])

        words, vectors = medians(searches, by_words, by_vector)
        result = f"{words:.1f} ms; {vectors:.1f} ms by vector at {small:,}"
        yield Figure(f"search by words, {large:,}", result, "no slower", words <= vectors)
        yield Figure("its fact is among the hits", f"{sum(found)} of {len(found)}", "all", all(found))
        memory = psutil.Process(dark.report().node_pid).memory_info().rss / 1e6
        yield Figure(f"node memory, {large:,}", f"{memory:.0f} MB", "under 100 MB", memory < 100)
