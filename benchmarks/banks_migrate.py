"""`migrate` against posting the same entries one by one to the stock server's `add`.

217 entries, oldest first: 145 facts in 29 topics, 36 near-duplicates and 36 contradictions, in a seeded order.
Every LLM call takes 0.1 s and an embedding no time, which is harder on `migrate` than a real model's seconds.
The time of `migrate` is that of the whole command. Both sides run Hy-Memory 2.0.6 in ultra mode.
"""

import json
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.figures import Figure
from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from fleetmem.demo.sentences import parse_fact
from tests.support.fleet import LocalFleet
from tests.support.stock import StockSidecar
from tests.support.waiting import free_port


def entries(count):
    chance, third = random.Random(7), count // 3
    facts = [fact for n in range(count) for fact in topic_facts(f"topic{n}", 5)][: count - third]
    picked = chance.sample(facts, third)
    repeats = [fact.replace("The ", "A ") for fact in picked[: third // 2]]
    rivals = [f"{fact.partition(' is ')[0]} is changed." for fact in picked[third // 2 :]]
    texts = chance.sample(facts + repeats + rivals, count)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    return [
        {"content": text, "created_at": (start + timedelta(days=n)).isoformat()}
        for n, text in enumerate(texts)
    ]


def measured(gateway, action):
    gateway.forget_calls()
    started = time.perf_counter()
    action()
    embeddings = len(gateway.calls_to("embed"))
    return len(gateway.calls) - embeddings, len(gateway.calls), time.perf_counter() - started


def run(count=217):
    rows = entries(count)
    with tempfile.TemporaryDirectory() as folder, ScriptedGateway(port=free_port()) as gateway:
        gateway.latency = {"extract": 0.1, "reconcile": 0.1}
        with StockSidecar("2.0.6", Path(folder, "stock"), gateway.url) as stock:
            theirs = measured(
                gateway, lambda: [stock.add(r["content"], memory_at=r["created_at"]) for r in rows]
            )
            their_facts = stock.facts()
        source = Path(folder, "entries.jsonl")
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with LocalFleet(Path(folder, "fleet"), gateway, hosts={"atlas": ["ops"]}) as fleet:
            fleet.run("apply")
            ours = measured(
                gateway, lambda: fleet.run("migrate", source, "--from", "jsonl", "--agent", "ops")
            )
            our_facts = fleet.agent("ops").facts()
    measures = (("LLM calls", 2), ("model calls, embeddings included", 2), ("seconds", 3))
    for (name, times), mine, baseline in zip(measures, ours, theirs, strict=True):
        result = f"{mine:.0f} against stock's {baseline:.0f}: {mine / baseline:.2f}"
        yield Figure(
            f"migrating {count} entries, {name}", result, f"at most 1/{times}", mine * times <= baseline
        )
    differing = set(map(parse_fact, our_facts)) ^ set(map(parse_fact, their_facts))
    result = f"{len(our_facts)} against {len(their_facts)}; {len(differing)} differ"
    yield Figure("current facts", result, "the same", not differing and len(our_facts) == len(their_facts))
