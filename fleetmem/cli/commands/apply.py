"""Make the hosts what the inventory describes."""

from typing import NoReturn

import click

from fleetmem.cli.completion import complete_agents
from fleetmem.cli.fleet import errors_in, errors_json, finish, load_fleet
from fleetmem.cli.long_work import under_way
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
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.rollout.plan import Action, HostPlan
from fleetmem.controller.rollout.sidecars import apply_sidecars, prepare_sidecars
from fleetmem.controller.state.grants import Grants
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
@click.option(
    "--prepare",
    is_flag=True,
    help="Only install, and try the models. Whatever runs on a host is left as it is.",
)
@json_option
def command(limit: tuple[str, ...], start_empty: tuple[str, ...], prepare: bool, as_json: bool) -> None:
    """Make the hosts what the inventory describes, and return when they serve."""
    fleet = load_fleet()
    emptied = {name.strip() for option in start_empty for name in option.split(",")}
    if unknown := emptied - set(fleet.inventory.agents):
        raise BadInputError(f"--start-empty: the inventory has no agent {', '.join(sorted(unknown))}.")
    if prepare:
        _prepare(fleet, limit, as_json)
    with under_way("`fleetmem plan` shows what is left, and `fleetmem apply` does it."):
        with_profiles = profiled(fleet, limit)
        left_alone = unready(fleet, with_profiles)
        nodes = [host for host in fleet.nodes(limit) if host.name not in left_alone]
        sidecars = (
            apply_sidecars(fleet, nodes, current_settings().state_folder, emptied, progress) | left_alone
        )
    with under_way("The sidecars are done, and the profiles may not be. `fleetmem apply` finishes them."):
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


def _prepare(fleet: Fleet, limit: tuple[str, ...], as_json: bool) -> NoReturn:
    with under_way("Whatever ran on the hosts runs on as it was."):
        results = prepare_sidecars(fleet, fleet.nodes(limit), current_settings().state_folder, progress)
    ready = [plan for plan in results.values() if isinstance(plan, HostPlan)]
    if as_json:
        hosts = list(map(plan_json, ready))
        print_json(
            {"ok": not errors_in(results), "hosts": hosts, "profiles": [], "errors": errors_json(results)}
        )
    else:
        for plan in ready:
            next_step = "Before `fleetmem apply`:" if plan.refusals else "Next: fleetmem apply"
            say("\n  ".join([f"{plan.host.name}: prepared. {next_step}", *plan.refusals]))
    finish(results)
