"""`plan` and `apply` for the Hermes profiles of one host."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field

from fleetmem.controller.fleet import Fleet
from fleetmem.controller.profiles.archive import tend
from fleetmem.controller.profiles.survey import take_survey
from fleetmem.controller.transport.base import Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.hermes.comparison import compare_profiles
from fleetmem.hermes.plan import ProfilePlan, plan_profile
from fleetmem.hermes.spec import ProfileSpec
from fleetmem.hermes.survey import keys_for
from fleetmem.hermes.wanted import wanted_profiles
from fleetmem.host.hermes import edit
from fleetmem.host.hermes.install import add_package
from fleetmem.host.hermes.python import keep_jobs
from fleetmem.inventory.model import Host


@dataclass(frozen=True)
class HostProfiles:
    host: Host
    plans: list[ProfilePlan]
    released: list[ProfileSpec]  # applied once, and no longer in the inventory here under that name and home
    secrets: dict[str, str] = field(repr=False)


def plan_profiles(fleet: Fleet, host: Host, start_empty: Collection[str] = ()) -> HostProfiles:
    """Changes nothing. Raises if a secret is missing, or the host cannot be asked."""
    specs = wanted_profiles(fleet.inventory, host)
    secrets = fleet.secrets.resolve(reference for spec in specs for reference in spec.secrets.values())
    survey = take_survey(fleet.link(host), specs, secrets)
    plans = [
        plan_profile(seen, start_empty=seen.spec.agent in start_empty)
        for seen in compare_profiles(host.name, specs, survey)
    ]
    wanted = {(spec.agent, spec.home) for spec in specs}
    released = [
        last.spec for last in survey.records.values() if (last.spec.agent, last.spec.home) not in wanted
    ]
    return HostProfiles(host, plans, released, secrets)


def require_no_refusals(profiles: HostProfiles) -> None:
    if refusals := [f"{plan.agent}: {refusal}" for plan in profiles.plans for refusal in plan.refusals]:
        raise FleetmemError("\n  ".join(["no profile was changed.", *refusals]))


def apply_profiles(
    fleet: Fleet, host: Host, start_empty: Collection[str], progress: Progress
) -> HostProfiles:
    """The plan, once it has been carried out."""
    link = fleet.link(host)
    planned = current = plan_profiles(fleet, host, start_empty)
    require_no_refusals(planned)
    if _install(link, planned, progress):
        current = plan_profiles(fleet, host, start_empty)  # only now is it known where the links lead
        require_no_refusals(current)
        if still_missing := [package.module for plan in current.plans for package in plan.installs]:
            raise FleetmemError(
                f"Hermes cannot import {still_missing[0]}, though it is installed. Reinstall it."
            )
    homes_in_use = {plan.comparison.spec.home for plan in current.plans}
    for spec in current.released:
        home = None if spec.home in homes_in_use else spec.home
        link.remote(edit.release, 120)(host.root, spec.agent, home)
    changing = [plan for plan in current.plans if plan.changes]
    for plan in changing:
        seen = plan.comparison
        link.remote(edit.carry_out, 120)(
            root=host.root,
            agent=plan.agent,
            home=seen.facts.home,
            files=[asdict(file) for file in plan.edits],
            links=plan.links,
            scrub=plan.scrub,
            keys=keys_for(seen.spec, current.secrets),
            record=plan.record.model_dump(mode="json"),
            reload=seen.facts.unit.system if plan.reloads and seen.facts.unit else None,
        )
        _set_up_wiki(link, plan)
    # Polling needs something to compare with.
    if troubles := tend(link, (plan.comparison.spec for plan in changing), graduate=False):
        raise FleetmemError(
            "\n  ".join(["its profiles are applied, but their archive is behind.", *troubles.values()])
        )
    return planned


def _set_up_wiki(link: NodeLink, plan: ProfilePlan) -> None:
    facts = plan.comparison.facts
    if plan.creates:
        link.remote(edit.create)(plan.creates, facts.home)
    if plan.jobs or plan.removes_jobs:
        link.remote(keep_jobs, 200)(
            runtime=list(facts.installation.runtime),
            home=facts.home,
            wanted={job.name: job.model_dump(exclude_none=True) for job in plan.jobs},
            unwanted=plan.removes_jobs,
        )


def _install(link: NodeLink, profiles: HostProfiles, progress: Progress) -> bool:
    wanted = {
        (plan.comparison.facts.installation.python, package.requirement)
        for plan in profiles.plans
        for package in plan.installs
    }
    for python, requirement in sorted(wanted):
        from uv import find_uv_bin

        progress(f"installing {requirement[-1]} for Hermes")
        uv = None if link.host.ssh else find_uv_bin()
        link.remote(add_package, 600)(link.host.root, python, list(requirement), uv)
    return bool(wanted)
