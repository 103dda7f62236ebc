import pytest

from fleetmem.checks.host import check_host
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.trials import rules
from fleetmem.protocol.events import Work, WriteFinished
from fleetmem.protocol.report import Extractions, Proof
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.reports import NOW, host_spec, observation

PASSED, FAILED, UNMADE = (Proof(passed=passed, at=NOW, evidence="seen") for passed in (True, False, None))


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "journal.db")
    yield journal
    journal.database.close()


def finish(journal, work, models_key="models", **more):
    write = NewWrite(kind=WriteKind.ADD, body={"data": "text"}, user_id="sam", agent_id="ops")
    entry = journal.queue.accept(write, NOW)
    event = WriteFinished(agent="ops", work=work, seconds=1, models_key=models_key, **more)
    state = WriteState.NOTHING_TO_STORE if work is Work.NOTHING else WriteState.STORED
    journal.queue.finish(entry, state, [], None, event)
    return entry.id


def test_only_the_present_models_extractions_are_counted(journal):
    finish(journal, Work.EXTRACTED, "others", baseless=True)
    for work in (Work.NOTHING, Work.RECONCILED, Work.NOTHING, Work.UNEXTRACTED, Work.NOTHING):
        finish(journal, work, baseless=work is Work.RECONCILED)

    assert journal.history.latest_extractions("models", 0) == Extractions(
        with_facts=1, baseless=1, last_fact_at=None, empty_since_trial=2
    )
    assert journal.history.latest_extractions("models", tried_at=4e9).empty_since_trial == 0


def test_the_writes_that_stored_nothing_are_queued_again_in_their_order(journal):
    first, _, second = (finish(journal, work) for work in (Work.NOTHING, Work.EXTRACTED, Work.NOTHING))

    assert journal.review.requeue_empty(since=4e9) == 0
    assert journal.review.requeue_empty(since=0) == 2
    [head] = journal.queue.heads()
    assert (head.id, head.received_at) == (first, NOW)
    assert journal.review.find(second).place > head.place


@pytest.mark.parametrize(
    ("proof", "latest", "later", "due"),
    [
        (None, {}, 0, True),
        (PASSED, {"empty_since_trial": 19}, 1e6, False),
        (PASSED, {"empty_since_trial": 20}, 0, True),
        (UNMADE, {}, 1, False),
        (UNMADE, {}, 100, True),
        (FAILED, {}, 1e6, False),
        (FAILED, {"last_fact_at": NOW + 1}, 100, False),
        (FAILED, {"last_fact_at": NOW + 1}, 4000, True),
    ],
)
def test_the_model_is_tried_only_when_there_is_a_reason(proof, latest, later, due):
    assert rules.extraction_is_due(proof, Extractions(**latest), NOW + later) is due


def test_a_trial_that_could_not_be_made_takes_back_no_failure():
    assert [rules.latest(FAILED, after).passed for after in (UNMADE, PASSED)] == [False, True]
    assert rules.latest(PASSED, UNMADE).passed is None


@pytest.mark.parametrize(
    ("likenesses", "same"),
    [
        ([], True),
        ([0.985] * 10, True),
        ([0.2] + [1] * 9, True),
        ([0.1, 0.3] + [1] * 8, False),
        ([0.1], False),
    ],
)
def test_an_embedder_differs_when_more_than_one_odd_row_says_so(likenesses, same):
    assert rules.judge_vectors(likenesses)[0] is same


@pytest.mark.parametrize(
    ("change", "check", "status"),
    [
        ({"runner__index": {"rows": 9, "sampled": 0, "problem": "unreadable"}}, "index", "fail"),
        ({"runner__index": None}, "index", "unknown"),
        ({"proofs": {"embedder": FAILED}}, "embedder", "fail"),
        ({"proofs": {"embedder": UNMADE}}, "embedder", "unknown"),
        ({"proofs": {"extraction": FAILED}, "extractions": {"last_fact_at": NOW}}, "extraction", "fail"),
        ({"proofs": {"extraction": UNMADE}}, "extraction", "unknown"),
        ({"proofs": {"extraction": UNMADE}, "extractions": {"last_fact_at": NOW}}, "extraction", "pass"),
        ({"proofs": None}, "extraction", "unknown"),
        ({"extractions": {"with_facts": 4, "baseless": 3}}, "extraction", "warn"),
        ({"extractions": {"with_facts": 20, "baseless": 4}}, "extraction", "pass"),
        ({"proofs": {"canary": FAILED}}, "canary", "fail"),
    ],
)
def test_a_check_follows_its_evidence(change, check, status):
    assert [c.status for c in check_host(host_spec(), observation(**change)) if c.check == check] == [status]
