"""The second phase of `plan` and `apply`: Hermes profiles. A fleet without any imports none of their code."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fleetmem.cli.output import progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.controller.fleet import Fleet, caught, has_node
from fleetmem.controller.state.profiled_hosts import ProfiledHosts
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host

if TYPE_CHECKING:
    from fleetmem.controller.profiles.apply import HostProfiles

Results = Mapping[str, "HostProfiles | FleetmemError"]
_RELEASED = "take back its keys and its gateway's drop-in; the profile and its memories stay"


def profiled(fleet: Fleet, limit: Sequence[str]) -> list[Host]:
    known = ProfiledHosts(current_settings().state_folder)
    return [host for host in fleet.inventory.select(limit) if known.includes(fleet.inventory, host)]


def past_sidecars(hosts: Sequence[Host], sidecars: Mapping[str, object]) -> list[Host]:
    """Those with no sidecar, or whose sidecar's phase was reached and went well."""
    well = {name for name, result in sidecars.items() if not isinstance(result, FleetmemError)}
    return [host for host in hosts if host.name in well or not (has_node(host) or host.name in sidecars)]


def unready(fleet: Fleet, hosts: Sequence[Host]) -> dict[str, FleetmemError]:
    """The hosts whose profiles lack a secret or a file. They are left alone altogether."""
    if not hosts:
        return {}
    from fleetmem.hermes.wanted import wanted_profiles

    def gather(host: Host) -> None:
        specs = wanted_profiles(fleet.inventory, host)
        fleet.secrets.resolve(reference for spec in specs for reference in spec.secrets.values())

    return {name: error for name, error in fleet.each(hosts, caught(gather)).items() if error}


def plan_phase(fleet: Fleet, hosts: Sequence[Host]) -> Results:
    if not hosts:
        return {}
    from fleetmem.controller.profiles.apply import plan_profiles

    return fleet.each(hosts, caught(lambda host: plan_profiles(fleet, host)))


def apply_phase(fleet: Fleet, hosts: Sequence[Host], start_empty: Collection[str]) -> Results:
    if not hosts:
        return {}
    from fleetmem.controller.profiles.apply import apply_profiles
    from fleetmem.controller.rollout.locks import sole_apply

    known = ProfiledHosts(current_settings().state_folder)

    def apply(host: Host) -> "HostProfiles":
        done = apply_profiles(fleet, host, start_empty, lambda line: progress(f"{host.name}: {line}"))
        known.record(host, bool(done.plans))
        return done

    so_far = "The sidecars are done, and no profile was changed. Apply again when it has ended."
    with sole_apply(current_settings().state_folder, so_far):
        return fleet.each(hosts, caught(apply))


def profiles_differ(results: Results) -> bool:
    return any(result.differs for result in results.values() if not isinstance(result, FleetmemError))


def profiles_json(results: Results) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for host, result in results.items():
        if isinstance(result, FleetmemError):
            continue
        blank: dict[str, Any] = {"changes": [_RELEASED], "refusals": [], "notes": [], "restart": None}
        entries += ({"host": host, "agent": spec.agent, **blank} for spec in result.released)
        entries += (
            {"host": host, "agent": plan.agent, **{key: getattr(plan, key) for key in blank}}
            for plan in result.plans
        )
    return entries


def print_profiles(results: Results, *, done: bool) -> None:
    for entry in profiles_json(results):
        state = "refused" if entry["refusals"] else "changed" if done else "change it"
        is_same = not entry["changes"] and not entry["refusals"]
        say(f"{entry['host']}: profile of {entry['agent']}: {'no changes' if is_same else state}")
        for prefix, key in (("", "changes"), ("! ", "refusals"), ("note: ", "notes")):
            for line in entry[key]:
                say(f"  {prefix}{line}")
        if entry["restart"]:
            say(
                f"  its gateway is running, and {'needs' if done else 'will need'} a restart: {entry['restart']}"
            )
