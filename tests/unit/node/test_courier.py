"""The courier over a real journal, with a runner that does as each write's text says."""

import asyncio
import time
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from fleetmem.node import backoff
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.delivery.courier import Courier
from fleetmem.node.delivery.limits import day_of
from fleetmem.node.delivery.verdict import MOST_CRASHES, Decision, Setbacks
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.answers import Tokens
from fleetmem.node.meter.readings import Readings
from fleetmem.node.meter.server import Meter
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.protocol.writes import WriteKind
from tests.support.reports import agent, host_spec

STORED = {"status": 200, "reply": {"success": True}, "changed": True}
PRICES = {"sidecar__llm__price": {"input": 1, "output": 2}, "sidecar__embedder__price": {"input": 0.5}}
MILLION = Tokens(input=10**6)


class Runner:
    def __init__(self):
        self.ended = asyncio.get_running_loop().create_future()
        self.ended.set_result(None)
        self.deaths, self.concluded, self.begun = 0, [], []
        self.committed = set()  # the attempts that its ledger holds
        self.waiting, self.released = asyncio.Event(), asyncio.Event()

    async def call(self, method, path, body=None, *, timeout):
        if path != "attempts":
            self.concluded += [path.rpartition("/")[2]] * (method == "POST")
            known = path.removeprefix("attempts/") in self.committed
            return {"state": "committed", "result": STORED} if known else {"state": "unknown"}
        deaths, text = self.deaths, body["body"]["data"]
        self.begun.append(text)
        if text == "waits":
            self.waiting.set()
            await self.released.wait()
        await asyncio.sleep(0.001 if text == "kills" else 0.005)
        self.deaths += text == "kills"
        if self.deaths > deaths:
            raise RunnerError("the runner died")
        return {"status": "odd"} if text == "confuses" else STORED

    async def kill(self, _):
        pass


class Host:
    def __init__(self, folder, **spec):
        spec = host_spec(sidecar__mode="lite", agents=[agent("ops"), agent("main")], **PRICES, **spec)
        self.journal, self.runner = Journal(folder / "journal.db"), Runner()
        self.applied = SimpleNamespace(spec=spec)
        self.readings = Readings(self.journal, lambda: self.applied.spec)
        self.meter = Meter(spec.sidecar, lambda _: None, self.readings)
        self.courier = Courier(
            self.journal,
            self,
            self.meter,
            Catalog(folder / "catalog.db", self.journal),
            SimpleNamespace(is_on=False),
        )

    async def __aenter__(self):
        self.task = asyncio.create_task(self.courier.run())
        return self

    async def __aexit__(self, *_):
        assert not self.task.done()
        self.task.cancel()
        await self.meter.stop()

    def note_write(self):
        pass

    def say(self, name, text="fine", kind=WriteKind.ADD):
        write = NewWrite(kind=kind, body={"data": text}, user_id=f"sam-{name}", agent_id=name)
        self.courier.wake()
        return self.journal.queue.accept(write, time.time()).id

    async def state(self, write_id):
        """Once a caller that waits for it has been answered."""
        if self.journal.review.find(write_id).state in ("queued", "delivering"):
            await asyncio.wait_for(self.courier.outcome(write_id, 100), 20)
        return self.journal.review.find(write_id).state


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(backoff, "delay", lambda _: 0.001)


async def test_a_users_writes_go_one_by_one_in_order_while_another_users_pass_them(tmp_path):
    async with Host(tmp_path) as host:
        *_, last = [host.say("ops", text) for text in ("waits", "second", "third")]
        assert await host.state(host.say("main", "beside")) == "stored"
        assert (host.runner.begun, host.runner.concluded) == (["waits", "beside"], ["commit"])

        host.runner.released.set()
        assert await host.state(last) == "stored"
        assert host.runner.begun == ["waits", "beside", "second", "third"]


async def test_a_hold_lets_the_write_in_flight_end_and_begins_no_other_until_the_last_hold_ends(tmp_path):
    async with Host(tmp_path) as host:
        first, second = host.say("ops", "waits"), host.say("ops", "second")
        await host.runner.waiting.wait()
        with host.courier.held():
            with host.courier.held():
                assert not host.courier.idle
                host.runner.released.set()
                assert await host.state(first) == "stored"
            assert await host.courier.outcome(second, 0.03) is None
            assert host.courier.settled and host.runner.begun == ["waits"]
        assert await host.courier.until(lambda: "second" in host.runner.begun, 5)


