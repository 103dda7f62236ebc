"""The parts of the journal, over one file."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from fleetmem.host.layout import Layout
from fleetmem.node.journal.answers import KeptAnswers
from fleetmem.node.journal.database import Database, JournalError
from fleetmem.node.journal.departures import Departures
from fleetmem.node.journal.history import History
from fleetmem.node.journal.imports import Imports
from fleetmem.node.journal.provenance import Provenance
from fleetmem.node.journal.queue import SIZE_LIMIT, Queue
from fleetmem.node.journal.replay import Replay, Timeline
from fleetmem.node.journal.review import Review
from fleetmem.node.journal.shipping import Shipping
from fleetmem.protocol.report import JournalFacts
from fleetmem.protocol.requests import RestorePlan
from fleetmem.protocol.windows import Snapshot
from fleetmem.protocol.writes import Refusals

_TEND_EVERY = 1.0
logger = logging.getLogger(__name__)


class Journal:
    def __init__(self, path: Path, size_limit: int = SIZE_LIMIT) -> None:
        self.database = Database(path, existed=any(Layout(path.parent).snapshots.glob("*/manifest.json")))
        self.queue = Queue(self.database, size_limit)
        self.imports = Imports(self.database)
        self.review = Review(self.database)
        self.timeline = Timeline(self.database)
        self.answers = KeptAnswers(self.database)
        self.shipping = Shipping(self.database)
        self.history = History(self.database)
        self.departures = Departures(self.database)
        self.provenance = Provenance(self.database)

    def facts(
        self, refusing: str | None, refusals: Refusals | None, held_lanes: Sequence[str] = ()
    ) -> JournalFacts:
        database = self.database
        return JournalFacts(
            id=database.id,
            **self.review.counts(),
            oldest_unheld_at=self.review.oldest_outside(held_lanes) if held_lanes else None,
            size=database.size,
            size_limit=self.queue.size_limit,
            refusing=refusing,
            refusals=refusals,
            misaddressed=tuple(entry.summary() for entry in self.review.misaddressed()),
            set_aside=tuple(map(str, database.set_aside())),
            losses=tuple(database.losses.unacknowledged()),
            erasing_since=database.erasing_since,
        )

    def describe(self, snapshot: Snapshot, replay: Replay, *, as_it_was: bool) -> RestorePlan:
        reaches = self.timeline.leads_from if as_it_was else self.timeline.follows
        repairs = (w for w in self.history.windows(-1) if w.mended and w.started >= snapshot.taken_at)
        return RestorePlan(
            undoes=tuple(window.id for window in repairs),
            snapshot=snapshot,
            replay=len(replay.again),
            exact=len(replay.again) - len(replay.by_model),
            left_out=len(replay.left_out),
            other_journal=not reaches(snapshot),
        )

    async def tend(self) -> None:
        """So that an idle node, too, saves a journal that was deleted under it, and finishes an erasure."""
        last_error = None
        while True:
            await asyncio.sleep(_TEND_EVERY)
            try:
                self.database.tend()
                last_error = None
            except JournalError as error:
                if str(error) != last_error:
                    logger.error("%s", error)
                last_error = str(error)
