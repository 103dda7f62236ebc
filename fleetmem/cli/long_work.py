"""Work that takes a while: it shows signs of life, and says where Ctrl-C has left things."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from fleetmem.cli.output import progress, quiet_for, report_error
from fleetmem.errors import FleetmemError

_LONGEST_SILENCE = 15.0
_GRACE = 3.0


@contextmanager
def under_way(if_interrupted: str = "") -> Iterator[None]:
    """Ask no question inside it, since a sign of life would land on the prompt."""
    started, over = time.monotonic(), threading.Event()

    def show_life() -> None:
        borne = _LONGEST_SILENCE
        while not over.wait(borne / 15):
            if min(quiet_for(), taken := time.monotonic() - started) >= borne:
                progress(f"still working, after {taken:.0f} s")
                borne = min(2 * borne, 4 * _LONGEST_SILENCE)

    threading.Thread(target=show_life, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if if_interrupted:
            interrupt.add_note(if_interrupted)
        raise
    finally:
        over.set()


def end_interrupted(ctx: click.Context, interrupt: KeyboardInterrupt) -> NoReturn:
    """Reports the notes that the interrupt gathered on its way up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    workers = [t for t in threading.enumerate() if not t.daemon and t is not threading.current_thread()]
    deadline = time.monotonic() + _GRACE
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
    if sys.stderr.isatty():
        progress("")  # past the terminal's ^C
    error = FleetmemError("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
    report_error(ctx, error)
    if any(worker.is_alive() for worker in workers):
        os._exit(error.exit_code)  # Python would wait for them, and they for a host
    ctx.exit(error.exit_code)
