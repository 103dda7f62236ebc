"""A host's Hermes profiles: their keys and their checks, by what was last applied to each."""

from collections.abc import Callable, Sequence

from fleetmem.checks.verdict import Check
from fleetmem.controller.link import NodeLink
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.inventory.alert_policy import NothingSaved
from fleetmem.watch.keyring import Supply


def check_profiles(
    link: NodeLink, supply_of: Callable[[Sequence[str]], Supply], inject: bool, patience: NothingSaved
) -> list[Check]:
    """Raises FleetmemError if the host's profiles could not be looked at."""
    from fleetmem.controller.profile_survey import applied_profiles, judge, take_survey
    from fleetmem.hermes.situation import situations
    from fleetmem.hermes.survey import keys_for

    specs = [applied.spec for applied in applied_profiles(link).values()]
    if not specs:
        return []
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
    for spec in specs if inject else ():
        keys = survey.profiles[spec.agent].keys
        lacking = keys.stale or set(spec.secrets) - set(keys.held)
        if lacking and spec.agent not in troubles and not keys.unreadable:
            link.errand("hermes_keys.deliver", home=spec.home, **keys_for(spec, secrets))
            survey = take_survey(link, specs, secrets)
    found = situations(link.host.name, specs, survey)
    return [check for seen in found for check in judge(link, seen, troubles.get(seen.spec.agent), patience)]
