"""Put a snapshot back, and replay the writes made since."""

from pathlib import Path

import click

from fleetmem.cli.completion import complete_hosts
from fleetmem.cli.fleet import finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import dry_run_option, json_option, moment, yes_option
from fleetmem.cli.output import confirm, iso_time, print_json, progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.rollout.recovery import plan_recovery, reinstall
from fleetmem.controller.state.lost_roots import or_start_empty
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows import copies
from fleetmem.controller.windows.replay import await_replay
from fleetmem.controller.windows.run import run_window
from fleetmem.errors import FleetmemError
from fleetmem.protocol.requests import GetSnapshots, OpenWindow, PlanRestore, RestorePlan
from fleetmem.protocol.windows import WindowKind, new_window_id


@click.command("restore")
@click.argument("host_name", metavar="HOST", shell_complete=complete_hosts)
@click.option("--snapshot", metavar="ID", help="This snapshot, instead of the newest.")
@click.option(
    "--from",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A copy on this machine, as `backup --to` makes.",
)
@click.option("--until", type=moment, metavar="TIME", help="Replay only what came before this ISO 8601 time.")
@click.option("--no-replay", is_flag=True, help="Go back to the snapshot, and replay nothing.")
@dry_run_option
@yes_option
@json_option
def command(
    host_name: str,
    snapshot: str | None,
    folder: Path | None,
    until: float | None,
    no_replay: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Put a snapshot in the place of HOST's bank, and replay the writes made since. The old bank is kept."""
    fleet = load_fleet()
    host = fleet.node_named(host_name)
    link = fleet.link(host)
    with under_way("Nothing was changed."):
        lost = link.observe().lost
        folder = folder or _copies_if_needed(fleet, link, snapshot, root_is_lost=lost is not None)
        copy, stores = copies.find(folder, host.name, snapshot, until) if folder else (None, None)
        if lost is None:
            plan = link.call(
                PlanRestore(snapshot=snapshot, elsewhere=copy, replay=not no_replay, until=until)
            )
        elif copy:
            plan = plan_recovery(host, copy)
        else:
            raise FleetmemError(f"{host.name}: {lost.evidence}. {lost.fix}")
    progress(_describe(host.name, plan))
    result = {
        "ok": True,
        "host": host.name,
        "snapshot": plan.snapshot.id,
        "replayed": plan.replay,
        "left_out": plan.left_out,
    }
    if dry_run:
        if as_json:
            print_json(result | {"dry_run": True})
        return
    confirm(f"Replace the bank of {host.name}?", yes)
    if lost:
        with under_way("No snapshot is back yet. Run this command again."):
            reinstall(
                fleet, host, current_settings().state_folder, lambda line: progress(f"{host.name}: {line}")
            )
    if copy and stores:
        with under_way("The restore had not begun."):
            copies.send(link, copy, stores)
    request = OpenWindow(
        window_id=new_window_id(),
        kind=WindowKind.RESTORE,
        snapshot=plan.snapshot.id,
        replay=not no_replay,
        until=until,
    )
    with under_way(
        "The node finishes a restore that it has begun, with its replay, or else keeps the old bank."
    ):
        record = run_window(fleet, host, request, progress)
    if record.ok:
        with under_way(
            f"The snapshot is back, and the node goes on with the replay. The old bank is in {record.replaced_bank}"
        ):
            await_replay(link, progress)
    if as_json:
        print_json(result | record.model_dump(include={"ok", "reason", "replayed", "replaced_bank"}))
    elif record.ok:
        say(
            f"{host.name}: restored, and {record.replayed} writes replayed. The old bank is in {record.replaced_bank}"
        )
    else:
        say(f"{host.name}: not restored{record.bank_afterwards}: {record.reason}")
    finish({}, failed=not record.ok)


def _copies_if_needed(
    fleet: Fleet, link: NodeLink, snapshot: str | None, *, root_is_lost: bool
) -> Path | None:
    """The backup policy's folder, if the host itself has no such snapshot."""
    host = link.host
    on_host = () if root_is_lost else link.call(GetSnapshots()).snapshots
    if any(snapshot in (None, found.id) for found in on_host):
        return None
    if (copied := copies.listed(fleet.inventory, host.name)) and copied.snapshots:
        return Path(copied.folder)
    if host.spec and not on_host and not root_is_lost:
        raise FleetmemError(
            f"{host.name}: there is no snapshot, on the host or among the copies. If you have one elsewhere, "
            f"add `--from FOLDER`. If the bank is lost, mount its disk. {or_start_empty(host.spec)}"
        )
    return None


def _describe(host: str, plan: RestorePlan) -> str:
    text = f"{host}: snapshot {plan.snapshot.id} of {iso_time(plan.snapshot.taken_at)} is whole."
    text += " It holds no memories." if plan.snapshot.filled is False else ""
    text += f" {plan.replay} writes to replay, {plan.left_out} left out."
    text += f" It undoes the repairs {', '.join(plan.undoes)}." if plan.undoes else ""
    return text + (
        " It comes from another journal, whose later writes are not here." if plan.other_journal else ""
    )
