"""Make the hosts what the inventory describes."""

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import errors_in, errors_json, finish, load_fleet
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json, progress, say
from fleetmem.cli.plans import plan_json
from fleetmem.cli.profile_plans import (
    apply_phase,
    past_sidecars,
    print_profiles,
    profiled,
    profiles_json,
    unready,
)
from fleetmem.cli.settings import current_settings
from fleetmem.controller.grants import Grants
from fleetmem.controller.plan import Action, HostPlan
from fleetmem.controller.sidecars import apply_sidecars
from fleetmem.errors import BadInputError


@click.command("apply")
@limit_option
@click.option(
    "--start-empty",
    multiple=True,
    metavar="AGENT",
    shell_complete=complete_agents,
    help="Let this agent lose sight of its memories.",
)
@json_option
def command(limit: tuple[str, ...], start_empty: tuple[str, ...], as_json: bool) -> None:
    """Make the hosts what the inventory describes, and return when they serve."""
    fleet = load_fleet()
    emptied = {name.strip() for option in start_empty for name in option.split(",")}
    if unknown := emptied - set(fleet.inventory.agents):
        raise BadInputError(f"--start-empty: the inventory has no agent {', '.join(sorted(unknown))}.")
    with_profiles = profiled(fleet, limit)
    left_alone = unready(fleet, with_profiles)
    nodes = [host for host in fleet.nodes(limit) if host.name not in left_alone]
    sidecars = apply_sidecars(fleet, nodes, current_settings().state_folder, emptied, progress) | left_alone
    profiles = apply_phase(fleet, past_sidecars(with_profiles, sidecars), emptied)
    results = {**sidecars, **errors_in(profiles)}
    Grants(fleet.inventory, current_settings().state_folder).record(
        fleet.inventory.select(limit), errors_in(results)
    )
    done = [plan for plan in sidecars.values() if isinstance(plan, HostPlan)]
    if as_json:
        print_json(
            {
                "ok": not errors_in(results),
                "hosts": list(map(plan_json, done)),
                "profiles": profiles_json(profiles),
                "errors": errors_json(results),
            }
        )
    else:
        for plan in done:
            say(f"{plan.host.name}: {'no changes' if plan.action is Action.NOTHING else 'serving'}")
        print_profiles(profiles, done=True)
    finish(results)
