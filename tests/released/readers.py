"""All that the code makes of each stored format. A release's own reading is recorded, and today's is held to it.

Each reader takes an unpacked release. When the code's names change, change them here; what is read may only grow.
"""

import contextlib
import json
import sqlite3
from dataclasses import asdict

from pydantic_core import to_jsonable_python

from fleetmem.bench import configurations
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.profiles.survey import applied_profiles
from fleetmem.controller.state.grants import Grants, NotGrantedError
from fleetmem.controller.state.placements import Placements, ProfiledHosts
from fleetmem.daemon.state import store
from fleetmem.daemon.state.state import State
from fleetmem.errors import FleetmemError
from fleetmem.host.archive import capture
from fleetmem.host.archive import store as archive_store
from fleetmem.host.bank import census
from fleetmem.host.layout import Layout
from fleetmem.host.node import records
from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.model import Host, SupervisorKind
from fleetmem.migrate.selection import import_key
from fleetmem.migrate.sources import rows, source
from fleetmem.node.journal.journal import Journal
from fleetmem.node.journal.review import arrivals
from fleetmem.node.keyring import Keyring
from fleetmem.node.meter.readings import Readings
from fleetmem.probe.suite import load_suite
from fleetmem.protocol.requests import GetArrivals
from fleetmem.protocol.spec import AgentSpec
from fleetmem.runner.attempts.ledger import Ledger
from fleetmem.runner.stores.undo_log import UndoLog
from fleetmem.snapshots.folder import SnapshotFolder, read_manifest, verify
from fleetmem.wiki.record import RawRecord, records_folder
from tests.released import SCRATCH, replicated

OPS = AgentSpec(name="ops", user_id="sam-ops", agent_id="ops")


def journal(release):
    opened = Journal(Layout(release / "host").journal)
    with contextlib.closing(opened.database) as database:
        entries, readings = opened.review.entries(), Readings(opened, lambda: None)
        with_text = {row["write_id"] for row in database.rows("SELECT write_id FROM texts")}
        return {
            "id": database.id,
            "set aside": database.set_aside(),
            "writes": entries,
            "texts": {entry.id: opened.queue.body(entry) for entry in entries if entry.id in with_text},
            "next to deliver": [entry.id for entry in opened.queue.heads()],
            "counts": opened.review.counts(),
            "arrivals": arrivals(
                database, GetArrivals(user_id="sam-ops", agent_id="ops", since=0), 0
            ).arrivals,
            "imports": opened.imports.fates(OPS, list(map(import_key, _rows(release / "imported.jsonl")))),
            "replay": opened.timeline.plan(read_manifest(_snapshot(release)), replay=True, until=None),
            "events": opened.history.events(0, 1000),
            "last cap hit": opened.history.last_cap_hit(),
            "usage": opened.history.usage(0),
            "windows": opened.history.windows(1000),
            "sightings": [readings.llm, readings.embedder],
        }


def node_files(release):
    seen = _link(release).observe()
    if seen.unreachable:
        raise FleetmemError(seen.unreachable)
    return {"applied": seen.installation, "launch": seen.launch, "way back": seen.rollback_point}


def lease(release):
    return records.read(Layout(release / "host").lease)


def profiles(release):
    return applied_profiles(_link(release))


def archive(release):
    with archive_store.opened(str(release / "host")) as opened:
        held = opened.held("ops", str(SCRATCH / "fleet/home/.hermes/profiles/ops"))
        return {"entries": opened.entries(), "held": held, "taken": sorted(opened.taken("ops"))}


def hook_notes(release):
    """Into a new archive, which can know of the entry that was removed only from the note."""
    root, asked = str(release / "new root"), {"home": str(release / "home"), "auto_after": None}
    if error := capture.poll(root, {"ops": asked})["ops"].get("error"):
        raise FleetmemError(error)
    with archive_store.opened(root) as opened:
        return [(entry.file, entry.text, entry.since) for entry in opened.entries()]


def resting_secrets(release):
    return Keyring(release / "runtime.json").get("env:EXAMPLE")


def manifest(release):
    snapshot = read_manifest(_snapshot(release))
    verify(snapshot, _snapshot(release) / "data")
    return {
        "manifest": snapshot,
        "listed": [s.id for s in SnapshotFolder(_snapshot(release).parent).snapshots()],
    }


def label(release):
    facts = census.facts(str(_snapshot(release)))
    if "error" in facts:
        raise FleetmemError(facts["error"])
    return facts


def ledger(release):
    with contextlib.closing(sqlite3.connect(Layout(release / "host").journal)) as database:
        attempts = database.execute("SELECT attempt_id FROM writes WHERE attempt_id NOT NULL").fetchall()
    with contextlib.closing(Ledger(_snapshot(release) / "data/fleetmem_ledger.db")) as opened:
        return {attempt: opened.result(attempt) for (attempt,) in attempts}


def undo_logs(release):
    return {log.attempt_id: list(log.images.items()) for log in UndoLog.left_in(release / "undo")}


def controller_state(release):
    with State(release / "state") as state:
        tables = {name: table.all() for name, table in vars(state).items() if isinstance(table, store.Table)}
        return tables | {"pasts": tables["histories"]}  # as the releases' readings name it


def placements(release):
    return Placements(release / "state").read()


def grants(release):
    """For an inventory that gives the host nothing, so that only the state can."""
    inventory, host, granted = _bare_inventory(release), _host(release), []
    for reference in ("env:AGENT_KEY", "env:GATEWAY_KEY", "env:OTHER_KEY"):
        with contextlib.suppress(NotGrantedError):
            Grants(inventory, release / "state").require(host, [reference])
            granted.append(reference)
    return granted


def profiled_hosts(release):
    return ProfiledHosts(release / "state").includes(_bare_inventory(release), _host(release))


def wiki_record(release):
    with RawRecord(records_folder(release / "state"), str(SCRATCH / "fleet/vault")).editing() as hashes:
        return hashes


def export(release):
    return [asdict(row) | {"key": import_key(row)} for row in _rows(release / "export.jsonl")]


def inventory(release):
    return [load_inventory(release / "typed" / name) for name in ("inventory.yaml", "approle.yaml")]


def probe_suite(release):
    return load_suite(release / "typed/probes.yaml", load_inventory(release / "typed/inventory.yaml"))


def bench_config(release):
    sidecar = load_inventory(release / "typed/inventory.yaml").hosts["atlas"].spec.sidecar
    return configurations.from_file(release / "typed/bench.yaml", sidecar)


READERS = {
    reader.__name__: reader
    for reader in (
        *(journal, node_files, lease, profiles, resting_secrets, manifest, label, ledger, undo_logs),
        *(controller_state, placements, grants, profiled_hosts, wiki_record),
        *(archive, hook_notes, export, inventory, probe_suite, bench_config),
        *replicated.READERS,
    )
}


def read(name, release):
    """As plain data, with nothing that depends on where the release was unpacked."""
    text = json.dumps(to_jsonable_python(READERS[name](release)))
    return json.loads(text.replace(json.dumps(str(release))[1:-1], "RELEASE"))


def _snapshot(release):
    (folder,) = (release / "snapshots").iterdir()
    return folder


def _rows(file):
    return [row for row, _ in source.read_source(str(file), rows.SourceKind.JSONL, rows.Reading(now=2**32))]


def _bare_inventory(release):
    return load_inventory(release / "typed/approle.yaml")


def _host(release):
    return Host("atlas", None, (), SupervisorKind.PROCESS, str(release / "host"), 19527, True, None)


def _link(release):
    return Fleet(_bare_inventory(release)).link(_host(release))
