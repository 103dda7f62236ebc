"""Opens a SQLite file, read-only by default, quotes its names, and words its errors."""

import sqlite3
from pathlib import Path


def open_database(
    file: Path, mode: str = "ro", *, timeout: float = 5.0, immutable: bool = False
) -> sqlite3.Connection:
    """With `immutable`, SQLite takes no lock, and makes no file beside it."""
    uri = f"{file.absolute().as_uri()}?mode={mode}&immutable={immutable:d}"
    return sqlite3.connect(uri, uri=True, timeout=timeout)


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def without_text(error: Exception) -> str:
    """Python quotes a column that is not UTF-8, and that may be a user's words."""
    return str(error).partition(" with text ")[0]
