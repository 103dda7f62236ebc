"""What the gate costs: acknowledging a write, passing on a search, and the node's memory.

Every request opens a new connection, as the Hermes plugin's do. The two sides of a comparison take turns.
The bare commit is one 2 kB insert with the journal's settings, on the same disk; the bare round trip is the
same request to an aiohttp server that does nothing. The 100,000 writes are journaled while the model hangs.
"""

import asyncio
import multiprocessing
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from aiohttp import web

from fleetmem.demo import faults
from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from tests.support.fleet import Agent, LocalFleet
from tests.support.stock import StockSidecar
from tests.support.waiting import free_port, is_listening, wait_until

TEXT = "The kettle colour is red. " + "Well then! " * 180


def medians(count, *actions):
    """In milliseconds."""
    times = [[] for _ in actions]
    for number in range(count):
        for action, taken in zip(actions, times, strict=True):
            started = time.perf_counter()
            action(number)
            taken.append((time.perf_counter() - started) * 1000)
    return map(statistics.median, times)


def _serve_nothing(port):
    async def answer(request):
        await request.read()
        return web.json_response({"success": True})

    app = web.Application()
    app.router.add_post("/api/v1/add", answer)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, loop=asyncio.new_event_loop())


def _verdict(met):
    return "met" if met else "MISSED"


def _searches(ours, stock):
    for agent in (ours, stock):
        for topic in ("garden", "boiler", "piano", "kayak", "attic"):
            for fact in topic_facts(topic, 6):
                agent.store(fact)
    # A new query each time, since Hy-Memory caches vectors.
    gate, direct = medians(
        300, *(lambda n, a=agent: a.search(f"garden budget {n}") for agent in (ours, stock))
    )
    print(f"search p50: {gate:.1f} ms through the gate, {direct:.1f} ms direct to the stock server")
    print(f"  {gate / direct - 1:+.0%} (target: within 10%): {_verdict(gate <= 1.1 * direct)}")


def _acknowledgements(fleet, stock, bare, folder, journaled):
    db = sqlite3.connect(folder / "bare.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (body TEXT)")
    ours, node = fleet.agent("ops"), psutil.Process(fleet.report().node_pid)
    fleet.gateway.latency["extract"] = 2
    (slow,) = medians(5, lambda n: stock.say(f"Errand{n} is done."))
    fleet.gateway.inject(faults.Hangs(), "extract")
    actions = (
        lambda _: ours.say(TEXT),
        lambda _: db.execute("INSERT INTO t VALUES (?)", (TEXT,)),
        lambda _: bare.say(TEXT),
    )
    for count, filler in ((1000, 0), (journaled, journaled - 2000)):
        for _ in range(filler):
            ours.say(TEXT)
        ack, commit, trip = medians(1000, *actions)
        memory = node.memory_info().rss / 1e6
        print(
            f"at {count:,} writes, p50: acknowledgement {ack:.2f} ms; commit {commit:.2f} + round trip {trip:.2f}"
        )
        print(
            f"  {ack / (commit + trip):.1f} times bare (target: within 3): {_verdict(ack <= 3 * (commit + trip))}"
        )
        print(
            f"  {slow / ack:.0f} times faster than stock's {slow:.0f} ms (target: 100): {_verdict(slow >= 100 * ack)}"
        )
        print(f"  node memory {memory:.1f} MB (target: under 80, and flat): {_verdict(memory < 80)}")


def run(journaled=100_000):
    port = free_port()
    bare = multiprocessing.Process(target=_serve_nothing, args=(port,), daemon=True)
    bare.start()
    wait_until(lambda: is_listening(port), "the bare server")
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedGateway() as gateway,
        LocalFleet(Path(name, "fleet"), gateway, hosts={"atlas": ["ops"]}) as fleet,
        StockSidecar("2.0.6", Path(name, "stock"), gateway.url) as sidecar,
    ):
        fleet.run("apply")
        stock = Agent(sidecar.port, "sam-ops", "ops")
        _searches(fleet.agent("ops"), stock)
        _acknowledgements(fleet, stock, Agent(port, "sam-ops", "ops"), Path(name), journaled)
    bare.kill()
