"""See, trace, correct, forget and erase what the agents remember."""

from collections.abc import Sequence
from typing import Any, BinaryIO, NoReturn

import click

from fleetmem.cli import memories as shown
from fleetmem.cli.options import (
    complete_agents,
    dry_run_option,
    json_option,
    limit_option,
    load_fleet,
    moment_or_age,
    yes_option,
)
from fleetmem.cli.output import confirm, errors_json, finish, iso_time, print_json, progress, say, show_event
from fleetmem.errors import BadInputError
from fleetmem.operations import memory
from fleetmem.protocol.memories import Edited, Kind
from fleetmem.protocol.writes import WriteState
from fleetmem.wording import counted

Limit = tuple[str, ...]

_SINCE = "A time such as 2026-03-01, or an age such as 2d."
_agents_argument = click.argument("agents", shell_complete=complete_agents)


@click.group("memory")
def command() -> None:
    """What the agents remember.

    AGENTS is a name, names with commas, or a glob. An ID may be any unique beginning of one.
    """


@command.command("list")
@_agents_argument
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice([k.value for k in Kind]), help="Only these."
)
@click.option("--since", metavar="TIME", type=moment_or_age, help=_SINCE)
@click.option("--all", "replaced_too", is_flag=True, help="Replaced memories too.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(min=0),
    default=500,
    show_default=True,
    help="At most so many; 0 for all.",
)
@limit_option
@json_option
def list_memories(
    agents: str,
    kinds: Limit,
    since: float | None,
    replaced_too: bool,
    count: int,
    limit: Limit,
    as_json: bool,
) -> None:
    """List the current memories, newest first."""
    listings, errors = memory.list_memories(
        load_fleet(),
        limit,
        agents,
        count=count or None,
        kinds=list(map(Kind, kinds)),
        since=since or 0.0,
        replaced_too=replaced_too,
    )
    every = [(host, each) for host, listing in listings.items() for each in listing.memories]
    found = sorted(every, key=lambda pair: pair[1].created_at or 0, reverse=True)[: count or None]
    more = len(found) < len(every) or any(listing.next for listing in listings.values())
    if as_json:
        listed = [shown.memory_json(*pair) for pair in found]
        print_json({"memories": listed, "more": more, "errors": errors_json(errors)})
    elif found:
        shown.print_memories(((shown.minute(each.created_at), each) for _, each in found), "SINCE")
    elif not errors:
        say("No such memories.")
    if more:
        progress(f"These are the newest {count}. To see them all, add --count 0.")
    finish(errors)


@command.command("search")
@_agents_argument
@click.argument("query")
@click.option("--words", "by_words", is_flag=True, help="Match the query's words, with no embedder.")
@limit_option
@json_option
def search(agents: str, query: str, by_words: bool, limit: Limit, as_json: bool) -> None:
    """Show what the agents would recall, with scores, and what just missed."""
    replies, errors = memory.search(load_fleet(), limit, agents, query, by_words=by_words)
    recalled = [(host, hit) for host, reply in replies.items() for hit in reply.recalled]
    missed = [(host, hit) for host, reply in replies.items() for hit in reply.near_misses]
    pending = [words for reply in replies.values() for words in reply.pending]
    degraded = {host: reply.degraded for host, reply in replies.items() if reply.degraded}
    if as_json:
        lists = {
            key: [shown.memory_json(host, hit.memory) | {"score": hit.score} for host, hit in hits]
            for key, hits in (("memories", recalled), ("near_misses", missed))
        }
        print_json({**lists, "pending": pending, "degraded": bool(degraded), "errors": errors_json(errors)})
    else:
        if not (recalled or pending or errors):
            say("Nothing would be recalled.")
        for title, hits in (("", recalled), ("\nThese just missed:", missed)):
            if hits and title:
                say(title)
            if hits:
                shown.print_memories(((f"{hit.score:.2f}", hit.memory) for _, hit in hits), "SCORE")
        for words in pending:
            say(f"Said, and not yet stored: {shown.one_line(words)}")
    for host, why in degraded.items():
        progress(f"{host}: its agents recall by words alone just now: {why}")
    finish(errors)


@command.command("show")
@click.argument("memory_id", metavar="ID")
@limit_option
@json_option
def show(memory_id: str, limit: Limit, as_json: bool) -> None:
    """Show why an agent believes a memory: the turn that told it, what it replaced, and its evidence."""
    found = memory.show(load_fleet(), limit, memory_id)
    if as_json:
        print_json(shown.trail_json(*found))
    else:
        shown.print_trail(*found)


@command.command("changes")
@click.argument("agents", default="*", shell_complete=complete_agents)
@click.option("--since", metavar="TIME", type=moment_or_age, help=f"{_SINCE} [default: 1d]")
@limit_option
@json_option
def changes(agents: str, since: float | None, limit: Limit, as_json: bool) -> None:
    """Show what was learned, replaced, corrected, forgotten and concluded."""
    replies, errors = memory.changes(load_fleet(), limit, agents, since)
    if as_json:
        found = sorted(
            ((c, host) for host, reply in replies.items() for c in reply.changes), key=lambda c: c[0].at
        )
        print_json(
            {
                "changes": [shown.change_json(host, change) for change, host in found],
                "redactions": [
                    each.model_dump() | {"host": host, "at": iso_time(each.at)}
                    for host, reply in replies.items()
                    for each in reply.redactions
                ],
                "unknown": [f"{host}: {words}" for host, reply in replies.items() for words in reply.unknown],
                "errors": errors_json(errors),
            }
        )
    elif replies:
        shown.print_changes(replies)
    finish(errors)


