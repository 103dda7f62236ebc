"""A second host, with what is optional since 0.3.0: a replica, a token, FAISS, fleetmem's provider and a move.

`run` leaves its files in the folder `replicated` of a release, and the readers take them from there.
"""

import contextlib

from fleetmem.demo.sentences import topic_facts
from fleetmem.errors import FleetmemError
from fleetmem.host.hermes.provider.gate import SETTINGS, Settings
from fleetmem.host.hermes.provider.spool import FOLDER, Spool, new_write
from fleetmem.host.layout import BankFiles, Layout
from fleetmem.host.node import records
from fleetmem.node.bank.holdings import HoldingsRecord
from fleetmem.node.gate.tokens import Tokens
from fleetmem.node.journal import watermark
from fleetmem.node.journal.journal import Journal
from fleetmem.node.journal.recovery import LossRecords
from fleetmem.node.replica import __main__ as replica_job
from fleetmem.node.replica.record import Record
from fleetmem.protocol.replica import Fetch, ReplicaJob
from fleetmem.protocol.spec import Applied
from fleetmem.runner.stores.mirrored.rows_file import RowsFile
from tests.released import files
from tests.support.s3 import is_level

PASSPHRASE, TOKEN = "a passphrase that guards nothing", "a-token-that-guards-nothing"
BEFORE_THE_SNAPSHOT = topic_facts("garden", 5)
AFTER_IT = ["The kettle colour is red.", "The piano keeper is the school."]
FORGOTTEN, MOVED = "The safe code is seven.", "The kayak colour is green."


def describe(fleet, nas, python):
    fleet.env["PASSPHRASE"] = PASSPHRASE
    fleet.inventory["replica"] = {"url": str(nas), "passphrase": "env:PASSPHRASE"}
    fleet.inventory["sidecar"]["store"] = {"kind": "faiss"}
    fleet.inventory["hosts"]["atlas"]["python"] = python
    fleet.give_token("ops", TOKEN)


def run(fleet, python, release):
    (nas := fleet.folder / "nas").mkdir()
    describe(fleet, nas, python)
    fleet.profile["provider"] = "fleetmem"
    fleet.run("apply")
    ops, host = fleet.agent("ops"), Layout(fleet.root())
    ops.store(" ".join(BEFORE_THE_SNAPSHOT))
    fleet.agent("main").store(MOVED)
    fleet.inventory["agents"]["spare"] = fleet.inventory["agents"].pop("main")
    fleet.run("apply", "--move", "main=spare")
    fleet.run("digest")
    for fact in ("The kettle colour is blue.", FORGOTTEN, AFTER_IT[1]):
        ops.store(fact)
    ids = {memory["content"]: memory["memory_id"] for memory in ops.memories()}
    fleet.run("memory", "correct", ids["The kettle colour is blue."], AFTER_IT[0], "--yes")
    fleet.run("memory", "forget", ids[FORGOTTEN], "--yes")
    fleet.drain()
    fleet.wait_for(is_level, "the replica to be level")
    fleet.kill_node()

    Spool(fleet.home("ops")).add(new_write("add", {"messages": [{"role": "user", "content": "Good night."}]}))
    for name in (SETTINGS, FOLDER):
        files.keep(fleet.home("ops") / name, release / "home" / name)
    files.keep(nas, release / "nas")
    journal = (*host.root.glob("journal.db*"), watermark.file_of(host.journal))
    for file in (host.applied, host.holdings, host.tokens, host.replica, *journal):
        files.keep(file, release / file.name)
    for file in BankFiles(fleet.data_dir()).vectors.glob("fleetmem_rows.db*"):
        files.keep(file, release / file.name)
    for file in host.root.glob("journal.db*"):
        file.unlink()
    fleet.run("apply", expect=None)
    files.keep(host.root / "losses", release / "lost/losses")


def _host(release):
    return Layout(release / "replicated")


def _spec(release):
    return Applied.model_validate_json(_host(release).applied.read_bytes()).spec


def replica(release):
    spec = _spec(release)
    here = spec.replica.model_copy(update={"url": str(release / "replicated/nas")})
    job = ReplicaJob(
        spec=spec.model_copy(update={"replica": here}),
        secrets={"env:PASSPHRASE": PASSPHRASE},
        fetch=Fetch(root=str(release / "recovered"), hermes=True),
    )
    if (result := replica_job.run(job)).error:
        raise FleetmemError(result.error)
    return result.fetched.model_dump(exclude={"up_to", "hermes_at"})  # these may be the times of files


def replica_record(release):
    return Record(_host(release).replica).now


def holdings(release):
    return HoldingsRecord.model_validate(records.read(_host(release).holdings))


def tokens(release):
    return Tokens(_host(release).tokens, lambda _: None).holder(TOKEN, _spec(release))


def journal_watermark(release):
    return watermark.read(_host(release).journal)


def journal_losses(release):
    return LossRecords(release / "replicated/lost/journal.db").unacknowledged()


def moves_and_provenance(release):
    opened = Journal(_host(release).journal)
    with contextlib.closing(opened.database):
        writes = [entry.id for entry in opened.review.entries()]
        return {
            "departures": opened.departures.all(),
            "attempts": {write: opened.provenance.attempts(write) for write in writes},
            "made": {write: opened.provenance.made_by(write) for write in writes},
            "edits": list(map(tuple, opened.provenance.edits_since("sam-ops", 0))),
        }


def rows_file(release):
    rows = RowsFile(release / "replicated/fleetmem_rows.db")
    with contextlib.closing(rows):
        return {name: [dims, rows.select(name, "id, text")] for name, dims in rows.collections().items()}


def provider_files(release):
    home = release / "replicated/home"
    return {"settings": Settings.of(home), "spool": [write for _, write in Spool(home).waiting()]}


READERS = (
    *(replica, replica_record, holdings, tokens, journal_watermark, journal_losses),
    *(moves_and_provenance, rows_file, provider_files),
)
