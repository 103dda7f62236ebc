"""Make the hosts what the inventory describes: first their sidecars, then their Hermes profiles.

A fleet without profiles imports none of their code.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fleetmem.controller.rollout.locks import sole_apply
from fleetmem.controller.rollout.plan import Action as Action
from fleetmem.controller.rollout.plan import HostPlan as HostPlan
from fleetmem.controller.rollout.sidecars import apply_sidecars, plan_sidecars, prepare_sidecars
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.state.placements import ProfiledHosts
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host, has_node
from fleetmem.operations.events import Listener, progress_to, stage
from fleetmem.operations.fleet import FleetResult, OpenFleet, errors_in, successes_in
from fleetmem.protocol.windows import WindowKind

if TYPE_CHECKING:
    from fleetmem.controller.profiles.apply import HostProfiles

_Profiles = FleetResult[dict[str, "HostProfiles"]]
_NEW_BANK = ("data_dir", "sidecar.mode", "sidecar.version")  # earlier effects do not fit after these
_RELEASED = "take back its keys and its gateway's drop-in; the profile and its memories stay"


@dataclass(frozen=True)
class ProfileChanges:
    host: str
    agent: str
    changes: list[str]
    refusals: list[str]
    notes: list[str]
    restart: str | None  # how to restart the running gateway, which would not see the changes
    is_new: bool = False  # it has none of its files yet, so no change replaces anything


@dataclass(frozen=True)
class FleetPlan:
    """What `run` would do, or what it has done."""

    hosts: list[HostPlan]
    profiles: list[ProfileChanges]
    errors: dict[str, FleetmemError]

    @property
    def differs(self) -> bool:
        return any(host.action is not Action.NOTHING for host in self.hosts) or any(
            profile.changes or profile.refusals for profile in self.profiles
        )


def plan(fleet: OpenFleet, limit: Sequence[str]) -> FleetPlan:
    sidecars = plan_sidecars(fleet, fleet.nodes(limit), fleet.state_folder)
    return _combined(sidecars, _plan_profiles(fleet, _ready_for_profiles(_profiled(fleet, limit), sidecars)))


def prepare(fleet: OpenFleet, limit: Sequence[str], listener: Listener) -> FleetPlan:
    """Only install, and try the models."""
    with stage(
        listener,
        "the installations, and the trial of the models",
        "Whatever ran on the hosts runs on as it was.",
    ):
        sidecars = prepare_sidecars(fleet, fleet.nodes(limit), fleet.state_folder, progress_to(listener))
    return _combined(sidecars, FleetResult({}, {}))


def run(
    fleet: OpenFleet, limit: Sequence[str], listener: Listener, *, start_empty: Collection[str] = ()
) -> FleetPlan:
    """Plans anew, under its lock, and returns when the hosts serve."""
    require_agents(fleet, start_empty)
    with stage(
        listener,
        "the sidecars to be installed and to serve",
        "`fleetmem plan` shows what is left, and `fleetmem apply` does it.",
    ):
        with_profiles = _profiled(fleet, limit)
        left_alone = _unready(fleet, with_profiles)
        nodes = [host for host in fleet.nodes(limit) if host.name not in left_alone]
        sidecars = apply_sidecars(fleet, nodes, fleet.state_folder, start_empty, progress_to(listener))
        sidecars |= left_alone
    left = "The sidecars are done, and the profiles may not be. `fleetmem apply` finishes them."
    with stage(listener, "the Hermes profiles", left):
        profiles = _apply_profiles(fleet, _ready_for_profiles(with_profiles, sidecars), start_empty, listener)
    with stage(
        listener,
        "the replicas' first snapshots",
        "The hosts are applied. `fleetmem backup` gives their replicas a snapshot.",
    ):
        unprotected = _snapshot_for_replicas(fleet, list(successes_in(sidecars).values()), listener)
    done = _combined(sidecars, FleetResult(profiles.found, unprotected | profiles.errors))
    Grants(fleet.inventory, fleet.state_folder).record(fleet.inventory.select(limit), done.errors)
    return done


def _snapshot_for_replicas(
    fleet: OpenFleet, plans: Sequence[HostPlan], listener: Listener
) -> dict[str, FleetmemError]:
    """A replica is of use only with a snapshot of the bank as it is now. Hermes's files go with that."""

    def is_due(plan: HostPlan) -> bool:
        if plan.starts_empty or any(change.key in _NEW_BANK for change in plan.changes):
            return True
        report = plan.seen.report if plan.action is Action.NOTHING else fleet.link(plan.host).observe().report
        return bool(report and report.replica and report.replica.needs_snapshot)

    if not (due := [plan.host for plan in plans if plan.spec.replica and is_due(plan)]):
        return {}
    from fleetmem.controller.windows.run import run_windows

    results = run_windows(fleet, due, WindowKind.BACKUP, progress_to(listener))
    reasons = {
        name: r if isinstance(r, FleetmemError) else None if r.ok else r.reason for name, r in results.items()
    }
    return {
        name: FleetmemError(f"it is applied, but its replica lacks a snapshot: {why}. Try: fleetmem backup")
        for name, why in reasons.items()
        if why
    }


