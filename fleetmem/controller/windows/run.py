"""Opens windows, taking turns with every other controller, and waits for their ends."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fleetmem.controller.fleet import Fleet, caught
from fleetmem.controller.transport.base import HostUnreachableError, Progress
from fleetmem.controller.transport.link import NodeLink, NoNodeError
from fleetmem.controller.windows import copies
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host, SupervisorKind
from fleetmem.protocol.requests import (
    ClaimTurn,
    GetReport,
    GetTurn,
    GetWindows,
    OpenWindow,
    WindowTurn,
    YieldTurn,
)
from fleetmem.protocol.windows import Repair, RepairKind, WindowKind, WindowRecord, new_window_id

_POLL = 5.0
_SILENCE_TIMEOUT = 90.0  # long enough for a connection, or a node, to come back
_OVERHEAD = 1200.0  # what a window may take beside its digest


def with_sound_index(
    link: NodeLink, request: OpenWindow, run: Callable[[OpenWindow], WindowRecord]
) -> WindowRecord:
    """Only the window's fresh runner shows what is on disk, so the window is tried first."""
    record = run(request)
    if record.ok or not link.call(GetReport()).index_is_damaged:
        return record
    rebuild = Repair(kind=RepairKind.EMBEDDINGS, embed_all=True)
    repair = run(OpenWindow(window_id=new_window_id(), kind=WindowKind.REPAIR, repair=rebuild, keep=None))
    if not repair.ok:
        return record.model_copy(update={"reason": f"{record.reason}; rebuilding it failed: {repair.reason}"})
    return run(request.model_copy(update={"window_id": new_window_id()}))


def run_windows(
    fleet: Fleet, hosts: Sequence[Host], kind: WindowKind, progress: Progress, copy_to: Path | None = None
) -> dict[str, WindowRecord | FleetmemError]:
    """Each snapshot is copied to the backup policy's `to`, and to `copy_to`, where nothing is pruned."""
    policies, keep = fleet.inventory.policies, copies.retention_of(fleet.inventory)
    timeout = policies.digest.timeout.total_seconds()

    def run(host: Host) -> WindowRecord:
        request = OpenWindow(window_id=new_window_id(), kind=kind, timeout=timeout, keep=keep)
        record = with_sound_index(fleet.link(host), request, lambda r: run_window(fleet, host, r, progress))
        if record.snapshot and (why := _copy(fleet, host, record.snapshot, copy_to, progress)):
            reason = "; ".join(filter(None, [record.reason, f"its snapshot was not copied: {why}"]))
            return record.model_copy(update={"ok": False, "reason": reason})
        return record

    return fleet.each(hosts, caught(run), at_once=policies.digest.parallel)


def copy_or_warn(fleet: Fleet, host: Host, progress: Progress) -> None:
    """After work that has succeeded whether or not its snapshots can be copied."""
    try:
        copies.copy_missing(fleet.link(host), fleet.inventory)
    except FleetmemError as error:
        progress(f"{host.name}: warning: the copies are behind until `run` or `backup` can copy: {error}")


def _copy(fleet: Fleet, host: Host, snapshot_id: str, copy_to: Path | None, progress: Progress) -> str | None:
    """Why this snapshot was not copied. An older one that cannot be copied fails no window."""
    link = fleet.link(host)
    try:
        if copy_to:
            copies.fetch(link, snapshot_id, copy_to / host.name)
        copies.copy_missing(link, fleet.inventory)
    except copies.NotCopiedError as error:
        if snapshot_id not in error.failures:
            progress(f"{host.name}: warning: {error}")
        return error.failures.get(snapshot_id)
    except FleetmemError as error:
        return str(error)
    return None


def run_window(fleet: Fleet, host: Host, request: OpenWindow, progress: Progress) -> WindowRecord:
    link = fleet.link(host)
    ending = f"and ends by itself. To see how: fleetmem history --limit {host.name}"
    state = "had not opened."
    try:
        with _claim_released(link, request.window_id):
            _take_turn(fleet, link, request, progress)
            state = f"may have opened, {ending}"
            progress(f"{host.name}: {request.kind} window opens")
            link.call(request)
        state = f"is open, {ending}"
        return _await_end(link, request.window_id)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"{host.name}: its {request.kind} window {state}")
        raise


@contextlib.contextmanager
def _claim_released(link: NodeLink, window_id: str) -> Iterator[None]:
    """Whatever keeps the window from opening, no other host waits for it."""
    try:
        yield
    except HostUnreachableError:
        raise
    except BaseException:
        with contextlib.suppress(FleetmemError):  # a claim also lapses by itself, only later
            link.call(YieldTurn(window_id=window_id))
        raise


def _take_turn(fleet: Fleet, link: NodeLink, request: OpenWindow, progress: Progress) -> None:
    """Claim first, and look second: of two controllers that race, at least one then sees the other.

    The nodes are asked, and no lock on this machine, because a window outlives the controller that opened it.
    """
    name, nodes = link.host.name, fleet.nodes()
    others = [host for host in nodes if host.name != name]
    deadline = time.monotonic() + len(nodes) * (request.timeout + _OVERHEAD)
    announced: list[str] = []
    while time.monotonic() < deadline:
        busy = [name]
        if link.call(ClaimTurn(window_id=request.window_id)).changed:
            turns = fleet.each(others, caught(lambda host: fleet.link(host).call(GetTurn())))
            # A host that cannot be asked holds up nobody.
            busy = [other for other, turn in turns.items() if isinstance(turn, WindowTurn) and turn.busy]
            if len(busy) < fleet.inventory.policies.digest.parallel:
                return
            link.call(YieldTurn(window_id=request.window_id))
        if busy != announced:
            progress(f"{name}: waiting for the window on {', '.join(busy)}")
            announced = busy
        time.sleep(random.uniform(0.3, 1.5))
    raise FleetmemError(f"it never got its turn: {', '.join(announced)} stayed in a window.")


def _await_end(link: NodeLink, window_id: str) -> WindowRecord:
    heard_at = time.monotonic()
    while True:
        try:
            found = link.call(GetWindows(id=window_id, wait=_POLL)).windows
        except (HostUnreachableError, NoNodeError) as error:
            # Only `run` starts such a node again, and it may not be running.
            may_stay_down = isinstance(error, NoNodeError) and link.host.supervisor is SupervisorKind.PROCESS
            if may_stay_down or time.monotonic() - heard_at > _SILENCE_TIMEOUT:
                raise error.reworded(f"the end of its window was not seen: {error}") from error
            time.sleep(1)
            continue
        if not found:
            raise FleetmemError("its node has lost the record of the window. See `fleetmem verify`.")
        if found[0].ended is not None:
            return found[0]
        heard_at = time.monotonic()
