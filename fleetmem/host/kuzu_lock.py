"""Who holds Kuzu's lock, found without taking it."""

import fcntl
import os
import struct

from fleetmem.host.layout import BankFiles

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def holder(data_dir: str) -> int | None:
    """The holder's pid, or None when the lock is free.

    Closing any descriptor of kuzu_db drops the lock, so the holder itself must never call this.
    """
    try:
        descriptor = os.open(BankFiles(data_dir).kuzu, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    finally:
        os.close(descriptor)
    kind, _, _, _, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)
