"""Read a model's answer strictly. Hy-Memory would repair, skip or ignore what is wrong with it.

The meter has already taken out the model's reasoning.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from .errors import FaultError

Op = dict[str, Any]

FACT_LISTS = ("memory", "facts", "identity", "intentions")
FACT_MAPS = ("basic_info", "profile")
IDLE_OPS = {"NOOP", "NONE", "SKIP"}  # not in the prompt, but models say so for a duplicate

_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(r"[{\[]")
_MEANT_AS_JSON = re.compile(r"""\{\s*(["']|\w+\s*:|\Z)|\[\s*(\{|\Z)""")


def _values(text: str) -> Iterator[Any]:
    """The outermost JSON values in the text. The whole parts of a broken one must not pass for an answer."""
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            if _MEANT_AS_JSON.match(text, opening.start()):
                raise FaultError("is cut short or is not valid JSON") from None
            position = opening.end()
        else:
            yield value


def _find(text: str, fits: Callable[[Any], bool]) -> Any:
    if not text.strip():
        raise FaultError("is empty")
    if fence := re.search(r"^\s*```json", text, re.MULTILINE | re.IGNORECASE):
        text = text[fence.end() :]
    values = list(_values(text))
    fitting = [value for value in values if fits(value)]
    if not fitting:
        raise FaultError("has the wrong shape" if values else "is not JSON")
    full = [value for value in fitting if value]  # prose may mention an empty list
    if any(value != full[0] for value in full):
        raise FaultError("holds several different answers")
    return (full or fitting)[0]


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def read_extraction(text: str) -> dict[str, Any]:
    known = {*FACT_LISTS, *FACT_MAPS}
    answer: dict[str, Any] = _find(text, lambda value: isinstance(value, dict) and bool(known & set(value)))
    for key, value in answer.items():
        if not value:
            continue
        if key in FACT_LISTS:
            usable = _is_objects(value) and all(isinstance(item.get("content"), str) for item in value)
        elif key in FACT_MAPS:
            usable = isinstance(value, dict)
        else:  # memories under a key that nothing reads
            usable = not (_is_objects(value) and any("content" in item for item in value))
        if not usable:
            raise FaultError("has the wrong shape")
    return answer


def targets_of(op: Op) -> list[str]:
    kind = str(op["op"]).upper()
    several = op.get("memory_ids") if kind == "SUPERSEDE" else None
    named = [*(several if isinstance(several, list) else []), op.get("memory_id")]
    return [] if kind == "ADD" else list(dict.fromkeys(str(name).strip() for name in named if name))


def read_reconciliation(text: str, prompt: str) -> list[Op]:
    answer = _find(text, lambda v: _is_objects(v) or (isinstance(v, dict) and ("op" in v or "ops" in v)))
    ops: list[Op] = []
    for entry in answer if isinstance(answer, list) else [answer]:
        group = entry.get("ops", [entry])
        if not _is_objects(group) or not all("op" in op for op in group):
            raise FaultError("has the wrong shape")
        ops += [op for op in group if str(op["op"]).upper() not in IDLE_OPS]
    touched: set[str] = set()
    for op in ops:
        kind, targets, content = str(op["op"]).upper(), targets_of(op), op.get("content")
        if kind not in ("ADD", "SUPERSEDE", "UPDATE", "DELETE"):
            raise FaultError("has an operation of an unknown kind")
        if kind != "DELETE" and not (isinstance(content, str) and content.strip()):
            raise FaultError("has an operation with no content")
        if kind != "ADD" and not (targets and all(json.dumps(target) in prompt for target in targets)):
            raise FaultError("has an operation that names no known memory")
        if touched.intersection(targets):
            raise FaultError("has two operations on one memory, and the second would be dropped")
        touched.update(targets)
    return ops


def read_digest(text: str) -> list[Op]:
    ops: list[Op] = _find(text, _is_objects)
    if not all("op" in op for op in ops):
        raise FaultError("has the wrong shape")
    return ops


def plainly(answer: Any) -> str:
    """The answer in the one form that all of Hy-Memory's parsers read alike. They split at any backticks."""
    return "```json\n" + json.dumps(answer, ensure_ascii=False).replace("`", "\\u0060") + "\n```"
