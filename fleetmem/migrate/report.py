"""What a migration will take, from the host's own recent writes where it has any, and what it did."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from fleetmem.migrate.sources.rows import Reason
from fleetmem.migrate.spool import Remark, Result, Spool
from fleetmem.protocol.events import Usage
from fleetmem.protocol.imports import Form
from fleetmem.protocol.spec import Mode, SidecarSpec
from fleetmem.protocol.writes import OVERRULES_NEWER

_NEEDS_ATTENTION = (Reason.BAD_ROW, Result.PARKED, Result.MISSING)
_FACTS_A_CALL = 5  # at most 8; fewer where neighbours in time are about one thing
_SECONDS_A_CALL = 10.0
_TOKENS_A_CALL = (3000, 600)  # in and out
_SECONDS_TO_EMBED = 0.05  # and to store, for one memory


@dataclass(frozen=True)
class Estimate:
    llm_calls: int
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float | None  # None where no price is set
    measured: bool  # False if the host has no recent writes, and typical figures stand in


def estimate(
    kept: Mapping[Form, int], sidecar: SidecarSpec, usage: Sequence[Usage], write_seconds: Sequence[float]
) -> Estimate:
    """`write_seconds` are those of writes that made two calls: an extraction and a reconciliation."""
    calls = math.ceil(kept.get(Form.FACT, 0) / _FACTS_A_CALL) + 2 * kept.get(Form.TURN, 0)
    calls = 0 if sidecar.mode is Mode.LITE else calls
    seen = [row for row in usage if row.stage == "reconcile" and row.calls]
    each: tuple[float, float] = _TOKENS_A_CALL
    if made := sum(row.calls for row in seen):
        each = (sum(row.input_tokens for row in seen) / made, sum(row.output_tokens for row in seen) / made)
    tokens_in, tokens_out = (round(tokens * calls) for tokens in each)
    a_call = median(write_seconds) / 2 if write_seconds else _SECONDS_A_CALL
    price = sidecar.llm.price
    return Estimate(
        llm_calls=calls,
        seconds=round(calls * a_call + sum(kept.values()) * _SECONDS_TO_EMBED, 1),
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cost=round(price.of(tokens_in, tokens_out), 4) if price else None,
        measured=bool(seen and write_seconds),
    )


@dataclass(frozen=True)
class RowCounts:
    kept: int
    dropped: Counter[str]  # by Reason
    results: Counter[str]  # of those that were kept, by Result

    @property
    def read(self) -> int:
        return self.kept + self.dropped.total()


@dataclass(frozen=True)
class MigrationReport:
    spools: Mapping[str, Spool]  # by agent; the rows stay there, since there may be any number of them
    estimates: Mapping[str, Estimate]  # by agent; only a dry run has any
    warnings: Sequence[str]

    @property
    def ok(self) -> bool:
        """Old news that was parked is what should happen to it."""
        return all(
            remark.detail.endswith(OVERRULES_NEWER)
            for spool in self.spools.values()
            for remark in spool.remarks([Result.PARKED, Result.WAITING, Result.MISSING])
        )

    def remarks(self) -> Iterator[tuple[str, Remark]]:
        """Each with its agent. A dry run has one for every row that is dropped."""
        for agent, spool in self.spools.items():
            for remark in spool.remarks(Reason if self.estimates else _NEEDS_ATTENTION):
                yield agent, remark

    def counts(self, agent: str | None = None) -> RowCounts:
        """Of one agent, or of all."""
        dropped, results, kept = Counter[str](), Counter[str](), 0
        for spool in self.spools.values() if agent is None else [self.spools[agent]]:
            dropped.update(spool.dropped())
            results.update(spool.results())
            kept += spool.kept
        return RowCounts(kept, dropped, results)

    def total_estimate(self) -> Estimate:
        each = self.estimates.values()
        costs = [one.cost for one in each if one.cost is not None]
        return Estimate(
            llm_calls=sum(one.llm_calls for one in each),
            seconds=max(one.seconds for one in each),  # agents are served side by side
            input_tokens=sum(one.input_tokens for one in each),
            output_tokens=sum(one.output_tokens for one in each),
            cost=sum(costs) if len(costs) == len(each) else None,
            measured=all(one.measured for one in each),
        )
