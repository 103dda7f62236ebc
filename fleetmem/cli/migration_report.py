"""Prints what became of every row of a migration."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import click

from fleetmem.cli.output import say
from fleetmem.migrate.estimate import Estimate
from fleetmem.migrate.migration import Migration
from fleetmem.migrate.sources.rows import Reason
from fleetmem.migrate.spool import Remark, Result
from fleetmem.protocol.writes import OVERRULES_NEWER
from fleetmem.wording import span

_NEEDS_A_LOOK = (Reason.BAD_ROW, Result.PARKED, Result.MISSING)
_RESULTS = {
    Result.STORED: "stored",
    Result.KNOWN: "held nothing new, in the model's judgement",
    Result.PARKED: "parked: see `fleetmem writes list`, and `writes retry ID --as-new` or `writes drop ID`",
    Result.WAITING: "still in the journal: run this again to follow them",
    Result.MISSING: "not in the bank: deleted meanwhile, or lost. --again sends them once more",
}


class Report:
    """With estimates, it is that of a dry run."""

    def __init__(
        self, migrations: Sequence[Migration], estimates: Mapping[str, Estimate], warnings: Sequence[str]
    ) -> None:
        self._spools = {migration.bank.name: migration.spool for migration in migrations}
        self._estimates = estimates
        self._warnings = warnings

    @property
    def ok(self) -> bool:
        """Old news that was parked is what should happen to it."""
        return all(
            remark.detail.endswith(OVERRULES_NEWER)
            for spool in self._spools.values()
            for remark in spool.remarks([Result.PARKED, Result.WAITING, Result.MISSING])
        )

    def print_text(self) -> None:
        for _, remark in self._remarks():
            why = ": ".join(filter(None, [remark.reason.replace("_", " "), remark.detail]))
            say(f"{remark.place}: {why}" + (f'  "{remark.excerpt}"' if remark.excerpt else ""))
        for agent in self._spools:
            counts = self._counts([agent])
            dropped = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in counts["dropped"].items())
            say(
                f"{agent}: {counts['read']} read, {counts['kept']} kept"
                + (dropped and f"; dropped: {dropped}")
            )
            for result, words in _RESULTS.items():
                if counts[result]:
                    say(f"  {counts[result]} {words}")
            if found := self._estimates.get(agent):
                say(f"  {_sentence(found)}")

    def print_json(self) -> None:
        """The rows are written one by one, since there may be any number of them."""
        agents = [
            {"agent": agent, **self._counts([agent])}
            | ({"estimate": asdict(self._estimates[agent])} if self._estimates else {})
            for agent in self._spools
        ]
        head = {"ok": self.ok, "dry_run": bool(self._estimates), **self._counts(list(self._spools))}
        head |= {"estimate": self._total_estimate()} if self._estimates else {}
        text = json.dumps(head | {"agents": agents, "warnings": self._warnings}, indent=2)
        click.echo(text.removesuffix("\n}") + ',\n  "rows": [', nl=False)
        for number, (agent, remark) in enumerate(self._remarks()):
            click.echo(
                f"{',' if number else ''}\n    {json.dumps({'agent': agent, **asdict(remark)})}", nl=False
            )
        click.echo("\n  ]\n}")

    def _remarks(self) -> Iterator[tuple[str, Remark]]:
        for agent, spool in self._spools.items():
            yield from (
                (agent, remark) for remark in spool.remarks(Reason if self._estimates else _NEEDS_A_LOOK)
            )

    def _counts(self, agents: Sequence[str]) -> dict[str, Any]:
        dropped, results, kept = Counter[str](), Counter[str](), 0
        for spool in map(self._spools.__getitem__, agents):
            dropped.update(spool.dropped())
            results.update(spool.results())
            kept += spool.kept
        counts = {"read": kept + dropped.total(), "kept": kept, "dropped": dict(dropped)}
        return counts | {result.value: results[result] for result in Result}

    def _total_estimate(self) -> dict[str, Any]:
        each = list(self._estimates.values())
        costs = [found.cost for found in each if found.cost is not None]
        sums = {
            key: sum(getattr(e, key) for e in each) for key in ("llm_calls", "input_tokens", "output_tokens")
        }
        return sums | {
            "seconds": max(found.seconds for found in each),  # agents are served side by side
            "cost": sum(costs) if len(costs) == len(each) else None,
            "measured": all(found.measured for found in each),
        }


def _sentence(found: Estimate) -> str:
    if not found.llm_calls:
        return f"It would take about {span(found.seconds)}, and no LLM call."
    cost = "set llm.price to see the cost" if found.cost is None else f"costing about {found.cost:.2f}"
    basis = "this host's recent writes" if found.measured else "typical figures, for want of recent writes"
    return (
        f"It would take about {span(found.seconds)} and {found.llm_calls} LLM calls of "
        f"{found.input_tokens + found.output_tokens:,} tokens in all ({cost}), going by {basis}."
    )
