"""Follows the replay that comes after a restore."""

import time

from fleetmem.controller.link import NodeLink
from fleetmem.controller.transport import Progress
from fleetmem.errors import FleetmemError
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import GetReport

_OUTAGE_BORNE = 30.0


def await_replay(link: NodeLink, progress: Progress) -> None:
    """Returns when every replayed write is stored. The node carries on by itself if this is interrupted."""
    name, shown = link.host.name, 0.0
    while (report := link.call(GetReport())).journal.replaying:
        outage, blocked = report.meter.outage, report.obstacle and report.state is not NodeState.RESTARTING
        if (outage and report.at - outage.since > _OUTAGE_BORNE) or blocked:
            cause = report.obstacle.message if report.obstacle else outage and outage.reason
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
