"""Test recall with a suite of real questions."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from fleetmem.checks.verdict import Status
from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import print_json, print_table, say
from fleetmem.errors import ExitCode, worst
from fleetmem.operations import probe
from fleetmem.operations.probe import ProbeResult

_EXIT_CODES = {Status.PASS: ExitCode.OK, Status.FAIL: ExitCode.FAILED, Status.UNKNOWN: ExitCode.UNKNOWN}
_HITS_SHOWN = 3


@click.command("probe")
@click.argument("file", type=click.Path(path_type=Path))
@limit_option
@json_option
def command(file: Path, limit: tuple[str, ...], as_json: bool) -> None:
    """Search for each question in FILE as its agent would, and judge what comes back. It writes nothing."""
    outcomes = probe.run(load_fleet(), limit, file)
    counts = Counter(outcome.verdict.status for outcome in outcomes)
    code = worst(*(_EXIT_CODES[status] for status in counts))
    if as_json:
        print_json({"ok": code is ExitCode.OK, "probes": [_json(outcome) for outcome in outcomes]})
    else:
        print_table(["AGENT", "RESULT", "RANK", "MS", "QUESTION"], map(_row, outcomes))
        for outcome in outcomes:
            _explain(file, outcome)
        say(
            f"\n{counts[Status.PASS]} passed, {counts[Status.FAIL]} failed, {counts[Status.UNKNOWN]} unknown."
        )
    raise click.exceptions.Exit(code)


def _milliseconds(outcome: ProbeResult) -> int | None:
    return None if outcome.seconds is None else round(outcome.seconds * 1000)


def _row(outcome: ProbeResult) -> list[object]:
    asked, verdict = outcome.probe, outcome.verdict
    return [asked.agent, verdict.status.value, verdict.rank, _milliseconds(outcome), asked.question.ask]


def _explain(file: Path, outcome: ProbeResult) -> None:
    if outcome.verdict.reasons:
        say(f"\n{file}:{outcome.probe.line}: {outcome.probe.agent}: {'; '.join(outcome.verdict.reasons)}")
        for rank, text in enumerate(outcome.recalled[:_HITS_SHOWN], start=1):
            say(f"  {rank}. {' '.join(text.split())}")


def _json(outcome: ProbeResult) -> dict[str, Any]:
    return {
        "host": outcome.host,
        "agent": outcome.probe.agent,
        "line": outcome.probe.line,
        "question": outcome.probe.question.ask,
        "status": outcome.verdict.status.value,
        "rank": outcome.verdict.rank,
        "latency_ms": _milliseconds(outcome),
        "reasons": outcome.verdict.reasons,
        "recalled": outcome.recalled,
    }
