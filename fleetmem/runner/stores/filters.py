"""Chroma's filters, as SQL on the rows file and as a test of one row."""

import json
from collections.abc import Callable, Mapping
from operator import ge, gt, le, lt
from typing import Any

COLUMNS = (
    "user_id",
    "agent_id",
    "status",
    "layer",
    "is_latest",
    "isolation_key",
    "source",
    "node_id",
    "content",
)
_LISTED = "(SELECT value FROM json_each(?))"
_TESTS = {
    "$eq": "{0} = ?",
    "$ne": "{0} IS NOT ?",
    "$in": f"{{0}} IN {_LISTED}",
    "$nin": f"coalesce({{0}} NOT IN {_LISTED}, 1)",
    # In SQLite a text is greater than any number, and a missing time is "".
    "$gt": "{0} > ? AND {0} < ''",
    "$gte": "{0} >= ? AND {0} < ''",
    "$lt": "{0} < ?",
    "$lte": "{0} <= ?",
}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {"$gt": gt, "$gte": ge, "$lt": lt, "$lte": le}


def parts_of(where: Mapping[str, Any]) -> tuple[str, str, Any]:
    """A field, an operator and a value; or no field, `$and` or `$or`, and further filters."""
    ((key, wanted),) = where.items()
    if key in ("$and", "$or"):
        return "", key, wanted
    ((operator, value),) = wanted.items() if isinstance(wanted, dict) else [("$eq", wanted)]
    return key, operator, value


def matches(where: Mapping[str, Any], row: Mapping[str, Any]) -> bool:
    key, operator, value = parts_of(where)
    if not key:
        return (all if operator == "$and" else any)(matches(part, row) for part in value)
    field = row.get(key)
    if operator in _ORDERS:
        return isinstance(field, int | float) and _ORDERS[operator](field, value)
    is_named = field in value if isinstance(value, list) else field == value
    return {"$eq": is_named, "$in": is_named, "$ne": not is_named, "$nin": not is_named}[operator]


def as_sql(where: Mapping[str, Any]) -> tuple[str, list[Any]]:
    key, operator, value = parts_of(where)
    if not key:
        tests, values = zip(*map(as_sql, value), strict=True)
        return f"({f' {operator[1:]} '.join(tests)})", [each for some in values for each in some]
    if not key.isidentifier():
        raise ValueError("a filter names no field")
    field = key if key in COLUMNS else f"json_extract(fields, '$.{key}')"
    return f"({_TESTS[operator].format(field)})", [json.dumps(value) if isinstance(value, list) else value]
