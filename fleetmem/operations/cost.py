"""Add up the tokens that the meters counted, and their cost."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from fleetmem.daemon.observe.absent_spending import Absent, absent_hosts
from fleetmem.daemon.observe.spending import Spent, day_of, start_of_days
from fleetmem.operations.fleet import OpenFleet, ask_nodes
from fleetmem.protocol.requests import GetUsage, UsageRows

COLUMNS = ("day", "host", "agent", "stage")


@dataclass(frozen=True)
class CostReport:
    rows: list[tuple[tuple[str, ...], Spent]]  # a label for each column; empty where it is not known
    total: Spent
    unanswered: dict[str, str]  # why, by host
    recorded: dict[str, float]  # hosts that count as the controller recorded them, and up to when
    without: list[str]  # hosts of which the total lacks some or all


def run(fleet: OpenFleet, limit: Sequence[str], days: int, columns: Sequence[str] = COLUMNS) -> CostReport:
    """`days` includes today."""
    inventory, hosts = fleet.inventory, fleet.inventory.select(limit)
    zone = inventory.policies.digest.zone
    since = start_of_days(days, time.time(), zone)
    replies, unanswered = ask_nodes(inventory, hosts, GetUsage(since=since))
    absent = absent_hosts(inventory, hosts if limit else None, replies, fleet.state_folder, since)
    recorded = {host: known.at for host, known in absent.items() if known.at}
    without = sorted({*unanswered, *(h for h, known in absent.items() if not known.is_whole)})

    sums: dict[tuple[str, ...], Spent] = {}
    for labels, spent in _entries(replies, absent, since, zone):
        key = tuple(labels[COLUMNS.index(column)] for column in columns)
        sums[key] = sums.get(key, Spent()) + spent
    return CostReport(sorted(sums.items()), sum(sums.values(), Spent()), unanswered, recorded, without)


def _entries(
    replies: Mapping[str, UsageRows], absent: Mapping[str, Absent], since: float, zone: tzinfo
) -> Iterator[tuple[tuple[str, str, str, str], Spent]]:
    """Each with its day, host, agent and stage. The controller's own record knows only the first two."""
    for host, reply in replies.items():
        for row in (row for row in reply.rows if row.hour >= since):
            yield (str(day_of(row.hour, zone)), host, row.agent or "", row.stage), Spent.of(row)
    for host, known in absent.items():
        for day, spent in known.days.items():
            yield (str(day), host, "", ""), spent
