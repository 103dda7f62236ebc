"""JSON that every store and every other parser can take: finite numbers, and shallow nesting."""

import json
import math
from typing import Any

DEEPEST_NESTING = 32


def loads(text: str) -> Any:
    """Raises ValueError for NaN, Infinity and 1e999 too, which Python's parser lets in."""
    return json.loads(text, parse_constant=_finite, parse_float=_finite)


def is_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(DEEPEST_NESTING):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True


def is_plain(value: Any) -> bool:
    """False if it holds a number that is not finite, or half of a surrogate pair."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return True


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("not a finite number")
    return number
