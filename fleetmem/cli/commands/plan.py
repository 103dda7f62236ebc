"""Show what `apply` would change."""

import click

from fleetmem.cli.fleet import errors_in, errors_json, finish, load_fleet
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json
from fleetmem.cli.plans import plan_json, print_plan
from fleetmem.cli.profile_plans import (
    past_sidecars,
    plan_phase,
    print_profiles,
    profiled,
    profiles_differ,
    profiles_json,
)
from fleetmem.cli.settings import current_settings
from fleetmem.controller.rollout.plan import Action, HostPlan
from fleetmem.controller.rollout.sidecars import plan_sidecars


@click.command("plan")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Show what `apply` would change, and what it would restart. Exits 1 when there are changes."""
    fleet = load_fleet()
    sidecars = plan_sidecars(fleet, fleet.nodes(limit), current_settings().state_folder)
    profiles = plan_phase(fleet, past_sidecars(profiled(fleet, limit), sidecars))
    results = {**sidecars, **errors_in(profiles)}
    plans = [plan for plan in sidecars.values() if isinstance(plan, HostPlan)]
    differs = any(plan.action is not Action.NOTHING for plan in plans) or profiles_differ(profiles)
    if as_json:
        ok = not differs and not errors_in(results)
        print_json(
            {
                "ok": ok,
                "hosts": list(map(plan_json, plans)),
                "profiles": profiles_json(profiles),
                "errors": errors_json(results),
            }
        )
    else:
        for plan in plans:
            print_plan(plan)
        print_profiles(profiles, done=False)
    finish(results, failed=differs)
