"""Put a snapshot back, with the writes made since."""

from pathlib import Path

import click

from fleetmem.cli.options import dry_run_option, host_argument, json_option, load_fleet, moment, yes_option
from fleetmem.cli.output import confirm, finish, iso_time, print_json, progress, say, show_event
from fleetmem.operations import restore
from fleetmem.protocol.requests import RestorePlan


@click.command("restore")
@host_argument
@click.option("--snapshot", metavar="ID", help="This snapshot, instead of the newest.")
@click.option(
    "--from",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A copy on this machine, as `backup --to` makes.",
)
@click.option("--until", type=moment, metavar="TIME", help="Replay only what came before this ISO 8601 time.")
@click.option("--no-replay", is_flag=True, help="Go back to the snapshot, and replay nothing.")
@click.option(
    "--ask-model",
    is_flag=True,
    help="Have the model extract each write again, in place of its recorded effects.",
)
@dry_run_option
@yes_option
@json_option
def command(
    host_name: str,
    snapshot: str | None,
    folder: Path | None,
    until: float | None,
    no_replay: bool,
    ask_model: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Put a snapshot in the place of HOST's bank, with the writes made since. The old bank is kept."""
    fleet = load_fleet()
    planned = restore.plan(
        fleet,
        host_name,
        show_event,
        snapshot=snapshot,
        folder=folder,
        until=until,
        replay=not no_replay,
        ask_model=ask_model,
    )
    host, plan = planned.host, planned.effect
    progress(_describe(host.name, plan))
    result = {
        "ok": True,
        "host": host.name,
        "snapshot": plan.snapshot.id,
        "replayed": plan.replay,
        "exact": plan.exact,
        "left_out": plan.left_out,
    }
    if dry_run:
        if as_json:
            print_json(result | {"dry_run": True})
        return
    confirm(f"Replace the bank of {host.name}?", yes)
    record = restore.run(fleet, planned, show_event)
    if as_json:
        print_json(result | record.model_dump(include={"ok", "reason", "replayed", "replaced_bank"}))
    elif record.ok:
        say(
            f"{host.name}: restored, and {record.replayed} writes replayed. The old bank is in {record.replaced_bank}"
        )
    else:
        say(f"{host.name}: not restored{record.bank_afterwards}: {record.reason}")
    finish(failed=not record.ok)


def _describe(host: str, plan: RestorePlan) -> str:
    text = f"{host}: snapshot {plan.snapshot.id} of {iso_time(plan.snapshot.taken_at)} is whole."
    text += " It holds no memories." if plan.snapshot.filled is False else ""
    text += f" {plan.replay} writes to replay, {plan.left_out} left out."
    text += (
        f" The replay asks the model about {plan.replay - plan.exact or 'none'} of them."
        if plan.replay
        else ""
    )
    text += f" It undoes the repairs {', '.join(plan.undoes)}." if plan.undoes else ""
    text += " It comes from another journal, whose later writes are not here." if plan.other_journal else ""
    return text
