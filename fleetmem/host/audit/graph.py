"""The width of a graph's vectors, from the bytes of Kuzu's catalog, since opening Kuzu would take its lock."""

import re
import struct
from pathlib import Path

_HEADER = struct.Struct("<4sQII")  # magic, storage version, the catalog's first page, its number of pages
_KNOWN_STORAGE = 39  # Kuzu 0.11
_PAGE, _MOST_PAGES = 4096, 256
# A string is its length in 8 bytes, then its text. The column's type is ARRAY of FLOAT, then the length.
_COLUMN = re.compile(rb"\x06\0{7}Memory.*?\x09\0{7}embedding\x35\x17\0\x21\x0c\0(.{8})", re.DOTALL)


def graph_width(file: Path) -> int | None:
    """None for a format that is not known. The holder of the lock must never call this: it would drop it."""
    with file.open("rb") as graph:
        magic, storage, first_page, pages = _HEADER.unpack(
            graph.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        )
        if (magic, storage) != (b"KUZU", _KNOWN_STORAGE):
            return None
        graph.seek(first_page * _PAGE)
        column = _COLUMN.search(graph.read(min(pages, _MOST_PAGES) * _PAGE))
    return int.from_bytes(column[1], "little") if column else None
