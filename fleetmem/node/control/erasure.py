"""Answers the control requests that find a text, and that finish erasing it."""

import asyncio

from fleetmem.errors import FleetmemError
from fleetmem.host.erase.needle import Needle
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.control.server import Handlers
from fleetmem.node.journal import erasure
from fleetmem.node.parts import NodeParts
from fleetmem.node.replica.replicator import Replicator
from fleetmem.node.window.controller import DRAIN_TIMEOUT, WindowController
from fleetmem.protocol.erasure import FindText, FinishErasure, TextMatches
from fleetmem.protocol.requests import Done
from fleetmem.snapshots.folder import verify
from fleetmem.snapshots.retention import irreplaceable


class ErasureRequests:
    def __init__(
        self, parts: NodeParts, windows: WindowController, catalog: Catalog, replicator: Replicator
    ) -> None:
        self._parts = parts
        self._windows = windows
        self._catalog = catalog
        self._replicator = replicator
        self.handlers: Handlers = {FindText: self._find, FinishErasure: self._finish}

    async def _find(self, request: FindText) -> TextMatches:
        needle = Needle(request.text)
        found = TextMatches(
            memories=await self._catalog.browse(lambda reader: reader.count_where(needle.is_in)),
            unfinished=erasure.is_unfinished(self._parts.journal.database),
        )
        try:
            return found.model_copy(update={"in_replica": await self._replicator.count(needle)})
        except FleetmemError as error:
            return found.model_copy(update={"replica_error": str(error)})

    async def _finish(self, request: FinishErasure) -> Done:
        parts, snapshots = self._parts, self._parts.snapshots
        with self._windows.occupied("an erasure"):
            if not await parts.courier.until(
                lambda: self._catalog.is_level_with(parts.supervisor.runner), DRAIN_TIMEOUT
            ):
                raise FleetmemError("the catalog has not caught up with the bank. See `fleetmem verify`.")
            await self._catalog.rewrite()
            held = snapshots.snapshots()
            if not held or held[0].id in request.snapshots:
                raise FleetmemError("the newest snapshot still holds the text, so none was dropped.")
            await asyncio.to_thread(verify, held[0], snapshots.stores(held[0].id))
            await asyncio.to_thread(
                snapshots.drop, set(request.snapshots) - irreplaceable(held, request.snapshots)
            )
            await self._replicator.erase(Needle(request.text))
            erasure.note_finished(parts.journal.database)
        return Done()