@command.command("add")
@_agents_argument
@click.argument("text")
@dry_run_option
@yes_option
@json_option
def add(agents: str, text: str, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Store these very words for each of the agents. No chat model sees or changes them."""
    fleet = load_fleet()
    planned = memory.plan_add(fleet, agents, text)
    if dry_run:
        _end_dry_run([f"It would be added for {agent} on {host}." for host, agent in planned], as_json)
    _conclude(memory.add(fleet, planned, text), as_json)


@command.command("correct")
@click.argument("memory_id", metavar="ID")
@click.argument("text")
@limit_option
@dry_run_option
@yes_option
@json_option
def correct(memory_id: str, text: str, limit: Limit, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Replace a memory by these words. The old one stays in its history."""
    fleet = load_fleet()
    found = memory.plan_correct(fleet, limit, memory_id, text)
    if dry_run:
        _end_dry_run([f"It would replace {shown.brief(found.trail.memory)}"], as_json)
    for schema in found.trail.supports:
        progress(f"note: this schema rests on the old words, and stays: {shown.brief(schema)}")
    _conclude(memory.correct(fleet, found, text), as_json)


@command.command("forget")
@click.argument("memory_ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--agent", metavar="AGENT", shell_complete=complete_agents, help="With --all. It may be a removed one."
)
@click.option("--all", "everything", is_flag=True, help="All of that agent's memories.")
@limit_option
@dry_run_option
@yes_option
@json_option
def forget(
    memory_ids: Limit,
    agent: str | None,
    everything: bool,
    limit: Limit,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Forget memories and their older versions, for good: no restore brings them back."""
    if bool(memory_ids) == everything or (agent is not None) != everything:
        raise BadInputError("give the IDs to forget, or else --agent AGENT --all.")
    fleet, lines = load_fleet(), []
    holdings = memory.plan_forget_agent(fleet, limit, agent) if agent is not None else []
    trails = memory.plan_forget(fleet, limit, memory_ids)
    for host, held in holdings:
        lines.append(
            f"forget all that {held.agent} has on {host}: {counted(held.memories, 'memory', 'memories')}"
        )
    for _, trail in trails:
        lines.append(f"forget {shown.brief(trail.memory)}")
        lines += [f"  with {shown.brief(other)}" for other in trail.falls_with]
        lines += [
            f"  note: this schema has other evidence, and stays: {shown.brief(schema)}"
            for schema in trail.supports
            if schema not in trail.falls_with
        ]
    if dry_run:
        _end_dry_run(lines, as_json)
    for line in lines:
        progress(line)
    confirm("Forget this for good?", yes)
    _conclude(memory.forget_agent(fleet, holdings) if holdings else memory.forget(fleet, trails), as_json)


@command.command("erase")
@click.option(
    "--text-file",
    metavar="FILE",
    type=click.File("rb"),
    help="The file that holds the text; - for standard input. Without it, the text is asked for, unechoed.",
)
@limit_option
@dry_run_option
@yes_option
@json_option
def erase(text_file: BinaryIO | None, limit: Limit, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remove a text, such as a password, from the bytes of every file that holds it."""
    from fleetmem.cli import erasure
    from fleetmem.operations import erase

    fleet = load_fleet()
    found = erase.plan(fleet, limit, erasure.read_text(text_file), show_event)
    if found.has_work and not dry_run:
        erasure.print_places(found, progress)
        confirm("Erase it? This cannot be undone.", yes)
        found = erase.run(fleet, found, show_event)
    erasure.conclude(found, dry_run=dry_run, as_json=as_json)


def _end_dry_run(lines: Sequence[str], as_json: bool) -> NoReturn:
    if as_json:
        print_json({"ok": True, "dry_run": True, "plan": lines, "writes": [], "memories": [], "errors": []})
    else:
        say("\n".join([*lines, "Nothing was changed."]))
    finish()


def _conclude(result: memory.Edits, as_json: bool) -> NoReturn:
    """A write that is queued is as safe as any other, so only a parked one is a failure."""
    edits, errors = result
    failed = any(edit.state is WriteState.PARKED for _, edit in edits)
    if as_json:
        writes: list[dict[str, Any]] = [
            {
                "id": e.write,
                "host": host,
                **e.model_dump(mode="json", include={"agent", "state", "reason", "forgotten"}),
            }
            for host, e in edits
        ]
        made = [each for host, edit in edits for each in shown.memories_json(host, edit.made)]
        ok = not (failed or errors)
        print_json(
            {"ok": ok, "dry_run": False, "writes": writes, "memories": made, "errors": errors_json(errors)}
        )
    else:
        for _, edit in edits:
            say(f"{edit.agent}: {_outcome(edit)}")
    finish(errors, failed=failed)


def _outcome(edit: Edited) -> str:
    if edit.state is WriteState.STORED:
        return "; ".join(f"stored {shown.brief(each)}" for each in edit.made) or "forgotten"
    if edit.state is WriteState.NOTHING_TO_STORE:
        return "that memory was gone already"
    state = "parked" if edit.state is WriteState.PARKED else "queued, and not done yet"
    return f"{state}{f': {edit.reason}' if edit.reason else ''}. See: fleetmem writes show {edit.write}"
