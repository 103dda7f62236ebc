"""See, promote or forget the entries that agents have evicted from their memory files."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import click

from fleetmem.cli.options import (
    complete_agents,
    dry_run_option,
    json_option,
    limit_option,
    load_fleet,
    yes_option,
)
from fleetmem.cli.output import confirm, errors_json, finish, iso_time, print_json, progress, say, show_event
from fleetmem.errors import FleetmemError
from fleetmem.operations import archive
from fleetmem.operations.archive import EntryOnHost, EntryState

_agent_option = click.option(
    "--agent", metavar="AGENT", shell_complete=complete_agents, help="Only its entries."
)
_ids_argument = click.argument("ids", nargs=-1, required=True)


@click.group("archive")
def command() -> None:
    """The entries that agents have removed from MEMORY.md and USER.md, or replaced there."""


@command.command("list")
@_agent_option
@limit_option
@click.option(
    "--state",
    "states",
    multiple=True,
    type=click.Choice([state.value for state in EntryState if state is not EntryState.FORGOTTEN]),
    help="Only these.",
)
@json_option
def list_entries(agent: str | None, limit: tuple[str, ...], states: tuple[str, ...], as_json: bool) -> None:
    """List the archive, oldest first, after taking in what was evicted since the last look."""
    listing = archive.find(load_fleet(), limit, show_event, agent=agent, states=list(map(EntryState, states)))
    _show(listing.found, listing.errors, as_json)
    finish(listing.errors)


@command.command("search")
@click.argument("words", nargs=-1, required=True)
@_agent_option
@limit_option
@json_option
def search(words: tuple[str, ...], agent: str | None, limit: tuple[str, ...], as_json: bool) -> None:
    """List the entries that hold all of these WORDS, whatever their case."""
    listing = archive.find(load_fleet(), limit, show_event, agent=agent, words=words)
    _show(listing.found, listing.errors, as_json)
    finish(listing.errors)


@command.command("promote")
@_ids_argument
@limit_option
@json_option
def promote(ids: tuple[str, ...], limit: tuple[str, ...], as_json: bool) -> None:
    """Send entries to their agent's long-term memory. None goes twice."""
    fleet = load_fleet()
    chosen = archive.plan(fleet, limit, ids, show_event)
    promotion = archive.promote(fleet, chosen, show_event)
    _show(promotion.entries, {}, as_json)
    if promotion.still_queued:
        progress(
            "What is still `promoted` is in the journal, and its node stores it. See `fleetmem writes list`."
        )
    finish(failed=promotion.failed)


@command.command("forget")
@_ids_argument
@limit_option
@dry_run_option
@yes_option
@json_option
def forget(ids: tuple[str, ...], limit: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Erase entries from the archive. What has graduated stays in long-term memory."""
    fleet = load_fleet()
    chosen = archive.plan(fleet, limit, ids, show_event)
    if not as_json:
        _show(chosen, {}, as_json)
    if not dry_run:
        confirm("Erase from the archive, for good?", yes)
        archive.forget(fleet, chosen)
    if as_json:
        print_json({"ok": True, "forgotten": [] if dry_run else list(ids), "entries": _json(chosen)})
    else:
        say(f"Entries that would be forgotten: {len(chosen)}." if dry_run else f"Forgotten: {len(chosen)}.")


def _json(found: Sequence[EntryOnHost]) -> list[dict[str, Any]]:
    return [
        {
            "id": entry.id,
            "host": host,
            **{key: getattr(entry, key) for key in ("agent", "file", "text", "cause", "state", "reason")},
            "written": iso_time(entry.since),
            "evicted": iso_time(entry.gone_at),
        }
        for host, entry in found
    ]


def _show(found: Sequence[EntryOnHost], errors: Mapping[str, FleetmemError], as_json: bool) -> None:
    if as_json:
        print_json({"entries": _json(found), "errors": errors_json(errors)})
    elif not found and not errors:
        say("No such entries.")
    else:
        for host, entry in found:
            state = f"{entry.state}: {entry.reason}" if entry.reason else entry.state
            say(f"{entry.id}  {host}/{entry.agent}  {entry.file}  {iso_time(entry.gone_at)}  {state}")
            say(textwrap.indent(entry.text, "    "))
