"""Show tokens and money by day, host, agent and stage."""

import time
from typing import Any

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import iso_time, print_json, print_table, progress, say
from fleetmem.daemon.observe.spending import Spent
from fleetmem.errors import BadInputError, ExitCode
from fleetmem.operations import cost
from fleetmem.operations.cost import COLUMNS
from fleetmem.wording import ago, money


@click.command()
@limit_option
@click.option("--days", type=click.IntRange(1, 3660), default=7, show_default=True, help="Today included.")
@click.option("--by", default=",".join(COLUMNS), show_default=True, help="What to break it down by.")
@json_option
def command(limit: tuple[str, ...], days: int, by: str, as_json: bool) -> None:
    """Show the tokens that the meters counted, and their cost at `sidecar.llm.price`."""
    columns = list(dict.fromkeys(column.strip() for column in by.split(",")))
    if not set(columns) <= set(COLUMNS):
        raise BadInputError(f"--by takes some of {', '.join(COLUMNS)}, with commas.")
    found = cost.run(load_fleet(), limit, days, columns)
    rows, total, recorded, without = found.rows, found.total, found.recorded, found.without
    if as_json:
        listed = [
            {c: v or None for c, v in zip(columns, key, strict=True)} | _json(spent) for key, spent in rows
        ]
        print_json(
            {
                "ok": not found.unanswered,
                "rows": listed,
                "total": _json(total),
                "unanswered": found.unanswered,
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
    for host, why in found.unanswered.items():
        progress(f"{host} could not be asked: {why}")
    if found.unanswered:
        raise click.exceptions.Exit(ExitCode.UNKNOWN)


def _cells(spent: Spent) -> list[object]:
    share = None if spent.reasoning_share is None else f"{spent.reasoning_share:.0%}"
    return [spent.calls, spent.input_tokens, spent.output_tokens, share, money(spent.cost)]


def _json(spent: Spent) -> dict[str, Any]:
    fields = ("calls", "input_tokens", "output_tokens", "reasoning_tokens", "reasoning_share", "cap_hits")
    return {name: getattr(spent, name) for name in (*fields, "cost", "unpriced_tokens")}
