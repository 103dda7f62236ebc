"""What must hold before `apply` changes a host, and what the operator is told while it waits for a node."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fleetmem.controller.install.lifecycle import require_supervisor
from fleetmem.controller.rollout.plan import HostPlan
from fleetmem.controller.transport.base import Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.requests import Apply, ClaimTurn, ListWrites, YieldTurn
from fleetmem.protocol.windows import Step, WindowKind, new_window_id
from fleetmem.protocol.writes import WriteState, WriteSummary

_OBSERVE_EVERY = 3.0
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
        while not over.wait(_OBSERVE_EVERY):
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


def require_go_ahead(link: NodeLink, plan: HostPlan, progress: Progress) -> None:
    window = plan.seen.report.window if plan.seen.report else None
    if plan.refusals:
        state = "an earlier change is still half made" if plan.seen.rollback_point else "nothing was changed"
        raise FleetmemError("\n  ".join([f"refused, and {state}:", *plan.refusals]))
    if window and window.kind is not WindowKind.UPGRADE:  # that one is an interrupted apply's
        raise FleetmemError(f"a {window.kind} window is open. Try again when it has ended.")
    require_supervisor(link, progress)


def await_idle(link: NodeLink, progress: Progress) -> None:
    """A node finishes what it was asked, even if the `apply` that asked has died. Until then it grants no turn."""
    turn, deadline = new_window_id(), time.monotonic() + Apply.reply_timeout
    if not link.call(ClaimTurn(window_id=turn)).changed:
        progress("waiting for the node to finish what it is doing")
        with saying_what_is_awaited(link, progress):
            while not link.call(ClaimTurn(window_id=turn)).changed:
                if time.monotonic() > deadline:
                    raise FleetmemError("the node is still busy. See `fleetmem status`.")
                time.sleep(1)
    link.call(YieldTurn(window_id=turn))
