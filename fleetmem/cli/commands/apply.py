"""Make the hosts what the inventory describes."""

import click

from fleetmem.cli.options import complete_agents, json_option, limit_option, load_fleet, verbose_option
from fleetmem.cli.output import finish, say, show_event
from fleetmem.cli.plans import print_plan, print_plan_json
from fleetmem.errors import BadInputError
from fleetmem.operations import apply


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
    "--move",
    multiple=True,
    metavar="AGENT|OLD=NEW",
    shell_complete=complete_agents,
    help="Take this agent's memories and Hermes home to where the inventory now puts it, or to its new name.",
)
@click.option(
    "--prepare",
    is_flag=True,
    help="Only install, and try the models. Whatever runs on a host is left as it is.",
)
@verbose_option
@json_option
def command(
    limit: tuple[str, ...],
    start_empty: tuple[str, ...],
    move: tuple[str, ...],
    prepare: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Make the hosts what the inventory describes, and return when they serve."""
    fleet = load_fleet()
    emptied = {name.strip() for option in start_empty for name in option.split(",")}
    if move and prepare:
        raise BadInputError("--prepare changes nothing that runs, so it cannot go with --move.")
    if move:
        from fleetmem.operations.move import run as run_moves

        done = run_moves(fleet, limit, move, show_event, emptied)
    elif prepare:
        apply.require_agents(fleet, emptied)
        done = apply.prepare(fleet, limit, show_event)
    else:
        done = apply.run(fleet, limit, show_event, start_empty=emptied)
    if as_json:
        print_plan_json(done, ok=not done.errors)
    elif prepare:
        for plan in done.hosts:
            next_step = "Before `fleetmem apply`:" if plan.refusals else "Next: fleetmem apply"
            say("\n  ".join([f"{plan.host.name}: prepared. {next_step}", *plan.refusals]))
    else:
        print_plan(done, done=True, verbose=verbose)
    finish(done.errors)
