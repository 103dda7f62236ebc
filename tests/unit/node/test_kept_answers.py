"""Which answers are served again, and when they are erased."""

import json
import uuid

import pytest

from fleetmem.node.journal.answers import Owner
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.reuse import Reuse
from fleetmem.protocol.windows import WindowRecord
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.reports import host_spec

A, B, C, D = (str(uuid.UUID(int=number)) for number in range(1, 5))
SIDECAR = host_spec().sidecar
SECRET = b"the safe's code is 7351"


def asking(memories, clock="Current date: 2030-01-01 10:00", model="chat"):
    listed = json.dumps([{"memory_id": key, "content": text} for key, text in memories.items()], indent=2)
    return {"model": model, "messages": [{"role": "user", "content": f"{clock}\n{listed}"}]}


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.db")


def accept(journal, kind=WriteKind.ADD, user="sam"):
    return journal.queue.accept(NewWrite(kind=kind, body={"user_id": user}, user_id=user, agent_id="a"), 0)


@pytest.fixture
def write(journal):
    return accept(journal)


@pytest.fixture
def attempt(journal, write):
    return lambda body="turn": Reuse(journal.answers, Owner(write.id, "sam", write.id), SIDECAR, body)


@pytest.mark.parametrize(
    ("again", "target"),
    [
        (asking({A: "red", B: "tall"}, "Current date: 2030-01-02 11:11"), A),
        (asking({B: "tall", A: "red"}), A),
        (asking({C: "red", D: "tall"}), C),
        (asking({C: "tall", D: "red"}), None),
        (asking({A: "blue", B: "tall"}), None),
        (asking({B: "tall"}), None),
        (asking({A: "red", B: "tall", C: "wide"}), None),
        (asking({A: "red", B: "tall"}, model="other"), None),
    ],
)
def test_an_answer_is_served_only_for_the_same_memories_and_names_them_as_they_are_now(
    attempt, again, target
):
    attempt().keep("reconcile", asking({A: "red", B: "tall"}), f"replace {A}".encode(), 1.0)
    assert attempt().find("reconcile", again) == (target and f"replace {target}".encode())


def test_the_clock_of_a_chinese_prompt_is_left_out_too(attempt):
    attempt().keep("reconcile", asking({}, "当前日期：2030-01-01 10:00"), b"[]", 1.0)  # noqa: RUF001
    assert attempt().find("reconcile", asking({}, "当前日期：2030-01-01 10:01")) == b"[]"  # noqa: RUF001


def test_an_extraction_is_served_whatever_the_bank_holds_but_not_for_a_changed_write(attempt):
    attempt().keep("extract", asking({A: "red"}), b"facts", 1.0)
    assert attempt().find("extract", asking({})) == b"facts"
    assert attempt("the turn, made new").find("extract", asking({A: "red"})) is None


def test_an_answer_is_not_served_twice_to_one_attempt_nor_after_it_was_found_faulty(attempt):
    first = attempt()
    for stage in ("extract", "reconcile"):
        first.keep(stage, asking({}), stage.encode(), 1.0)
    assert first.find("reconcile", asking({})) is None
    first.discard("reconcile")
    assert [attempt().find(stage, asking({})) for stage in ("extract", "reconcile")] == [b"extract", None]


@pytest.mark.parametrize(
    "end",
    [
        lambda journal, write: journal.queue.finish(write, WriteState.STORED, (), None),
        lambda journal, write: journal.queue.finish(write, WriteState.NOTHING_TO_STORE, (), None),
        lambda journal, write: journal.review.drop(write),
    ],
)
def test_answers_end_with_their_write_even_one_that_comes_late(journal, write, attempt, end):
    attempt().keep("extract", asking({}), SECRET, 1.0)
    end(journal, write)
    attempt().keep("reconcile", asking({}), SECRET, 1.0)
    assert journal.database.value("SELECT count(*) FROM answers") == 0


def test_delete_all_leaves_no_answer_of_that_user_on_the_disk(journal, write, attempt, tmp_path):
    attempt().keep("extract", asking({}), SECRET, 1.0)
    journal.queue.park(write, "why", None, spent=True)
    for user, answer in (("sam", SECRET), ("kim", b"kept")):
        Reuse(journal.answers, Owner(user, user), SIDECAR).keep("digest", asking({}), answer, 1.0)
    journal.queue.finish(accept(journal, WriteKind.DELETE_ALL), WriteState.STORED, (), None)
    assert [row["reply"] for row in journal.database.rows("SELECT reply FROM answers")] == [b"kept"]
    assert not any(SECRET in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


def test_a_repair_discards_vectors_and_a_week_discards_a_digests_answers(journal, attempt):
    attempt().keep("embed", {"input": ["red"]}, b"vector", 1.0)
    attempt().keep("extract", asking({}), b"facts", 1.0)
    Reuse(journal.answers, Owner("digest", "sam"), SIDECAR).keep("digest", asking({}), b"schema", 1.0)
    journal.history.save_window(WindowRecord(id="w", kind="repair", started=4e9))
    assert [row["reply"] for row in journal.database.rows("SELECT reply FROM answers")] == [b"facts"]
