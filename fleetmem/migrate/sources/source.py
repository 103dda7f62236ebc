"""The table of the sources that `migrate` reads, and the way from what the user named to its rows.

To add a source: write its reader as a module beside this one, name it in `SourceKind`, and enter it in `SOURCES`.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources import hermes, hindsight, jsonl, mnemosyne, runtime_memory
from fleetmem.migrate.sources.files import Shape, is_database, open_database, refuse_deep_nesting, shape_of
from fleetmem.migrate.sources.rows import Reading, Reason, Row, SourceKind


@dataclass(frozen=True, kw_only=True)
class ImportSource:
    described_as: str  # in an error: "FILE is text, not ..."
    # How it is read: one file at a time, or else all its files as the pages of one list.
    read_file: Callable[[Path, Reading], Iterator[Row]] | None = None
    read_pages: Callable[[str, Sequence[Path], Reading], Iterator[Row]] | None = None
    read_url: Callable[[str, Reading], Iterator[Row]] | None = None
    files_in: Callable[[Path], list[Path]] = lambda folder: [folder]
    is_whole_json: bool = True  # else lines of text
    # How it is told from the others, so that a wrong `--from` is refused and the right one named.
    owns_database: Callable[[sqlite3.Connection], bool] = lambda _: False
    signs: tuple[str | Shape, ...] = ()  # what only it has: a shape, or a JSON key as ijson names it
    may_be: tuple[Shape, ...] = ()  # what it shares with others
    # Which rows are kept when neither `--scope` nor `--min-importance` is given.
    default_scopes: tuple[str, ...] = ()
    default_min_importance: float | None = None
    tags_may_name_people: bool = False  # else they name topics


SOURCES = {
    SourceKind.MNEMOSYNE: ImportSource(
        described_as="a Mnemosyne bank",
        read_file=mnemosyne.read,
        owns_database=mnemosyne.owns,
        signs=("mnemosyne_export", "working_memory"),
        default_scopes=("global",),
        default_min_importance=0.7,
    ),
    SourceKind.HINDSIGHT: ImportSource(
        described_as="Hindsight's list of memories",
        read_pages=hindsight.read_saved,
        read_url=hindsight.read_live,
        files_in=lambda folder: sorted(folder.glob("*.json")) or [folder],
        signs=("items", "item.items", "item.fact_type", "fact_type"),
        tags_may_name_people=True,
    ),
    SourceKind.RUNTIME_MEMORY: ImportSource(
        described_as="a Runtime Memory bank",
        read_file=runtime_memory.read,
        owns_database=runtime_memory.owns,
        signs=("item.outcome_score", "item.archived", "outcome_score"),
        may_be=(Shape.LIST, Shape.EMPTY_LIST),
    ),
    SourceKind.HERMES: ImportSource(
        described_as="a Hermes memory file",
        read_file=hermes.read,
        files_in=hermes.files_in,
        is_whole_json=False,
        signs=(Shape.ENTRIES,),
        may_be=(Shape.TEXT, Shape.EMPTY),
    ),
    SourceKind.JSONL: ImportSource(
        described_as="JSON Lines of memories",
        read_file=jsonl.read,
        is_whole_json=False,
        signs=("content",),
        # Any JSON or text, since its first line may be its one bad row.
        may_be=(Shape.TEXT, Shape.OTHER_JSON, Shape.LIST, Shape.EMPTY_LIST, Shape.EMPTY),
    ),
}
_KINDS_BY_SIGN = {sign: kind for kind, source in SOURCES.items() for sign in source.signs}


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


def _rows(name: str, kind: SourceKind, reading: Reading) -> Iterator[tuple[Row, float]]:
    source = SOURCES[kind]
    if name.startswith(("http://", "https://")):
        if source.read_url is None:
            able = " or ".join(other for other in SOURCES if SOURCES[other].read_url)
            raise BadInputError(f"Only --from {able} reads a URL. Give --from {kind} a file.")
        yield from ((row, reading.now) for row in source.read_url(name, reading))
        return
    named = Path(name).expanduser()
    paths = source.files_in(named) if named.is_dir() else [named]
    for path in paths:
        _require_kind(path, kind)
    if source.read_pages:
        saved_at = paths[0].stat().st_mtime
        yield from ((row, saved_at) for row in source.read_pages(name, paths, reading))
        return
    assert source.read_file
    for path in paths:
        changed_at = path.stat().st_mtime
        yield from ((row, changed_at) for row in source.read_file(path, reading))


def _require_kind(path: Path, kind: SourceKind) -> None:
    wanted = SOURCES[kind]
    if wanted.is_whole_json and not is_database(path):
        refuse_deep_nesting(path)
    found = _identify(path)
    if isinstance(found, Shape):
        if found not in wanted.may_be:
            remedy = " Remove any lines above its JSON, or export it again." if found is Shape.TEXT else ""
            raise BadInputError(f"{path} is {found.value}, not {wanted.described_as}.{remedy}")
    elif found is not kind:
        raise BadInputError(
            f"{path} is {SOURCES[found].described_as}, not {wanted.described_as}. Use --from {found}."
        )


def _identify(path: Path) -> SourceKind | Shape:
    if is_database(path):
        with open_database(path) as db:
            return next((kind for kind in SOURCES if SOURCES[kind].owns_database(db)), Shape.OTHER_DATABASE)
    found = shape_of(path, _KINDS_BY_SIGN)
    # Runtime Memory's rows have `content` too, and as plain facts its archived ones would be imported.
    if found == "content" and shape_of(path, {"outcome_score"}) == "outcome_score":
        return SourceKind.RUNTIME_MEMORY
    return found if isinstance(found, Shape) and found not in _KINDS_BY_SIGN else _KINDS_BY_SIGN[found]
