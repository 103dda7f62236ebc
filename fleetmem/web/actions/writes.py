"""Retry or drop a write."""

from fleetmem.operations import writes
from fleetmem.operations.events import Listener
from fleetmem.web.actions.jobs import Proposal, Result, Statement
from fleetmem.web.health import in_words
from fleetmem.web.visit import Visit, url


def retry(visit: Visit, _: Listener) -> Proposal:
    host, story = writes.show(visit.fleet, visit.limit, visit["id"])
    found = writes.WriteOnHost(host, story.write)
    agent, as_new = visit["agent"] or None, bool(visit["as_new"])
    dating = (
        "It is dated now, so it may replace newer facts."
        if as_new
        else "It keeps its time, and replaces no newer fact."
    )
    what = f"This write goes to the back of the queue{f', filed under {agent}' if agent else ''}."
    return Proposal(
        title="Retry the write",
        effects=[Statement(what, story.said or ""), Statement(dating)],
        run=lambda _: _now(writes.retry(visit.fleet, found, agent=agent, as_new=as_new)),
        subject=story.write.id,
        hosts=[host],
        back=url("writes", host, story.write.id),
    )


def drop(visit: Visit, _: Listener) -> Proposal:
    host, story = writes.show(visit.fleet, visit.limit, visit["id"])
    return Proposal(
        title="Drop the write",
        effects=[
            Statement("This write is given up, and no agent will remember it.", story.said or ""),
            Statement("It can be retried for as long as the journal keeps its text."),
        ],
        run=lambda _: _now(writes.drop(visit.fleet, writes.WriteOnHost(host, story.write))),
        subject=story.write.id,
        hosts=[host],
        back=url("writes", host, story.write.id),
    )


def _now(found: writes.WriteOnHost) -> Result:
    link = url("writes", found.host, found.write.id)
    return Result(True, [Statement(f"The write is {in_words(found.write.state)}.", link=link)])
