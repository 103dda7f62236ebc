"""Reads Hermes's settings files as Hermes does, and changes single keys in them."""

import copy
import io
import json
import re
from collections.abc import Mapping
from typing import Any

import yaml
from dotenv.parser import parse_stream

from fleetmem.hermes.spec import CONFIG, ENV, Keys
from fleetmem.inventory.syntax import UNBOUNDED, line_of_excess

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "unset"})()
Edits = Mapping[Keys, Any]  # ABSENT removes a key
_BAD_SCALAR = (ValueError, LookupError, AttributeError)  # how both YAML libraries answer `!!bool x`


class UnusableFileError(Exception):
    """The message never quotes the file, which may hold keys."""


def parse(file: str, text: str) -> dict[str, Any]:
    text = text.removeprefix("\ufeff")
    if file == ENV:
        return {line.key: line.value for line in parse_stream(io.StringIO(text)) if line.key}
    try:
        data = _loaded_yaml(text) if file == CONFIG else json.loads(text.strip() or "null")
    except (yaml.YAMLError, *_BAD_SCALAR, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise UnusableFileError(f"line {line} cannot be parsed") from None
    if not isinstance(data, dict | None):
        raise UnusableFileError("it is not a mapping")
    return data or {}


def _loaded_yaml(text: str) -> Any:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    if line := line_of_excess(yaml.parse(text, loader)):
        raise UnusableFileError(f"line {line} {UNBOUNDED}")
    return yaml.load(text, loader)


def value_at(data: Any, keys: Keys) -> Any:
    for key in keys:
        if not isinstance(data, dict) or key not in data:
            return ABSENT
        data = data[key]
    return data


def same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def edited(file: str, text: str, edits: Edits) -> str:
    """The text with these keys changed, and the value of every other key as it was."""
    text = text.removeprefix("\ufeff")
    expected = _unshared(parse(file, text))
    _apply(expected, edits)
    if file == ENV:
        result = _edited_env(text, edits)
    elif file == CONFIG:
        result = _edited_yaml(text, edits)
    else:
        result = json.dumps(expected, indent=2, ensure_ascii=False) + "\n"
    if parse(file, result) != expected:
        raise UnusableFileError(
            "changing fleetmem's keys would change others, which share an anchor with them"
        )
    return result.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else result


def _unshared(data: Any) -> Any:
    return {key: _unshared(item) for key, item in data.items()} if isinstance(data, dict) else data


def _apply(data: dict[str, Any], edits: Edits) -> None:
    for keys, value in sorted(edits.items(), key=lambda edit: edit[1] is not ABSENT):
        if value is ABSENT:
            _remove(data, keys)
            continue
        holder = data
        for key in keys[:-1]:
            if not isinstance(holder.get(key), dict):
                # `model: NAME` is short for `model: {default: NAME}`.
                is_short = keys[:-1] == ("model",) and holder.get(key)
                holder[key] = {"default": holder[key]} if is_short else {}
            holder = holder[key]
        holder[keys[-1]] = copy.deepcopy(value)


def _remove(data: dict[str, Any], keys: Keys) -> None:
    """A section that is left empty goes too."""
    inner = data.get(keys[0])
    if len(keys) > 1 and isinstance(inner, dict):
        _remove(inner, keys[1:])
    if keys[0] in data and (len(keys) == 1 or inner == {}):
        del data[keys[0]]


def _edited_env(text: str, edits: Edits) -> str:
    lines, unwritten = [], {keys[0]: value for keys, value in edits.items() if value is not ABSENT}
    for line in parse_stream(io.StringIO(text)):
        original = line.original.string
        if (line.key,) not in edits:
            lines.append(original)
            continue
        blank_lines = original[: len(original) - len(original.lstrip())].rstrip(" \t")
        comment = re.search(r"""[ \t]+#[^'"\r\n]*(?=\s*\Z)""", original)
        lines.append(blank_lines)
        if line.key in unwritten:
            lines.append(f"{_assignment(line.key, unwritten.pop(line.key))}{comment[0] if comment else ''}\n")
    kept = "".join(lines)
    gap = "\n" if kept and not kept.endswith("\n") else ""
    return kept + gap + "".join(f"{_assignment(name, value)}\n" for name, value in unwritten.items())


def _assignment(name: str, value: str) -> str:
    if re.fullmatch(r"[\w./:@+-]*", value):
        return f"{name}={value}"
    return '{}="{}"'.format(name, re.sub(r'([\\"])', r"\\\1", value))


def _edited_yaml(text: str, edits: Edits) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import DuplicateKeyError
    from ruamel.yaml.error import YAMLError

    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    step = re.search(r"(?m)^\w.*:.*\n(?: *(?:#.*)?\r?\n)*( +)\w", text)
    dash = re.search(r"(?m)^( *)\w.*:\s*\n\1( *)- ", text)
    offset = len(dash[2]) if dash else 0
    editor.indent(mapping=len(step[1]) if step else 2, sequence=offset + 2, offset=offset)
    try:
        data = editor.load(text)
    except DuplicateKeyError:
        raise UnusableFileError("a key is given twice") from None
    except (YAMLError, *_BAD_SCALAR):
        raise UnusableFileError("its YAML is too unusual to edit") from None
    was_empty, data, written = data is None, {} if data is None else data, io.StringIO()
    _apply(data, {keys: _quoted_where_needed(value) for keys, value in edits.items()})
    editor.dump(data, written)
    result = written.getvalue()
    # ruamel hangs a comment on the value above it, and drops it with that value.
    lost = "".join(f"{line}\n" for line in re.findall(r"(?m)^[ \t]*(#.*?)\s*$", text) if line not in result)
    return lost + result if was_empty else result + lost


def _quoted_where_needed(value: Any) -> Any:
    """ruamel writes YAML 1.2 and Hermes reads 1.1, where `off` and `3:00` are not text."""
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    if isinstance(value, list):
        return list(map(_quoted_where_needed, value))
    if isinstance(value, dict):
        return {key: _quoted_where_needed(item) for key, item in value.items()}
    if isinstance(value, str) and yaml.safe_dump(value, allow_unicode=True, width=4096)[0] in "'\"":
        return DoubleQuotedScalarString(value)
    return value
