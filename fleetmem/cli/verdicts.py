"""Prints checks, for every command that makes them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import NoReturn

import click

from fleetmem.checks.verdict import Check, Status, exit_code
from fleetmem.cli.output import plain, print_json, say
from fleetmem.errors import ExitCode

_COLOURS = {Status.PASS: "green", Status.WARN: "yellow", Status.FAIL: "red", Status.UNKNOWN: "magenta"}


def print_checks(checks: Sequence[Check], verbose: bool) -> None:
    shown = [check for check in checks if verbose or check.status is not Status.PASS]
    for host, of_host in groupby(shown, key=lambda check: check.host):
        say(host)
        for check in _merged(of_host):
            name = f"{check.check} ({check.agent})" if check.agent else check.check
            status = click.style(f"{check.status:<7}", fg=_COLOURS[check.status])
            click.echo(
                f"  {status} {plain(name):<11} {plain(check.actual)}",
                color=False if os.environ.get("NO_COLOR") else None,
            )
            if check.status is not Status.PASS:
                details = {"expected": check.expected, "evidence": check.evidence, "fix": check.fix}
                for label, text in details.items():
                    if text:
                        say(f"{'':10}{label + ':':<11} {text}")
    counts = ((status, sum(check.status is status for check in checks)) for status in Status)
    total = ", ".join(f"{count} {status}" for status, count in counts if count)
    hint = " (--verbose lists those that pass)" if len(shown) < len(checks) else ""
    say(total + hint or "There is nothing to check.")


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


def conclude(checks: Sequence[Check], as_json: bool, verbose: bool) -> NoReturn:
    """Print the checks, and exit with the code that they call for."""
    code = exit_code(checks)
    if as_json:
        print_json({"ok": code is ExitCode.OK, "checks": [asdict(check) for check in checks]})
    else:
        print_checks(checks, verbose)
    raise click.exceptions.Exit(code)
