"""Tells a runner that hangs from one that is busy."""

import os
from pathlib import Path

HUNG_AFTER = 30.0
BUSY_HUNG_AFTER = 300.0
_BUSY_SHARE = 0.1  # of one core; threads that only wait for Python's lock use far less


def is_hung(silent_for: float, cpu_seconds: float, *, digesting: bool) -> bool:
    """`cpu_seconds` is what it has used in the last HUNG_AFTER seconds of its silence.

    A digest's clustering can keep every other thread from running, so a runner that computes gets longer.
    """
    computes = digesting and cpu_seconds >= _BUSY_SHARE * HUNG_AFTER
    return silent_for > (BUSY_HUNG_AFTER if computes else HUNG_AFTER)


class HangDetector:
    """How long a runner has answered no health check, and what it has computed meanwhile."""

    def __init__(self, pid: int, now: float) -> None:
        self.pid = pid
        self.since = now
        self._cpu = [(now, cpu_seconds(pid))]

    def is_hang(self, now: float, *, digesting: bool) -> bool:
        self._cpu.append((now, cpu_seconds(self.pid)))
        earlier = [used for at, used in self._cpu if now - at >= HUNG_AFTER] or [self._cpu[0][1]]
        return is_hung(now - self.since, self._cpu[-1][1] - earlier[-1], digesting=digesting)


def cpu_seconds(pid: int) -> float:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0.0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
