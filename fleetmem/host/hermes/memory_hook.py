"""Written by fleetmem. Hermes runs this before each call of its `memory` tool.

It notes the call, and the two memory files as they are before it. fleetmem works out later what was lost.
A copy of this file runs in the profile's home, so it imports nothing but the standard library.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

FORMAT = 1
FILES = {"memory": "MEMORY.md", "user": "USER.md"}  # by the tool's `target`
NOTES = "fleetmem/memory-calls"


def look(home: Path) -> dict[str, dict[str, Any]]:
    """Each file's text and the time of its last change, or why it cannot be read."""
    return {name: _read(home / "memories" / name) for name in FILES.values()}


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8") as file:
            return {"text": file.read(), "changed_at": os.fstat(file.fileno()).st_mtime}
    except FileNotFoundError:
        return {"text": "", "changed_at": None}
    except OSError as error:
        return {"error": f"{path}: {error.strerror}"}
    except UnicodeDecodeError:
        return {"error": f"{path}: not UTF-8"}


def note(home: Path, call: Any) -> None:
    folder = home / NOTES
    folder.mkdir(mode=0o700, exist_ok=True)
    partial = folder / f"{time.time_ns():020}-{os.getpid()}.partial"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:
        json.dump({"format": FORMAT, "at": time.time(), "files": look(home), "call": call}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.rename(partial.with_suffix(".json"))
    listing = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(listing)
    finally:
        os.close(listing)


if __name__ == "__main__":
    own_home = Path(__file__).absolute().parents[1]
    # A cloned profile names its original's copy, whose files the call does not touch.
    if own_home.samefile(os.environ.get("HERMES_HOME") or own_home):
        note(own_home, json.loads(sys.stdin.buffer.read())["tool_input"])
