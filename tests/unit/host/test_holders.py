from fleetmem.host.audit.owner import find_holders
from fleetmem.host.bank import locks


def test_a_bank_locked_from_a_container_is_held_by_a_process_that_cannot_be_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "holder", lambda data_dir: 0)  # the kernel's pid for another namespace's
    monkeypatch.setattr(locks, "writers", lambda data_dir: [])

    assert find_holders(None, str(tmp_path), own=[]) == [
        {"pid": None, "command": "a process that cannot be seen from here", "stop": [], "holds": ["bank"]}
    ]
