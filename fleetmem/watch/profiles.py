"""A host's Hermes profiles: their keys, their archive and their checks, by what was last applied to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fleetmem.checks.verdict import Check
from fleetmem.controller.link import NodeLink
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.watch.keyring import Supply

if TYPE_CHECKING:
    from fleetmem.hermes.memory_files import Budget
    from fleetmem.hermes.spec import WikiSpec


@dataclass(frozen=True)
class ProfilesSeen:
    checks: Sequence[Check] = ()
    budgets: Sequence["Budget"] = ()
    wikis: Sequence["WikiSpec"] = ()


def check_profiles(
    link: NodeLink, supply_of: Callable[[Sequence[str]], Supply], paused: bool, limits: Thresholds
) -> ProfilesSeen:
    """Raises FleetmemError if they could not be looked at. While paused, no key is sent and nothing graduates."""
    from fleetmem.controller.archive import tend
    from fleetmem.controller.profile_survey import applied_profiles, judge, take_survey
    from fleetmem.hermes.memory_files import budgets
    from fleetmem.hermes.situation import situations
    from fleetmem.hermes.survey import keys_for

    specs = [applied.spec for applied in applied_profiles(link).values()]
    if not specs:
        return ProfilesSeen()
    secrets: dict[str, str] = {}
    troubles: dict[str, FleetmemError] = {}
    for spec in specs:
        supply = supply_of(list(spec.secrets.values()))
        secrets |= supply.values
        if supply.problem:
            troubles[spec.agent] = (CouldNotTellError if supply.vault_outage else FleetmemError)(
                supply.problem
            )
    survey = take_survey(link, specs, secrets)
    for spec in () if paused else specs:
        keys = survey.profiles[spec.agent].keys
        lacking = keys.stale or set(spec.secrets) - set(keys.held)
        if lacking and spec.agent not in troubles and not keys.unreadable:
            link.errand("hermes_keys.deliver", home=spec.home, **keys_for(spec, secrets))
            survey = take_survey(link, specs, secrets)
    behind = tend(link, specs, graduate=not paused)
    found = situations(link.host.name, specs, survey)
    checks = [
        judge(link, seen, troubles.get(seen.spec.agent), limits, archive_trouble=behind.get(seen.spec.agent))
        for seen in found
    ]
    return ProfilesSeen(
        checks=[check for of_agent in checks for check in of_agent],
        budgets=[budget for seen in found for budget in budgets(seen)],
        wikis=[spec.wiki for spec in specs if spec.wiki],
    )
