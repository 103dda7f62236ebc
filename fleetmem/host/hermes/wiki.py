"""Reads a vault: the names of its files, the text of its notes, and a hash of each raw source."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from fleetmem.host.call import HostError
from fleetmem.host.layout import expand

_LARGEST_NOTE = 8 * 2**20
_HERMES_FOLDERS = ("entities", "concepts", "comparisons", "queries")


def is_laid_out_by_hermes(root: Path) -> bool:
    """As its wiki skill does it: the pages' folders stand beside SCHEMA.md and index.md, and not in wiki/."""
    has_folders = any(os.path.isdir(root / name) for name in _HERMES_FOLDERS)
    if os.path.isfile(root / "SCHEMA.md"):
        return has_folders or not os.path.isdir(root / "wiki")
    return has_folders and os.path.isfile(root / "index.md") and not os.path.isdir(root / "wiki")


def fitting(skeleton: list[str]) -> list[str]:
    """The paths of a vault's skeleton, without those in wiki/ if it keeps its pages as Hermes does."""
    root = os.path.commonpath(skeleton) if skeleton else ""
    if root and is_laid_out_by_hermes(expand(root)):
        return [path for path in skeleton if not os.path.relpath(path, root).startswith("wiki/")]
    return skeleton


def read(folder: str) -> dict[str, object]:
    """What the controller makes a Vault of. Paths are relative to the vault."""
    root = expand(folder)
    by_hermes = is_laid_out_by_hermes(root)
    if not (by_hermes or (root / "wiki").is_dir()):
        raise HostError(f"{root} has no wiki/ folder and no SCHEMA.md. Give the vault, which holds raw/.")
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
                elif path.startswith("wiki/") or (by_hermes and not path.startswith("raw/")):
                    unread[path] = f"it is over {_LARGEST_NOTE // 2**20} MB"
        except OSError as error:
            unread[path] = str(error.strerror)
    return {
        "root": os.path.realpath(root),
        "is_laid_out_by_hermes": by_hermes,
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
