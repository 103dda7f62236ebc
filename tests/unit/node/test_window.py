"""Windows over a real journal, courier and files. The runner is a stand-in, whose bank is a list of texts."""

import asyncio
import contextlib
import os
import sqlite3
import time
from functools import partial
from types import SimpleNamespace

import pytest

from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.host.layout import BankFiles
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.delivery.courier import Courier
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.trace import Trace
from fleetmem.node.parts import NodeParts
from fleetmem.node.window import digest, restore
from fleetmem.node.window.controller import WindowController
from fleetmem.node.window.copying import Swap
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.requests import OpenWindow
from fleetmem.protocol.windows import WindowKind
from fleetmem.protocol.writes import WriteKind
from fleetmem.snapshots.folder import SnapshotFolder
from tests.support.reports import agent, host_spec

SPEC = host_spec(sidecar__mode="ultra", agents=[agent("ops")])
COLLECTION = SPEC.sidecar.chroma_collection
WORK = {
    "backup": digest.back_up,
    "digest": partial(digest.digest, timeout=60),
    "restore": partial(restore.restore, request=OpenWindow(window_id="w", kind="restore", replay=False)),
}
SNAPSHOT = ["standby", "stop", "open", "facts", "rename"]
ACTIONS = {
    "backup": [*SNAPSHOT, "facts"],
    "digest": [*SNAPSHOT, "facts", "digest", "standby", "stop", "open", "facts"],
    "restore": ["standby", "stop", "rename", "rename", "open", "facts"],
}


class Crash(asyncio.CancelledError):
    """Like a kill, it passes every handler of errors."""


async def nothing(*_, **__):
    return None


def full_disk(*_):
    raise JournalError("database or disk is full")


