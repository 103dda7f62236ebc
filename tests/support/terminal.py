"""What a terminal does to a command: it gives it a process group, and Ctrl-C signals all of that."""

import os
import signal

IN_FOREGROUND = {"start_new_session": True}


def pytest_configure():
    """A background job starts with SIGINT ignored. Its children would inherit that, but not a handler."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


def read_until(process, words):
    """Byte by byte, so that the rest is still there for `communicate`."""
    said = b""
    while words.encode() not in said:
        byte = os.read(process.stderr.fileno(), 1)
        assert byte, f"it ended without saying {words!r}:\n{said.decode()}"
        said += byte


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
