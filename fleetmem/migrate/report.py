"""What became of every row of a migration."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fleetmem.migrate.estimate import Estimate
from fleetmem.migrate.sources.rows import Reason
from fleetmem.migrate.spool import Remark, Result, Spool
from fleetmem.protocol.writes import OVERRULES_NEWER

_NEEDS_ATTENTION = (Reason.BAD_ROW, Result.PARKED, Result.MISSING)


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
