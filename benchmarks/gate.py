"""What the gate costs: acknowledging a write, passing on a search, and the node's memory.

Every request opens a new connection, as the Hermes plugin's do. The two sides of a comparison take turns.
The bare commit is one 2 kB insert with the journal's settings, on the same disk; the bare round trip is the
same request to an aiohttp server that does nothing. Writes are journaled while the model hangs.

Two nodes take turns, one on its way to 1,000 writes and one to 100,000, so that both meet the same load. They are
compared by the ratio within each turn: "no slower" is missed if its median is above 1 with 95% confidence.
"""

import asyncio
import contextlib
import http.client
import json
import multiprocessing
import random
import sqlite3
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from aiohttp import web

from benchmarks.figures import Figure, median_with_bounds
from fleetmem.demo import faults
from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.demo.sentences import topic_facts
from tests.support.fleet import Agent, LocalFleet
from tests.support.stock import StockSidecar
from tests.support.waiting import free_port, is_listening, wait_until

TEXT = "The kettle colour is red. " + "Well then! " * 180
SAMPLES = 1000
FLAT = 1.1  # the most that the node's memory may grow by


def in_turns(count, *actions):
    """Each action's times, in milliseconds. The order is shuffled, since one action warms or cools the next."""
    times, order = [[] for _ in actions], random.Random(0)
    for number in range(count):
        for action, taken in order.sample(list(zip(actions, times, strict=True)), len(actions)):
            started = time.perf_counter()
            action(number)
            taken.append((time.perf_counter() - started) * 1000)
    return times


def medians(count, *actions):
    return map(statistics.median, in_turns(count, *actions))


def _serve_nothing(port):
    async def answer(request):
        await request.read()
        return web.json_response({"success": True})

    app = web.Application()
    app.router.add_post("/api/v1/add", answer)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, loop=asyncio.new_event_loop())


def _searches(ours, stock):
    for agent in (ours, stock):
        for topic in ("garden", "boiler", "piano", "kayak", "attic"):
            for fact in topic_facts(topic, 6):
                agent.store(fact)
    # A new query each time, since Hy-Memory caches vectors.
    gate, direct = medians(
        300, *(lambda n, a=agent: a.search(f"garden budget {n}") for agent in (ours, stock))
    )
    result = f"{gate:.1f} ms against {direct:.1f} direct to stock: {gate / direct - 1:+.0%}"
    return Figure("search", result, "within 10%", gate <= 1.1 * direct)


def _fill(agent, count, clients=4):
    """Through the gate, so that a leak would show, but on kept connections and side by side."""
    turn = [{"role": "user", "content": TEXT}, {"role": "assistant", "content": "Noted."}]
    body = json.dumps({"messages": turn, "user_id": agent.user_id, "agent_id": agent.agent_id}).encode()

    def send(first):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", agent.port, timeout=180)
        ) as connection:
            for _ in range(first, count, clients):
                connection.request("POST", "/api/v1/add", body, {"Content-Type": "application/json"})
                assert json.load(connection.getresponse())["success"]

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send, range(clients)))


def _acknowledgements(fleet, stock, bare, folder, journaled):
    db = sqlite3.connect(folder / "bare.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (body TEXT)")
    small, large = fleet.agent("ops"), fleet.agent("main")
    node = psutil.Process(fleet.report("borealis").node_pid)
    fleet.gateway.latency["extract"] = 2
    (slow,) = medians(5, lambda n: stock.say(f"Errand{n} is done."))
    fleet.gateway.inject(faults.Hangs(), "extract")
    _fill(large, SAMPLES)
    memory_before = node.memory_info().rss / 1e6
    _fill(large, journaled - 2 * SAMPLES)
    at_small, at_large, commits, trips = in_turns(
        SAMPLES,
        lambda _: small.say(TEXT),
        lambda _: large.say(TEXT),
        lambda _: db.execute("INSERT INTO t VALUES (?)", (TEXT,)),
        lambda _: bare.say(TEXT),
    )
    memory = node.memory_info().rss / 1e6
    assert [fleet.report(host).journal.queued for host in ("atlas", "borealis")] == [SAMPLES, journaled]
    floor = statistics.median(commits) + statistics.median(trips)
    for count, ack in ((SAMPLES, statistics.median(at_small)), (journaled, statistics.median(at_large))):
        measure = f"acknowledging, at {count:,} writes"
        result = f"{ack:.2f} ms against {floor:.2f} bare: {ack / floor:.1f} times"
        yield Figure(measure, result, "within 3 times", ack <= 3 * floor)
        result = f"{slow / ack:.0f} times faster than stock's {slow:.0f} ms"
        yield Figure(measure, result, "100 times faster", slow >= 100 * ack)
    ratio, least, most = median_with_bounds([b / a for a, b in zip(at_small, at_large, strict=True)])
    result = f"{ratio:.3f} times ({least:.3f} to {most:.3f})"
    yield Figure(f"acknowledging, {journaled:,} over {SAMPLES:,}", result, "no slower", least <= 1)
    yield Figure(
        f"node memory, {SAMPLES:,} to {journaled:,} writes",
        f"{memory_before:.1f} to {memory:.1f} MB",
        "under 80 MB, and flat",
        memory < 80 and memory <= FLAT * memory_before,
    )


def run(journaled=100_000):
    port = free_port()
    bare = multiprocessing.Process(target=_serve_nothing, args=(port,), daemon=True)
    bare.start()
    wait_until(lambda: is_listening(port), "the bare server")
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedGateway() as gateway,
        LocalFleet(Path(name, "fleet"), gateway, hosts={"atlas": ["ops"], "borealis": ["main"]}) as fleet,
        StockSidecar("2.0.6", Path(name, "stock"), gateway.url) as sidecar,
    ):
        fleet.run("apply")
        stock = Agent(sidecar.port, "sam-ops", "ops")
        yield _searches(fleet.agent("ops"), stock)
        yield from _acknowledgements(fleet, stock, Agent(port, "sam-ops", "ops"), Path(name), journaled)
    bare.kill()
