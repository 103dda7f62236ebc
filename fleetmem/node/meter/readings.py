"""Keeps what the meter sees. Counts gather in memory, so that a search never waits for the disk."""

import logging
import time
from collections.abc import Callable

from fleetmem.node.delivery.limits import day_of
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.answers import Tokens
from fleetmem.node.meter.models import DEEP_LOOK, DEEP_LOOK_EMBED, EMBED
from fleetmem.protocol.events import CapHit, EventBody, Usage
from fleetmem.protocol.report import MeterFacts, ModelSeen
from fleetmem.protocol.spec import HostSpec, SidecarSpec

_NOTE = "sightings"
logger = logging.getLogger(__name__)


def model_seen(before: ModelSeen | None, asked: str, named: str | None, width: int | None) -> ModelSeen:
    first = before.first_named if before and before.asked == asked else None
    return ModelSeen(asked=asked, first_named=first or named, named=named, at=time.time(), width=width)


def cost_of(tokens: Tokens, sidecar: SidecarSpec, *, embeds: bool) -> float | None:
    if embeds:
        return tokens.input * sidecar.embedder.price.input / 1e6 if sidecar.embedder.price else None
    return sidecar.llm.price.of(tokens.input, tokens.output) if sidecar.llm.price else None


class Readings:
    def __init__(self, journal: Journal, spec: Callable[[], HostSpec]) -> None:
        self._journal = journal
        self._usage: list[Usage] = []
        self._hits: list[EventBody] = []
        self._saved = MeterFacts.model_validate_json(journal.database.note(_NOTE) or "{}")
        self.llm, self.embedder = self._saved.llm, self._saved.embedder
        self._spec = spec

    def counted(self, agent: str | None, stage: str, tokens: Tokens, *, cut: bool = False) -> None:
        spec, now, embeds = self._spec(), time.time(), stage in (EMBED, DEEP_LOOK_EMBED)
        cost = cost_of(tokens, spec.sidecar, embeds=embeds)
        self._usage.append(
            Usage(
                # Where a day begins within an hour, as in India, that hour is booked in two parts.
                hour=max(now // 3600 * 3600, day_of(now, spec.timezone)[0]),
                agent=agent,
                stage=DEEP_LOOK if stage == DEEP_LOOK_EMBED else stage,
                calls=1,
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                reasoning_tokens=tokens.reasoning,
                cap_hits=int(cut),
                cost=cost,
            )
        )
        if agent and (cost or not embeds):  # spend limits read the journal, and a crash must not lift them
            self.save()

    def cap_hit(self, hit: CapHit) -> None:
        logger.warning(
            "the %s answer hit a cap of %d tokens (recovered: %s)", hit.stage, hit.cap, hit.recovered
        )
        self._hits.append(hit)
        self.save()

    def saw(self, stage: str, asked: str, named: str | None, width: int | None = None) -> None:
        if stage == EMBED:
            self.embedder = model_seen(self.embedder, asked, named, width)
        else:
            self.llm = model_seen(self.llm, asked, named, None)

    def save(self) -> None:
        """What cannot be saved now stays in memory for the next call."""
        seen = MeterFacts(llm=self.llm, embedder=self.embedder)
        try:
            while self._hits:
                self._journal.history.add_event(self._hits[0])
                self._hits.pop(0)
            if self._usage:
                self._journal.history.add_usage(self._usage)
                self._usage.clear()
            if seen != self._saved:
                self._journal.database.set_note(_NOTE, seen.model_dump_json())
                self._saved = seen
        except JournalError as error:
            logger.error("cannot save the meter's readings: %s", error)
