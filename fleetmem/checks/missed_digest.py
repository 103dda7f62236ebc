"""Did the host get its digest in the last scheduled round? Only the controller knows the schedule."""

import math
from collections.abc import Iterable
from dataclasses import replace

from fleetmem.checks.verdict import Check, Status
from fleetmem.inventory.digest_schedule import leeway_of, schedule_of
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Mode
from fleetmem.wording import ago


def with_missed_digest(
    checks: Iterable[Check], report: NodeReport | None, inventory: Inventory, host: Host
) -> list[Check]:
    """A `digest` check that passes becomes a warning once a round has gone by without this host."""
    if report is None or report.window or report.spec.sidecar.mode is not Mode.ULTRA:
        return list(checks)
    last = report.last_digest.started if report.last_digest else None
    slot = schedule_of(inventory, host).slot_after(last or report.installed_at)
    if report.at - slot < _round_length(inventory, host):
        return list(checks)
    return [
        replace(
            check,
            status=Status.WARN,
            actual=f"missed the round of {ago(slot, report.at)}",
            evidence=f"the digest schedule, and the node's last digest: {ago(last, report.at)}",
            fix=f"Keep `fleetmem run` running, or: fleetmem digest --limit {host.name}",
        )
        if check.check == "digest" and check.status is Status.PASS
        else check
        for check in checks
    ]


def _round_length(inventory: Inventory, host: Host) -> float:
    """A round is over when every host could have had its turn, or when none may start any more."""
    policy = inventory.policies.digest
    turns = math.ceil(len(inventory.hosts) / policy.parallel)
    longest = min(turns * policy.timeout.total_seconds(), schedule_of(inventory, host).catch_up)
    return max(longest, leeway_of(inventory))
