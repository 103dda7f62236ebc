"""The overview, and the pages of a host and of an agent. They ask no host."""

from typing import Any

from fleetmem.daemon.observe.host_state import memories_by_agent
from fleetmem.daemon.observe.samples import HOUR, WHOLE_HOST
from fleetmem.daemon.observe.spending import DAYS_SHOWN, start_of_days
from fleetmem.daemon.view import HostView
from fleetmem.errors import FleetmemError
from fleetmem.operations import history
from fleetmem.web import health, plots, week
from fleetmem.web.visit import NotFoundError, Page, Visit


def overview(visit: Visit) -> Page:
    fleet_view, now = visit.fleet_view, visit.now
    concerns = health.concerns(fleet_view, visit.console.unbound)
    try:
        windows = history.recorded(
            visit.state_folder, start_of_days(DAYS_SHOWN, now, fleet_view.zone)
        ).windows
    except FleetmemError as error:  # this page must still tell of a controller that fails for the same reason
        windows = []
        concerns.append(health.Concern(health.Tone.FAIL, str(error)))
    days = {
        view.name: week.days_of(
            [window for name, window in windows if name == view.name], now, fleet_view.zone
        )
        for view in fleet_view.hosts
    }
    values = {
        "headline": health.headline(fleet_view, concerns, now),
        "concerns": concerns,
        "days": days,
        "spending": week.spending(fleet_view, now),
        "memories": {view.name: _memories(view) for view in fleet_view.hosts},
    }
    return Page("overview", values)


def host(visit: Visit) -> Page:
    if (name := visit["host"]) not in visit.inventory.hosts:
        raise NotFoundError(f'The inventory has no host "{name}".')
    return Page("host", _with_plots(visit, name, WHOLE_HOST))


def agent(visit: Visit) -> Page:
    if (found := visit.inventory.agents.get(visit["agent"])) is None:
        raise NotFoundError(
            f'The inventory has no agent "{visit["agent"]}". Its memories may still be under Memory.'
        )
    return Page("agent", _with_plots(visit, found.host, found.name) | {"agent": found})


def _memories(view: HostView | None) -> dict[str, int] | None:
    return memories_by_agent(view.report) if view and view.report else None


def _with_plots(visit: Visit, name: str, agent_name: str) -> dict[str, Any]:
    view = next((view for view in visit.fleet_view.hosts if view.name == name), None)
    is_new = view and view.report and view.report.at - view.report.installed_at < HOUR
    shown = visit.choice("range", plots.RANGES, "1h" if is_new else "24h")
    fine, hourly = (
        (grid, history.series(visit.state_folder, name, agent_name, grid.start, grid.width))
        for grid in (plots.Grid.of(shown, visit.now), plots.Grid.of(shown, visit.now, HOUR))
    )
    return {
        "name": name,
        "view": view,
        "memories": _memories(view),
        "alerts": [
            alert
            for alert in visit.fleet_view.alerts
            if name in alert.finding.hosts and (not agent_name or alert.finding.agent in (None, agent_name))
        ],
        "shown": shown,
        "ranges": plots.RANGES.values(),
        "plots": list(plots.plots(view, fine, hourly, visit.inventory.console.currency)),
        "marks": plots.marks(history.recorded(visit.state_folder, hourly[0].start, name)),
        "zone": getattr(visit.fleet_view.zone, "key", ""),
    }
