"""Takes a text out of rows."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..rows import Embed, Row
from ..stores.vector_store import Record

_ERASED = "[erased]"
# Hy-Memory goes by these fields' values. One that holds the text is left, and the last search reports it.
STRUCTURE = re.compile(r"(^|_)(id|key|layer|status|type|source|owner)$|^supersede")


def erased(value: Any, pattern: str) -> Any:
    """A store keeps lists and mappings as JSON, which must stay JSON."""
    if isinstance(value, dict):
        return {key: erased(inner, pattern) for key, inner in value.items()}
    if isinstance(value, list):
        return [erased(inner, pattern) for inner in value]
    if not (isinstance(value, str) and re.search(pattern, value)):
        return value
    with suppress(ValueError):  # it is plain text
        if value[0] in "[{":
            return json.dumps(erased(json.loads(value), pattern), ensure_ascii=False)
    return re.sub(pattern, _ERASED, value)


def erased_row(row: Row, pattern: str) -> Row:
    changed = {key: value if STRUCTURE.search(key) else erased(value, pattern) for key, value in row.items()}
    if changed.get("content") != row.get("content") and row.get("search_text"):
        # The words for keyword search are cut and stemmed, so parts of the text may be left among them.
        taken, kept = " ".join(re.findall(pattern, row["content"])).casefold(), changed["content"].casefold()
        words = str(changed["search_text"]).split()
        changed["search_text"] = " ".join(word for word in words if word not in taken or word in kept)
    return changed


def erased_page(before: Mapping[str, Record], pattern: str, embed: Embed) -> dict[str, Record]:
    page = {
        key: Record(erased_row(row, pattern), vector, erased(text, pattern))
        for key, (row, vector, text) in before.items()
    }
    changed = [key for key in page if page[key].text != before[key].text]
    for key, vector in zip(changed, embed([page[key].text for key in changed]), strict=True):
        # A stray collection of another width is of no use until a repair embeds it again.
        width = len(before[key].vector)
        page[key] = Record(page[key].row, vector if len(vector) == width else [1.0] * width, page[key].text)
    return page
