"""Has a replica tried or fetched on a host, and puts what was fetched in its place."""

import contextlib
import json
import shutil
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.archive.store import archive_file
from fleetmem.host.layout import Layout, expand
from fleetmem.host.node import records
from fleetmem.host.system import programs


def run_job(python: str, job: dict[str, object], timeout: float) -> object:
    command = [python, "-I", "-m", "fleetmem.node.replica"]
    return json.loads(
        programs.run("reach the replica", command, timeout, json.dumps(job), programs.bare_environment())
    )


def allow_takeover(root: str) -> None:
    """The next node may begin a generation after another machine's, once."""
    layout = Layout(root)
    layout.create()
    records.write(layout.replica, {"takes_over": True})


def put_in_place(root: str, homes: dict[str, str]) -> list[str]:
    """Nothing that is there already is replaced. Returns the Hermes files that were kept for that reason."""
    own, stage = Layout(root), Layout(Layout(root).recovery)
    own.create()
    kept = []
    for agent, home in homes.items():
        fetched = stage.root / "hermes" / agent
        for file in filter(Path.is_file, sorted(fetched.rglob("*"))):
            if not _move(file, expand(home) / file.relative_to(fetched)):
                kept.append(f"{home}/{file.relative_to(fetched)}")
    _move(archive_file(str(stage.root)), archive_file(root))
    for snapshot in stage.snapshots.iterdir():
        shutil.rmtree(own.snapshots / snapshot.name, ignore_errors=True)  # this one has just been verified
        durable.rename(snapshot, own.snapshots / snapshot.name)
    if not own.journal.exists():
        Path(f"{own.journal}-wal").unlink(missing_ok=True)  # SQLite would fold it into the wrong file
        _move(stage.journal, own.journal)
    discard(root)
    return kept


def discard(root: str) -> None:
    layout = Layout(root)
    if layout.recovery.exists():
        shutil.rmtree(layout.recovery)
    with contextlib.suppress(OSError):  # it holds more than the fetch made
        layout.root.rmdir()


def _move(source: Path, target: Path) -> bool:
    """Whole or not at all, also onto another disk."""
    if target.exists() or not source.exists():
        return False
    for folder in reversed(target.parents):
        folder.mkdir(mode=0o700, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    shutil.move(source, partial)
    durable.sync(partial)
    durable.rename(partial, target)
    return True
