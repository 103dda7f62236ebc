"""The rows file, and a mirror of it in a store that is a dict."""

import sqlite3
from contextlib import closing

import pytest

from fleetmem.host.bank import census
from fleetmem.host.layout import BankFiles
from fleetmem.node.bank.rows import collection_id, owner_of
from fleetmem.runner.errors import StartError, StoreOutageError
from fleetmem.runner.settings import StoreSettings
from fleetmem.runner.stores.mirrored.index import STAMP, ForeignRowsError
from fleetmem.runner.stores.mirrored.lookalike import Client
from fleetmem.runner.stores.mirrored.mirror import Mirror, to_mend
from fleetmem.runner.stores.mirrored.payloads import payload_of, record_of
from fleetmem.runner.stores.mirrored.rows_file import RowsFile
from fleetmem.runner.stores.vector_store import Record

FACT = {"user_id": "sam", "agent_id": "ops", "layer": "l2_fact", "status": "active"}
ROWS = {
    "b": FACT | {"node_id": "b", "content": "it's", "valid_until": 5, "is_latest": True, "source": "chat"},
    "a": FACT
    | {"content": "two", "valid_until": "", "is_latest": False, "custom": '{"s2_evidence_count": 1}'},
}


class Store:
    def __init__(self):
        self.rows, self.is_up = {}, True

    def collections(self):
        return ["bank"]

    def stamps(self, _):
        return [(row_id, record.row[STAMP]) for row_id, record in self.rows.items()]

    def put(self, _, records):
        if not self.is_up:
            raise ConnectionError("refused")
        self.rows |= records

    def delete(self, _, ids):
        self.rows = {row_id: record for row_id, record in self.rows.items() if row_id not in ids}

    def nearest(self, *_):
        return [[("gone", 0.1), ("a", 0.2), ("b", 0.3)]]

    def close(self):
        pass


@pytest.fixture
def file(tmp_path):
    with closing(RowsFile.create(BankFiles(tmp_path).rows, "qdrant", "me")) as made:
        made.add_collection("bank")
        made.put("bank", {row_id: Record(row, [1.0, 0.0], row["content"]) for row_id, row in ROWS.items()})
        yield made


def mirrored(file, store):
    mirror = Mirror(file, StoreSettings("qdrant", "qdrant", "the store", "me"), lambda: store)
    mirror.start()
    mirror.close()  # so that only a new one catches up
    return Client(file, mirror).get_collection("bank"), mirror


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        (None, "ba"),
        ({"content": {"$in": ["it's"]}}, "b"),
        ({"is_latest": {"$eq": True}}, "b"),
        ({"source": {"$nin": ["chat"]}}, "a"),
        ({"source": {"$ne": "chat"}}, "a"),
        ({"valid_until": {"$gte": 5}}, "b"),
        ({"$and": [{"user_id": "sam"}, {"$or": [{"valid_until": {"$gt": 5}}, {"valid_until": ""}]}]}, "a"),
    ],
)
def test_rows_are_chosen_as_chroma_would_and_come_oldest_first(file, where, ids):
    assert Client(file).get_collection("bank").get(where=where)["ids"] == list(ids)


def test_a_change_merges_fields_keeps_a_rows_age_and_refuses_another_width_whole(file):
    rows = Client(file).get_collection("bank")
    rows.update(ids=["b", "unknown"], metadatas=[{"source": None, "status": "shadow"}, {}])
    with pytest.raises(ValueError, match="2 dimensions, not 3"):
        rows.upsert(ids=["c", "d"], embeddings=[[1, 0], [1, 0, 0]])
    found = rows.get()
    assert found["ids"] == ["b", "a"] and found["documents"] == ["it's", "two"]
    assert found["metadatas"][0].items() ^ ROWS["b"].items() == {
        ("source", "chat"),
        ("status", "active"),
        ("status", "shadow"),
    }


def test_a_stock_stores_rows_are_placed_by_when_they_were_made(file):
    made = {"late": 9, "early": 3, "as late": 9}
    file.take_in(("other", row_id, Record({"gmt_created": at}, [1.0], "")) for row_id, at in made.items())
    file.put("other", {"new": Record({}, [1.0], "")})
    assert Client(file).get_collection("other").get()["ids"] == ["early", "late", "as late", "new"]


def test_a_search_gives_only_what_the_file_still_has(file):
    rows, _ = mirrored(file, Store())
    found = rows.query([[1, 0]], 3, ["metadatas", "distances"])
    assert (found["ids"], found["distances"], found["metadatas"][0][0]) == (
        [["a", "b"]],
        [[0.2, 0.3]],
        ROWS["a"],
    )


def test_a_store_that_fails_loses_no_change_and_answers_nothing_until_it_has_caught_up(file):
    store = Store()
    rows, mirror = mirrored(file, store)
    store.is_up = False
    rows.update(ids=["a"], metadatas=[{"content": "three"}])
    rows.delete(ids=["b"])
    assert not mirror.is_in_step(0)
    with pytest.raises(StoreOutageError, match=r"the store fails \(ConnectionError: refused\)"):
        rows.query([[1, 0]], 1, [])

    store.is_up = True
    assert mirrored(file, store)[1].is_in_step(0)
    assert {row_id: record.row["content"] for row_id, record in store.rows.items()} == {"a": "three"}


@pytest.mark.parametrize("stamp", ["", "other 1", "meek 1"])
def test_a_row_of_somebody_elses_is_never_removed(stamp):
    assert to_mend({"a": "me 1", "b": "me 2"}, [("a", stamp), ("c", "me 3")], "bank", "me") == ["a", "c", "b"]
    with pytest.raises(ForeignRowsError):
        to_mend({}, [("a", stamp)], "bank", "me")


def test_a_payload_is_hy_memorys_own_and_comes_back_as_it_was():
    payload = {"tags": ["ü"], "custom": {"a": 1}, "memory_at": None, "content": "[x", "is_latest": True}
    row = record_of(payload, []).row
    assert row["tags"] == '["ü"]' and row["memory_at"] == "" and payload_of(row) == payload


def test_the_node_reads_the_file_that_the_runner_writes(file, tmp_path):
    counts = {"user_id": "sam", "agent_id": "ops", "memories": 2, "undigested": 1, "raw": 0}
    bank, files = {"name": "bank", "dims": 2, "rows": 2, "namespaces": [counts]}, BankFiles(tmp_path)
    assert census.census(str(tmp_path)) == {"store": "qdrant", "collections": [bank]}
    assert [census.has_rows(files, *asked) for asked in (("bank", ""), ("bank", "sam"), ("x", ""))] == [
        True,
        False,
        None,
    ]
    assert owner_of(files, "bank", "b") == ("sam", "ops") and collection_id(files, "bank")[1] is False


def test_a_file_from_a_newer_release_is_refused(file, tmp_path):
    with closing(sqlite3.connect(BankFiles(tmp_path).rows)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StartError, match="newer fleetmem"):
        RowsFile(BankFiles(tmp_path).rows)
