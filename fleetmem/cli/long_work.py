"""Work that takes a while: it shows signs of life, and says where Ctrl-C has left things."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

import click

from fleetmem.cli.output import progress, quiet_for, report_error
from fleetmem.errors import FleetmemError
from fleetmem.operations.events import Event, ProgressLine, StageEnded, StageStarted

_LONGEST_SILENCE = 15.0
_GRACE = 3.0

_stages_over: list[threading.Event] = []  # one for each stage under way, the innermost last


def show_event(event: Event) -> None:
    """The command line's listener. Ask no question in a stage: a sign of life would land on the prompt."""
    match event:
        case ProgressLine(text):
            progress(text)
        case StageStarted():
            _stages_over.append(over := threading.Event())
            threading.Thread(target=_show_life, args=(time.monotonic(), over), daemon=True).start()
        case StageEnded():
            _stages_over.pop().set()


def _show_life(started: float, over: threading.Event) -> None:
    allowed = _LONGEST_SILENCE
    while not over.wait(allowed / 15):
        if min(quiet_for(), taken := time.monotonic() - started) >= allowed:
            progress(f"still working, after {taken:.0f} s")
            allowed = min(2 * allowed, 4 * _LONGEST_SILENCE)


def end_interrupted(ctx: click.Context, interrupt: KeyboardInterrupt) -> NoReturn:
    """Reports the notes that the interrupt gathered on its way up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    workers = [t for t in threading.enumerate() if not t.daemon and t is not threading.current_thread()]
    deadline = time.monotonic() + _GRACE
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
    if sys.stderr.isatty():
        progress("")  # a new line after the terminal's ^C
    error = FleetmemError("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
    report_error(ctx, error)
    if any(worker.is_alive() for worker in workers):
        os._exit(error.exit_code)  # Python would wait for them, and they for a host
    ctx.exit(error.exit_code)
