"""Show what `apply` would change."""

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet, verbose_option
from fleetmem.cli.output import finish
from fleetmem.cli.plans import print_plan, print_plan_json
from fleetmem.operations import apply


@click.command("plan")
@limit_option
@verbose_option
@json_option
def command(limit: tuple[str, ...], verbose: bool, as_json: bool) -> None:
    """Show what `apply` would change, and what it would restart. Exits 1 when there are changes."""
    plan = apply.plan(load_fleet(), limit)
    if as_json:
        print_plan_json(plan, ok=not plan.differs and not plan.errors)
    else:
        print_plan(plan, done=False, verbose=verbose)
    finish(plan.errors, failed=plan.differs)
