"""Show tokens and money by day, host, agent and stage."""

import time
from typing import Any

import click

from fleetmem.cli.node_answers import ask_nodes
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json, print_table, say
from fleetmem.cli.settings import current_settings
from fleetmem.errors import BadInputError
from fleetmem.inventory.load import load_inventory
from fleetmem.protocol.requests import GetUsage
from fleetmem.watch.spending import Spent, day_of, start_of_days
from fleetmem.wording import money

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
    inventory = load_inventory(current_settings().inventory_file)
    zone = inventory.policies.digest.zone
    since = start_of_days(days, time.time(), zone)
    answers = ask_nodes(inventory, inventory.select(limit), GetUsage(since=since))

    sums: dict[tuple[str, ...], Spent] = {}
    for host, reply in answers.replies.items():
        for row in (row for row in reply.rows if row.hour >= since):
            labels = {
                "day": str(day_of(row.hour, zone)),
                "host": host,
                "agent": row.agent or "",
                "stage": row.stage,
            }
            key = tuple(labels[column] for column in columns)
            sums[key] = sums.get(key, Spent()) + Spent.of(row)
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
            }
        )
    else:
        headers = [*(column.upper() for column in columns), "CALLS", "INPUT", "OUTPUT", "REASONING", "COST"]
        lines = [[*(label or None for label in key), *_cells(spent)] for key, spent in rows]
        print_table(headers, [*lines, ["total", *[""] * (len(columns) - 1), *_cells(total)]])
        if total.unpriced_tokens:
            say(f"The cost leaves out {total.unpriced_tokens} tokens that had no price.")
    answers.exit()


def _cells(spent: Spent) -> list[object]:
    share = None if spent.reasoning_share is None else f"{spent.reasoning_share:.0%}"
    return [spent.calls, spent.input_tokens, spent.output_tokens, share, money(spent.cost)]


def _json(spent: Spent) -> dict[str, Any]:
    fields = ("calls", "input_tokens", "output_tokens", "reasoning_tokens", "reasoning_share", "cap_hits")
    return {name: getattr(spent, name) for name in (*fields, "cost", "unpriced_tokens")}
