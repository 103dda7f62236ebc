"""`python -m fleetmem.node.replica`: tries a host's replica, or fetches it, where no node need be running.

The job comes on stdin, since it holds the secrets.
"""

import os
import secrets
import sqlite3
import sys

from fleetmem.errors import FleetmemError
from fleetmem.host.sqlite_files import without_text
from fleetmem.node.keyring import Keyring
from fleetmem.node.replica.fetch import Fetcher
from fleetmem.node.replica.store import Store
from fleetmem.protocol.replica import ReplicaJob, ReplicaJobResult


def run(job: ReplicaJob) -> ReplicaJobResult:
    keyring = Keyring(None)
    keyring.inject(job.secrets)
    try:
        store = Store(job.spec, keyring.get)
        contents = store.survey()
        if job.fetch is None:
            store.bucket.put(trial := f"trial-{secrets.token_hex(4)}", b"trial")
            store.bucket.delete([trial])
        fetched = (
            Fetcher(store, contents, job.spec, job.fetch).fetch() if job.fetch and contents.in_use else None
        )
    except (FleetmemError, OSError, sqlite3.Error) as error:
        return ReplicaJobResult(error=without_text(error).rstrip("."))
    return ReplicaJobResult(in_use=contents.in_use, fetched=fetched)


if __name__ == "__main__":
    os.umask(0o077)
    print(run(ReplicaJob.model_validate_json(sys.stdin.read())).model_dump_json())
