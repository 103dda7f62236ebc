"""Show each host's windows and rollouts, newest first."""

from datetime import datetime
from typing import Any

import click

from fleetmem.cli.node_answers import ask_nodes
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, say
from fleetmem.cli.settings import current_settings
from fleetmem.daemon.state.state import Rollout, State
from fleetmem.inventory.load import load_inventory
from fleetmem.protocol.requests import GetWindows
from fleetmem.protocol.windows import Step, WindowRecord
from fleetmem.wording import span


@click.command()
@limit_option
@click.option(
    "-n", "--last", type=click.IntRange(1, 10000), default=10, show_default=True, help="Of each, a host."
)
@json_option
def command(limit: tuple[str, ...], last: int, as_json: bool) -> None:
    """Show each host's windows, with their steps, and its rollouts, newest first."""
    settings = current_settings()
    inventory = load_inventory(settings.inventory_file)
    hosts = inventory.select(limit)
    answers = ask_nodes(inventory, hosts, GetWindows(limit=last))
    windows = [(host, window) for host, reply in answers.replies.items() for window in reply.windows]
    windows.sort(key=lambda entry: -entry[1].started)
    with State(settings.state_folder, create=False) as state:
        known = sorted(state.rollouts.all().values(), key=lambda rollout: -rollout.started)
    rollouts = [rollout for host in hosts for rollout in [r for r in known if r.host == host.name][:last]]
    rollouts.sort(key=lambda rollout: -rollout.started)

    if as_json:
        listed = {"windows": [_window_json(*w) for w in windows], "rollouts": [*map(_rollout_json, rollouts)]}
        print_json({"ok": not answers.unanswered, **listed, "unanswered": answers.unanswered})
    else:
        entries = [(window.started, _window_lines(host, window)) for host, window in windows]
        entries += [(rollout.started, _rollout_lines(rollout)) for rollout in rollouts]
        for _, lines in sorted(entries, reverse=True):
            say("\n    ".join(lines))
        if not entries and not answers.unanswered:
            say("There has been no window and no rollout.")
    answers.exit()


def _steps(window: WindowRecord) -> list[tuple[Step, float, float | None]]:
    """Each step, when it began, and how long it took."""
    ends = [*(step.at for step in window.steps[1:]), window.ended]
    return [(s.step, s.at, end and round(end - s.at, 2)) for s, end in zip(window.steps, ends, strict=False)]


def _window_json(host: str, window: WindowRecord) -> dict[str, Any]:
    times = {"started": iso_time(window.started), "ended": iso_time(window.ended)}
    steps = [{"step": step, "started": iso_time(at), "seconds": took} for step, at, took in _steps(window)]
    return {"host": host, **window.model_dump(mode="json"), **times, "steps": steps}


def _rollout_json(rollout: Rollout) -> dict[str, Any]:
    return rollout.model_dump() | {"started": iso_time(rollout.started), "ended": iso_time(rollout.ended)}


def _window_lines(host: str, window: WindowRecord) -> list[str]:
    result = (
        "still open" if window.ended is None else f"{window.outcome} in {span(window.ended - window.started)}"
    )
    lines = [f"{_when(window.started)}  {host}  {window.kind}: {result}"]
    lines.append(
        ", ".join(f"{step} {'...' if took is None else span(took)}" for step, _, took in _steps(window))
    )
    for a in window.agents:
        counts = f"{a.facts} facts, {a.clusters} clusters, {a.schemas} schemas"
        lines.append(f"{a.agent}: {a.outcome}, {counts}" + (f" ({a.reason})" if a.reason else ""))
    return [
        line for line in (*lines, window.reason, window.snapshot and f"snapshot {window.snapshot}") if line
    ]


def _rollout_lines(rollout: Rollout) -> list[str]:
    took = span(rollout.ended - rollout.started)
    return [f"{_when(rollout.started)}  {rollout.host}  apply: {rollout.outcome} in {took}", *rollout.changes]


def _when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment).astimezone():%Y-%m-%d %H:%M:%S}"
