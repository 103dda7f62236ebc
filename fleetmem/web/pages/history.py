"""Windows, rollouts and the console's actions, newest first."""

from datetime import date

from fleetmem.daemon.observe.spending import day_of
from fleetmem.errors import BadInputError
from fleetmem.operations import history
from fleetmem.web.visit import Page, Visit

_PAGE = 50


def listing(visit: Visit) -> Page:
    past = history.recorded(visit.state_folder, 0, visit["host"] or None)
    entries: list[tuple[float, str, object]] = [(pair[1].started, "window", pair) for pair in past.windows]
    entries += [(rollout.started, "rollout", rollout) for rollout in past.rollouts]
    entries += [(action.started, "action", action) for action in past.actions]
    if visit["day"]:
        day = _day(visit["day"])
        entries = [entry for entry in entries if day_of(entry[0], visit.fleet_view.zone) == day]
    entries.sort(key=lambda entry: -entry[0])
    return Page("history", visit.paged(entries, _PAGE))


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise BadInputError("day must be a date such as 2026-03-01.") from None
