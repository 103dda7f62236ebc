"""Try the WAL that a killed runner left. On a garbled one, Kuzu crashes or silently cuts it off."""

import os
import signal
from collections.abc import Callable
from pathlib import Path

from .channel import die_with_parent

BEGIN = b"\x01"  # the record that opens a transaction
PIECE = 4096  # Kuzu writes a transaction in pieces of this size, and the kernel a file
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


def is_torn_transaction(wal: bytes, start: int) -> bool:
    """Whether the rest of the WAL is what a kill or a power cut leaves: an unfinished transaction."""
    return wal.startswith(BEGIN, start) and 0 in ((len(wal) - start) % PIECE, len(wal) % PIECE)


def _exit_code_of(action: Callable[[], object]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        die_with_parent()
        _unclosed = action()  # closing the graph would fold in whatever was replayed
        os._exit(0)
    finally:
        os._exit(1)


def is_garbled(graph_path: Path, open_graph: Callable[[], object]) -> bool:
    """Tries the replay in a child process. A garbled WAL is left as it was found."""
    wal = Path(f"{graph_path}.wal")
    if not wal.exists() or not (found := wal.read_bytes()):
        return False
    in_checkpoint = Path(f"{graph_path}.shadow").exists()  # Kuzu finishes it, and drops the WAL rightly
    if code := _exit_code_of(open_graph):
        return -code in CRASHES  # any other failure shows again, with its reason, in the real opening
    replayed = wal.stat().st_size if wal.exists() else 0
    if replayed >= len(found) or in_checkpoint or is_torn_transaction(found, replayed):
        return False
    with wal.open("ab") as file:
        file.write(found[replayed:])
        file.flush()
        os.fsync(file.fileno())
    return True
