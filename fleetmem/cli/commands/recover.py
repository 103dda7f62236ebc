"""Bring back a host that has lost its disk."""

from collections.abc import Iterator
from pathlib import Path

import click

from fleetmem.cli.options import dry_run_option, host_argument, json_option, load_fleet, yes_option
from fleetmem.cli.output import confirm, finish, iso_time, print_json, progress, say, show_event
from fleetmem.operations import recover
from fleetmem.operations.recover import PlannedRecovery, Source
from fleetmem.wording import counted

_SOURCES = {Source.HOST: "its own snapshots", Source.REPLICA: "its replica", Source.COPIES: "the copies"}


@click.command("recover")
@host_argument
@click.option(
    "--from",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A copy on this machine, in place of the replica.",
)
@click.option("--snapshot", metavar="ID", help="Start from this snapshot, instead of the newest.")
@click.option(
    "--generation", type=int, metavar="NUMBER", help="Take the journal from this generation of the replica."
)
@click.option("--partial", is_flag=True, help="Take what is whole, though part of the replica is not.")
@dry_run_option
@yes_option
@json_option
def command(
    host_name: str,
    folder: Path | None,
    snapshot: str | None,
    generation: int | None,
    partial: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Take HOST from a bare machine, or one without its bank, to serving its agents.

    It takes the host's own snapshots if any are left, or else its replica, or else the controller's copies.
    """
    fleet = load_fleet()
    with recover.plan(
        fleet, host_name, show_event, folder=folder, snapshot=snapshot, generation=generation, partial=partial
    ) as planned:
        progress("\n  ".join(_describe(host_name, planned)))
        result = _json(host_name, planned)
        if dry_run:
            if as_json:
                print_json(result | {"dry_run": True})
            return
        confirm(f"Recover {host_name}?", yes)
        done = recover.run(fleet, planned, show_event)
    record = done.restored
    if as_json:
        reason = record.reason or (str(done.unfinished) if done.unfinished else None)
        print_json(result | {"ok": reason is None, "reason": reason})
    elif record.ok:
        say(f"{host_name}: its memories are back, and it serves.")
    else:
        say(
            f"{host_name}: not recovered: {record.reason}. Its gate takes writes. Mend that, and recover again."
        )
    finish({host_name: done.unfinished} if done.unfinished else {}, failed=not record.ok)


def _json(host: str, planned: PlannedRecovery) -> dict[str, object]:
    plan, fetched = planned.restore.effect, planned.fetched
    return {
        "ok": True,
        "host": host,
        "source": planned.source,
        "snapshot": plan.snapshot.id,
        "up_to": iso_time(planned.up_to),
        "replayed": plan.replay,
        "exact": plan.exact,
        "undelivered": fetched.undelivered if fetched else 0,
        "hermes": list(fetched.hermes) if fetched else [],
        "gaps": list(fetched.gaps) if fetched else [],
    }


def _describe(host: str, planned: PlannedRecovery) -> Iterator[str]:
    plan, fetched = planned.restore.effect, planned.fetched
    reach = f"up to {iso_time(planned.up_to)}" if planned.up_to else "with every write in its journal"
    yield f"{host} comes back from {_SOURCES[planned.source]}, {reach}:"
    empty = ", which holds no memories" if plan.snapshot.filled is False else ""
    yield f"snapshot {plan.snapshot.id} of {iso_time(plan.snapshot.taken_at)}{empty}"
    if plan.replay:
        asked = plan.replay - plan.exact or "none"
        yield f"{counted(plan.replay, 'write')} stored since, of which the model is asked about {asked}"
    if fetched and fetched.undelivered:
        yield f"{counted(fetched.undelivered, 'write')} still queued or parked"
    if fetched and fetched.archive:
        yield "the archive"
    if fetched and fetched.hermes:
        yield f"the memory files and sessions of {', '.join(fetched.hermes)}, as of {iso_time(fetched.hermes_at)}"
    if planned.embeds_again:
        yield f"every memory is embedded again, since the snapshot was made with {plan.snapshot.embedder.model}"
    if plan.undoes:
        yield f"It lacks the repairs {', '.join(plan.undoes)}. Repair again afterwards."
    if planned.source is Source.COPIES and planned.up_to:
        yield "A copy holds no later write, no archive and none of Hermes's files."
    elif plan.other_journal:
        yield "The journal does not reach back to that snapshot, so what was stored in between may be missing."
    yield from (*fetched.notes, *fetched.gaps) if fetched else ()
