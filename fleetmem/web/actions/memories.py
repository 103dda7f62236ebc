"""Add, correct, forget and erase."""

from collections.abc import Iterator, Mapping

from fleetmem.errors import FleetmemError
from fleetmem.operations import erase, memory
from fleetmem.operations.events import Listener
from fleetmem.protocol.memories import Edited
from fleetmem.protocol.writes import WriteState
from fleetmem.web.actions.jobs import Proposal, Result, Statement
from fleetmem.web.visit import Visit, url
from fleetmem.wording import counted


def add(visit: Visit, _: Listener) -> Proposal:
    text = _typed(visit)
    planned = memory.plan_add(visit.fleet, visit["agent"], text)
    agents = ", ".join(agent for _, agent in planned)
    return Proposal(
        title="Add the memory",
        effects=[
            Statement(f"These very words are stored for {agents}. No chat model sees or changes them.", text)
        ],
        run=lambda _: _of_edits(memory.add(visit.fleet, planned, text)),
        subject=f"for {agents}",
        hosts=list(dict(planned)),
        back=url("memories", agent=visit["agent"]),
    )


def correct(visit: Visit, _: Listener) -> Proposal:
    text = _typed(visit)
    found = memory.plan_correct(visit.fleet, visit.limit, visit["id"], text)
    old = found.trail.memory
    return Proposal(
        title="Correct the memory",
        effects=[
            Statement(f"{old.agent} will believe this:", text),
            Statement("This is replaced, and stays in its history:", old.content),
            *(
                Statement("This schema rests on the old words, and stays:", s.content)
                for s in found.trail.supports
            ),
        ],
        run=lambda _: _of_edits(memory.correct(visit.fleet, found, text)),
        subject=f"{old.id} of {old.agent}",
        hosts=[found.host],
        back=url("memories", agent=old.agent),
    )


def forget(visit: Visit, _: Listener) -> Proposal:
    (found,) = memory.plan_forget(visit.fleet, visit.limit, [visit["id"]])
    trail = found.trail
    staying = (schema for schema in trail.supports if schema not in trail.falls_with)
    return Proposal(
        title="Forget for good",
        effects=[
            Statement(
                f"{trail.memory.agent} forgets this, and no restore brings it back:", trail.memory.content
            ),
            *(Statement("This goes with it:", other.content) for other in trail.falls_with),
            *(Statement("This schema has other evidence, and stays:", schema.content) for schema in staying),
            Statement(
                "Its words stay in older snapshots and in Hermes's sessions. To be rid of those, erase the text."
            ),
        ],
        run=lambda _: _of_edits(memory.forget(visit.fleet, [found])),
        subject=f"{trail.memory.id} of {trail.memory.agent}",
        hosts=[found.host],
        back=url("memories", agent=trail.memory.agent),
        is_final=True,
        purges=True,
    )


def erase_text(visit: Visit, listener: Listener) -> Proposal:
    """No page shows the text again."""
    planned = erase.plan(visit.fleet, [], _typed(visit), listener)
    effects = [
        Statement(f"{p.host}: {p.place}: found {counted(p.found, 'time')}; {p.fate}.") for p in planned.places
    ]
    effects = effects or [Statement("The text is in no file that was searched.")]

    def run(listener: Listener) -> Result:
        done = erase.run(visit.fleet, planned, listener)
        left = [
            Statement(f"{p.host}: {p.place}: it is left in {', '.join(p.files)}.")
            for p in done.places
            if p.left
        ]
        verdict = left or [Statement("Erased. A second search finds it in no file that was searched.")]
        return Result(not (left or done.errors), [*verdict, *_errors(done.errors), _beyond_reach(done)])

    return Proposal(
        title="Erase the text",
        effects=[*effects, *_errors(planned.errors), _beyond_reach(planned)],
        run=run if planned.has_work else None,
        subject="a text",
        hosts=list(dict.fromkeys(place.host for place in planned.places)),
        back=url("memories"),
        is_final=True,
        purges=True,
    )


def _beyond_reach(erasure: erase.Erasure) -> Statement:
    return Statement("Beyond fleetmem's reach:", "\n".join(erasure.beyond_reach))


def _typed(visit: Visit) -> str:
    return visit["text"].replace("\r\n", "\n")  # as a browser sends every line end


def _errors(errors: Mapping[str, FleetmemError]) -> list[Statement]:
    return [Statement(f"{host}: {error}") for host, error in errors.items()]


def _of_edits(result: memory.Edits) -> Result:
    """A write that is queued is as safe as any other, so only a parked one is a failure."""
    edits, errors = result
    statements = [statement for host, edit in edits for statement in _of_edit(host, edit)]
    is_parked = any(edit.state is WriteState.PARKED for _, edit in edits)
    return Result(not (errors or is_parked), [*statements, *_errors(errors)])


def _of_edit(host: str, edit: Edited) -> Iterator[Statement]:
    for made in edit.made:
        yield Statement(f"{edit.agent} now remembers this.", made.content, url("memories", host, made.id))
    if edit.state is WriteState.NOTHING_TO_STORE:
        yield Statement("That memory was gone already.")
    elif edit.state is not WriteState.STORED:
        state = "parked" if edit.state is WriteState.PARKED else "queued, and not done yet"
        reason = f": {edit.reason}" if edit.reason else "."
        yield Statement(
            f"The change for {edit.agent} is {state}{reason}", link=url("writes", host, edit.write)
        )
    elif not edit.made:
        yield Statement(f"{edit.agent} has forgotten it.")
