import contextlib
import json
import re
import sqlite3

import pytest

from fleetmem.errors import FleetmemError
from fleetmem.host.call import HostError
from fleetmem.host.hermes.provider.gate import ProviderError
from fleetmem.runner.errors import StartError
from tests.released.files import RELEASES, unpack
from tests.released.readers import READERS, read

NEWER = 1000
# Each file that carries a version, and its reader.
VERSIONED = {
    "host/journal.db": "journal",
    "host/applied.json": "node_files",
    "host/launch.json": "node_files",
    "host/rollout.json": "node_files",
    "host/run/lease.json": "lease",
    "host/profiles/ops.json": "profiles",
    "snapshots/*/manifest.json": "manifest",
    "snapshots/*/data/fleetmem-bank.json": "label",
    "snapshots/*/data/fleetmem_ledger.db": "ledger",
    "host/archive.db": "archive",
    "home/fleetmem/memory-calls/*.json": "hook_notes",
    "undo/*.jsonl": "undo_logs",
    "state/controller.db": "controller_state",
    "state/placements.json": "placements",
    "state/grants.json": "grants",
    "state/wiki/*.json": "wiki_record",
    "export.jsonl": "export",
    "typed/inventory.yaml": "inventory",
    "typed/probes.yaml": "probe_suite",
    "typed/bench.yaml": "bench_config",
    "replicated/nas/atlas/replica.json": "replica",
    "replicated/holdings.json": "holdings",
    "replicated/fleetmem_rows.db": "rows_file",
    "replicated/home/fleetmem/spool/*.json": "provider_files",
}


def recorded(release):
    return json.loads((release / "readings.json").read_text())


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_all_that_a_release_stored_is_read_as_that_release_read_it(release, tmp_path):
    then, unpacked = recorded(release), unpack(release, tmp_path)
    assert without_additions({name: read(name, unpacked) for name in then}, then) == then


def test_the_newest_recording_leaves_out_no_kind_of_record():
    then = recorded(RELEASES[-1])
    journal = then["journal"]
    names = (RELEASES[-1] / "surface.txt").read_text().splitlines()
    for field in ("state", "kind"):
        held = {f"write {field}: {write[field]}" for write in journal["writes"]}
        assert held == {name for name in names if name.startswith(f"write {field}: ")}
    assert {event["body"]["kind"] for event in journal["events"]} == {
        *("write_finished", "cap_hit", "write_parked", "runner_exited")
    }
    assert {window["kind"] for window in journal["windows"]} == {"digest", "backup", "restore"}
    assert journal["imports"] and journal["usage"] and any(then["ledger"].values())
    for part in (then, then["controller_state"], then["node_files"]):
        assert [name for name, content in part.items() if not content] == []


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    return unpack(RELEASES[-1], tmp_path_factory.mktemp("release"))


@contextlib.contextmanager
def from_a_newer_release(file):
    content = file.read_bytes()
    if file.suffix == ".db":
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.execute(f"PRAGMA user_version = {NEWER}")
    else:
        file.write_bytes(re.sub(rb'(?m)("format": ?|^version: )\d+', rb"\g<1>%d" % NEWER, content, count=1))
    newer = file.read_bytes()
    try:
        yield
        assert file.read_bytes() == newer, "it was changed"
    finally:
        file.write_bytes(content)


@pytest.mark.parametrize("pattern", VERSIONED)
def test_a_file_of_a_newer_format_is_refused_and_left_as_it_is(newest, pattern):
    (file,) = newest.glob(pattern)
    refusal = pytest.raises(
        (FleetmemError, HostError, StartError, ProviderError), match=r"newer|(?i:upgrade)|Use 1\."
    )
    with from_a_newer_release(file), refusal:
        READERS[VERSIONED[pattern]](newest)


def test_a_node_with_resting_secrets_of_a_newer_format_waits_to_be_given_them_again(newest, caplog):
    with from_a_newer_release(newest / "runtime.json"):
        assert read("resting_secrets", newest) is None
    assert "newer" in caplog.text
