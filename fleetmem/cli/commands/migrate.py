"""Bring memories from another store, or from an export, into an agent's namespace."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from fleetmem.cli.options import complete_agents, dry_run_option, json_option, load_fleet, moment
from fleetmem.cli.output import finish, say, show_event
from fleetmem.operations import migrate
from fleetmem.operations.migrate import (
    Estimate,
    MigrateOptions,
    MigrationReport,
    Result,
    RowCounts,
    SourceKind,
)
from fleetmem.wording import span

_RESULTS = {
    Result.STORED: "stored",
    Result.KNOWN: "held nothing new, in the model's judgement",
    Result.PARKED: "parked: see `fleetmem writes list`, and `writes retry ID --as-new` or `writes drop ID`",
    Result.WAITING: "still in the journal: run this again to follow them",
    Result.MISSING: "not in the bank: deleted meanwhile, or lost. --again sends them once more",
}


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(f"{name} is not a time zone such as Europe/Berlin") from None


@click.command("migrate")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--from", "kind", type=click.Choice([k.value for k in SourceKind]), required=True, help="What SOURCE is."
)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    required=True,
    shell_complete=complete_agents,
    help="Whose memories: one, or one for each SOURCE.",
)
@click.option("--scope", "scopes", multiple=True, help="Keep rows of this scope, whatever their importance.")
@click.option(
    "--min-importance", type=click.FloatRange(0, 1), help="Keep rows this important, whatever their scope."
)
@click.option("--project", "projects", multiple=True, help="Leave out Runtime Memory's other projects.")
@click.option("--tag", "tags", multiple=True, help="Keep only rows with this tag. '' is for those with none.")
@click.option(
    "--timezone", type=_zone, metavar="ZONE", help="Of times that name none. Default: this machine's."
)
@click.option("--date", type=moment, metavar="TIME", help="For rows with no date. Default: their file's.")
@click.option(
    "--api-key", metavar="REFERENCE", help="Hindsight's key, as env:NAME, file:PATH or vault:PATH#KEY."
)
@click.option(
    "--reconcile", is_flag=True, help="Have the model weigh an export's facts against the stored ones."
)
@click.option("--again", is_flag=True, help="Also send what was imported before, and is not in the bank.")
@click.option(
    "--draft-probes",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a suite for `probe`, from the facts that were imported.",
)
@dry_run_option
@json_option
def command(kind: str, as_json: bool, **given: Any) -> None:
    """Import SOURCE, oldest first and behind the agent's own writes. It may be interrupted, and run again."""
    options = MigrateOptions(kind=SourceKind(kind), **given)
    planned = migrate.plan(load_fleet(), options, show_event)
    report = planned.report if options.dry_run else migrate.run(planned, show_event)
    _print_json(report) if as_json else _print_text(report)
    finish(failed=not report.ok)


def _print_text(report: MigrationReport) -> None:
    for _, remark in report.remarks():
        why = ": ".join(filter(None, [remark.reason.replace("_", " "), remark.detail]))
        say(f"{remark.place}: {why}" + (f'  "{remark.excerpt}"' if remark.excerpt else ""))
    for agent in report.spools:
        counts = report.counts(agent)
        dropped = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in counts.dropped.items())
        say(f"{agent}: {counts.read} read, {counts.kept} kept" + (dropped and f"; dropped: {dropped}"))
        for result, words in _RESULTS.items():
            if counts.results[result]:
                say(f"  {counts.results[result]} {words}")
        if found := report.estimates.get(agent):
            say(f"  {_sentence(found)}")


def _print_json(report: MigrationReport) -> None:
    """The rows are written one by one, since there may be any number of them."""
    agents = [
        {"agent": agent, **_counts_json(report.counts(agent))}
        | ({"estimate": asdict(report.estimates[agent])} if report.estimates else {})
        for agent in report.spools
    ]
    head = {"ok": report.ok, "dry_run": bool(report.estimates), **_counts_json(report.counts())}
    head |= {"estimate": asdict(report.total_estimate())} if report.estimates else {}
    text = json.dumps(head | {"agents": agents, "warnings": report.warnings}, indent=2)
    click.echo(text.removesuffix("\n}") + ',\n  "rows": [', nl=False)
    for number, (agent, remark) in enumerate(report.remarks()):
        click.echo(f"{',' if number else ''}\n    {json.dumps({'agent': agent, **asdict(remark)})}", nl=False)
    click.echo("\n  ]\n}")


def _counts_json(counts: RowCounts) -> dict[str, Any]:
    rows = {"read": counts.read, "kept": counts.kept, "dropped": dict(counts.dropped)}
    return rows | {result.value: counts.results[result] for result in Result}


def _sentence(found: Estimate) -> str:
    if not found.llm_calls:
        return f"It would take about {span(found.seconds)}, and no LLM call."
    cost = "set llm.price to see the cost" if found.cost is None else f"costing about {found.cost:.2f}"
    basis = "this host's recent writes" if found.measured else "typical figures, for want of recent writes"
    return (
        f"It would take about {span(found.seconds)} and {found.llm_calls} LLM calls of "
        f"{found.input_tokens + found.output_tokens:,} tokens in all ({cost}), going by {basis}."
    )
