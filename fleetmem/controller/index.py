"""Rebuilds a damaged index on the way to a snapshot, which would otherwise keep the damage."""

from collections.abc import Callable

from fleetmem.controller.link import NodeLink
from fleetmem.protocol.repairs import Repair, RepairKind
from fleetmem.protocol.requests import GetReport, OpenWindow
from fleetmem.protocol.windows import WindowKind, WindowRecord, new_window_id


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
