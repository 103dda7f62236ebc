from types import SimpleNamespace

import pytest

from fleetmem.host.layout import Layout
from fleetmem.host.node import records
from fleetmem.node.journal.journal import Journal
from fleetmem.node.keyring import Keyring
from fleetmem.node.supervisor.runner_process import RunnerProcess
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.spec import Applied
from tests.released.files import RELEASES


class Standby:
    alive, pid = True, 0

    async def open(self):
        pass

    async def kill(self, reason):
        self.alive = False


@pytest.fixture
def started(monkeypatch):
    standbys = []

    async def warm(*_):
        standbys.append(Standby())
        return standbys[-1]

    monkeypatch.setattr(RunnerProcess, "warm", warm)
    return standbys


@pytest.fixture
def supervisor(make_supervisor):
    return make_supervisor()


@pytest.fixture
def make_supervisor(tmp_path):
    applied = Applied.model_validate_json((RELEASES[-1] / "host/applied.json").read_bytes())
    spec = applied.spec.model_copy(update={"data_dir": str(tmp_path / "bank")})
    journal, keyring = Journal(tmp_path / "journal.db"), Keyring(None)
    keyring.inject(dict.fromkeys(spec.sidecar.secret_references, "key"))
    meter = SimpleNamespace(url="", token="")
    yield lambda: Supervisor(
        Layout(tmp_path), applied.model_copy(update={"spec": spec}), journal, keyring, meter
    )
    journal.database.close()


async def test_each_try_at_a_bank_whose_disk_is_not_mounted_leaves_no_runner_behind(
    supervisor, started, tmp_path
):
    (tmp_path / "bank").symlink_to(tmp_path / "unmounted/bank")

    for _ in range(3):
        assert await supervisor.ensure_runner() is None

    assert str(tmp_path / "bank") in supervisor.obstacle.message
    assert [standby.alive for standby in started] == [False] * 3


async def test_no_runner_is_started_on_a_bank_that_has_lost_its_memories(make_supervisor, started, tmp_path):
    records.write(Layout(tmp_path).holdings, {"filled": True})
    supervisor = make_supervisor()

    assert await supervisor.ensure_runner() is None

    assert (supervisor.state, supervisor.obstacle.check, started) == (NodeState.BLOCKED, "collection", [])


async def test_a_start_whose_label_cannot_be_written_is_tried_again_and_mends_itself(
    supervisor, started, tmp_path
):
    assert await supervisor.ensure_runner() is None  # this standby makes no folder for the stores
    (tmp_path / "bank/data").mkdir()

    assert await supervisor.ensure_runner() is started[-1]

    assert (supervisor.state, supervisor.obstacle) == (NodeState.SERVING, None)
    assert supervisor.bank.files.label.exists() and not started[0].alive
