"""Opens a source's file, whatever its encoding, and tells its shape."""

import codecs
import sqlite3
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import Any, TextIO

import ijson

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.rows import Record

_SQLITE = b"SQLite format 3\0"
_DEEPEST = 500
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class Shape(Enum):
    """What a file is, in the words of an error, when it bears no sign of one kind of source."""

    EMPTY = "empty"
    TEXT = "text"
    ENTRIES = "entries between § lines"
    BINARY = "a binary file"
    EMPTY_LIST = "an empty list"
    LIST = "a list of memories"
    OTHER_JSON = "JSON of another shape"
    OTHER_DATABASE = "another program's database"


def is_database(path: Path) -> bool:
    return _opening(path).startswith(_SQLITE)


def open_text(path: Path) -> TextIO:
    """A byte that is not UTF-8 becomes a lone surrogate, and spoils only its own row."""
    if _opening(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return path.open(encoding="utf-16", errors="replace")
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


class _Utf8:
    def __init__(self, text: TextIO) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode(errors="surrogateescape")


def json_items(path: Path, prefix: str) -> Iterator[Any]:
    """The values at an ijson prefix, one in memory at a time."""
    with _open_json(path) as file:
        yield from ijson.items(file, prefix, map_type=Record, use_float=True, multiple_values=True)


def json_records(path: Path) -> Iterator[Any]:
    """Each value of the file, and in place of an array each of its items, one in memory at a time."""
    with _open_json(path) as file:
        depth, in_array, builder = 0, False, ijson.ObjectBuilder(map_type=Record)
        for event, value in ijson.basic_parse(file, use_float=True, multiple_values=True):
            if depth == 0 and event == ("end_array" if in_array else "start_array"):
                in_array = not in_array
                continue
            builder.event(event, value)
            if (depth := depth + _STEPS.get(event, 0)) == 0:
                yield builder.value
                builder = ijson.ObjectBuilder(map_type=Record)


@contextmanager
def _open_json(path: Path) -> Iterator[_Utf8]:
    with open_text(path) as text:
        try:
            yield _Utf8(text)
        except (ijson.JSONError, UnicodeError) as error:
            # What follows the first line quotes the file.
            cause = str(error).removeprefix("b'").partition("\\n")[0].partition("\n")[0]
            raise BadInputError(
                f"{path}:{_line_of_fault(path)} is not whole JSON in UTF-8 ({cause}). Correct it, or export it again."
            ) from None


def _line_of_fault(path: Path) -> int:
    """ijson tells no position, so the file is given to it once more, a line at a time."""
    number, events = 1, ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True, multiple_values=True)
    with open_text(path) as text, suppress(ijson.JSONError, UnicodeError):
        while line := text.readline(2**16):
            parser.send(line.encode(errors="surrogateescape"))
            events.clear()
            number += line.endswith("\n")
        parser.close()
    return number


@contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    # With no log to read, `immutable` keeps SQLite from making side files in the source's folder.
    logged = any(Path(f"{path.resolve()}{suffix}").exists() for suffix in ("-wal", "-journal"))
    uri = f"{path.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=30)) as db:
            db.row_factory = lambda cursor, row: dict(
                zip((c[0] for c in cursor.description), row, strict=True)
            )
            db.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            db.execute("BEGIN")  # one state of a bank that is in use
            yield db
    except sqlite3.Error as error:
        raise BadInputError(f"{path} cannot be read: {error}.") from error
    except UnicodeDecodeError:
        raise BadInputError(f"{path} cannot be read: its schema is damaged.") from None


def tables_of(db: sqlite3.Connection) -> set[str]:
    return {row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def refuse_deep_nesting(path: Path) -> None:
    """ijson keeps a name for each level, and so needs memory by the square of the depth."""
    depth = 0
    # A file that is not JSON is told so by whatever reads it next.
    with open_text(path) as text, suppress(ijson.JSONError, UnicodeError):
        for event, _ in ijson.basic_parse(_Utf8(text), use_float=True, multiple_values=True):
            depth += _STEPS.get(event, 0)
            if depth > _DEEPEST:
                raise BadInputError(f"{path} is nested more than {_DEEPEST} deep. Export it again.")


def _opening(path: Path) -> bytes:
    if not path.is_file():
        raise BadInputError(f"{path} is not a file.")
    try:
        with path.open("rb") as file:
            return file.read(64)
    except OSError as error:
        raise BadInputError(f"{path} cannot be read: {error.strerror}.") from error


def shape_of(path: Path, signs: Container[str | Shape]) -> Shape | str:
    """The first of these keys that its JSON has, as ijson names them, or else how the file begins."""
    with open_text(path) as text:
        opening = text.read(4096).strip()
        if "\0" in opening:
            return Shape.BINARY
        if not opening or "".join(opening.split()) == "[]":
            return Shape.EMPTY_LIST if opening else Shape.EMPTY
        text.seek(0)
        keys, is_list = 0, False
        try:
            for prefix, event, value in ijson.parse(_Utf8(text), buf_size=256):
                if prefix.count(".") > _DEEPEST or (is_list and (prefix, event) == ("item", "end_map")):
                    break
                if event == "map_key":
                    keys += 1
                    is_list = is_list or (prefix, value) == ("item", "content")
                    if (key := f"{prefix}.{value}".lstrip(".")) in signs:
                        return key
        except (ijson.JSONError, UnicodeError):
            pass  # what was seen up to there decides
        if keys:
            return Shape.LIST if is_list else Shape.OTHER_JSON
        return Shape.ENTRIES if "\n§\n" in opening else Shape.TEXT
