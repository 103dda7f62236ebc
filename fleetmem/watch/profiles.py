"""The checks of a host's Hermes profiles, against what was last applied to each."""

from fleetmem.checks.verdict import Check
from fleetmem.controller.link import NodeLink
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.watch.keyring import Keyring


def check_profiles(link: NodeLink, keyring: Keyring) -> list[Check]:
    """Raises FleetmemError if the host's profiles could not be looked at."""
    from fleetmem.controller.profile_survey import applied_profiles, judge, take_survey
    from fleetmem.hermes.situation import situations

    specs = [applied.spec for applied in applied_profiles(link).values()]
    if not specs:
        return []
    secrets: dict[str, str] = {}
    troubles: dict[str, FleetmemError] = {}
    for spec in specs:
        supply = keyring.supply(list(spec.secrets.values()))
        secrets |= supply.values
        if supply.problem:
            troubles[spec.agent] = (CouldNotTellError if supply.vault_outage else FleetmemError)(
                supply.problem
            )
    found = situations(link.host.name, specs, take_survey(link, specs, secrets))
    return [check for seen in found for check in judge(link, seen, troubles.get(seen.spec.agent))]
