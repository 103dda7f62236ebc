"""Bring back a host that has lost its disk or its bank: from its own snapshots, its replica, or the copies."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from fleetmem.controller.install.environments import install_node
from fleetmem.controller.rollout.recovery import plan_recovery
from fleetmem.controller.rollout.replica import ask_replica
from fleetmem.controller.state.lost_roots import or_start_empty
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows import copies
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host.node import recovery
from fleetmem.inventory.model import Host
from fleetmem.operations import apply, restore
from fleetmem.operations.events import Listener, ProgressLine, progress_to, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.operations.restore import PlannedRestore
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.replica import Fetch, Fetched
from fleetmem.protocol.requests import Apply, GetSnapshots, PlanRestore, RestoreOptions
from fleetmem.protocol.windows import WindowRecord

_MOVE_TIMEOUT = 3600.0


class Source(StrEnum):
    HOST = "host"  # its own snapshots
    REPLICA = "replica"
    COPIES = "copies"


@dataclass(frozen=True)
class PlannedRecovery:
    source: Source
    restore: PlannedRestore
    fetched: Fetched | None = None

    @property
    def up_to(self) -> float | None:
        """None where the host still has its journal, so that no write is lost."""
        if not self.restore.root_is_lost:
            return None
        return self.fetched.up_to if self.fetched else self.restore.effect.snapshot.taken_at

    @property
    def embeds_again(self) -> bool:
        spec = self.restore.host.spec
        return bool(spec and self.restore.effect.snapshot.misfit(spec.sidecar))


@dataclass(frozen=True)
class Recovery:
    restored: WindowRecord
    unfinished: FleetmemError | None = (
        None  # the bank is back, and the rest of the host is not as it should be
    )


@contextlib.contextmanager
def plan(
    fleet: OpenFleet,
    host_name: str,
    listener: Listener,
    *,
    folder: Path | None = None,
    snapshot: str | None = None,
    generation: int | None = None,
    partial: bool = False,
) -> Iterator[PlannedRecovery]:
    """Reads and verifies all that would come back. What it fetches to the host is gone again after the block."""
    host = fleet.node_named(host_name)
    link = fleet.link(host)
    try:
        with stage(listener, "the download of the backup", "Nothing was changed."):
            planned = _plan(
                fleet,
                link,
                listener,
                folder,
                Fetch(
                    root=host.root,
                    snapshot=snapshot,
                    generation=generation,
                    partial=partial,
                    hermes=bool(_homes(fleet, host)),
                ),
            )
        yield planned
    finally:
        with contextlib.suppress(HostUnreachableError):  # that is told already, and the next fetch clears up
            link.remote(recovery.discard, _MOVE_TIMEOUT)(host.root)


def run(fleet: OpenFleet, planned: PlannedRecovery, listener: Listener) -> Recovery:
    """Returns when the host serves, with its profiles. It may be run again after any failure."""
    host = planned.restore.host
    if planned.fetched:
        homes = _homes(fleet, host)
        with stage(listener, "the files to be put in place", "Run this command again."):
            kept = fleet.link(host).remote(recovery.put_in_place, _MOVE_TIMEOUT)(host.root, homes)
        for line in _notes(planned.fetched, list(homes), kept):
            listener(ProgressLine(f"{host.name}: note: {line}"))
    record = restore.run(fleet, planned.restore, listener)
    if not record.ok:
        return Recovery(record)
    with stage(
        listener,
        "the node to start and restore its bank",
        f"The memories are back. To finish: fleetmem apply --limit {host.name}",
    ):
        link = fleet.link(host)
        if installed := link.observe().installation:
            link.call(Apply(applied=installed, secrets={}))  # so that the node tries its models
    return Recovery(record, apply.run(fleet, [host.name], listener).errors.get(host.name))


def _homes(fleet: OpenFleet, host: Host) -> dict[str, str]:
    agents = fleet.inventory.agents.values()
    return {agent.name: agent.home for agent in agents if agent.host == host.name and agent.home}


def _notes(fetched: Fetched, with_homes: list[str], kept: list[str]) -> Iterator[str]:
    if kept:
        yield f"{len(kept)} of Hermes's files were there already, and stay as they are, such as {kept[0]}."
    if homeless := sorted(set(fetched.hermes) - set(with_homes)):
        yield f"{', '.join(homeless)} has no profile here, so its Hermes files stay in the replica."


def _plan(
    fleet: OpenFleet, link: NodeLink, listener: Listener, folder: Path | None, fetch: Fetch
) -> PlannedRecovery:
    host, seen = link.host, link.observe()
    assert host.spec
    _require_lost(link, seen)
    options, is_bare = RestoreOptions(snapshot=fetch.snapshot, recovering=True), seen.installation is None
    anew = f"run `fleetmem down --limit {host.name}`, move {host.root} away, and recover"
    if fetch.generation is not None and not is_bare:
        raise BadInputError(f"{host.name} has a journal of its own. To take the replica's, {anew}.")
    on_host = () if is_bare else link.call(GetSnapshots()).snapshots
    if not folder and any(fetch.snapshot in (None, found.id) for found in on_host):
        effect = link.call(PlanRestore(**options.model_dump()))
        if effect.other_journal and host.spec.replica and not fetch.partial:
            raise FleetmemError(
                f"{host.name}: its journal does not lead on from snapshot {effect.snapshot.id}, and the replica's "
                f"may. To take that, {anew}. To do without the writes in between, add --partial."
            )
        return PlannedRecovery(Source.HOST, PlannedRestore(host, effect, options, False, None))
    if not folder and (fetched := _fetch(fleet, link, listener, fetch)):
        return PlannedRecovery(
            Source.REPLICA, PlannedRestore(host, fetched.plan, options, is_bare, None), fetched
        )
    copy = copies.find(folder or _copies(fleet, host), host.name, fetch.snapshot, None)
    if is_bare:
        effect = plan_recovery(host, copy[0], refit=True)
    else:
        effect = link.call(PlanRestore(elsewhere=copy[0], **options.model_dump()))
    return PlannedRecovery(Source.COPIES, PlannedRestore(host, effect, options, is_bare, copy))


def _require_lost(link: NodeLink, seen: Observation) -> None:
    """A recovery must never be a way to replace a bank that is well."""
    assert link.host.spec
    name, data_dir, report = link.host.name, link.host.spec.data_dir, seen.report
    to_apply = f"fleetmem apply --limit {name}"
    if seen.unreachable:
        raise HostUnreachableError(f"{name}: {seen.unreachable}")
    if seen.installation is None:
        if any(collection.rows for collection in link.bank(data_dir).collections):
            raise FleetmemError(
                f"{name}: its bank in {data_dir} is still there. Move that folder away, and recover. "
                f"Or go on with it, and without the writes that were queued: `{to_apply}`"
            )
    elif report is None:
        raise FleetmemError(f"{name}: its node is there, and does not run. Start it first: {to_apply}")
    elif not (report.obstacle and report.obstacle.check in ("collection", "graph")):
        raise FleetmemError(
            f"{name}: its bank is not lost. To go back to a snapshot: `fleetmem restore {name}`. "
            f"To finish a recovery: `{to_apply}`"
        )


def _fetch(fleet: OpenFleet, link: NodeLink, listener: Listener, fetch: Fetch) -> Fetched | None:
    """None without a replica, or if nothing was ever written to it."""
    spec, progress = link.host.spec, progress_to(listener, link.host.name)
    if not (spec and spec.replica):
        return None
    secrets = fleet.secrets.resolve(spec.injected_references)
    python = install_node(link, spec, progress)
    progress(f"reading the replica in {spec.replica.url}")
    fetched = ask_replica(link, python, spec, secrets, fetch).fetched
    if fetched is None:
        progress(f"warning: {spec.replica.url} holds nothing of {spec.name}")
    return fetched


def _copies(fleet: OpenFleet, host: Host) -> Path:
    assert host.spec
    if (copied := copies.listed(fleet.inventory, host.name)) and copied.snapshots:
        return Path(copied.folder)
    raise FleetmemError(
        f"{host.name}: there is no snapshot on the host, in a replica or among the copies. If you have one "
        f"elsewhere, add `--from FOLDER`. If a disk is missing, mount it. {or_start_empty(host.spec)}"
    )
