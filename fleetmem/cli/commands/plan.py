"""Show what `apply` would change."""

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import finish, say
from fleetmem.cli.plans import print_changes, print_plan_json, print_profiles
from fleetmem.operations import apply


@click.command("plan")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Show what `apply` would change, and what it would restart. Exits 1 when there are changes."""
    plan = apply.plan(load_fleet(), limit)
    if as_json:
        print_plan_json(plan, ok=not plan.differs and not plan.errors)
    else:
        for each in plan.hosts:
            say(f"{each.host.name}: {'refused' if each.refusals else each.action.sentence}")
            print_changes(each.changes, each.refusals, each.notes)
        print_profiles(plan.profiles, done=False)
    finish(plan.errors, failed=plan.differs)
