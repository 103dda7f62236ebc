"""Reads a vault: the names of its files, the text of its notes, and a hash of each raw source."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetmem.host.errand import ErrandError
from fleetmem.host.layout import expand

_LARGEST_NOTE = 8 * 2**20


def read(folder: str) -> dict[str, Any]:
    """Paths are relative to the vault. Whatever could not be read is in `unread`, with the reason."""
    root = expand(folder)
    if not (root / "wiki").is_dir():
        raise ErrandError(f"{root} has no wiki/ folder. Give the vault, which holds wiki/ and raw/.")
    unread: dict[str, str] = {}
    notes: dict[str, str] = {}
    hashes: dict[str, str] = {}
    files = list(_walk(root, "", frozenset(), unread))
    for path in files:
        try:
            if path.startswith("raw/"):
                with open(root / path, "rb") as file:
                    hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
            if path.lower().endswith(".md"):
                with open(root / path, "rb") as file:
                    content = file.read(_LARGEST_NOTE + 1)
                if len(content) <= _LARGEST_NOTE:
                    notes[path] = content.decode("utf-8-sig", errors="replace")  # as Obsidian shows it
                elif path.startswith("wiki/"):
                    unread[path] = f"it is over {_LARGEST_NOTE // 2**20} MB"
        except OSError as error:
            unread[path] = str(error.strerror)
    return {
        "root": os.path.realpath(root),
        "files": files,
        "notes": notes,
        "hashes": hashes,
        "unread": unread,
    }


def _walk(folder: Path, prefix: str, above: frozenset[str], unread: dict[str, str]) -> Iterator[str]:
    """Like Obsidian, it follows links to folders, and does not see names that start with a dot."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if not e.name.startswith(".")), key=lambda e: e.name)
    except OSError as error:
        unread[prefix] = str(error.strerror)
        return
    for entry in entries:
        path = prefix + entry.name
        try:
            if entry.is_dir():
                yield from _walk(Path(entry.path), f"{path}/", above | {real}, unread)
            elif entry.is_file():
                yield path
        except OSError as error:
            unread[path] = str(error.strerror)