def in_bank(files, statement="SELECT text FROM memories", *values):
    with contextlib.closing(sqlite3.connect(files.chroma)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        return [text for (text,) in db.execute(statement, values)]


class Runner:
    alive = True

    def __init__(self, node):
        self.node = node

    async def call(self, method, path, body=None, *, timeout):
        node, add = self.node, "INSERT INTO memories VALUES (?)"
        if path == "attempts":
            assert not node.journal.history.unfinished_windows(), "a write was delivered inside a window"
            in_bank(node.files, add, body["body"]["data"])
            return {"status": 200, "reply": {"success": True}, "changed": True}
        if path == "digest":
            in_bank(node.files, add, "schema")
            node.act("digest")
            return {
                "outcome": "digested",
                "reason": None,
                "damaged": False,
                "left": node.backlog.pop(0) if node.backlog else 0,
            }
        return {}

    async def facts(self):
        self.node.act("facts")
        return SimpleNamespace(mode="ultra", collection=COLLECTION, graph=None, index=None)

    async def kill(self, _):
        self.alive = False


class Node:
    """It is its own supervisor. `fault` is raised by the action with the number `fault_at`."""

    blocked, taken_over = False, contextlib.nullcontext
    backlog = ()  # what each digest leaves
    intruder = check_start = nothing
    applied = SimpleNamespace(spec=SPEC, applied_at=0)
    start_guard = SimpleNamespace(require_not_lost=nothing)

    def __init__(self, folder):
        self.journal, self.files = Journal(folder / "journal.db"), BankFiles(folder / "bank")
        self.journal.database.rows("PRAGMA synchronous = OFF")
        self.bank = SimpleNamespace(files=self.files, size=lambda: 0, facts=self._bank_facts)
        self.files.chroma.parent.mkdir(parents=True)
        (folder / "snapshots").mkdir()
        in_bank(self.files, "CREATE TABLE memories (text)")
        idle = SimpleNamespace(pause=0)
        meter = SimpleNamespace(
            models=SimpleNamespace(llm=idle, embedder=idle, probe=nothing),
            tracing=lambda _, purpose, name, __: contextlib.nullcontext(Trace(purpose, name)),
            finish_calls=nothing,
        )
        catalog = Catalog(folder / "catalog.db", self.journal)
        self.courier, self.runner = (
            Courier(self.journal, self, meter, catalog, SimpleNamespace(is_on=False)),
            Runner(self),
        )
        self.parts = NodeParts(self.journal, self, self.courier, meter, SnapshotFolder(folder / "snapshots"))
        self.windows = WindowController(self.parts)
        self.actions, self.fault_at, self.fault = [], None, None

    def act(self, action):
        self.actions.append(action)
        if len(self.actions) - 1 == self.fault_at:
            if self.fault is Crash:
                self.runner = None
            raise self.fault(f"{action} went wrong")

    async def _bank_facts(self):
        ops = {"user_id": "sam-ops", "agent_id": "ops", "memories": 1, "undigested": 1}
        return BankFacts(collections=[{"name": COLLECTION, "dims": 1, "rows": 1, "namespaces": [ops]}])

    async def standby(self, *_, **__):
        self.act("standby")
        return Runner(self)

    async def stop(self, *, kill=False):
        self.runner = None
        self.act("stop")

    async def open(self, standby):
        assert self.runner is None, "two runners have the bank"
        self.act("open")
        self.runner = standby

    async def ensure_runner(self, standby=None):
        self.runner = self.runner or standby or Runner(self)
        self.courier.wake()
        return self.runner

    def note_write(self):
        pass

    def say(self, text):
        write = NewWrite(kind=WriteKind.ADD_EXTRACTED, body={"data": text}, user_id="sam-ops", agent_id="ops")
        return self.journal.queue.accept(write, time.time()).id

    async def stored(self, write_id):
        if self.journal.review.find(write_id).state in ("queued", "delivering"):
            await self.courier.outcome(write_id, 5)
        assert self.journal.review.find(write_id).state == "stored"

    async def run_window(self, kind):
        """With a write that comes in while it is open. After a crash, the next node starts."""
        self.windows.open("w", WindowKind(kind), WORK[kind])
        await asyncio.sleep(0)
        write = self.say("during")
        self.courier.wake()
        await asyncio.wait([self.windows.task])
        if self.fault is Crash:
            self.windows = WindowController(self.parts)
            await self.windows.recover()
            await self.ensure_runner()
        assert self.runner and self.runner.alive and not self.windows.busy
        await self.stored(write)
        return self.journal.history.window("w")


@pytest.fixture
async def node(tmp_path, monkeypatch):
    """Its bank holds "old", which a snapshot has too, and "new"."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    node, rename = Node(tmp_path), durable.rename
    delivering = asyncio.create_task(node.courier.run())
    await node.stored(node.say("old"))
    node.windows.open("first", WindowKind.BACKUP, digest.back_up)
    await node.windows.task
    await node.stored(node.say("new"))
    node.actions.clear()

    def rename_stores(source, target):
        if source.is_dir():
            node.act("rename")
        rename(source, target)

    monkeypatch.setattr(durable, "rename", rename_stores)
    yield node
    delivering.cancel()
    node.journal.database.close()


@pytest.mark.parametrize(
    ("kind", "steps", "bank"),
    [
        ("backup", "drain prepare stop snapshot verify", "old new during"),
        ("digest", "drain prepare stop snapshot verify work start verify", "old new schema during"),
        ("restore", "drain prepare stop work start verify", "old during"),
    ],
)
async def test_a_window_takes_its_steps_in_order_and_writes_wait_for_its_end(node, kind, steps, bank):
    record = await node.run_window(kind)

    assert record.ok and [taken.step for taken in record.steps] == steps.split()
    assert (node.actions, in_bank(node.files)) == (ACTIONS[kind], bank.split())
    snapshot = BankFiles(node.parts.snapshots.folder / record.snapshot)
    assert in_bank(snapshot) == (["old"] if kind == "restore" else ["old", "new"])


@pytest.mark.parametrize("fault", [FleetmemError, Crash])
@pytest.mark.parametrize(
    ("kind", "at"), [(kind, at) for kind in ("digest", "restore") for at in range(len(ACTIONS[kind]))]
)
async def test_after_a_fault_at_any_point_a_runner_serves_the_right_bank(node, kind, at, fault):
    node.fault, node.fault_at = fault, at

    record = await node.run_window(kind)

    # A digest is final once its runner has closed the stores, and only the last runner's start is left.
    digested = kind == "digest" and at >= len(ACTIONS[kind]) - 2
    assert in_bank(node.files) == ["old", "new", *["schema"] * digested, "during"]
    assert record.ended and not record.ok and record.bank_unchanged is not digested
    assert ("was stopped" if fault is Crash else f"{ACTIONS[kind][at]} went wrong") in record.reason
    assert [folder.name for folder in node.files.folder.iterdir()] == ["data"]
    assert not list(node.parts.snapshots.folder.glob("*.partial"))


async def test_a_restore_that_the_journal_has_recorded_outlasts_a_crash(node, monkeypatch):
    node.fault, node.fault_at = Crash, len(ACTIONS["restore"])
    monkeypatch.setattr(node.courier, "hurry", partial(node.act, "hurry"))

    record = await node.run_window("restore")

    assert (record.outcome, in_bank(node.files)) == ("done", ["old", "during"])


async def test_a_window_waits_for_the_write_that_is_being_delivered(node, monkeypatch):
    arrived, answer, call = asyncio.Event(), asyncio.Event(), node.runner.call

    async def slow_commit(method, path, *body, timeout):
        if path.endswith("/commit"):
            arrived.set()
            await answer.wait()
        return await call(method, path, *body, timeout=timeout)

    monkeypatch.setattr(node.runner, "call", slow_commit)
    node.say("slow")
    node.courier.wake()
    await arrived.wait()
    node.windows.open("w", WindowKind.BACKUP, digest.back_up)
    await asyncio.sleep(0)
    assert node.actions == []

    answer.set()
    await node.windows.task
    assert node.parts.snapshots.snapshots()[0].journal_position == 3


async def test_a_window_that_cannot_open_gives_up_its_claim_at_once(node, monkeypatch):
    node.windows.claim("w")
    monkeypatch.setattr(node.journal.history, "save_window", full_disk)

    with pytest.raises(JournalError):
        node.windows.open("w", WindowKind.BACKUP, nothing)

    assert not node.windows.busy


async def test_other_hosts_do_not_wait_for_a_window_whose_end_cannot_be_recorded(node, monkeypatch):
    tried = asyncio.Event()
    node.windows.open("w", WindowKind.BACKUP, nothing)
    monkeypatch.setattr(node.journal.history, "save_window", lambda _: full_disk(tried.set()))

    await tried.wait()

    assert not node.windows.busy and "disk is full" in node.windows.unrecorded.reason
    node.windows.task.cancel()


@pytest.mark.parametrize(("undo_fails", "words"), [(False, "is as it was"), (True, "may have changed")])
async def test_a_failed_restore_says_that_the_bank_is_as_it_was_only_if_it_was_put_back(
    node, monkeypatch, undo_fails, words
):
    node.fault, node.fault_at = FleetmemError, ACTIONS["restore"].index("open")
    if undo_fails:
        monkeypatch.setattr(Swap, "switch_back", full_disk)

    record = await node.run_window("restore")

    assert not record.ok and words in record.bank_afterwards


async def test_a_backlog_is_digested_again_with_nothing_new_until_none_is_left(node):
    node.backlog, reasons = [12_000, 0], []
    for night in "abc":
        node.windows.open(night, WindowKind.DIGEST, WORK["digest"])
        await node.windows.task
        reasons.append(node.journal.history.window(night).reason)
    assert reasons == ["ops has 12,000 facts left for later digests", None, None]
    assert node.actions.count("digest") == 2
