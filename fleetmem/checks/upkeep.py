"""Are digests running, and is there room for their snapshots?"""

import math
from collections.abc import Iterable
from dataclasses import replace

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, Drift, Subject, mebibytes
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.inventory.digest_schedule import leeway_of, schedule_of
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Mode
from fleetmem.protocol.windows import SpaceNeeded
from fleetmem.wording import ago

_STALE_DIGEST = 8 * 86400.0  # longer than even a weekly schedule; `run` judges by the real one


@CheckDefinition("digest", "the last one ended well", alerts=[AlertName.DIGEST_FAILED], drift=Drift.NEVER)
def check_digest(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the last digest failed. It warns when a scheduled round is over and the host had no digest
    in it.
    Fix: Run `digest`."""
    report, last = subject.report, subject.report.last_digest
    fix = f"fleetmem digest --limit {subject.host}"
    if last and not last.ok:
        return verdicts.failed(f"{last.outcome}, {subject.age(last.started)}", last.reason or "", fix)
    if report.spec.sidecar.mode is not Mode.ULTRA:
        return verdicts.passed("none needed", f"mode {report.spec.sidecar.mode} has no digest")
    actual = f"{last.outcome}, {subject.age(last.started)}" if last else "none yet"
    if last and (left := sum(agent.left for agent in last.agents)):
        actual += f"; {left:,} facts are left for later digests"
    evidence = f"the node's windows since its first apply, {subject.age(report.installed_at)}"
    if report.at - (report.last_good_digest_at or report.installed_at) > _STALE_DIGEST:
        return verdicts.warned(actual, evidence, f"Keep `fleetmem run` running, or: {fix}")
    return verdicts.passed(actual, evidence)


@CheckDefinition("disk", "room for a snapshot and a restore", alerts=[AlertName.DISK_LOW])
def check_disk(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when no snapshot would fit, which takes the bank's size plus 64 MiB. It warns below twice the
    bank's size plus 512 MiB.
    Fix: Free some space, or keep fewer snapshots."""
    disk, needed = subject.report.disk, SpaceNeeded(subject.report.disk.bank_size)
    actual, evidence = f"{mebibytes(disk.free)} free", f"the bank takes {mebibytes(disk.bank_size)}"
    fix = "Free some space, or keep fewer snapshots (policies/backup.yaml)."
    if disk.free < needed.to_copy:
        return verdicts.failed(actual, evidence, fix)
    if disk.free < needed.to_pass_check:
        return verdicts.warned(actual, evidence, fix)
    return verdicts.passed(actual, evidence)


def with_missed_digest(
    checks: Iterable[Check], report: NodeReport | None, inventory: Inventory, host: Host
) -> list[Check]:
    """A `digest` check that passes becomes a warning once a round has gone by without this host.

    Only the controller knows the schedule.
    """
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
        if check.check == check_digest.name and check.status is Status.PASS
        else check
        for check in checks
    ]


def _round_length(inventory: Inventory, host: Host) -> float:
    """A round is over when every host could have had its turn, or when none may start any more."""
    policy = inventory.policies.digest
    turns = math.ceil(len(inventory.hosts) / policy.parallel)
    longest = min(turns * policy.timeout.total_seconds(), schedule_of(inventory, host).catch_up)
    return max(longest, leeway_of(inventory))
