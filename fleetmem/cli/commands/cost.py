"""Show tokens and money by day, host, agent and stage."""

import time
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any

import click

from fleetmem.cli.node_answers import ask_nodes
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, print_table, progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.daemon.observe.absent_spending import Absent, absent_hosts
from fleetmem.daemon.observe.spending import Spent, day_of, start_of_days
from fleetmem.errors import BadInputError, ExitCode
from fleetmem.inventory.load import load_inventory
from fleetmem.protocol.requests import GetUsage, UsageRows
from fleetmem.wording import ago, money

_COLUMNS = ("day", "host", "agent", "stage")


@click.command()
@limit_option
@click.option("--days", type=click.IntRange(1, 3660), default=7, show_default=True, help="Today included.")
@click.option("--by", default=",".join(_COLUMNS), show_default=True, help="What to break it down by.")
@json_option
def command(limit: tuple[str, ...], days: int, by: str, as_json: bool) -> None:
    """Show the tokens that the meters counted, and their cost at `sidecar.llm.price`."""
    columns = list(dict.fromkeys(column.strip() for column in by.split(",")))
    if not set(columns) <= set(_COLUMNS):
        raise BadInputError(f"--by takes some of {', '.join(_COLUMNS)}, with commas.")
    settings = current_settings()
    inventory = load_inventory(settings.inventory_file)
    zone = inventory.policies.digest.zone
    since = start_of_days(days, time.time(), zone)
    answers = ask_nodes(inventory, inventory.select(limit), GetUsage(since=since))
    absent = absent_hosts(
        inventory, inventory.select(limit) if limit else None, answers.replies, settings.state_folder, since
    )
    recorded = {host: known.at for host, known in absent.items() if known.at}
    without = sorted({*answers.unanswered, *(h for h, known in absent.items() if not known.is_whole)})

    sums: dict[tuple[str, ...], Spent] = {}
    for labels, spent in _entries(answers.replies, absent, since, zone):
        key = tuple(labels[_COLUMNS.index(column)] for column in columns)
        sums[key] = sums.get(key, Spent()) + spent
    rows, total = sorted(sums.items()), sum(sums.values(), Spent())

    if as_json:
        listed = [
            {c: v or None for c, v in zip(columns, key, strict=True)} | _json(spent) for key, spent in rows
        ]
        print_json(
            {
                "ok": not answers.unanswered,
                "rows": listed,
                "total": _json(total),
                "unanswered": answers.unanswered,
                "recorded": {host: iso_time(at) for host, at in recorded.items()},
                "without": without,
            }
        )
    else:
        headers = [*(column.upper() for column in columns), "CALLS", "INPUT", "OUTPUT", "REASONING", "COST"]
        lines = [[*(label or None for label in key), *_cells(spent)] for key, spent in rows]
        print_table(headers, [*lines, ["total", *[""] * (len(columns) - 1), *_cells(total)]])
        if total.unpriced_tokens:
            say(f"The cost leaves out {total.unpriced_tokens} tokens that had no price.")
        for host, at in recorded.items():
            say(f"The total has {host} as the controller recorded it, up to {ago(at, time.time())}.")
        if without:
            say(f"The total is without some or all of what was spent by {', '.join(without)}.")
    for host, why in answers.unanswered.items():
        progress(f"{host} could not be asked: {why}")
    if answers.unanswered:
        raise click.exceptions.Exit(ExitCode.UNKNOWN)


def _entries(
    replies: Mapping[str, UsageRows], absent: Mapping[str, Absent], since: float, zone: tzinfo
) -> Iterator[tuple[tuple[str, str, str, str], Spent]]:
    """Each with its day, host, agent and stage. The controller's own record knows only the first two."""
    for host, reply in replies.items():
        for row in (row for row in reply.rows if row.hour >= since):
            yield (str(day_of(row.hour, zone)), host, row.agent or "", row.stage), Spent.of(row)
    for host, known in absent.items():
        for day, spent in known.days.items():
            yield (str(day), host, "", ""), spent


def _cells(spent: Spent) -> list[object]:
    share = None if spent.reasoning_share is None else f"{spent.reasoning_share:.0%}"
    return [spent.calls, spent.input_tokens, spent.output_tokens, share, money(spent.cost)]


def _json(spent: Spent) -> dict[str, Any]:
    fields = ("calls", "input_tokens", "output_tokens", "reasoning_tokens", "reasoning_share", "cap_hits")
    return {name: getattr(spent, name) for name in (*fields, "cost", "unpriced_tokens")}
