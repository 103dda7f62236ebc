"""An action's form, its confirmation, and its progress."""

from functools import partial

from fleetmem.operations import memory
from fleetmem.operations.silence import MUTABLE_ALERTS
from fleetmem.web.actions import memories, upkeep, writes
from fleetmem.web.actions.jobs import Job
from fleetmem.web.visit import NotFoundError, Page, Redirect, Visit, url

PLANS = {
    "add": memories.add,
    "correct": memories.correct,
    "forget": memories.forget,
    "erase": memories.erase_text,
    "retry": writes.retry,
    "drop": writes.drop,
    "digest": upkeep.digest_now,
    "backup": upkeep.back_up,
    "silence": upkeep.add_silence,
    "unsilence": upkeep.end_silence,
    "pause": upkeep.pause_hosts,
    "resume": upkeep.resume_hosts,
}
_WITH_FORM = ("add", "correct", "erase", "silence", "pause")
_QUICK = 1.0  # seconds; what takes longer gets a page of progress


def form(visit: Visit) -> Page:
    if (action := visit["action"]) not in _WITH_FORM:
        raise NotFoundError("The console has no such form.")
    old = memory.show(visit.fleet, visit.limit, visit["id"]).trail.memory if action == "correct" else None
    return Page(f"forms/{action}", {"old": old, "alert_names": MUTABLE_ALERTS, "lengths": upkeep.LENGTHS})


def propose(visit: Visit) -> Redirect:
    if (plan := PLANS.get(visit["action"])) is None:
        raise NotFoundError("The console has no such action.")
    job = visit.console.jobs.propose(visit["action"], partial(plan, visit))
    job.wait(_QUICK)
    return Redirect(url("actions", job.id))


def show(visit: Visit) -> Page:
    return Page("action", {"job": _job(visit).progress, "name": _job(visit).name})


def decide(visit: Visit) -> Redirect:
    job = _job(visit)
    assert visit.session
    if visit["confirm"]:
        visit.console.jobs.run(job, visit.session.by)
        job.wait(_QUICK)
    else:
        visit.console.jobs.cancel(job)
    return Redirect(url("actions", job.id))


def _job(visit: Visit) -> Job:
    if (job := visit.console.jobs.find(visit["id"])) is None:
        raise NotFoundError("This action is no longer kept. If it was confirmed, History says how it went.")
    return job
