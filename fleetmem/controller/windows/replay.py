"""Follows the replay that comes after a restore."""

import time

from fleetmem.controller.transport.base import Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import GetReport

_OUTAGE_BORNE = 30.0


def await_replay(link: NodeLink, progress: Progress) -> None:
    """Returns when every replayed write is stored. The node carries on by itself if this is interrupted."""
    name, shown = link.host.name, 0.0
    left, fell_at = 0, time.monotonic()
    while (report := link.call(GetReport())).journal.replaying:
        outage, blocked = report.meter.outage, report.obstacle and report.state is not NodeState.RESTARTING
        if report.journal.replaying != left:
            left, fell_at = report.journal.replaying, time.monotonic()
        limited = report.meter.limits_reached and time.monotonic() - fell_at > _OUTAGE_BORNE
        if (outage and report.at - outage.since > _OUTAGE_BORNE) or blocked or limited:
            waits_for = outage.reason if outage else "a spend limit is reached for today"
            cause = report.obstacle.message if report.obstacle else waits_for
            raise FleetmemError(
                f"{name}: the snapshot is back. Its replay goes on once this is over: {cause}"
            )
        if time.monotonic() - shown > 5:
            progress(f"{name}: {report.journal.replaying} writes still to replay")
            shown = time.monotonic()
        time.sleep(0.5)
    if report.journal.parked_replays:
        raise FleetmemError(
            f"{name}: the snapshot is back, but {report.journal.parked_replays} writes were parked in the replay. "
            f"See: fleetmem writes list --limit {name}"
        )