@pytest.mark.parametrize("committed", [True, False])
async def test_after_a_crash_the_runners_ledger_settles_a_write_even_during_a_hold(
    tmp_path, no_backoff, committed
):
    host = Host(tmp_path)
    interrupted, later = host.say("ops", "interrupted"), host.say("ops", "later")
    host.journal.queue.begin(host.journal.review.find(interrupted), "attempt")
    host.runner.committed |= {"attempt"} if committed else set()
    async with host:
        with host.courier.held():
            assert not host.courier.settled
            assert await host.courier.until(lambda: host.courier.settled, 5)
            assert host.journal.review.find(interrupted).state == ("stored" if committed else "queued")
            assert (host.runner.begun, host.runner.concluded) == ([], [] if committed else ["undo"])
        assert await host.state(later) == "stored"
        assert host.runner.begun == (["later"] if committed else ["interrupted", "later"])


async def test_a_write_that_kills_the_runner_is_parked_and_takes_no_other_with_it(tmp_path, no_backoff):
    async with Host(tmp_path) as host:
        killer, others = host.say("ops", "kills"), [host.say("main") for _ in range(3)]
        assert [await host.state(write) for write in (killer, *others)] == ["parked", *["stored"] * 3]
        assert host.runner.deaths == MOST_CRASHES + 1


async def test_an_unexpected_error_undoes_and_parks_that_write_and_the_next_is_stored(tmp_path):
    async with Host(tmp_path) as host:
        odd, fine = host.say("ops", "confuses"), host.say("ops")
        assert [await host.state(odd), await host.state(fine)] == ["parked", "stored"]
        assert host.runner.concluded == ["undo", "commit"]
        assert "ValidationError" in host.journal.review.find(odd).reason


async def test_a_write_whose_text_cannot_be_read_is_parked(tmp_path):
    async with Host(tmp_path) as host:
        broken = host.say("ops")
        host.journal.database.rows("UPDATE texts SET body = '{'")
        assert [await host.state(broken), await host.state(host.say("ops"))] == ["parked", "stored"]


def test_a_text_that_breaks_the_gateway_is_given_up_within_a_minute_even_after_an_outage():
    for seconds_per_attempt in (0.1, 9):
        setbacks, now = Setbacks(count=30), 0.0
        while True:
            if setbacks.stalled_long(now := now + seconds_per_attempt):
                break
            setbacks.note(Decision.STALL, now)
            now = setbacks.due
        assert 25 < now < 50


async def test_beyond_its_limit_an_agent_waits_through_a_restart_and_others_go_on(tmp_path, monkeypatch):
    limit = {"agents__0__spend_limit": 1.5, "timezone": "Asia/Kolkata"}
    async with Host(tmp_path, **limit) as host:
        host.readings.counted("ops", "extract", MILLION)
        assert await host.state(host.say("ops")) == "stored"
        host.readings.counted("ops", "embed", MILLION)
    async with Host(tmp_path, **limit) as host:
        assert await host.state(host.say("ops", kind=WriteKind.DELETE_ALL)) == "stored"
        first, second = host.say("ops"), host.say("ops")
        assert [await host.state(w) for w in (second, first, host.say("main"))] == ["queued"] * 2 + ["stored"]
        assert "spend limit" in host.journal.review.find(first).reason and host.courier.stuck
        (reached,) = host.courier.limits.reached()
        assert (reached.agent, reached.spent) == ("ops", 1.5)

        monkeypatch.setattr(time, "time", lambda: reached.resumes_at)
        assert await host.state(second) == "stored" and not host.courier.limits.reached()
        host.readings.counted("ops", "extract", Tokens(output=10**6))  # in the hour in which the day began
        assert host.courier.limits.holding("ops").spent == 2


async def test_a_hosts_limit_counts_what_no_agent_spent_and_holds_every_agent(tmp_path):
    async with Host(tmp_path, spend_limit=1.5) as host:
        host.readings.counted(None, "deep_look_embed", MILLION)
        host.readings.counted("ops", "extract", MILLION)
        assert [await host.state(host.say(name)) for name in ("ops", "main")] == ["queued"] * 2
        assert {row.stage: row.cost for row in host.journal.history.usage(0)} == {
            "deep_look": 0.5,
            "extract": 1,
        }


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Oslo", (2030, 3, 31), 23),
        ("Europe/Oslo", (2030, 10, 27), 25),
        ("America/Havana", (2030, 3, 10), 23),
    ],
)
def test_a_day_is_the_hosts_own_also_when_the_clocks_change(zone, day, hours):
    noon = datetime(*day, 12, tzinfo=ZoneInfo(zone)).timestamp()
    start, end = day_of(noon, zone)
    assert end - start == hours * 3600 and day_of(end, zone)[0] == end and day_of(start - 1, zone)[1] == start
