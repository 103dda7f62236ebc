"""Find a write, and see what became of it."""

from fleetmem.operations import writes
from fleetmem.protocol.memories import FindWrites
from fleetmem.protocol.writes import WriteState
from fleetmem.web.visit import Page, Visit

_STATES: dict[str, tuple[WriteState, ...]] = {
    "all": (),
    **{state.value: (state,) for state in WriteState if state is not WriteState.DELIVERING},
    "queued": (WriteState.QUEUED, WriteState.DELIVERING),
}


def listing(visit: Visit) -> Page:
    asked = FindWrites(
        states=visit.choice("state", _STATES, "all"), agent=visit["agent"] or None, text=visit["q"]
    )
    if before := visit.numbers("before", 1):
        asked = asked.model_copy(update={"before": abs(before[0])})
    found, errors = writes.newest(visit.fleet, visit.limit, asked)
    return Page("writes", {"found": found, "errors": errors, "states": list(_STATES)[1:]})


def show(visit: Visit) -> Page:
    host, story = writes.show(visit.fleet, visit.limit, visit["id"])
    return Page("write", {"host": host, "story": story})
