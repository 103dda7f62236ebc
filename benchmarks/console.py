"""A page of memories at 100,000 beside the same at 1,000, and the controller's pass with and without an open console.

The banks are those of `recall_by_words`, each under a real controller. A page is timed in Chromium, up to its load
event, and the two sizes take turns. A pass is timed on the large bank, from SIGHUP to its heartbeat. The open console
is a reader who asks for the overview, a host's month of plots or a page of memories five times a second, where a real
page asks every 15 s. Passes with and without that reader take turns.
"""

import contextlib
import itertools
import signal
import statistics
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.gate import medians
from benchmarks.recall_by_words import fill, generated_facts
from tests.support.browser import new_tab, running_browser
from tests.support.console import Client, running_controller
from tests.support.fleet import running_fleet
from tests.support.monitoring import Recorder
from tests.support.waiting import wait_until

_READ = ("/", "/hosts/atlas?range=30d", "/memories")


def run(small=1_000, large=100_000, turns=15, passes=40):
    facts = generated_facts(large)
    with contextlib.ExitStack() as stack:
        folder, consoles = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for size in (large, small):
            fleet = stack.enter_context(
                running_fleet(folder / str(size), mode="pro", hosts={"atlas": ["ops"]})
            )
            fill(fleet, facts[:size])
            heartbeats = stack.enter_context(Recorder())
            alerts = {"interval": "1h", "heartbeat": {"watch": heartbeats.url}}
            fleet.policies = {"alerts": alerts, "digest": {"schedule": "0 0 29 2 *"}}
            consoles.append((fleet, heartbeats, *stack.enter_context(running_controller(fleet))))
            wait_until(lambda heartbeats=heartbeats: heartbeats.paths, "the first pass", 300)
        with running_browser() as browser, new_tab(browser) as tab:
            for fleet, *_ in consoles:
                tab.goto(fleet.run("ui").out.strip())
                tab.get_by_text("Sign out").wait_for()
            many, few = medians(turns, *(_page_load(tab, url) for _, _, url, _ in consoles))
        result = f"{many:.0f} ms; {few:.0f} ms at {small:,}"
        yield Figure(f"a page of memories, {large:,}", result, "within twice", many <= 2 * few)
        yield _passes(*consoles[0], passes)


def _page_load(tab, url):
    def load(_):
        tab.goto(f"{url}/memories")
        assert tab.locator(".rows li").count() == 50

    return load


def _passes(fleet, heartbeats, url, controller, count):
    client, took = Client(url).signed_in(fleet.state), {True: [], False: []}
    paths = itertools.cycle(_READ)

    def read(until):
        while not until.is_set():
            assert client.ask(next(paths)).status == 200
            until.wait(0.2)

    for turn in range(2 * count):
        is_open, over = bool(turn % 2), threading.Event()
        reader = threading.Thread(target=read if is_open else threading.Event.wait, args=(over,))
        reader.start()
        time.sleep(0.3 + turn % 7 * 0.03)  # so that passes begin at every phase of the reader's round
        before, started = len(heartbeats.paths), time.monotonic()
        controller.send_signal(signal.SIGHUP)
        while len(heartbeats.paths) == before and time.monotonic() - started < 60:
            time.sleep(0.001)
        took[is_open].append(1000 * (time.monotonic() - started))
        over.set()
        reader.join()
    busy, idle = statistics.median(took[True]), statistics.median(took[False])
    return Figure(
        "a pass with the console open",
        f"{busy:.0f} ms; {idle:.0f} ms without",
        "within a tenth",
        busy <= 1.1 * idle,
    )