def require_agents(fleet: OpenFleet, start_empty: Collection[str]) -> None:
    if unknown := set(start_empty) - set(fleet.inventory.agents):
        raise BadInputError(f"--start-empty: the inventory has no agent {', '.join(sorted(unknown))}.")


def _combined(sidecars: Mapping[str, HostPlan | FleetmemError], profiles: _Profiles) -> FleetPlan:
    changes: list[ProfileChanges] = []
    for host, found in profiles.found.items():
        changes += (ProfileChanges(host, spec.agent, [_RELEASED], [], [], None) for spec in found.released)
        changes += (
            ProfileChanges(host, p.agent, p.changes, p.refusals, p.notes, p.restart, p.is_new)
            for p in found.plans
        )
    errors = errors_in({**sidecars, **profiles.errors})
    return FleetPlan(list(successes_in(sidecars).values()), changes, errors)


def _profiled(fleet: OpenFleet, limit: Sequence[str]) -> list[Host]:
    known = ProfiledHosts(fleet.state_folder)
    return [host for host in fleet.inventory.select(limit) if known.includes(fleet.inventory, host)]


def _ready_for_profiles(hosts: Sequence[Host], sidecars: Mapping[str, object]) -> list[Host]:
    """Those with no sidecar, or whose sidecar's phase was reached and went well."""
    well = successes_in(sidecars)
    return [host for host in hosts if host.name in well or not (has_node(host) or host.name in sidecars)]


def _unready(fleet: OpenFleet, hosts: Sequence[Host]) -> dict[str, FleetmemError]:
    """The hosts whose profiles lack a secret or a file. They are left alone altogether."""
    if not hosts:
        return {}
    from fleetmem.hermes.wanted import wanted_profiles

    def gather(host: Host) -> None:
        specs = wanted_profiles(fleet.inventory, host)
        fleet.secrets.resolve(reference for spec in specs for reference in spec.secrets.values())

    return fleet.try_each(hosts, gather).errors


def _plan_profiles(fleet: OpenFleet, hosts: Sequence[Host]) -> _Profiles:
    if not hosts:
        return FleetResult({}, {})
    from fleetmem.controller.profiles.apply import plan_profiles

    return fleet.try_each(hosts, lambda host: plan_profiles(fleet, host))


def _apply_profiles(
    fleet: OpenFleet, hosts: Sequence[Host], start_empty: Collection[str], listener: Listener
) -> _Profiles:
    if not hosts:
        return FleetResult({}, {})
    from fleetmem.controller.profiles.apply import apply_profiles

    known = ProfiledHosts(fleet.state_folder)

    def apply(host: Host) -> "HostProfiles":
        done = apply_profiles(fleet, host, start_empty, progress_to(listener, host.name))
        known.record(host, bool(done.plans))
        return done

    so_far = "The sidecars are done, and no profile was changed. Apply again when it has ended."
    with sole_apply(fleet.state_folder, so_far):
        return fleet.try_each(hosts, apply)
