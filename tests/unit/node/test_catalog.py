"""The catalog over real files, with a runner that serves a dictionary as its bank."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from fleetmem.node import backoff
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.catalog.file import CatalogError
from fleetmem.node.catalog.search import Scope, rarest
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.protocol.writes import WriteKind, WriteState

OPS = Scope(["sam"], ["ops"])


class Runner:
    def __init__(self, bank):
        self.bank, self.broken = bank, False
        self.ended = asyncio.get_running_loop().create_future()

    @property
    def alive(self):
        return not self.ended.done()

    async def call(self, method, path, body=None, *, timeout):
        if self.broken or not self.alive:
            raise RunnerError("the runner answered 500")
        if path == "catalog/ids":
            return {"ids": list(self.bank)}
        return {"memories": [self.bank[key] for key in body["ids"] if key in self.bank]}


class Host:
    def __init__(self, folder):
        self.file, self.journal, self.bank = folder / "catalog.db", Journal(folder / "journal.db"), {}
        self.catalog, self.runner = Catalog(self.file, self.journal), Runner(self.bank)

    async def serving_runner(self):
        while not self.runner.alive:
            await asyncio.sleep(0.001)
        return self.runner

    def put(self, content, **fields):
        key = f"key-{len(self.bank)}"
        self.bank[key] = {"key": key, "memory_id": f"id-{key}", "content": content, "layer": "l2_fact"} | {
            "user_id": "sam",
            "agent_id": "ops",
            "session_id": "s1",
            "memory_at": 1,
            "valid_until": None,
            **fields,
        }
        return key

    async def store(self, *contents, **fields):
        keys = [self.put(content, **fields) for content in contents]
        await self.catalog.refresh(self.runner, keys, erasing=False)
        return keys

    async def found(self, query, scope=OPS, limit=10):
        return [entry.content for entry, _ in await self.catalog.search(query, scope, limit)]

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition(facts := await self.catalog.facts()):
                await asyncio.sleep(0.002)
        return facts

    def accept(self, kind, body=None, **fields):
        return self.journal.queue.accept(NewWrite(kind=kind, body=body or {}, **fields), time.time())


@pytest.fixture
async def host(tmp_path, monkeypatch):
    monkeypatch.setattr(backoff, "delay", lambda _: 0.002)
    host = Host(tmp_path)
    await host.catalog.prepare()
    following = asyncio.create_task(host.catalog.follow(host))
    await host.until(lambda facts: facts.memories == 0)
    yield host
    assert not following.done()
    following.cancel()


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("The user runs marathons.", "Running a MARATHON?"),
        ("The user's favourite café is in Zürich.", "cafe zurich"),
        ("The user's favourite café is in Zürich.", "cafe\u0301s"),
        ("用户养了一只名叫咪咪的猫", "我的猫叫什么"),
        ("用户住在北京", "北京"),
        ("Пользователь любит чай", "ЧАЙ"),
    ],
)
async def test_a_memory_is_found_whatever_the_endings_the_case_and_the_script(host, stored, query):
    await host.store(stored, "The shed is locked.", "天气很好")
    assert await host.found(query) == [stored]


@pytest.mark.parametrize(
    "query",
    [
        'shed" OR owner: *',
        "NEAR(shed",
        "shed NOT locked",
        "shed'); DROP TABLE memories --",
        "^shed\0\ud800\u0e31",
    ],
)
async def test_a_query_stays_text(host, query):
    await host.store("The shed is locked.", "The kettle is red.")
    assert await host.found(query) == ["The shed is locked."]


async def test_a_query_without_a_known_word_finds_nothing(host):
    await host.store("The shed is locked.")
    assert [await host.found(query) for query in ("*", "is the", "kettle")] == [[], [], []]


async def test_a_rare_word_counts_for_more_than_a_common_one_and_the_limit_holds(host):
    await host.store(*(f"The user owns bicycle {n}." for n in range(8)), "A quince grows there.", *"xyz" * 3)
    found = await host.found("user bicycle quince", limit=3)
    assert (found[0], len(found)) == ("A quince grows there.", 3)


def test_only_memories_with_a_rare_word_are_ranked_unless_every_word_is_common():
    assert rarest({"user": 501, "quince": 2, "owns": 300, "tree": 300, "unknown": 0}) == ["quince", "owns"]
    assert rarest({"user": 501, "likes": 501}) == ["user", "likes"]


async def test_a_search_keeps_to_its_namespace_and_to_what_has_not_expired(host):
    await host.store("key mine")
    await host.store("key later session", session_id="s2")
    await host.store("key other agent", agent_id="main")
    await host.store("key other user", user_id="kim")
    await host.store("key basic info", agent_id="", layer="l0_basic_info")
    await host.store("key expired", layer="l7_intention", valid_until=int(time.time()) - 5)
    await host.store("key planned", layer="l7_intention", valid_until=int(time.time()) + 500)
    mine = {"key mine", "key later session", "key basic info", "key planned"}
    assert set(await host.found("key")) == mine
    assert set(await host.found("key", Scope(["sam"]))) == mine | {"key other agent"}
    assert await host.found("key", Scope(["sam"], ["ops"], ["s2"])) == ["key later session"]
    assert await host.found("key", Scope(["kim"])) == ["key other user"]


async def test_an_acknowledged_delete_hides_its_memories_before_it_is_delivered(host):
    first, _ = await host.store("key one", "key two")
    await host.store("key three", session_id="s2")
    delete = host.accept(WriteKind.DELETE, memory_id=host.bank[first]["memory_id"])
    host.accept(WriteKind.DELETE_ALL, {"session_ids": ["s2"]}, user_id="sam")
    host.accept(WriteKind.DELETE_ALL, user_id="kim")
    assert await host.found("key") == ["key two"]
    host.journal.queue.park(delete, "it failed", None, spent=True)
    assert await host.found("key") == ["key two"]


async def test_a_delete_that_the_catalog_missed_hides_its_memories_until_the_next_scan(host):
    await host.store("key old")
    host.runner.ended.set_result(None)
    host.bank.clear()  # as under a node of an older release
    host.journal.queue.finish(host.accept(WriteKind.DELETE_ALL, user_id="sam"), WriteState.STORED, (), None)
    await host.catalog.note_deletes_followed()
    assert await host.found("key") == []

    host.put("key new")
    host.runner = Runner(host.bank)
    async with asyncio.timeout(20):
        while not (found := await host.found("key")):
            await asyncio.sleep(0.002)
    assert found == ["key new"]


async def test_a_deleted_memory_leaves_no_word_in_any_file(host):
    secret, _ = await host.store("The password is xq7zebra.", "The kettle is red.")
    await host.store("The shed is locked.")
    del host.bank[secret]
    await host.catalog.refresh(host.runner, [secret], erasing=True)
    assert not [
        file for file in host.file.parent.iterdir() if file.is_file() and b"xq7zebra" in file.read_bytes()
    ]
    assert await host.found("kettle password") == ["The kettle is red."]


def from_a_newer_release(file):
    with closing(sqlite3.connect(file)) as db:
        db.executescript("DROP TABLE progress; PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "harm",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 500),
        lambda file: file.write_bytes(file.read_bytes()[:5000]),
        from_a_newer_release,
    ],
)
async def test_a_file_that_cannot_be_used_is_reported_and_filled_again(host, harm):
    await host.store("The shed is locked.")
    harm(host.file)
    assert "catalog.db" in (await host.catalog.facts()).problem
    await host.until(lambda facts: facts.memories == 1 and not facts.problem)
    assert await host.found("shed") == ["The shed is locked."]


async def test_a_failed_refresh_fails_no_write_and_is_made_up_for(host):
    host.runner.broken = True
    await host.store("The shed is locked.")
    assert (await host.catalog.facts()).problem == "the runner answered 500"
    host.runner.broken = False
    await host.until(lambda facts: facts.memories == 1 and not facts.problem)


async def test_a_runner_that_dies_before_the_refresh_leaves_the_write_unfinished(host):
    host.runner.ended.set_result(None)
    with pytest.raises(RunnerError):
        await host.store("The shed is locked.")


async def test_a_catalog_that_was_never_filled_does_not_pass_for_an_empty_bank(tmp_path):
    host = Host(tmp_path)
    await host.catalog.prepare()
    assert (await host.catalog.facts()).memories is None
    with pytest.raises(CatalogError, match="not been filled"):
        await host.found("shed")
