"""`memory list`, `show` and `search --words` at 100,000 memories, beside the same at 1,000.

The banks are those of `recall_by_words`. Each figure is of the whole command, with its start-up, and then of the
node's answer alone. The two sizes take turns.
"""

import contextlib
import tempfile
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.gate import medians
from benchmarks.recall_by_words import fill, generated_facts
from fleetmem.protocol.memories import ListMemories, SearchMemories, ShowMemory
from tests.support.fleet import running_fleet


def _jobs(fleet, facts):
    """By name: a command, and the request that it makes."""
    link, listing = fleet.link(), ListMemories(agents=("ops",), limit=500)
    ids = [memory.id for memory in link.call(listing).memories]

    def query(number):
        return " ".join(facts[number].split()[:8])

    def search(number):
        assert facts[number] in fleet.run("memory", "search", "ops", query(number), "--words").out

    return {
        "list": (lambda _: fleet.run("memory", "list", "ops"), lambda _: link.call(listing)),
        "show": (
            lambda n: fleet.run("memory", "show", ids[n][:13]),
            lambda n: link.call(ShowMemory(id=ids[n])),
        ),
        "search --words": (
            search,
            lambda n: link.call(SearchMemories(agents=("ops",), query=query(n), by_words=True)),
        ),
    }


def run(small=1_000, large=100_000, turns=15):
    facts = generated_facts(large)
    with contextlib.ExitStack() as stack:
        folder, jobs = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for size in (large, small):
            fleet = stack.enter_context(
                running_fleet(folder / str(size), mode="pro", hosts={"atlas": ["ops"]})
            )
            fill(fleet, facts[:size])
            jobs.append(_jobs(fleet, facts))
        for name in jobs[0]:
            commands, requests = zip(jobs[0][name], jobs[1][name], strict=True)
            many, few = medians(turns, *commands)
            result = f"{many:.0f} ms; {few:.0f} ms at {small:,}"
            yield Figure(f"memory {name}, {large:,}", result, "within twice", many <= 2 * few)
            yield Figure("the node's part", "{:.1f} ms; {:.1f} ms".format(*medians(turns, *requests)))
