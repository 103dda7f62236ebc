"""The runner's tie to its node: JSON lines on stdin and stdout, and signals."""

import ctypes
import json
import os
import select
import signal
import sys
import threading
from typing import Any, NoReturn

PR_SET_PDEATHSIG = 1


def leave(code: int) -> NoReturn:
    """Exit without joining Hy-Memory's threads, some of which never end."""
    sys.stderr.flush()
    os._exit(code)


def die_with_parent() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot tie this process's life to its parent's")


class Channel:
    def __init__(self) -> None:
        # Whatever else prints, native code included, goes to the log.
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._in = os.fdopen(0, "rb")
        self._opened, self._open = os.pipe()
        self.stop_fd, signalled = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)  # readable once told to stop
        self._standby = True
        signal.set_wakeup_fd(signalled)
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        die_with_parent()

    def say(self, event: str, **fields: Any) -> None:
        print(json.dumps({"event": event, **fields}), file=self._out, flush=True)

    def read_config(self) -> bytes:
        return self._in.readline() or leave(1)

    def follow(self, node_pid: int) -> None:
        """From now on, end as soon as the node does."""
        if not os.path.exists(f"/proc/{node_pid}"):  # it died before the death signal was armed
            leave(1)
        threading.Thread(target=self._listen, name="channel", daemon=True).start()

    def wait_for_open(self) -> None:
        if self.stop_fd in select.select([self._opened, self.stop_fd], [], [])[0]:
            leave(0)
        self._standby = False

    def _listen(self) -> None:
        try:
            for line in self._in:
                if line.strip() and json.loads(line).get("open"):
                    os.write(self._open, b".")
        finally:
            os._exit(1)

    def _on_signal(self, *_: object) -> None:
        if self._standby:
            os._exit(0)
