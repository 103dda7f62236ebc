"""See, promote or forget the entries that agents have evicted from their memory files."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import errors_in, errors_json, finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import dry_run_option, json_option, limit_option, yes_option
from fleetmem.cli.output import confirm, iso_time, print_json, progress, say
from fleetmem.controller.fleet import Fleet, caught
from fleetmem.controller.profiles import archive
from fleetmem.controller.profiles.survey import applied_profile, applied_profiles
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.archive.rules import ArchiveEntry, EntryState
from fleetmem.inventory.model import Host

_agent_option = click.option(
    "--agent", metavar="AGENT", shell_complete=complete_agents, help="Only its entries."
)
_ids_argument = click.argument("ids", nargs=-1, required=True)


@dataclass(frozen=True)
class _Reading:
    found: list[tuple[str, ArchiveEntry]]  # each with its host
    errors: Mapping[str, FleetmemError]  # of the hosts whose archive is missing here, or behind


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
    reading = _read(load_fleet(), limit, agent)
    found = [(host, entry) for host, entry in reading.found if not states or entry.state in states]
    _show(found, reading.errors, as_json)
    finish(reading.errors)


@command.command("search")
@click.argument("words", nargs=-1, required=True)
@_agent_option
@limit_option
@json_option
def search(words: tuple[str, ...], agent: str | None, limit: tuple[str, ...], as_json: bool) -> None:
    """List the entries that hold all of these WORDS, whatever their case."""
    reading = _read(load_fleet(), limit, agent, words)
    _show(reading.found, reading.errors, as_json)
    finish(reading.errors)


@command.command("promote")
@_ids_argument
@limit_option
@json_option
def promote(ids: tuple[str, ...], limit: tuple[str, ...], as_json: bool) -> None:
    """Send entries to their agent's long-term memory. None goes twice."""
    fleet = load_fleet()
    chosen = _locate(fleet, limit, ids)
    profiles = {agent: applied_profile(fleet, agent) for agent in {entry.agent for _, entry in chosen}}
    for host, entry in chosen:
        link, applied = profiles[entry.agent]
        archive.require_long_term_memory(applied.spec)
        if link.host.name != host:
            raise FleetmemError(f"{entry.id} is on {host}, and {entry.agent} has moved to {link.host.name}.")
    with under_way("What is `promoted` is still sent, by `fleetmem run` or by this command again."):
        after = [
            (link.host.name, entry)
            for agent, (link, applied) in profiles.items()
            for entry in archive.promote(link, applied.spec, [e.id for _, e in chosen if e.agent == agent])
        ]
    _show(after, {}, as_json)
    if any(entry.state is EntryState.PROMOTED and not entry.reason for _, entry in after):
        progress(
            "What is still `promoted` is in the journal, and its node stores it. See `fleetmem writes list`."
        )
    finish(
        {}, failed=any(e.reason and e.state in (EntryState.PROMOTED, EntryState.WAITING) for _, e in after)
    )


@command.command("forget")
@_ids_argument
@limit_option
@dry_run_option
@yes_option
@json_option
def forget(ids: tuple[str, ...], limit: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Erase entries from the archive. What has graduated stays in long-term memory."""
    fleet = load_fleet()
    chosen = _locate(fleet, limit, ids)
    if not as_json:
        _show(chosen, {}, as_json)
    if not dry_run:
        confirm("Erase from the archive, for good?", yes)
        for name in dict.fromkeys(host for host, _ in chosen):
            host = fleet.inventory.hosts[name]
            fleet.link(host).errand("archive.entries.forget", root=host.root, ids=list(ids))
    if as_json:
        print_json({"ok": True, "forgotten": [] if dry_run else list(ids), "entries": _json(chosen)})
    else:
        say(f"Entries that would be forgotten: {len(chosen)}." if dry_run else f"Forgotten: {len(chosen)}.")


def _read(
    fleet: Fleet, limit: Sequence[str], agent: str | None = None, words: Sequence[str] = ()
) -> _Reading:
    behind: dict[str, FleetmemError] = {}

    def read(host: Host) -> list[ArchiveEntry]:
        link = fleet.link(host)
        specs = [applied.spec for applied in applied_profiles(link).values()]
        if troubles := archive.tend(link, specs, graduate=False):
            behind[host.name] = FleetmemError("; ".join(dict.fromkeys(troubles.values())))
        return archive.entries(link, words)

    with under_way():
        results = fleet.each([host for host in fleet.inventory.select(limit) if host.managed], caught(read))
    found = [
        (host, entry)
        for host, result in results.items()
        if not isinstance(result, FleetmemError)
        for entry in result
        if agent in (None, entry.agent)
    ]
    if agent and agent not in fleet.inventory.agents and not found:  # one that was removed may have entries
        raise BadInputError(
            f'"{agent}" is not an agent. Those are: {", ".join(fleet.inventory.agents) or "none"}.'
        )
    return _Reading(found, behind | errors_in(results))


def _locate(fleet: Fleet, limit: Sequence[str], ids: Sequence[str]) -> list[tuple[str, ArchiveEntry]]:
    reading = _read(fleet, limit)
    chosen = [(host, entry) for host, entry in reading.found if entry.id in ids]
    if missing := ", ".join(sorted({*ids} - {entry.id for _, entry in chosen})):
        if reading.errors:
            why = "; ".join(f"{host}: {error}" for host, error in reading.errors.items())
            raise CouldNotTellError(f"{missing} was not found, but not every archive could be read. {why}")
        raise BadInputError(f"no archive has {missing}. See `fleetmem archive list`. Nothing was changed.")
    return chosen


def _json(found: Sequence[tuple[str, ArchiveEntry]]) -> list[dict[str, Any]]:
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


def _show(
    found: Sequence[tuple[str, ArchiveEntry]], errors: Mapping[str, FleetmemError], as_json: bool
) -> None:
    if as_json:
        return print_json({"entries": _json(found), "errors": errors_json(errors)})
    for host, entry in found:
        reason = f": {entry.reason}" if entry.reason else ""
        say(
            f"{entry.id}  {host}/{entry.agent}  {entry.file}  {iso_time(entry.gone_at)}  {entry.state}{reason}"
        )
        say(textwrap.indent(entry.text, "    "))
    return None if found or errors else say("No such entries.")
