"""Put a snapshot in the place of a host's bank, and replay the writes made since."""

import time
from dataclasses import dataclass
from pathlib import Path

from fleetmem.controller.rollout.recovery import plan_recovery, reinstall
from fleetmem.controller.state.lost_roots import or_start_empty
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows import copies
from fleetmem.controller.windows.run import run_window
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.operations.events import Listener, ProgressLine, progress_to, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import (
    GetReport,
    GetSnapshots,
    OpenWindow,
    PlanRestore,
    RestoreOptions,
    RestorePlan,
)
from fleetmem.protocol.windows import Snapshot, WindowKind, WindowRecord, new_window_id

_OUTAGE_TIMEOUT = 30.0


@dataclass(frozen=True)
class PlannedRestore:
    host: Host
    effect: RestorePlan
    options: RestoreOptions
    root_is_lost: bool  # so the node is installed anew first
    copy: tuple[Snapshot, Path] | None  # the copy to send to the host, and its stores


def plan(
    fleet: OpenFleet,
    host_name: str,
    listener: Listener,
    *,
    snapshot: str | None = None,
    folder: Path | None = None,
    until: float | None = None,
    replay: bool = True,
    ask_model: bool = False,
) -> PlannedRestore:
    """Finds the snapshot and verifies it: the newest unless one is named, and from `folder` if that is given."""
    host = fleet.node_named(host_name)
    link = fleet.link(host)
    options = RestoreOptions(snapshot=snapshot, replay=replay, until=until, ask_model=ask_model)
    with stage(listener, "the list of snapshots", "Nothing was changed."):
        lost = link.observe().lost
        if lost and host.spec and host.spec.replica and not folder:
            raise FleetmemError(
                f"{host.name}: its replica holds more than a copy does: fleetmem recover {host.name}"
            )
        folder = folder or _copies_if_needed(fleet, link, snapshot, root_is_lost=lost is not None)
        copy = copies.find(folder, host.name, snapshot, until) if folder else None
        if lost is None:
            elsewhere = copy[0] if copy else None
            effect = link.call(PlanRestore(elsewhere=elsewhere, **options.model_dump()))
        elif copy:
            effect = plan_recovery(host, copy[0])
        else:
            raise FleetmemError(f"{host.name}: {lost.evidence}. {lost.fix}")
    return PlannedRestore(host, effect, options, lost is not None, copy)


def run(fleet: OpenFleet, planned: PlannedRestore, listener: Listener) -> WindowRecord:
    """Returns when the replay has ended."""
    host, link = planned.host, fleet.link(planned.host)
    if planned.root_is_lost:
        with stage(
            listener, "the node to be installed again", "No snapshot is back yet. Run this command again."
        ):
            reinstall(fleet, host, fleet.state_folder, progress_to(listener, host.name))
    if planned.copy:
        with stage(listener, "the snapshot's upload", "The restore had not begun."):
            copies.send(link, *planned.copy)
    options = planned.options.model_dump() | {"snapshot": planned.effect.snapshot.id}
    request = OpenWindow(window_id=new_window_id(), kind=WindowKind.RESTORE, **options)
    left = "The node finishes a restore that it has begun, with its replay, or else keeps the old bank."
    with stage(listener, "the snapshot to be put back", left):
        record = run_window(fleet, host, request, progress_to(listener))
    if record.ok:
        left = "The snapshot is back, and the node goes on with the replay."
        with stage(
            listener, "the later writes to be replayed", f"{left} The old bank is in {record.replaced_bank}"
        ):
            _await_replay(link, listener)
    return record


def _copies_if_needed(
    fleet: OpenFleet, link: NodeLink, snapshot: str | None, *, root_is_lost: bool
) -> Path | None:
    """The backup policy's folder, if the host itself has no such snapshot."""
    host = link.host
    on_host = () if root_is_lost else link.call(GetSnapshots()).snapshots
    if any(snapshot in (None, found.id) for found in on_host):
        return None
    if (copied := copies.listed(fleet.inventory, host.name)) and copied.snapshots:
        return Path(copied.folder)
    if host.spec and not on_host and not root_is_lost:
        raise FleetmemError(
            f"{host.name}: there is no snapshot, on the host or among the copies. If you have one elsewhere, "
            f"add `--from FOLDER`. If the bank is lost, mount its disk, or take its replica: "
            f"`fleetmem recover {host.name}`. {or_start_empty(host.spec)}"
        )
    return None


def _await_replay(link: NodeLink, listener: Listener) -> None:
    """Returns when every replayed write is stored. The node carries on by itself if this is interrupted."""
    name, shown = link.host.name, 0.0
    left, fell_at = 0, time.monotonic()
    while (report := link.call(GetReport())).journal.replaying:
        outage, blocked = report.meter.outage, report.obstacle and report.state is not NodeState.RESTARTING
        if report.journal.replaying != left:
            left, fell_at = report.journal.replaying, time.monotonic()
        limited = report.meter.limits_reached and time.monotonic() - fell_at > _OUTAGE_TIMEOUT
        if (outage and report.at - outage.since > _OUTAGE_TIMEOUT) or blocked or limited:
            waits_for = outage.reason if outage else "a spend limit is reached for today"
            cause = report.obstacle.message if report.obstacle else waits_for
            raise FleetmemError(
                f"{name}: the snapshot is back. Its replay goes on once this is over: {cause}"
            )
        if time.monotonic() - shown > 5:
            listener(ProgressLine(f"{name}: {report.journal.replaying} writes still to replay"))
            shown = time.monotonic()
        time.sleep(0.5)
    if report.journal.parked_replays:
        raise FleetmemError(
            f"{name}: the snapshot is back, but {report.journal.parked_replays} writes were parked in the replay. "
            f"See: fleetmem writes list --limit {name}"
        )
