"""Reads a document as a model, and reports every key that does not fit."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fleetmem.inventory.document import Document
from fleetmem.inventory.problems import KeyPath, closest, quoted, suggestion
from fleetmem.inventory.section import keys_at

Model = TypeVar("Model", bound=BaseModel)

NO_VALUE = "has no value. Give it one, or remove the line."
_MAPPING = "must hold keys. Indent `key: value` lines below it, with a space after each colon."
_LIST = "must be a list. Write it as [one, two], or as lines that start with a dash."
_WORDING = {
    "missing": "is missing. Add it.",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "list_type": _LIST,
    "tuple_type": _LIST,
    "string_type": "must be one piece of text. Put it in quotes.",
    "path_type": "must be a path. Put it in quotes.",
    "int": "{value} is not a whole number. Use digits only.",
    "float": "{value} is not a number. Write it like 0.25, with a point and no unit.",
    "finite_number": "{value} is not a finite number. Write it like 0.25.",
    "bool": "{value} is not a yes or a no. Use true or false.",
    "enum": "{value} is not one of the choices. Use {expected}.",
    "literal_error": "{value} is not one of the choices. Use {expected}.",
    "greater_than": "{value} is too small. Use more than {gt}.",
    "greater_than_equal": "{value} is too small. Use {ge} or more.",
    "less_than": "{value} is too large. Use less than {lt}.",
    "less_than_equal": "{value} is too large. Use {le} or less.",
    "value_error": "{error}",
}


def read_as(
    model: type[Model],
    data: dict[str, Any],
    document: Document,
    base_dir: Path,
    stand_ins: Mapping[str, Any] | None = None,
) -> Model | None:
    """What is left of `data` without its bad keys, so that the rules between keys can still be checked.

    `stand_ins` take the place of required keys that are bad. The result is sound only if the document has
    no problems.
    """
    remaining = copy.deepcopy(data)
    while True:
        try:
            read = model.model_validate(remaining, context={"base_dir": base_dir})
            _reject_thousands(remaining, read, (), document)
            return read
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # Unknown keys go first: a misspelt key explains why the right one is missing.
        errors.sort(key=lambda error: error["type"] != "extra_forbidden")
        paths = [_report(model, error, remaining, document) for error in errors]
        before = copy.deepcopy(remaining)
        for path in paths:
            document.doubted.add(_remove(remaining, path))
        remaining = {**(stand_ins or {}), **remaining}
        if remaining == before:
            return None


def _reject_thousands(given: Any, read: Any, path: KeyPath, document: Document) -> None:
    """pydantic takes 2.000 for the whole number 2, and much of the world writes two thousand so."""
    if isinstance(given, dict) and isinstance(read, BaseModel | dict):
        for key, value in given.items():
            held = read.get(key) if isinstance(read, dict) else getattr(read, key, None)
            _reject_thousands(value, held, (*path, key), document)
    elif isinstance(given, list) and isinstance(read, list | tuple):
        for number, (value, held) in enumerate(zip(given, read, strict=False)):
            _reject_thousands(value, held, (*path, number), document)
    elif type(read) is int and re.fullmatch(r"[1-9][0-9]{0,2}\.000", str(given)):
        document.reject(path, f"{quoted(given)} could be {read} or {read * 1000}. Use digits only.")


def _report(model: type[BaseModel], error: ErrorDetails, data: dict[str, Any], document: Document) -> KeyPath:
    """Returns the path that must go."""
    path = _path_in(data, error)
    if error["type"] != "extra_forbidden":
        document.reject(path, _wording(error))
        return path[:-1] if error["type"] == "missing" else path
    key, known = str(path[-1]), keys_at(model, path[:-1])
    name = re.split(r"[:=]", key)[0].strip()
    remedy = suggestion(key, known) if name == key else "Write `key: value`, with a colon and a space."
    document.reject(path, f"unknown key. {remedy}")
    if meant := closest(name, known):
        document.doubted.add((*path[:-1], meant))
    return path


def _path_in(data: Any, error: ErrorDetails) -> KeyPath:
    """pydantic's location, without the steps that it adds for unions and for a mapping's keys."""
    path: list[str | int] = []
    for part in error["loc"]:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            path.append(part)
            data = data[part]  # type: ignore[index]
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _wording(error: ErrorDetails) -> str:
    kind = error["type"]
    if error["input"] is None and kind != "missing":
        return NO_VALUE
    template = _WORDING.get(kind) or _WORDING.get(kind.partition("_")[0])
    if template is None:
        return f"{error['msg']}. See `fleetmem schema`."
    details = dict(error.get("ctx", {}))
    details["expected"] = str(details.get("expected")).replace("'", "")
    return template.format(value=quoted(error["input"]), **details)


def _remove(data: dict[str, Any], path: KeyPath) -> KeyPath:
    """A list goes whole, since removing an item would renumber the rest. Returns what was removed."""
    keys = path[: next((n for n, part in enumerate(path) if isinstance(part, int)), len(path))]
    holder: Any = data
    for key in keys[:-1]:
        holder = holder.get(key, {})
    if keys:
        holder.pop(keys[-1], None)
    return keys
