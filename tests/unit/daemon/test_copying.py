import pytest

from fleetmem.errors import FleetmemError


@pytest.fixture
def sim(simulate, monkeypatch):
    sim = simulate(backup={"to": "copies"})
    sim.copies, sim.copy_error = 0, None

    def copy_missing(*_):
        sim.copies += 1
        if sim.copy_error:
            raise sim.copy_error

    monkeypatch.setattr("fleetmem.daemon.jobs.copy_missing", copy_missing)
    return sim


def test_snapshots_are_copied_at_the_start_and_in_the_pass_after_each_new_one(sim):
    assert sim.passes(3) == [] and sim.copies == 1
    sim.nodes["atlas"].facts["last_snapshot_at"] = sim.now
    assert sim.passes(1) == [] and sim.copies == 2


def test_a_copy_that_fails_is_an_alert_until_a_later_try_works(sim):
    sim.copy_error = FleetmemError("No space left on device")
    assert sim.passes(4) == ["firing: backup_overdue on atlas"] and sim.copies == 1
    sim.restart()
    assert sim.passes(1) == [] and sim.alert("backup_overdue").clear_since is None
    sim.copy_error = None
    assert sim.passes(3, every=300) == ["resolved: backup_overdue on atlas"]
