"""Check the health of an Obsidian vault that agents keep."""

from dataclasses import asdict
from pathlib import Path

import click

from fleetmem.cli.options import complete_hosts, current_settings, json_option, load_fleet
from fleetmem.cli.output import print_json, progress, say, show_event
from fleetmem.errors import ExitCode
from fleetmem.operations import wiki

_folder_argument = click.argument("folder", type=click.Path(path_type=Path))
_host_option = click.option(
    "--host",
    metavar="HOST",
    shell_complete=complete_hosts,
    help="FOLDER is on this host of the inventory. Uses the same record of raw sources as `run`.",
)


@click.group("wiki")
def command() -> None:
    """Check the health of an Obsidian vault that agents keep."""


@command.command("check")
@_folder_argument
@click.option(
    "--stale-days",
    type=click.IntRange(1),
    default=wiki.STALE_DAYS,
    show_default=True,
    help="A page is stale when its `updated` is older.",
)
@_host_option
@json_option
def check(folder: Path, stale_days: int, host: str | None, as_json: bool) -> None:
    """Find what has rotted in the vault FOLDER. It spends nothing, only reads, and here needs no inventory."""
    report = wiki.check(_wiki_at(folder, host), show_event, stale_days=stale_days)
    code = ExitCode.FAILED if report.findings else ExitCode.UNKNOWN if report.unread else ExitCode.OK
    if as_json:
        print_json({"ok": code is ExitCode.OK, **asdict(report)})
    else:
        for finding in report.findings:
            place = f"{finding.page}:{finding.line}" if finding.line else finding.page
            say(f"{place}: {finding.kind}: {finding.detail}")
        say(f"Pages: {report.pages}. Raw sources: {report.raw_sources}. Findings: {len(report.findings)}.")
        if report.newly_recorded:
            say(f"Raw sources seen for the first time, and watched from now on: {report.newly_recorded}.")
    for path, reason in report.unread.items():
        progress(f"{path or folder}: could not be read ({reason}), so the check is not complete.")
    raise click.exceptions.Exit(code)


@command.command("accept")
@_folder_argument
@click.argument("sources", nargs=-1)
@_host_option
@json_option
def accept(folder: Path, sources: tuple[str, ...], host: str | None, as_json: bool) -> None:
    """Agree to the change or removal of raw SOURCES, such as raw/notes.md. Without any, of all."""
    accepted = wiki.accept(_wiki_at(folder, host), sources)
    if as_json:
        print_json({"ok": True, "accepted": accepted})
    else:
        say("\n".join(f"{path}: accepted" for path in accepted) or "No raw source has changed.")


def _wiki_at(folder: Path, host: str | None) -> wiki.LocalWiki | wiki.WikiOnHost:
    if host is None:
        return wiki.LocalWiki(folder, current_settings().state_dir)
    return wiki.WikiOnHost(folder, load_fleet(), host)
