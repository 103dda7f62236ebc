"""See, promote or forget the entries that agents have evicted from their memory files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fleetmem.controller.profiles import archive
from fleetmem.controller.profiles.survey import applied_profile, applied_profiles
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.archive import entries as host_entries
from fleetmem.host.archive.rules import ArchiveEntry
from fleetmem.host.archive.rules import EntryState as EntryState
from fleetmem.inventory.model import Host
from fleetmem.operations.events import Listener, stage
from fleetmem.operations.fleet import FleetResult, OpenFleet


class EntryOnHost(NamedTuple):
    host: str
    entry: ArchiveEntry


@dataclass(frozen=True)
class Promotion:
    entries: list[EntryOnHost]  # as they are afterwards

    @property
    def still_queued(self) -> bool:
        return any(entry.state is EntryState.PROMOTED and not entry.reason for _, entry in self.entries)

    @property
    def failed(self) -> bool:
        unsent = (EntryState.PROMOTED, EntryState.WAITING)
        return any(entry.reason and entry.state in unsent for _, entry in self.entries)


def find(
    fleet: OpenFleet,
    limit: Sequence[str],
    listener: Listener,
    *,
    agent: str | None = None,
    words: Sequence[str] = (),
    states: Sequence[EntryState] = (),
) -> FleetResult[list[EntryOnHost]]:
    """It first takes in what was evicted since the last time. An archive that is behind counts as an error."""
    behind: dict[str, FleetmemError] = {}

    def read(host: Host) -> list[ArchiveEntry]:
        link = fleet.link(host)
        specs = [applied.spec for applied in applied_profiles(link).values()]
        if troubles := archive.tend(link, specs, graduate=False):
            behind[host.name] = FleetmemError("; ".join(dict.fromkeys(troubles.values())))
        return archive.entries(link, words)

    with stage(listener, "the hosts' archives"):
        managed = [host for host in fleet.inventory.select(limit) if host.managed]
        archives, errors = fleet.try_each(managed, read)
    found = [
        EntryOnHost(host, entry)
        for host, entries in archives.items()
        for entry in entries
        if agent in (None, entry.agent)
    ]
    if agent and agent not in fleet.inventory.agents and not found:  # one that was removed may have entries
        raise BadInputError(
            f'"{agent}" is not an agent. Those are: {", ".join(fleet.inventory.agents) or "none"}.'
        )
    found = [one for one in found if not states or one.entry.state in states]
    return FleetResult(found, behind | errors)


def plan(fleet: OpenFleet, limit: Sequence[str], ids: Sequence[str], listener: Listener) -> list[EntryOnHost]:
    """The entries with these ids, to promote or forget: all of them, or an error."""
    found, errors = find(fleet, limit, listener)
    chosen = [one for one in found if one.entry.id in ids]
    if missing := ", ".join(sorted({*ids} - {entry.id for _, entry in chosen})):
        if errors:
            why = "; ".join(f"{host}: {error}" for host, error in errors.items())
            raise CouldNotTellError(f"{missing} was not found, but not every archive could be read. {why}")
        raise BadInputError(f"no archive has {missing}. See `fleetmem archive list`. Nothing was changed.")
    return chosen


def promote(fleet: OpenFleet, chosen: Sequence[EntryOnHost], listener: Listener) -> Promotion:
    profiles = {agent: applied_profile(fleet, agent) for agent in {entry.agent for _, entry in chosen}}
    for host, entry in chosen:
        link, applied = profiles[entry.agent]
        archive.require_long_term_memory(applied.spec)
        if link.host.name != host:
            raise FleetmemError(f"{entry.id} is on {host}, and {entry.agent} has moved to {link.host.name}.")
    with stage(
        listener,
        "the entries to be stored",
        "What is `promoted` is still sent, by `fleetmem run` or by this command again.",
    ):
        after = [
            EntryOnHost(link.host.name, entry)
            for agent, (link, applied) in profiles.items()
            for entry in archive.promote(link, applied.spec, [e.id for _, e in chosen if e.agent == agent])
        ]
    return Promotion(after)


def forget(fleet: OpenFleet, chosen: Sequence[EntryOnHost]) -> None:
    for name in dict.fromkeys(host for host, _ in chosen):
        host = fleet.inventory.hosts[name]
        fleet.link(host).remote(host_entries.forget)(host.root, [entry.id for _, entry in chosen])
