"""Looks at a host's Hermes profiles, and has what it sees judged."""

from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter, ValidationError

from fleetmem.checks.verdict import Check
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.hermes.checks import Loaded, check_isolation, check_profile, check_secrets
from fleetmem.hermes.comparison import ProfileComparison, compare_profiles
from fleetmem.hermes.memory_files import Budget, budgets, check_archive, check_budget
from fleetmem.hermes.saved import check_saved
from fleetmem.hermes.spec import AppliedProfile, ProfileSpec
from fleetmem.hermes.survey import LOOK_BACK, ProfileSurvey, question
from fleetmem.hermes.wanted import wanted_profiles
from fleetmem.host.hermes import python as hermes_python
from fleetmem.host.hermes.survey import records, survey
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.inventory.model import Host
from fleetmem.inventory.profile import ArchivePolicy
from fleetmem.protocol.requests import Arrivals, GetArrivals

_RECORDS = TypeAdapter(dict[str, AppliedProfile])


def applied_profiles(link: NodeLink) -> dict[str, AppliedProfile]:
    try:
        return _RECORDS.validate_python(link.remote(records)(link.host.root))
    except ValidationError:
        raise _unreadable_records(link) from None


def applied_profile(fleet: Fleet, agent: str) -> tuple[NodeLink, AppliedProfile]:
    known = fleet.inventory.agents.get(agent)
    if known is None or known.profile is None:
        names = ", ".join(name for name, other in fleet.inventory.agents.items() if other.profile) or "none"
        raise BadInputError(f'"{agent}" is not an agent with a profile. Those are: {names}.')
    link = fleet.link(fleet.inventory.hosts[known.host])
    if applied := applied_profiles(link).get(agent):
        return link, applied
    raise FleetmemError(
        f"the profile of {agent} has not been applied. Run: fleetmem apply --limit {known.host}"
    )


def take_survey(link: NodeLink, specs: Sequence[ProfileSpec], secrets: Mapping[str, str]) -> ProfileSurvey:
    questions = {spec.agent: question(spec, secrets) for spec in specs}
    try:
        return ProfileSurvey.model_validate(link.remote(survey)(link.host.root, questions))
    except ValidationError:
        raise _unreadable_records(link) from None


def read_budgets(link: NodeLink) -> list[Budget]:
    """Of the profiles as they were last applied. It needs no secret."""
    specs = [applied.spec for applied in applied_profiles(link).values()]
    found = compare_profiles(link.host.name, specs, take_survey(link, specs, {})) if specs else []
    return [budget for seen in found for budget in budgets(seen)]


def verify_profiles(fleet: Fleet, host: Host, *, deep: bool = False) -> list[Check]:
    link, troubles = fleet.link(host), {}
    secrets: dict[str, str] = {}
    try:
        specs = wanted_profiles(fleet.inventory, host)
        for spec in specs:
            try:
                secrets |= fleet.secrets.resolve(spec.secrets.values())
            except FleetmemError as error:
                troubles[spec.agent] = error
        found = compare_profiles(host.name, specs, take_survey(link, specs, secrets))
    except FleetmemError as error:
        return unseen_profiles(fleet, host, error)
    limits = fleet.inventory.policies.alerts.for_host(host.name, host.groups)
    return [
        check
        for seen in found
        for check in judge(
            link,
            seen,
            troubles.get(seen.spec.agent),
            limits,
            deep=deep or bool(seen.facts.installation.untested),
        )
    ]


def unseen_profiles(fleet: Fleet, host: Host, error: FleetmemError) -> list[Check]:
    agents = [agent for agent in fleet.inventory.agents.values() if agent.host == host.name and agent.profile]
    verdicts = [check_profile.about(host.name, agent=agent.name) for agent in agents]
    if isinstance(error, BadInputError):
        return [
            each.failed("it cannot be applied", str(error), "Correct the inventory.") for each in verdicts
        ]
    return [each.unknown(str(error)) for each in verdicts]


def judge(
    link: NodeLink,
    seen: ProfileComparison,
    trouble: FleetmemError | None,
    limits: Thresholds,
    *,
    archive_trouble: str | None = None,
    deep: bool = False,
    loaded: Loaded | None = None,
) -> list[Check]:
    if deep and not seen.facts.installation.problem:
        loaded = load_provider(link, seen)
    return [
        check_profile(seen, loaded),
        check_isolation(seen),
        check_secrets(seen, trouble),
        check_saved(seen, _arrivals(link, seen), limits.nothing_saved),
        check_budget(seen, limits.memory_files.percent),
        *([] if seen.spec.archive is ArchivePolicy.OFF else [check_archive(seen, archive_trouble)]),
    ]


def _arrivals(link: NodeLink, seen: ProfileComparison) -> Arrivals | str | None:
    spec = seen.spec
    if not spec.provider.uses_gate or not seen.facts.talk.turns:
        return None
    since = seen.survey.at - LOOK_BACK
    try:
        return link.call(GetArrivals(user_id=spec.user_id, agent_id=spec.agent_id, since=since))
    except FleetmemError as error:
        return str(error)


def load_provider(link: NodeLink, seen: ProfileComparison) -> Loaded:
    runtime, home = list(seen.facts.installation.runtime), seen.facts.home
    try:
        return Loaded.model_validate(link.remote(hermes_python.load_provider, 200)(runtime, home))
    except FleetmemError as error:
        return Loaded(error=str(error))


def _unreadable_records(link: NodeLink) -> FleetmemError:
    return CouldNotTellError(f"a record in {link.host.root}/profiles is damaged, or from a newer fleetmem.")
