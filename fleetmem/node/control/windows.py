"""Answers the control requests that are about windows and snapshots."""

import asyncio
from functools import partial

from fleetmem.errors import FleetmemError
from fleetmem.host.erase.needle import Needle
from fleetmem.node.control.server import Handlers
from fleetmem.node.journal import erasure
from fleetmem.node.parts import NodeParts
from fleetmem.node.window import digest, repair, restore
from fleetmem.node.window.controller import WindowController, Work
from fleetmem.node.window.steps import Window
from fleetmem.protocol import requests
from fleetmem.protocol.windows import WindowKind, WindowRecord


class WindowRequests:
    def __init__(self, parts: NodeParts, windows: WindowController) -> None:
        self._parts = parts
        self._windows = windows
        self.handlers: Handlers = {
            requests.GetTurn: self._turn,
            requests.ClaimTurn: self._claim,
            requests.YieldTurn: self._yield,
            requests.OpenWindow: self._open,
            requests.GetWindows: self._list,
            requests.GetSnapshots: self._snapshots,
            requests.PlanRestore: partial(restore.plan, parts),
        }

    async def _turn(self, _: requests.GetTurn) -> requests.WindowTurn:
        return requests.WindowTurn(busy=self._windows.busy)

    async def _claim(self, request: requests.ClaimTurn) -> requests.Done:
        return requests.Done(changed=self._windows.claim(request.window_id))

    async def _yield(self, request: requests.YieldTurn) -> requests.Done:
        self._windows.yield_claim(request.window_id)
        return requests.Done()

    async def _open(self, request: requests.OpenWindow) -> WindowRecord:
        self._windows.yield_claim(request.window_id)  # first, since the window may fail to open
        self._windows.require_free()
        work: dict[WindowKind, Work] = {
            WindowKind.DIGEST: partial(digest.digest, timeout=request.timeout),
            WindowKind.BACKUP: digest.back_up,
            WindowKind.RESTORE: partial(restore.restore, request=request),
        }
        if request.repair:
            work[WindowKind.REPAIR] = partial(repair.repair, job=request.repair, erase=request.erase)
        if request.kind not in work or self._parts.journal.history.window(request.window_id):
            raise FleetmemError(
                f"window {request.window_id} has been opened before, or is of a kind that `apply` opens."
            )

        async def chosen(window: Window) -> None:
            if request.erase:
                erasure.erase(self._parts.journal.database, Needle(request.erase))
            await work[request.kind](window)

        return self._windows.open(request.window_id, request.kind, chosen, request.keep).record

    async def _list(self, request: requests.GetWindows) -> requests.Windows:
        history, windows = self._parts.journal.history, self._windows
        if request.id is None:
            return requests.Windows(windows=tuple(history.windows(request.limit, request.since)))
        if windows.task and windows.window and windows.window.record.id == request.id:
            await asyncio.wait([windows.task], timeout=request.wait)
            if windows.unrecorded:
                return requests.Windows(windows=(windows.unrecorded,))
        return requests.Windows(windows=tuple(filter(None, [history.window(request.id)])))

    async def _snapshots(self, _: requests.GetSnapshots) -> requests.Snapshots:
        snapshots = self._parts.snapshots
        found, unreadable = snapshots.survey()
        return requests.Snapshots(
            folder=str(snapshots.folder), snapshots=tuple(found), unreadable=tuple(unreadable)
        )
