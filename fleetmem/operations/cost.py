"""Add up the tokens that the meters counted, and their cost."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from pathlib import Path

from fleetmem.controller.state.placements import Placements
from fleetmem.daemon.observe.spending import DAYS_KEPT, Spent, day_of, start_of_days
from fleetmem.daemon.state.state import State
from fleetmem.inventory.model import Host, Inventory
from fleetmem.operations.fleet import OpenFleet, ask_nodes
from fleetmem.protocol.requests import GetUsage, UsageRows

COLUMNS = ("day", "host", "agent", "stage")


@dataclass(frozen=True)
class AbsentSpending:
    at: float | None = None  # when the controller last saw it, if that was in the days asked for
    days: Mapping[date, Spent] = field(default_factory=dict)
    is_whole: bool = False


@dataclass(frozen=True)
class CostReport:
    rows: list[tuple[tuple[str, ...], Spent]]  # a label for each column; empty where it is not known
    total: Spent
    unanswered: dict[str, str]  # why, by host
    recorded: dict[str, float]  # hosts that count as the controller recorded them, and up to when
    without: list[str]  # hosts of which the total lacks some or all


def run(fleet: OpenFleet, limit: Sequence[str], days: int, columns: Sequence[str]) -> CostReport:
    """`days` includes today."""
    inventory, hosts = fleet.inventory, fleet.inventory.select(limit)
    zone = inventory.policies.digest.zone
    since = start_of_days(days, time.time(), zone)
    replies, unanswered = ask_nodes(fleet, hosts, GetUsage(since=since))
    absent = _absent_hosts(inventory, hosts if limit else None, replies, fleet.state_folder, since)
    recorded = {host: known.at for host, known in absent.items() if known.at}
    without = sorted({*unanswered, *(h for h, known in absent.items() if not known.is_whole)})

    sums: dict[tuple[str, ...], Spent] = {}
    for labels, spent in _entries(replies, absent, since, zone):
        key = tuple(labels[COLUMNS.index(column)] for column in columns)
        sums[key] = sums.get(key, Spent()) + spent
    return CostReport(sorted(sums.items()), sum(sums.values(), Spent()), unanswered, recorded, without)


def _absent_hosts(
    inventory: Inventory,
    selected: Sequence[Host] | None,
    answered: Collection[str],
    state_folder: Path,
    since: float,
) -> dict[str, AbsentSpending]:
    """Those that were once applied and have not answered. Retired ones count only when none is `selected`."""
    with State(state_folder, create=False) as state:
        records, last_pass = state.spending.all(), state.last_pass.get()
    places = {name: (placed.ssh, placed.root) for name, placed in Placements(state_folder).read().items()}
    places |= {name: record.place for name, record in records.items()}
    # A renamed host has answered under its new name.
    counted = {(inventory.hosts[name].ssh, inventory.hosts[name].root) for name in answered}
    names = places.keys() if selected is None else places.keys() & {host.name for host in selected}
    zone, absent = inventory.policies.digest.zone, {}
    for name in sorted(name for name in names if name not in answered and places[name] not in counted):
        is_retired = name not in inventory.hosts
        if (record := records.get(name)) is None:
            absent[name] = AbsentSpending()
        elif record.at >= since:
            days = {day: spent for day, spent in record.days.items() if day >= day_of(since, zone)}
            reaches_back = since >= start_of_days(DAYS_KEPT, record.at, zone)
            absent[name] = AbsentSpending(record.at, days, is_retired and reaches_back)
        elif not is_retired or last_pass is None or last_pass.at < since:
            absent[name] = AbsentSpending()
    return absent


def _entries(
    replies: Mapping[str, UsageRows], absent: Mapping[str, AbsentSpending], since: float, zone: tzinfo
) -> Iterator[tuple[tuple[str, str, str, str], Spent]]:
    """Each with its day, host, agent and stage. The controller's own record knows only the first two."""
    for host, reply in replies.items():
        for row in (row for row in reply.rows if row.hour >= since):
            yield (str(day_of(row.hour, zone)), host, row.agent or "", row.stage), Spent.of(row)
    for host, known in absent.items():
        for day, spent in known.days.items():
            yield (str(day), host, "", ""), spent
