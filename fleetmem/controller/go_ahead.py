"""What must hold before `apply` changes a host."""

import time

from fleetmem.controller.lifecycle import require_supervisor
from fleetmem.controller.link import NodeLink
from fleetmem.controller.plan import HostPlan
from fleetmem.controller.transport import Progress
from fleetmem.controller.waiting import saying_what_is_awaited
from fleetmem.errors import FleetmemError
from fleetmem.protocol.requests import Apply, ClaimTurn, YieldTurn
from fleetmem.protocol.windows import WindowKind, new_window_id


def require_go_ahead(link: NodeLink, plan: HostPlan, progress: Progress) -> None:
    window = plan.seen.report.window if plan.seen.report else None
    if plan.refusals:
        state = "an earlier change is still half made" if plan.seen.way_back else "nothing was changed"
        raise FleetmemError("\n  ".join([f"refused, and {state}:", *plan.refusals]))
    if window and window.kind is not WindowKind.UPGRADE:  # that one is an interrupted apply's
        raise FleetmemError(f"a {window.kind} window is open. Try again when it has ended.")
    require_supervisor(link, progress)


def await_idle(link: NodeLink, progress: Progress) -> None:
    """A node finishes what it was asked, even if the `apply` that asked has died. Until then it grants no turn."""
    turn, deadline = new_window_id(), time.monotonic() + Apply.patience
    if not link.call(ClaimTurn(window_id=turn)).changed:
        progress("waiting for the node to finish what it is doing")
        with saying_what_is_awaited(link, progress):
            while not link.call(ClaimTurn(window_id=turn)).changed:
                if time.monotonic() > deadline:
                    raise FleetmemError("the node is still busy. See `fleetmem status`.")
                time.sleep(1)
    link.call(YieldTurn(window_id=turn))
