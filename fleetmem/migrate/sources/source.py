"""From what the user named to its rows."""

from collections.abc import Iterator
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources import hermes, hindsight, jsonl, mnemosyne, runtime_memory
from fleetmem.migrate.sources.files import require_kind
from fleetmem.migrate.sources.rows import Reading, Reason, Row, SourceKind

_READERS = {
    SourceKind.MNEMOSYNE: mnemosyne.read,
    SourceKind.RUNTIME_MEMORY: runtime_memory.read,
    SourceKind.HERMES: hermes.read,
    SourceKind.JSONL: jsonl.read,
}


def read_source(source: str, kind: SourceKind, reading: Reading) -> Iterator[tuple[Row, float]]:
    """Each row, with the date that stands in if it has none: when its file was last changed."""
    readable, first = False, None
    for row, changed_at in _rows(source, kind, reading):
        readable = readable or row.dropped is not Reason.BAD_ROW
        first = first or row
        yield row, min(changed_at, reading.now)
    if first is None:
        reading.warn(f"{source} holds no memories. If it should, export it again.")
    elif not readable:
        raise BadInputError(
            f"{source} is not --from {kind}: no row can be read. {first.place}: {first.detail}."
        )


def _rows(source: str, kind: SourceKind, reading: Reading) -> Iterator[tuple[Row, float]]:
    if source.startswith(("http://", "https://")):
        if kind is not SourceKind.HINDSIGHT:
            raise BadInputError(f"Only --from hindsight reads a URL. Give --from {kind} a file.")
        yield from ((row, reading.now) for row in hindsight.read_live(source, reading))
        return
    paths = _files(Path(source).expanduser(), kind)
    for path in paths:
        require_kind(path, kind)
    if kind is SourceKind.HINDSIGHT:
        saved_at = paths[0].stat().st_mtime
        yield from ((row, saved_at) for row in hindsight.read_saved(source, paths, reading))
        return
    for path in paths:
        changed_at = path.stat().st_mtime
        yield from ((row, changed_at) for row in _READERS[kind](path, reading))


def _files(path: Path, kind: SourceKind) -> list[Path]:
    if path.is_dir() and kind is SourceKind.HERMES:
        return hermes.files_in(path)
    if path.is_dir() and kind is SourceKind.HINDSIGHT:
        return sorted(path.glob("*.json")) or [path]
    return [path]
