"""See what became of the agents' writes, and retry or drop one that is parked."""

from collections.abc import Sequence
from typing import Any

import click

from fleetmem.checks.journal import loss_in_words
from fleetmem.cli.memories import memories_json, print_story
from fleetmem.cli.options import (
    agent_argument,
    complete_agents,
    complete_hosts,
    dry_run_option,
    json_option,
    limit_option,
    load_fleet,
    moment,
    yes_option,
)
from fleetmem.cli.output import confirm, errors_json, finish, iso_time, print_json, print_table, say
from fleetmem.operations import writes
from fleetmem.protocol.spec import namespace_name
from fleetmem.protocol.writes import WriteState, WriteSummary


@click.group("writes")
def command() -> None:
    """The journal: every write that a gate acknowledged, and what became of it."""


@command.command("list")
@limit_option
@click.option(
    "--state", "states", multiple=True, type=click.Choice([s.value for s in WriteState]), help="Only these."
)
@click.option("--all", "everything", is_flag=True, help="Finished writes too.")
@json_option
def list_writes(limit: tuple[str, ...], states: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """List the queued and parked writes, without their text."""
    wanted = tuple(map(WriteState, states)) or (() if everything else writes.UNFINISHED)
    found, errors = writes.list_writes(load_fleet(), limit, wanted)
    _show(found, as_json, errors=errors_json(errors))
    finish(errors)


@command.command("show")
@click.argument("write_id", metavar="ID")
@limit_option
@json_option
def show(write_id: str, limit: tuple[str, ...], as_json: bool) -> None:
    """Show what a write said, each attempt and its cost, and the memories that it became."""
    host, story = writes.show(load_fleet(), limit, write_id)
    if as_json:
        print_json(
            {
                "write": _json(host, story.write),
                **story.model_dump(include={"session", "said", "redacted", "unknown"}),
                "attempts": [
                    attempt.model_dump() | {"at": iso_time(attempt.at)} for attempt in story.attempts
                ],
                "memories": memories_json(host, story.memories),
            }
        )
    else:
        _show([writes.WriteOnHost(host, story.write)], as_json=False)
        print_story(story)


@command.command("retry")
@click.argument("write_id", metavar="ID")
@click.option("--agent", metavar="AGENT", shell_complete=complete_agents, help="File it under this agent.")
@click.option("--as-new", is_flag=True, help="Date it now, so that it may replace a newer fact.")
@limit_option
@json_option
def retry(write_id: str, agent: str | None, as_new: bool, limit: tuple[str, ...], as_json: bool) -> None:
    """Put a parked or dropped write back in the queue."""
    fleet = load_fleet()
    _show([writes.retry(fleet, writes.find(fleet, limit, write_id), agent=agent, as_new=as_new)], as_json)


@command.command("drop")
@click.argument("write_id", metavar="ID")
@limit_option
@dry_run_option
@yes_option
@json_option
def drop(write_id: str, limit: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Give up on a parked or queued write."""
    fleet = load_fleet()
    found = writes.find(fleet, limit, write_id)
    if not dry_run:
        confirm(f"Drop the {found.write.state} write {found.write.id} of {_owner(found.write)}?", yes)
        found = writes.drop(fleet, found)
    elif not as_json:
        say("This write would be dropped:")
    _show([found], as_json)


@command.command("replay")
@agent_argument
@click.option(
    "--since",
    metavar="TIME",
    type=moment,
    help="An ISO 8601 time to go back to, even before fleetmem wired the profile.",
)
@dry_run_option
@json_option
def replay(agent: str, since: float | None, dry_run: bool, as_json: bool) -> None:
    """Send the turns that are in the agent's Hermes sessions and never reached the journal. None goes twice."""
    fleet = load_fleet()
    planned = writes.plan_replay(fleet, agent, since)
    turns, sent = planned.turns, 0 if dry_run else writes.replay(fleet, planned)
    if as_json:
        listed = [{"session": turn.session, "at": iso_time(turn.ended_at)} for turn in turns]
        print_json({"ok": True, "agent": agent, "sent": sent, "turns": listed})
    elif turns or sent:
        if turns:
            print_table(("SESSION", "AT"), ((turn.session, iso_time(turn.ended_at)) for turn in turns))
        say(f"Turns that would be sent: {len(turns)}." if dry_run else f"Turns sent to the journal: {sent}.")
    else:
        say(f"No turn of {agent} is missing from the journal.")


@command.command("acknowledge")
@click.argument("host", shell_complete=complete_hosts)
@dry_run_option
@yes_option
@json_option
def acknowledge(host: str, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Accept that a journal was lost or damaged, so that `verify` passes again. Deletes the damaged files."""
    fleet = load_fleet()
    found = writes.plan_acknowledge(fleet, host)
    if not as_json:
        for loss in found.losses:
            say(loss_in_words(loss))
    anything = bool(found.losses or found.files)
    if anything and not dry_run:
        deleting = f", and delete {', '.join(found.files)}" if found.files else ""
        confirm(f"Stop reporting the lost journal of {host}{deleting}?", yes)
        found = writes.acknowledge(fleet, host)
    if as_json:
        losses = [
            loss.model_dump(exclude={"format"})
            | {"found_at": iso_time(loss.found_at), "last_write_at": iso_time(loss.last_write_at)}
            for loss in found.losses
        ]
        print_json({"ok": True, "host": host, "dry_run": dry_run, "losses": losses, "files": found.files})
    elif not anything:
        say(f"The journal of {host} has no loss to acknowledge.")
    else:
        for file in found.files:
            say(f"{'Would delete' if dry_run else 'Deleted'} {file}.")
        say("Nothing was changed." if dry_run else "Acknowledged.")


def _owner(write: WriteSummary) -> str:
    return write.agent or namespace_name(write.user_id or "?", write.agent_id or "?")


def _show(found: Sequence[writes.WriteOnHost], as_json: bool, **more: Any) -> None:
    if as_json:
        print_json({"writes": [_json(host, write) for host, write in found], **more})
    elif found:
        rows = [
            (w.id, host, _owner(w), w.kind, w.state, w.attempts, iso_time(w.received_at), w.reason)
            for host, w in found
        ]
        print_table(("ID", "HOST", "AGENT", "KIND", "STATE", "ATTEMPTS", "RECEIVED", "REASON"), rows)
    else:
        say("No such writes.")


def _json(host: str, write: WriteSummary) -> dict[str, Any]:
    shown = write.model_dump(mode="json", exclude={"received_at"})
    return {"host": host, **shown, "received": iso_time(write.received_at)}
