"""Show each host's windows and rollouts, and the console's actions, newest first."""

from datetime import datetime
from typing import Any

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import iso_time, print_json, progress, say
from fleetmem.errors import ExitCode
from fleetmem.operations import history
from fleetmem.operations.history import Action, Rollout
from fleetmem.protocol.windows import Step, WindowRecord
from fleetmem.wording import span


@click.command()
@limit_option
@click.option(
    "-n", "--last", type=click.IntRange(1, 10000), default=10, show_default=True, help="Of each, a host."
)
@json_option
def command(limit: tuple[str, ...], last: int, as_json: bool) -> None:
    """Show each host's windows, with their steps, its rollouts, and the console's actions, newest first."""
    found = history.run(load_fleet(), limit, last)
    windows, rollouts, unanswered = found.windows, found.rollouts, found.unanswered
    if as_json:
        listed = {"windows": [_window_json(*w) for w in windows], "rollouts": [*map(_record_json, rollouts)]}
        actions = list(map(_record_json, found.actions))
        print_json({"ok": not unanswered, **listed, "actions": actions, "unanswered": unanswered})
    else:
        entries = [(window.started, _window_lines(host, window)) for host, window in windows]
        entries += [(rollout.started, _rollout_lines(rollout)) for rollout in rollouts]
        entries += [(action.started, _action_lines(action)) for action in found.actions]
        for _, lines in sorted(entries, reverse=True):
            say("\n    ".join(lines))
        if not entries and not unanswered:
            say("There has been no window and no rollout.")
    for host, why in unanswered.items():
        progress(f"{host} is left out: {why}")
    if unanswered:
        raise click.exceptions.Exit(ExitCode.UNKNOWN)


def _steps(window: WindowRecord) -> list[tuple[Step, float, float | None]]:
    """Each step, when it began, and how long it took."""
    ends = [*(step.at for step in window.steps[1:]), window.ended]
    return [(s.step, s.at, end and round(end - s.at, 2)) for s, end in zip(window.steps, ends, strict=False)]


def _window_json(host: str, window: WindowRecord) -> dict[str, Any]:
    times = {"started": iso_time(window.started), "ended": iso_time(window.ended)}
    steps = [{"step": step, "started": iso_time(at), "seconds": took} for step, at, took in _steps(window)]
    return {"host": host, **window.model_dump(mode="json"), **times, "steps": steps}


def _record_json(record: Rollout | Action) -> dict[str, Any]:
    return record.model_dump() | {"started": iso_time(record.started), "ended": iso_time(record.ended)}


def _window_lines(host: str, window: WindowRecord) -> list[str]:
    result = (
        "still open" if window.ended is None else f"{window.outcome} in {span(window.ended - window.started)}"
    )
    steps = ", ".join(f"{step} {'...' if took is None else span(took)}" for step, _, took in _steps(window))
    lines = [f"{_when(window.started)}  {host}  {window.kind}: {result}", steps]
    for a in window.agents:
        counts = f"{a.facts} facts, {a.clusters} clusters, {a.schemas} schemas"
        lines.append(f"{a.agent}: {a.outcome}, {counts}" + (f" ({a.reason})" if a.reason else ""))
    snapshot = window.snapshot and f"snapshot {window.snapshot}"
    return [line for line in (*lines, window.reason, snapshot) if line]


def _rollout_lines(rollout: Rollout) -> list[str]:
    took = span(rollout.ended - rollout.started)
    return [f"{_when(rollout.started)}  {rollout.host}  apply: {rollout.outcome} in {took}", *rollout.changes]


def _action_lines(action: Action) -> list[str]:
    where = ",".join(action.hosts) or "the fleet"
    return [
        f"{_when(action.started)}  {where}  console: {action.name} {action.subject}: {action.outcome}",
        action.by,
    ]


def _when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment).astimezone():%Y-%m-%d %H:%M:%S}"
