"""Browse and search memories, trace one, and read what has changed."""

from fleetmem.daemon.observe.samples import DAY
from fleetmem.operations import memory
from fleetmem.protocol.memories import Kind
from fleetmem.web.visit import Page, Visit

PAGE = 50
_MOST_CHANGES = 300
_KINDS: dict[str, tuple[Kind, ...]] = {"all": (), **{kind.value: (kind,) for kind in Kind}}
_DAYS = {"1": 1, "7": 7, "30": 30}


def listing(visit: Visit) -> Page:
    agents, kinds = visit["agent"] or "*", visit.choice("kind", _KINDS, "all")
    if visit["q"]:
        hits, errors = memory.search(
            visit.fleet, visit.limit, agents, visit["q"], by_words=bool(visit["words"])
        )
        return Page("search", {"found": hits, "errors": errors})
    before = visit.numbers("before", 2)
    found, errors = memory.list_memories(
        visit.fleet,
        visit.limit,
        agents,
        count=PAGE,
        kinds=kinds,
        replaced_too=bool(visit["replaced"]),
        start=(before[0], before[1]) if before else None,
    )
    return Page("memories", {"found": found, "errors": errors, "kinds": list(Kind)})


def show(visit: Visit) -> Page:
    host, trail = memory.show(visit.fleet, visit.limit, visit["id"])
    return Page(
        "memory", {"host": host, "trail": trail, "can_correct": trail.memory.kind in memory.HAS_SENTENCE}
    )


def changes(visit: Visit) -> Page:
    days = visit.choice("days", _DAYS, "1")
    found, errors = memory.changes(visit.fleet, [], visit["agent"] or "*", visit.now - days * DAY)
    entries = [(host, entry) for host, reply in found.items() for entry in reply.changes]
    # Times are whole seconds, and of two in one second, the one that replaces is the later.
    entries.sort(key=lambda entry: (-entry[1].at, not entry[1].replaced))
    values = {
        "found": found,
        "errors": errors,
        "days": days,
        "choices": _DAYS.values(),
        "total": len(entries),
    }
    return Page("changes", values | visit.paged(entries, _MOST_CHANGES))
