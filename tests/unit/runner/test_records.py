from datetime import UTC, datetime

import pytest

from fleetmem.runner.attempts.ledger import Ledger
from fleetmem.runner.errors import StartCheck, StartError
from fleetmem.runner.stores.undo_log import UndoLog

ROW = ("row", "memories", "1")


def test_the_ledger_keeps_only_the_latest_commits(tmp_path):
    ledger = Ledger(tmp_path / "ledger.db", kept=2)
    for number in range(3):
        ledger.record(str(number), {"number": number})
    assert [ledger.result(name) for name in "012"] == [None, {"number": 1}, {"number": 2}]
    ledger.close()


def test_an_undo_log_keeps_the_first_image_and_ignores_a_torn_last_line(tmp_path):
    image = {"created_at": datetime(2026, 3, 1, tzinfo=UTC)}
    log = UndoLog(tmp_path, "../any id")
    log.keep([(ROW, image)])
    log.keep([(ROW, {"later": True}), (("node", "Memory", "2"), None)])
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes() + b'{"format": 1, "ima')

    [left] = UndoLog.left_in(tmp_path)
    assert left.attempt_id == "../any id"
    assert (left.of_kind("row"), left.of_kind("node")) == ({ROW[1:]: image}, {("Memory", "2"): None})
    left.erase()
    assert not path.exists()


@pytest.mark.parametrize(
    ("line", "check"), [('{"format": 2}', StartCheck.VERSION), ("rubbish", StartCheck.SIDECAR)]
)
def test_an_undo_log_that_cannot_be_read_stops_the_start(tmp_path, line, check):
    (tmp_path / "left.jsonl").write_text(line + "\n")
    with pytest.raises(StartError) as refusal:
        UndoLog.left_in(tmp_path)
    assert refusal.value.check is check
