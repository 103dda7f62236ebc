"""What the console plots, as it is taken from a node's events, usage and report. Pure."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from fleetmem.daemon.observe.host_state import memories_by_agent
from fleetmem.protocol.events import Event, Usage, Work, WriteFinished
from fleetmem.protocol.report import AgentFacts, NodeReport

MINUTE, HOUR, DAY = 60, 3600, 86400
KEPT = {MINUTE: DAY + HOUR, HOUR: 31 * DAY}  # by the length of a step
WHOLE_HOST = ""


class Measure(StrEnum):
    RECONCILED_WRITE = "reconciled_write"
    EXTRACTED_WRITE = "extracted_write"
    OTHER_WRITE = "other_write"
    RECALL = "recall"
    QUEUED = "queued"
    PARKED = "parked"
    MEMORIES = "memories"
    INPUT_TOKENS = "input_tokens"
    OUTPUT_TOKENS = "output_tokens"
    COST = "cost"
    UNPRICED_TOKENS = "unpriced_tokens"


WRITES = {Work.RECONCILED: Measure.RECONCILED_WRITE, Work.EXTRACTED: Measure.EXTRACTED_WRITE}
# The node reports an hour's total again and again, so these replace what is stored. The others add to it.
HOURLY_TOTALS = (Measure.INPUT_TOKENS, Measure.OUTPUT_TOKENS, Measure.COST, Measure.UNPRICED_TOKENS)


class Slot(NamedTuple):
    step: int
    at: int
    agent: str
    measure: Measure


class Bucket(NamedTuple):
    readings: int
    total: float
    peak: float

    @property
    def mean(self) -> float:
        return self.total / self.readings

    def plus(self, other: "Bucket") -> "Bucket":
        return Bucket(self.readings + other.readings, self.total + other.total, max(self.peak, other.peak))


class Reading(NamedTuple):
    at: float
    agent: str
    measure: Measure
    value: float
    times: int = 1  # how many things `value` is the mean of


Samples = dict[Slot, Bucket]


def with_readings(samples: Samples, readings: Iterable[Reading], now: float) -> Samples:
    samples = dict(samples)
    for at, agent, measure, value, times in readings:
        for step in (HOUR,) if measure in HOURLY_TOTALS else KEPT:
            if now - at < KEPT[step]:
                slot, new = (
                    Slot(step, int(at // step * step), agent, measure),
                    Bucket(times, value * times, value),
                )
                samples[slot] = samples[slot].plus(new) if slot in samples else new
    return samples


def of_events(events: Iterable[Event], skew: float) -> Iterator[Reading]:
    for event in events:
        if isinstance(write := event.body, WriteFinished):
            for agent in {WHOLE_HOST, write.agent or WHOLE_HOST}:
                yield Reading(
                    event.at + skew, agent, WRITES.get(write.work, Measure.OTHER_WRITE), write.seconds
                )


def of_usage(rows: Iterable[Usage]) -> Iterator[Reading]:
    for row in rows:
        values = {Measure.INPUT_TOKENS: float(row.input_tokens), Measure.OUTPUT_TOKENS: row.output_tokens}
        unpriced = row.input_tokens + row.output_tokens
        values |= {Measure.UNPRICED_TOKENS: unpriced} if row.cost is None else {Measure.COST: row.cost}
        for agent in {WHOLE_HOST, row.agent or WHOLE_HOST}:
            yield from (Reading(row.hour, agent, measure, value) for measure, value in values.items())


def of_report(report: NodeReport, before: NodeReport | None, now: float) -> Iterator[Reading]:
    if (memories := memories_by_agent(report)) is not None:
        for agent, count in (memories | {WHOLE_HOST: sum(memories.values())}).items():
            yield Reading(now, agent, Measure.MEMORIES, count)
    earlier = _shares(before) if before and before.started_at == report.started_at else {}
    for agent, facts in _shares(report).items():
        yield Reading(now, agent, Measure.QUEUED, facts.queued)
        yield Reading(now, agent, Measure.PARKED, facts.parked)
        then = earlier.get(agent, AgentFacts())
        # Without an earlier report, the searches that were counted may be of any age.
        if before and (searches := facts.searches - then.searches) > 0:
            seconds = facts.search_seconds - then.search_seconds
            yield Reading(now, agent, Measure.RECALL, seconds / searches, searches)


def _shares(report: NodeReport) -> dict[str, AgentFacts]:
    journal, searches = report.journal, report.searches
    whole = AgentFacts(
        queued=journal.queued, parked=journal.parked, searches=searches.total, search_seconds=searches.seconds
    )
    return report.agents | {WHOLE_HOST: whole}
