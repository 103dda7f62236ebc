import pytest

from fleetmem.node.delivery.verdict import AttemptResult, Decision, judge
from fleetmem.node.journal.entries import Deletions, NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.protocol.spec import Mode
from fleetmem.protocol.writes import WriteKind

MADE = {"memory_id": "m", "user_id": "u", "agent_id": "a", "fingerprint": "new"}


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    journal = Journal(tmp_path_factory.mktemp("verdict") / "journal.db")
    return journal.queue.accept(NewWrite(kind=WriteKind.ADD, body={}, user_id="u"), 0)


def verdict(entry, *, blame=None, stages=("extract",), deletions=None, mode=Mode.ULTRA, works=True, **result):
    trace = Trace(Purpose.WRITE, None, set(stages), blame and Failure(blame, "why"))
    result = AttemptResult(**{"status": 200, "reply": {"success": True}, "made": [MADE]} | result)
    return judge(entry, result, trace, deletions or Deletions(), mode, gateway_works=works)


@pytest.mark.parametrize(
    ("case", "decision"),
    [
        ({}, Decision.COMMIT),
        ({"stages": (), "mode": Mode.LITE}, Decision.COMMIT),
        ({"stages": ()}, Decision.RETRY),
        ({"reply": {"success": True, "error_code": 502}}, Decision.RETRY),
        ({"reply": {"success": False}}, Decision.RETRY),
        ({"faults": ["it fell back to adding everything"]}, Decision.RETRY),
        ({"blame": Blame.ANSWER}, Decision.RETRY),
        ({"blame": Blame.REJECTED}, Decision.RETRY),
        ({"blame": Blame.REJECTED, "works": False}, Decision.WAIT),
        ({"blame": Blame.OUTAGE}, Decision.WAIT),
        ({"blame": Blame.UNCLEAR, "works": False}, Decision.WAIT),
        ({"blame": Blame.UNCLEAR}, Decision.STALL),
        ({"overrules_newer": True}, Decision.PARK),
        ({"deletions": Deletions(frozenset({"new"}))}, Decision.PARK),
        ({"deletions": Deletions(made_before=frozenset({"old"}))}, Decision.PARK),
        ({"deletions": Deletions(made_before=frozenset({"old", "new"}))}, Decision.COMMIT),
    ],
)
def test_success_alone_commits_nothing(entry, case, decision):
    assert verdict(entry, **case).decision is decision


def test_a_reason_quotes_hy_memorys_code_and_not_its_message(entry):
    reply = {"success": True, "error_code": 502, "error_message": "[JSON_PARSE_FAILED] my safe code is 7"}
    assert verdict(entry, reply=reply).reason == "Hy-Memory reported error 502 [JSON_PARSE_FAILED]"
