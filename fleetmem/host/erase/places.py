"""The places on a host that can hold what an agent was told, as the controller has them searched and cleaned."""

import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict

from fleetmem.host.archive.store import archive_file
from fleetmem.host.call import HostError
from fleetmem.host.erase import files
from fleetmem.host.erase.needle import Needle
from fleetmem.host.hermes.home import NOT_OF_A_PROFILE
from fleetmem.host.layout import BankFiles, Layout, expand
from fleetmem.host.sqlite_files import open_database

BANK, SNAPSHOT = "bank", "snapshots"
_REPLACED, _DAMAGED = "replaced banks", "damaged journals"
_SPOOL, _SESSIONS, _MEMORY_FILES = "spool", "sessions", "memory files"
_REWRITTEN = ("logs", "archive", _SPOOL, _SESSIONS, _MEMORY_FILES)
# By the first part of a path in a Hermes home. The rest of a home is the user's own, and is only searched.
_IN_A_HOME = {
    "state.db": _SESSIONS,
    "sessions": _SESSIONS,
    ".hermes_history": _SESSIONS,
    "pastes": _SESSIONS,
    "memories": _MEMORY_FILES,
    "fleetmem/memory-calls": _MEMORY_FILES,
    "fleetmem/spool": _SPOOL,
    "cron/output": "logs",
    "logs": "logs",
}


class Finding(TypedDict):
    place: str
    file: str
    unit: str  # what would be dropped whole: a snapshot's folder, say; otherwise empty
    count: int  # 0 for a damaged database, which cannot be searched whole


def find(root: str, data_dir: str | None, homes: list[str], text: str) -> list[Finding]:
    needle, found = Needle(text), list[Finding]()
    for place, top, skipped, is_unit in _places(Layout(root), data_dir, homes):
        for file in files.files_under(top, skipped):
            count = files.search(file, needle)
            if count is not None and file == Layout(root).journal:
                count += _count_in_effects(file, needle)
            if count != 0:
                found.append(
                    {"place": place, "file": str(file), "unit": str(top) * is_unit, "count": count or 0}
                )
    return found


def scrub(root: str, data_dir: str | None, homes: list[str], text: str) -> list[str]:
    """The files that are not the node's. Returns why each that could not be rewritten was not."""
    needle, faults = Needle(text), []
    for place, top, skipped, _ in _places(Layout(root), data_dir, homes):
        for file in files.files_under(top, skipped) if place in _REWRITTEN else ():
            try:
                if files.count(file, needle):
                    files.scrub(file, needle)
            except (HostError, OSError) as error:
                faults.append(str(error))
    return faults


def drop_leftovers(root: str, data_dir: str, text: str) -> None:
    """Replaced banks and damaged journals that hold the text. Nothing can open them to rewrite them."""
    needle = Needle(text)
    for place, top, _, _ in list(_places(Layout(root), data_dir, [])):
        if place in (_REPLACED, _DAMAGED) and any(
            files.count(file, needle) for file in files.files_under(top)
        ):
            shutil.rmtree(top) if top.is_dir() else top.unlink()


def _places(
    layout: Layout, data_dir: str | None, homes: list[str]
) -> Iterator[tuple[str, Path, set[Path], bool]]:
    """Each place with its path, what to skip under that, and whether it is dropped whole. No file is in two."""
    taken = {layout.environments}

    def place(
        name: str, tops: list[Path], *, is_unit: bool = False
    ) -> Iterator[tuple[str, Path, set[Path], bool]]:
        for top in (top for top in sorted(tops) if top not in taken):
            yield name, top, set(taken), is_unit
            taken.add(top)

    def beside(file: Path) -> list[Path]:
        return list(file.parent.glob(f"{file.name}*"))

    bank = BankFiles(data_dir or layout.root / "bank")
    yield from place(BANK, [bank.stores])
    yield from place(_REPLACED, list(bank.folder.glob("data.replaced-*")), is_unit=True)
    yield from place(_DAMAGED, list(layout.root.glob(f"{layout.journal.name}.damaged-*")), is_unit=True)
    yield from place("journal", beside(layout.journal))
    yield from place("catalog", beside(layout.catalog))
    yield from place(SNAPSHOT, list(layout.snapshots.glob("*")), is_unit=True)
    yield from place("archive", beside(archive_file(str(layout.root))))
    yield from place("logs", [layout.log.parent, bank.folder / "logs"])
    for home in map(expand, homes):
        for start, name in _IN_A_HOME.items():
            yield from place(name, beside(home / start) if start == "state.db" else [home / start])
        taken.update(home / name for name in NOT_OF_A_PROFILE)
    yield from place("other files", [bank.folder, layout.root, *map(expand, homes)])


def _count_in_effects(journal: Path, needle: Needle) -> int:
    """They are compressed. What is damaged there cannot be read by anyone."""
    total = 0
    with closing(open_database(journal, timeout=30)) as db:
        try:
            has_effects = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'effects'").fetchall()
            for (body,) in db.execute("SELECT body FROM effects") if has_effects else ():
                with suppress(zlib.error):
                    total += needle.count(zlib.decompress(body))
        except sqlite3.Error as error:
            raise HostError(f"cannot read {journal}: {error}") from None
    return total
