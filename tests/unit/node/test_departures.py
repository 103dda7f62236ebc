"""The journal of a host that an agent leaves, and what the owner has had it forget."""

from dataclasses import replace

import pytest

from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.journal.departures import taken_over
from fleetmem.node.journal.entries import OF_A_MOVE, UNDECLARED, NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.memories.edits import emptying, forgetting
from fleetmem.protocol.moves import Departure
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.journals import FAR_FUTURE, add, snapshot_of

AGENT, HEIR = AgentSpec(name="a", user_id="u", agent_id="a"), AgentSpec(name="b", user_id="v", agent_id="b")
LEAVING = Departure(agent=AGENT, whole_user=True, home=None, new_host="borea", heir=HEIR)


@pytest.fixture
def journal(tmp_path):
    opened = Journal(tmp_path / "journal.db")
    yield opened
    opened.database.close()


def store(journal, write):
    entry = journal.queue.accept(write, 1)
    assert journal.queue.begin(entry, "attempt")
    journal.queue.finish(entry, WriteState.STORED, (), None)
    return entry


def waiting(journal):
    return [parcel.body["data"] for parcel in journal.departures.parcels(LEAVING)]


def test_however_a_write_comes_to_be_queued_it_waits_for_the_move_and_outlives_the_old_copy(journal):
    in_flight, queued, other = (
        journal.queue.accept(add(*each), 1) for each in (("u", "1"), ("u", "2"), ("w", "x"))
    )
    journal.queue.begin(in_flight, "attempt")
    journal.departures.record(LEAVING)
    assert journal.departures.is_delivering(AGENT) and not journal.queue.begin(queued, "attempt")
    journal.queue.put_back(in_flight, "an outage", spent=False)
    assert journal.queue.accept(add("u", "3"), 2).state is WriteState.PARKED
    journal.review.retry(journal.review.find(in_flight.id))
    assert journal.queue.heads() == [other]
    store(journal, emptying(("u", "a"), whole_user=True, forget=False, session_id=OF_A_MOVE))
    assert sorted(waiting(journal)) == ["1", "2", "3"]
    journal.departures.lift(AGENT)
    assert {entry.reason for entry in journal.review.entries([WriteState.PARKED])} == {UNDECLARED}
    assert journal.queue.accept(add("u", "4"), 3).state is WriteState.QUEUED


def test_a_write_that_is_passed_on_twice_is_taken_once(journal):
    journal.departures.record(LEAVING)
    for key in (None, "turn-1"):
        journal.queue.accept(add("u", idempotency_key=key), 7)
    parcels = journal.departures.parcels(LEAVING)
    taken = {journal.queue.accept(taken_over(p, HEIR, shares_user=False), p.received_at) for p in parcels * 2}
    assert [(entry.user_id, entry.agent_id, entry.received_at) for entry in taken] == [("v", "b", 7)] * 2
    journal.departures.give_up(LEAVING, [parcel.id for parcel in parcels])
    assert waiting(journal) == []


def test_a_forget_is_never_pruned_and_no_restore_leaves_it_out(journal):
    old = snapshot_of(journal, "old")
    told = store(journal, add("u"))
    forget = store(journal, forgetting(CatalogEntry("m", "m", "u", "a", "s", "l2_fact", "text", 1, None)))
    assert journal.timeline.plan(old, replay=True, until=0).again == [forget.id]
    journal.timeline.prune([snapshot_of(journal)], FAR_FUTURE)
    assert journal.review.find(told.id) is None
    assert journal.timeline.plan(old, replay=False, until=None).forgets == [forget.id]
    assert journal.timeline.plan(snapshot_of(journal), replay=True, until=None).forgets == []


def test_what_a_restore_repeats_on_the_old_host_does_not_follow_the_agent(journal):
    old = snapshot_of(journal)
    forget = store(journal, emptying(("u", "a"), whole_user=True, forget=True))
    journal.departures.record(LEAVING.model_copy(update={"arrived": True}))
    journal.timeline.rewind(journal.timeline.plan(old, replay=False, until=None), "window")
    assert [entry.id for entry in journal.queue.heads()] == [forget.id] and waiting(journal) == []


def test_another_agent_of_its_user_that_arrives_does_not_call_a_move_off(journal):
    journal.departures.record(LEAVING)
    journal.departures.lift(AgentSpec(name="c", user_id="u", agent_id="c"))
    journal.departures.record(LEAVING.model_copy(update={"arrived": True}))
    assert journal.queue.accept(add("u"), 1).state is WriteState.PARKED
    assert journal.queue.accept(replace(add("u"), agent_id="c"), 2).state is WriteState.QUEUED
    assert not journal.departures.recorded(LEAVING).whole_user


def test_an_edit_with_a_key_is_passed_on_within_one_journal(journal):
    journal.departures.record(LEAVING)
    edit = NewWrite(kind=WriteKind.UPDATE, body={}, memory_id="m", owner=("u", "a"), idempotency_key="k")
    journal.queue.accept(edit, 1)
    [parcel] = journal.departures.parcels(LEAVING)
    assert journal.queue.accept(taken_over(parcel, HEIR, shares_user=False), 1).state is WriteState.QUEUED
