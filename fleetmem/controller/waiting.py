"""Says what a node waits for, while a request to it takes long."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fleetmem.controller.link import NodeLink
from fleetmem.controller.transport import Progress
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.requests import ListWrites
from fleetmem.protocol.windows import Step
from fleetmem.protocol.writes import WriteState, WriteSummary

_LOOK_EVERY = 3.0
_REPEAT_AFTER = 12.0  # sooner than a command's own "still working"


def awaited(report: NodeReport, delivering: Sequence[WriteSummary], otherwise: str | None) -> str | None:
    window = report.window
    if window and window.steps and window.steps[-1].step is not Step.DRAIN:
        return f"the {window.kind} window, which is at its step `{window.steps[-1].step}`"
    if delivering:
        writes = " and ".join(f"write {write.id} of {write.agent or write.user_id}" for write in delivering)
        return f"the models to finish {writes}"
    return "the runner to start" if report.state is NodeState.STARTING else otherwise


@contextmanager
def saying_what_is_awaited(
    link: NodeLink, progress: Progress, otherwise: str | None = None
) -> Iterator[None]:
    """`otherwise` is what a node that serves, and delivers nothing, must be busy with."""
    started, over = time.monotonic(), threading.Event()

    def say() -> None:
        said, said_at = None, started
        while not over.wait(_LOOK_EVERY):
            # A node that cannot be asked is the business of the request itself, which fails.
            seen, replies = link.observe_with(ListWrites(states=(WriteState.DELIVERING,)))
            what = awaited(seen.report, replies[0].writes, otherwise) if seen.report and replies else None
            now = time.monotonic()
            if what and not over.is_set() and (what != said or now - said_at >= _REPEAT_AFTER):
                progress(f"waiting for {what} ({now - started:.0f} s so far)")
                said, said_at = what, now

    threading.Thread(target=say, daemon=True).start()
    try:
        yield
    finally:
        over.set()
