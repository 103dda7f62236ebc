"""Keeps the replica's journal level with the host's."""

import logging
import time
from contextlib import AbstractContextManager
from typing import IO

from fleetmem.host.layout import Layout
from fleetmem.node.journal import shipping
from fleetmem.node.journal.shipping import Shipping
from fleetmem.node.replica.contents import LABEL, Contents, Generation, generations_among
from fleetmem.node.replica.errors import DamagedError, ReplicaError, SupersededError
from fleetmem.node.replica.record import Record
from fleetmem.node.replica.store import Store
from fleetmem.node.replica.threads import in_own_thread

_LOOK_WHEN_BUSY, _LOOK_WHEN_IDLE = 10.0, 900.0  # seconds between two looks for a later generation
logger = logging.getLogger(__name__)


class Shipper:
    def __init__(self, store: Store, layout: Layout, journal: Shipping, record: Record) -> None:
        self._store = store
        self._layout = layout
        self._journal = journal
        self._record = record
        self._looked_at = 0.0
        self._offered = 0  # the last change that this node has sent, whether or not it saw that arrive
        self.generation: Generation | None = (
            None  # None until the replica is known to be level, and after a failure
        )
        self.segments = 0  # since the last base

    @property
    def base_is_ahead(self) -> bool:
        """Until a segment has caught up with it, the next node would take that for a journal that was set back."""
        return self._offered > self._journal.shipped

    async def step(self, *, everything: bool = False) -> None:
        """`everything` also sends the changes that could wait."""
        try:
            if self.generation is None or not self._journal.follows(self._mark(self.generation)):
                self.generation = None
                self.generation = await self._resume_or_begin()
            due = self._journal.has_unshipped if everything else self._journal.waiting_since is not None
            if time.monotonic() - self._looked_at > (_LOOK_WHEN_BUSY if due else _LOOK_WHEN_IDLE):
                await self.require_newest(self.generation)
            if due:
                await self._send_segment(self.generation)
        except BaseException:
            self.generation = None
            raise

    async def survey(self) -> Contents:
        """It gives the replica its label if that is new, or has lost the one that this node knows."""
        store, known = self._store, self._record.now.label
        try:
            contents = await in_own_thread(store.survey)
        except DamagedError as error:
            newest = generations_among(await in_own_thread(store.bucket.folders_in, "journal"))[:1]
            if not (known and newest and newest[0].owner == self._record.now.owner):
                raise
            await in_own_thread(store.write_label, known)
            self.note_damage(str(error))
            contents = await in_own_thread(store.survey)
        if LABEL not in contents.objects:
            await in_own_thread(store.write_label)
        if store.label != known:
            self._record.change(label=store.label)
        return contents

    async def require_newest(self, own: Generation) -> None:
        found = generations_among(await in_own_thread(self._store.bucket.folders_in, "journal"))
        self._require_own(found)
        if own not in found:
            raise ReplicaError(f"what this host wrote to {self._store.bucket.url} is gone")
        self._looked_at = time.monotonic()

    async def send_base(self, generation: Generation) -> int:
        def sink(through: int) -> AbstractContextManager[IO[bytes]]:
            self._offered = max(self._offered, through)
            return self._store.writing(generation.name("base", through))

        scratch = self._layout.run / f"replica-base-{generation}"
        through = await in_own_thread(shipping.write_base, self._layout.journal, scratch, sink)
        self.segments = 0
        return through

    async def _send_segment(self, generation: Generation) -> None:
        def sink(after: int, through: int) -> AbstractContextManager[IO[bytes]]:
            self._offered = max(self._offered, through)
            return self._store.writing(generation.name("log", after, through))

        through = await in_own_thread(shipping.write_segment, self._layout.journal, sink)
        if self._journal.follows(self._mark(generation)):  # or else it is another file by now
            self._journal.note_shipped(through)
        self.segments += 1

    async def _resume_or_begin(self) -> Generation:
        contents = await self.survey()
        found, shipped = contents.generations, self._journal.shipped
        self._require_own(found)
        self._looked_at = time.monotonic()
        if found and self._journal.follows(self._mark(found[0])):
            chain = contents.chain(found[0])
            if chain.base and not chain.cut_off and shipped <= chain.through <= max(shipped, self._offered):
                self.segments = len(chain.segments)
                return found[0]
            if chain.through < shipped:
                self.note_damage(f"part of the journal was missing from {self._store.bucket.url}")
            elif chain.through > max(self._journal.last_at_start, self._offered):
                self._note_set_back(found[0])
        elif any(self._journal.went_to(self._mark(earlier)) for earlier in found[1:]):
            if found[0].owner == self._record.now.owner and not contents.is_blank(found[0]):
                self._note_set_back(found[0])
        elif not found and self._journal.went_to(self._store.bucket.url):
            self.note_damage(f"all that this host had written to {self._store.bucket.url} was gone")
        return await self._begin(contents.next_generation(self._record.owner()))

    async def _begin(self, generation: Generation) -> Generation:
        await in_own_thread(self._store.bucket.put, generation.name("claim"), b"claimed")
        self._record.change(takes_over=False)
        self._record.forget_reading(str(generation))
        self._journal.start()
        self._offered = 0
        self._journal.note_base(self._mark(generation), await self.send_base(generation))
        logger.info("the replica has begun generation %s", generation)
        return generation

    def note_damage(self, what: str) -> None:
        logger.error("%s, and is written again", what)
        self._record.change(mended=(time.time(), what))

    def _note_set_back(self, later: Generation) -> None:
        """As when a virtual machine goes back to an earlier image: nothing else on the host could know."""
        self._journal.note_loss(
            f"is older than its replica, so the host was set back. To get the later writes, run `down`, move the "
            f"root away, and run `recover --generation {later.number}`"
        )

    def _require_own(self, found: list[Generation]) -> None:
        if found and found[0].owner != self._record.now.owner and not self._record.now.takes_over:
            raise SupersededError(f"another machine writes to {self._store.bucket.url}, so this one does not")

    def _mark(self, generation: Generation) -> str:
        return f"{self._store.bucket.url} {generation}"
