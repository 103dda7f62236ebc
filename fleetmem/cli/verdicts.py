"""Prints checks, for every command that makes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import NoReturn

import click

from fleetmem.checks.verdict import Check, Status, exit_code
from fleetmem.cli.output import plain, print_json, say
from fleetmem.errors import ExitCode

_COLOURS = {Status.PASS: "green", Status.WARN: "yellow", Status.FAIL: "red", Status.UNKNOWN: "magenta"}


def print_checks(checks: Sequence[Check]) -> None:
    for host, of_host in groupby(checks, key=lambda check: check.host):
        say(host)
        for check in _merged(of_host):
            name = f"{check.check} ({check.agent})" if check.agent else check.check
            status = click.style(f"{check.status:<7}", fg=_COLOURS[check.status])
            click.echo(f"  {status} {plain(name):<11} {plain(check.actual)}")
            if check.status is not Status.PASS:
                details = {"expected": check.expected, "evidence": check.evidence, "fix": check.fix}
                for label, text in details.items():
                    if text:
                        say(f"{'':10}{label + ':':<11} {text}")
    counts = ((status, sum(check.status is status for check in checks)) for status in Status)
    say(", ".join(f"{count} {status}" for status, count in counts if count) or "There is nothing to check.")


def _merged(checks: Iterable[Check]) -> Iterator[Check]:
    """Checks that are unknown for one reason share a line."""
    for reason, run in groupby(checks, key=lambda check: check.status is Status.UNKNOWN and check.evidence):
        same = list(run)
        if reason and len(same) > 1:
            yield replace(
                same[0], check=", ".join(check.check for check in same), agent=None, actual="", expected=""
            )
        else:
            yield from same


def conclude(checks: Sequence[Check], as_json: bool) -> NoReturn:
    """Print the checks, and exit with the code that they call for."""
    code = exit_code(checks)
    if as_json:
        print_json({"ok": code is ExitCode.OK, "checks": [asdict(check) for check in checks]})
    else:
        print_checks(checks)
    raise click.exceptions.Exit(code)
