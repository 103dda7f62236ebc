"""A host's Hermes profiles: their keys, their archive and their checks, by what was last applied to each."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from fleetmem.controller.transport.link import NodeLink
from fleetmem.daemon.observe.daily import is_due_again
from fleetmem.daemon.observe.secrets import FetchedSecrets
from fleetmem.daemon.state.state import ProviderLoad, ProviderLoads, State
from fleetmem.daemon.view import ProfilesSeen
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.inventory.alert_policy import Thresholds

if TYPE_CHECKING:
    from fleetmem.hermes.comparison import ProfileComparison


def check_profiles(
    link: NodeLink,
    fetch_secrets: Callable[[Sequence[str]], FetchedSecrets],
    paused: bool,
    limits: Thresholds,
    loads: Mapping[str, ProviderLoad],
    now: float,
) -> ProfilesSeen:
    """Raises FleetmemError if they could not be read. While paused, no key or spool is sent, and nothing graduates."""
    from fleetmem.controller.profiles.archive import tend
    from fleetmem.controller.profiles.lost_turns import send_spool
    from fleetmem.controller.profiles.survey import applied_profiles, judge, take_survey
    from fleetmem.hermes.checks import Loaded
    from fleetmem.hermes.comparison import compare_profiles
    from fleetmem.hermes.memory_files import budgets
    from fleetmem.hermes.survey import keys_for
    from fleetmem.host.hermes.keys import deliver

    specs = [applied.spec for applied in applied_profiles(link).values()]
    if not specs:
        return ProfilesSeen()
    secrets: dict[str, str] = {}
    troubles: dict[str, FleetmemError] = {}
    for spec in specs:
        fetched = fetch_secrets(list(spec.secrets.values()))
        secrets |= fetched.values
        if fetched.problem:
            trouble = CouldNotTellError if fetched.vault_outage else FleetmemError
            troubles[spec.agent] = trouble(fetched.problem)
    survey = take_survey(link, specs, secrets)
    for spec in () if paused else specs:
        keys = survey.profiles[spec.agent].keys
        lacking = keys.stale or set(spec.secrets) - set(keys.held)
        if lacking and spec.agent not in troubles and not keys.unreadable:
            link.remote(deliver)(spec.home, **keys_for(spec, secrets))
            survey = take_survey(link, specs, secrets)
    for spec in () if paused else specs:
        if survey.profiles[spec.agent].spool.waiting:
            with contextlib.suppress(FleetmemError):  # they stay in the spool, which `saved` reports
                send_spool(link, spec)
                survey = take_survey(link, specs, secrets)
    behind = tend(link, specs, graduate=not paused)
    found = compare_profiles(link.host.name, specs, survey)
    checks, to_load = [], []
    for seen in found:
        agent = seen.spec.agent
        last = loads.get(agent) if limits.deep_look else None
        last = last if last and last.changed_at == seen.changed_at else None
        loaded = Loaded.model_validate(last.model_dump()) if last else None
        checks += judge(
            link, seen, troubles.get(agent), limits, archive_trouble=behind.get(agent), loaded=loaded
        )
        # Without its keys or its Hermes, a provider fails to load for a reason that is told already.
        can_load = not (paused or agent in troubles or seen.facts.installation.problem)
        if can_load and _load_is_due(last, limits, now):
            to_load.append(seen)
    return ProfilesSeen(
        checks=checks,
        budgets=[budget for seen in found for budget in budgets(seen)],
        wikis=[spec.wiki for spec in specs if spec.wiki],
        to_load=to_load,
    )


def load_providers(link: NodeLink, due: Sequence["ProfileComparison"], state: State, now: float) -> None:
    """The deep part of the `profile` check. It takes seconds for each agent, so no pass waits for it."""
    from fleetmem.controller.profiles.survey import load_provider

    for seen in due:
        loaded = load_provider(link, seen)
        load = ProviderLoad(at=now, changed_at=seen.changed_at, **loaded.model_dump())
        known = state.provider_loads.get(link.host.name) or ProviderLoads()
        state.provider_loads.put(ProviderLoads(agents=known.agents | {seen.spec.agent: load}), link.host.name)


def _load_is_due(last: ProviderLoad | None, limits: Thresholds, now: float) -> bool:
    if limits.deep_look is None:
        return False
    if last is None or abs(now - last.at) >= limits.deep_look.total_seconds():
        return True
    failing = last.error is not None or (bool(last.provider) and not last.available)
    return failing and is_due_again(last.at, now, failing=True)
