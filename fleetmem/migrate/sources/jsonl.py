"""JSON Lines, or a JSON array: any list of facts, or what `export` wrote."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.files import json_records, open_text
from fleetmem.migrate.sources.rows import BadRowError, Fields, Reading, Reason, Record, Row, read_row
from fleetmem.protocol.imports import FACT, LATEST, LAYERS, Form, Version

FORMAT = 1
_KEYS = ("content", "created_at", "valid_until", "scope", "importance", "tags")
_KEYS_OF_EXPORT = ("layer", "history", "format", "owner", "fields")
# Passing over a date under another name would date an old fact today.
_DATE_NAMES = ("timestamp", "date", "time", "datetime", "created", "memoryat")
_ARRAY_OR_INDENTED = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\{[ \t]*\n\s*\")")


def read(path: Path, reading: Reading) -> Iterator[Row]:
    with open_text(path) as text:
        is_one_a_line = not _ARRAY_OR_INDENTED.match(text.read(4096))
    if is_one_a_line:
        yield from _lines(path, reading)
        return
    for number, record in enumerate(json_records(path), start=1):
        yield read_row(f"{path.name}: item {number}", record, reading, _memory)


def _lines(path: Path, reading: Reading) -> Iterator[Row]:
    """Unlike an array, they can be read on past one that is not JSON."""
    with open_text(path) as text:
        for number, line in enumerate(text, start=1):
            place = f"{path.name}:{number}"
            line = line.lstrip("\ufeff").strip()  # files joined by `cat` keep their byte order marks
            if not line:
                continue
            try:
                record = json.loads(line, object_pairs_hook=Record.of)
            except (ValueError, RecursionError) as error:
                where = f" ({error.msg}, column {error.colno})" if isinstance(error, JSONDecodeError) else ""
                yield Row(place=place, dropped=Reason.BAD_ROW, detail=f"it is not JSON{where}")
            else:
                yield read_row(place, record, reading, _memory)


def _with_usual_keys(fields: Fields) -> Fields:
    """`createdAt` and `Created At` are `created_at`."""
    usual = {key.replace("_", ""): key for key in (*_KEYS, *_KEYS_OF_EXPORT)}
    bare = {key: re.sub(r"[\W_]", "", key.casefold()) for key in fields.record}
    if "createdat" not in bare.values():
        usual |= dict.fromkeys(_DATE_NAMES, "created_at")
    return Fields(Record.of([(usual.get(bare[k], k), v) for k, v in fields.record.items()]), fields.reading)


def _memory(place: str, fields: Fields) -> Row:
    fields = _with_usual_keys(fields)
    if "content" not in fields.record:
        for key, value in fields.record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                raise BadRowError(f"it has no `content`, but a list under `{key}`: give that list alone")
    exported = "layer" in fields.record or "history" in fields.record
    if exported and (found := fields.record.get("format", FORMAT)) not in (FORMAT, str(FORMAT)):
        raise BadInputError(f"{place} has format {found!a}, and this fleetmem reads {FORMAT}. Upgrade it.")
    valid_until = fields.time("valid_until")
    row = Row(
        place=place,
        content=fields.content("content"),
        at=fields.date("created_at"),
        scope=fields.word("scope"),
        importance=fields.fraction("importance"),
        source_tags=fields.tags(),
        valid_until=None if (valid_until or 0) >= LATEST else valid_until,  # 9999-12-31 stands for never
        dropped=Reason.EXPIRED if fields.has_passed("valid_until") else None,
    )
    if not exported:
        return row
    layer, history = fields.word("layer") or FACT, fields.record.get("history") or []
    if layer not in LAYERS:
        raise BadRowError(f"`layer` is none of {', '.join(LAYERS)}")
    if not isinstance(history, list):
        raise BadRowError("`history` is not a list")
    head = _version(fields, row.at or 0.0)
    older = [_older(item, fields) for item in history]
    return replace(
        row,
        form=Form.VERBATIM,
        layer=layer,
        owner=fields.word("owner"),
        tags=head.tags,
        fields=head.fields,
        history=tuple(older),
    )


def _older(item: object, line: Fields) -> Version:
    try:
        fields = _with_usual_keys(Fields(item, line.reading))
        if (at := fields.date("created_at")) is None:
            raise BadRowError("`created_at` is missing")
        return _version(fields, at)
    except BadRowError as error:
        raise BadRowError(f"in `history`, {error}") from None


def _version(fields: Fields, at: float) -> Version:
    details = fields.record.get("fields") or {}
    if not isinstance(details, dict):
        raise BadRowError("`fields` is not an object")
    return Version(content=fields.content("content"), at=at, tags=fields.texts("tags"), fields=details)
