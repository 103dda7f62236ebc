"""Writes and snapshots for tests of the journal."""

from fleetmem.node.journal.entries import NewWrite
from fleetmem.protocol.windows import Snapshot
from fleetmem.protocol.writes import WriteKind
from tests.support.reports import host_spec

FAR_FUTURE = 4e9


def add(user, text="text", **more):
    return NewWrite(kind=WriteKind.ADD, body={"data": text}, user_id=user, agent_id="a", **more)


def snapshot_of(journal, name="s"):
    return Snapshot(
        id=name,
        host="atlas",
        taken_at=FAR_FUTURE,
        journal_id=journal.database.id,
        journal_position=journal.timeline.position,
        version="2.0.6",
        collection="c",
        embedder=host_spec().sidecar.embedder,
        size=0,
        checksums={},
    )
