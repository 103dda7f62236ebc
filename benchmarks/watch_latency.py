"""From a fault to its message: the real loop, in real time, to real ntfy.

The nodes are simulated, so that the moment at which each rule's condition starts to hold is known.
Each fault begins just after a pass has looked, which is the worst time.
"""

import tempfile
import threading
import time
from pathlib import Path

from benchmarks.figures import Figure
from fleetmem.alerts import notifiers
from fleetmem.alerts.messages import trial
from fleetmem.daemon.loop import Loop
from fleetmem.protocol.events import CapHit
from fleetmem.protocol.report import GraphFacts, NodeState
from tests.support.ntfy import Ntfy
from tests.support.simulation import KEY, Simulation
from tests.support.waiting import wait_until

INTERVAL = 3.0


def _window_failed(node):
    node.digest_error = "pid 7 holds Kuzu's lock"
    node.digest()


FAILURES = [
    ("1 wrong mode", "drift", lambda node: node.change("runner", mode="pro")),
    ("2 no agent id", "write_parked", lambda node: node.change("journal", parked=1, parked_undeclared=1)),
    (
        "3 secrets missing",
        "secrets_missing",
        lambda node: node.facts.update(
            state=NodeState.WAITING_FOR_SECRETS, missing_secrets=(KEY,), runner=None
        ),
    ),
    ("3 fast writes", "writes_too_fast", lambda node: node.writes(*[20] * 20, *[2] * 5)),
    (
        "4 token cap",
        "token_cap_hit",
        lambda node: node.happens(
            CapHit(agent=None, stage="reconcile", cap=2000, recovered=True, owner="fleetmem")
        ),
    ),
    ("5 Kuzu's lock", "digest_failed", _window_failed),
    ("6 no digest", "digest_overdue", lambda node: node.facts.update(installed_at=0.0)),
    ("7 graph's width", "drift", lambda node: node.change("runner", graph=GraphFacts(dims=1024))),
]


def run():
    with tempfile.TemporaryDirectory() as folder:
        ntfy = Ntfy(Path(folder))
        try:
            ntfy.start()
            notifiers.check(ntfy.url("baseline"))
            started = time.monotonic()
            notifiers.send(ntfy.url("baseline"), trial(0), 0)
            baseline = time.monotonic() - started
            yield Figure("sending alone", f"{baseline:.2f} s; the interval is {INTERVAL:g} s")
            for number, (failure, alert, cause) in enumerate(FAILURES):
                took = _time_to_message(Path(folder, str(number)), ntfy, alert, cause) / INTERVAL
                yield Figure(f"{failure}, until {alert}", f"{took:.2f} intervals", "at most 2", took <= 2)
        finally:
            ntfy.stop()


def _time_to_message(folder, ntfy, alert, cause):
    folder.mkdir()
    policies = {"alerts": {"interval": f"{INTERVAL}s"}, "digest": {"schedule": "0 0 29 2 *"}}
    sim = Simulation(folder, notify=[ntfy.url(folder.name)], clock=time.time, **policies)
    loop = Loop(sim.daemon)
    watching = threading.Thread(target=loop.run)
    watching.start()
    try:
        wait_until(lambda: sim.daemon.fleet_view.at, "the first pass")
        started = time.monotonic()
        cause(sim.nodes["atlas"])
        wait_until(
            lambda: any(alert in message["title"] for message in ntfy.messages(folder.name)), alert, 60
        )
        return time.monotonic() - started
    finally:
        loop.stop()
        watching.join()
        sim.close()
