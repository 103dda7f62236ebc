"""Prints memories, and what is known about them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from fleetmem.cli.output import iso_time, plain, print_table, say
from fleetmem.protocol.memories import Change, ChangeKind, Changes, Memory, Trail, WriteStory
from fleetmem.wording import counted, money, span

_SHORT_ID = 8


def memory_json(host: str, memory: Memory) -> dict[str, Any]:
    return {
        "id": memory.id,
        "host": host,
        "agent": memory.agent,
        "kind": memory.kind,
        "state": "current" if memory.current else "replaced",
        "content": memory.content,
        "created_at": iso_time(memory.created_at),
        "reason": memory.reason,
    }


def memories_json(host: str, memories: Iterable[Memory]) -> list[dict[str, Any]]:
    return [memory_json(host, memory) for memory in memories]


def trail_json(host: str, trail: Trail) -> dict[str, Any]:
    return {
        "memory": memory_json(host, trail.memory),
        "sources": [source.model_dump() | {"at": iso_time(source.at)} for source in trail.sources],
        **{
            key: memories_json(host, getattr(trail, key))
            for key in ("replaced", "replaced_by", "evidence", "supports")
        },
        "unknown": trail.unknown,
    }


def change_json(host: str, change: Change) -> dict[str, Any]:
    gone = dict.fromkeys(("kind", "state", "content", "created_at", "reason"))
    gone |= {"id": change.memory_id, "host": host, "agent": change.agent}
    return {
        "at": iso_time(change.at),
        "change": change.change,
        "memory": memory_json(host, change.memory) if change.memory else gone,
        "replaced": memories_json(host, change.replaced),
        "evidence": memories_json(host, change.evidence),
    }


def one_line(text: str) -> str:
    """A line break in a memory must not pass for another row."""
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def brief(memory: Memory) -> str:
    return f"{memory.id[:_SHORT_ID]}  {one_line(memory.content)}"


def print_memories(rows: Iterable[tuple[object, Memory]], first: str) -> None:
    print_table(
        ("ID", first, "AGENT", "KIND", "MEMORY"),
        (
            (
                m.id[:_SHORT_ID],
                value,
                m.agent,
                m.kind if m.current else f"{m.kind}, replaced",
                one_line(m.content),
            )
            for value, m in rows
        ),
    )


def minute(epoch: float | None) -> str:
    return (
        "an unknown time" if epoch is None else f"{datetime.fromtimestamp(epoch).astimezone():%Y-%m-%d %H:%M}"
    )


def print_trail(host: str, trail: Trail) -> None:
    memory = trail.memory
    state = "current" if memory.current else "replaced"
    say(
        f"{memory.id}: a {state} {memory.kind} of {one_line(memory.agent)} on {host}, from {minute(memory.created_at)}"
    )
    _quote(memory.content)
    for source in trail.sources:
        session = f", in the session {one_line(source.session)}" if source.session else ""
        say(
            f"\nTold at {minute(source.at)}{session}{f', by the write {source.write}' if source.write else ''}"
        )
        _quote(source.said or "")
    because = f" (the reason given: {one_line(memory.reason)})" if memory.reason else ""
    _section(f"It replaced{because}:", trail.replaced)
    _section("It was replaced by:", trail.replaced_by)
    _section("The digest concluded it from:", trail.evidence)
    _section("These schemas rest on it:", trail.supports)
    _unknown(trail.unknown)


def print_changes(by_host: Mapping[str, Changes]) -> None:
    for host, found in by_host.items():
        for agent in dict.fromkeys([c.agent for c in found.changes] + [r.agent for r in found.redactions]):
            say(f"{one_line(agent)} on {host}")
            for change in (change for change in found.changes if change.agent == agent):
                say(f"  {minute(change.at)}  {change.change:<9}  {_subject(change)}")
                for word, related in (("was", change.replaced), ("from", change.evidence)):
                    for memory in related:
                        say(f"{word:>29}  {brief(memory)}")
            for each in (each for each in found.redactions if each.agent == agent):
                say(
                    f"  {minute(each.at)}  redacted   {counted(each.secrets, 'secret')} in the write {each.write}"
                )
        for sentence in found.unknown:
            say(f"{host}: {sentence}")
    if not any(found.changes or found.redactions for found in by_host.values()):
        say("No memory has changed.")


def print_story(story: WriteStory) -> None:
    if story.said:
        say(f"\nSaid{f' in the session {one_line(story.session)}' if story.session else ''}:")
        _quote(story.said)
    if story.redacted:
        say(f"\n{counted(story.redacted, 'secret')} in it had to be redacted.")
    if story.attempts:
        say("")
        print_table(
            ("ATTEMPT", "TOOK", "TOKENS IN", "OUT", "COST", "OUTCOME"),
            (
                (
                    iso_time(a.at),
                    span(a.seconds),
                    a.input_tokens,
                    a.output_tokens,
                    money(a.cost),
                    a.reason or a.outcome,
                )
                for a in story.attempts
            ),
        )
    _section("It became:", story.memories)
    _unknown(story.unknown)


def _subject(change: Change) -> str:
    if change.memory:
        return brief(change.memory)
    if change.memory_id is None:
        return "many memories at once"
    since = "" if change.change is ChangeKind.FORGOTTEN else "  (forgotten since)"
    return one_line(change.memory_id[:_SHORT_ID]) + since


def _quote(text: str) -> None:
    for line in plain(text).splitlines():
        say(f"  | {line}")


def _section(title: str, memories: Iterable[Memory]) -> None:
    if lines := [f"  {brief(memory)}" for memory in memories]:
        say("\n".join(["", title, *lines]))


def _unknown(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say(f"\n{sentence}")
