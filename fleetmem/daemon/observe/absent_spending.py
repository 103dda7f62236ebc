"""What is known of the spending of hosts that cannot be asked: those that are away, stopped or retired."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from fleetmem.controller.state.placements import Placements
from fleetmem.daemon.observe.spending import DAYS_KEPT, Spent, day_of, start_of_days
from fleetmem.daemon.state.state import State
from fleetmem.inventory.model import Host, Inventory


@dataclass(frozen=True)
class Absent:
    at: float | None = None  # when the controller last saw it, if that was in the days asked for
    days: Mapping[date, Spent] = field(default_factory=dict)
    is_whole: bool = False


def absent_hosts(
    inventory: Inventory,
    selected: Sequence[Host] | None,
    answered: Collection[str],
    state_folder: Path,
    since: float,
) -> dict[str, Absent]:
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
            absent[name] = Absent()
        elif record.at >= since:
            days = {day: spent for day, spent in record.days.items() if day >= day_of(since, zone)}
            reaches_back = since >= start_of_days(DAYS_KEPT, record.at, zone)
            absent[name] = Absent(record.at, days, is_retired and reaches_back)
        elif not is_retired or last_pass is None or last_pass.at < since:
            absent[name] = Absent()
    return absent
