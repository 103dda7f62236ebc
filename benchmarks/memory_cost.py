"""What one conversation costs in tokens and embedder calls, through fleetmem and on the stock server.

Each of 60 turns is a search and then a write, as Hermes makes them, and a digest follows. The turns are those of
`banks_migrate`: facts, near-duplicates and contradictions. Both sides are in ultra mode. The scripted model counts
four characters as a token. What fleetmem spends on its own checks does not depend on the conversation,
and is given apart.
"""

import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.banks_migrate import entries
from benchmarks.figures import Figure
from fleetmem.demo.gateway import CallStage, ScriptedGateway
from tests.support.fleet import LocalFleet
from tests.support.stock import StockSidecar
from tests.support.tools import HY_VERSIONS
from tests.support.waiting import free_port


def spent(gateway, action):
    gateway.forget_calls()
    action()
    cost = Counter()
    for call in gateway.calls:
        model = "embedder" if call.stage is CallStage.EMBED else "chat"
        cost.update({f"{model} calls": 1, f"{model} tokens": call.reply["usage"]["total_tokens"]})
    return cost


def on_stock(folder, gateway, version, turns):
    def converse():
        for text in turns:
            stock.search(text, "sam-ops", "ops")
            turn = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
            assert stock.add(turn, "sam-ops", "ops")["success"]
        facts.extend(stock.facts("sam-ops", "ops"))
        stock.stop()
        stock.digest("sam-ops", "ops")

    facts = []
    with StockSidecar(version, folder, gateway.url) as stock:
        return spent(gateway, converse), facts


def on_fleetmem(folder, gateway, version, turns):
    def converse():
        for text in turns:
            ops.recall(text)
            ops.store(text)
        fleet.run("digest")

    with LocalFleet(folder, gateway, version, hosts={"atlas": ["ops"]}) as fleet:
        own = {"the first `apply`": spent(gateway, lambda: fleet.run("apply"))}
        ops = fleet.agent("ops")
        cost = spent(gateway, converse)
        own["a daily deep look"] = spent(gateway, lambda: fleet.run("verify", "--deep"))
        return cost, ops.facts(), own


def run(count=60, versions=HY_VERSIONS):
    turns = [entry["content"] for entry in entries(count)]
    for version in versions:
        with tempfile.TemporaryDirectory() as folder, ScriptedGateway(port=free_port()) as gateway:
            theirs, their_facts = on_stock(Path(folder, "stock"), gateway, version, turns)
            ours, our_facts, own = on_fleetmem(Path(folder, "fleet"), gateway, version, turns)
        for name in sorted(ours | theirs):
            result = f"{ours[name]:,} against stock's {theirs[name]:,}"
            yield Figure(f"{name}, {version}", result, "no more", ours[name] <= theirs[name])
        result = f"{len(our_facts)} against {len(their_facts)}"
        yield Figure(f"current facts, {version}", result, "the same", our_facts == their_facts)
        for job, cost in own.items():
            yield Figure(f"{job}, {version}", ", ".join(f"{n:,} {name}" for name, n in sorted(cost.items())))
