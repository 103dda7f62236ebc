import sqlite3
from contextlib import closing

import pytest

from fleetmem.alerts.messages import trial
from fleetmem.daemon.notify import dispatcher
from fleetmem.daemon.state.folder import controller_is_running, sole_controller
from fleetmem.daemon.state.state import Pause, State, record_rollout
from fleetmem.errors import BadInputError, FleetmemError


def test_reading_a_folder_without_state_leaves_it_alone(tmp_path):
    with State(tmp_path / "state", create=False) as state:
        assert state.firing() == []
    assert list(tmp_path.iterdir()) == []


def test_state_from_a_newer_fleetmem_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "controller.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(BadInputError, match="a newer fleetmem"):
        State(tmp_path)


def test_a_damaged_file_is_named_with_the_way_out(tmp_path):
    (tmp_path / "controller.db").write_bytes(b"not a database" * 100)
    with pytest.raises(FleetmemError, match=r"controller\.db.*damaged.*Move the file"):
        State(tmp_path)


def test_a_transaction_that_fails_leaves_nothing(tmp_path):
    with State(tmp_path) as state:
        with pytest.raises(KeyError), state.transaction():
            state.pauses.put(Pause(until=1, reason=""), "atlas")
            raise KeyError
        assert state.pauses.all() == {}


def test_a_rollout_is_kept(tmp_path):
    record_rollout(tmp_path, "atlas", 1, 2, "changed", ["mode: pro -> ultra"])
    with State(tmp_path) as state:
        assert [(r.host, r.changes) for r in state.rollouts.all().values()] == [
            ("atlas", ("mode: pro -> ultra",))
        ]


def test_a_second_controller_is_refused_until_the_first_is_gone(tmp_path):
    assert not controller_is_running(tmp_path)
    with sole_controller(tmp_path):
        assert controller_is_running(tmp_path)
        with pytest.raises(FleetmemError, match=r"already running .*pid \d+"), sole_controller(tmp_path):
            pass
    assert not controller_is_running(tmp_path)


def test_each_notifier_gets_each_message_once_and_in_order_whatever_the_other_does(tmp_path):
    def refuse(_):
        raise FleetmemError("down")

    first, second, messages = [], [], [trial(1), trial(2)]
    with State(tmp_path) as state:
        dispatcher.enqueue(state, messages)
        dispatcher.deliver(state, "first", first.append)
        with pytest.raises(FleetmemError):
            dispatcher.deliver(state, "second", refuse)
        assert dispatcher.drop_delivered(state, ["first", "second"]) == 2
    with State(tmp_path) as state:
        dispatcher.deliver(state, "first", first.append)
        dispatcher.deliver(state, "second, mended", second.append)
        assert dispatcher.drop_delivered(state, ["first", "second, mended"]) == 0
    assert first == second == messages


def test_a_full_outbox_lets_the_oldest_go(tmp_path):
    with State(tmp_path) as state, state.transaction():
        assert dispatcher.enqueue(state, [trial(n) for n in range(dispatcher.OUTBOX_SIZE + 2)]) == 2
        assert next(iter(state.outbox.all().values())).message.written_at == 2
