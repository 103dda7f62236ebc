"""Are digests running, and is there room for their snapshots?"""

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, Drift
from fleetmem.checks.subject import Subject, Verdicts, mebibytes
from fleetmem.checks.verdict import Check
from fleetmem.protocol.disk_space import SpaceNeeded
from fleetmem.protocol.spec import Mode

_STALE_DIGEST = 8 * 86400.0  # longer than even a weekly schedule; `run` judges by the real one


@CheckDefinition("digest", "the last one ended well", alerts=[AlertName.DIGEST_FAILED], drift=Drift.NEVER)
def check_digest(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the last digest failed. It warns when a scheduled round is over and the host had no digest
    in it.
    Fix: Run `digest`."""
    report, last = subject.report, subject.report.last_digest
    fix = f"fleetmem digest --limit {subject.wanted.name}"
    if last and not last.ok:
        return verdicts.failed(f"{last.outcome}, {subject.age(last.started)}", last.reason or "", fix)
    if report.spec.sidecar.mode is not Mode.ULTRA:
        return verdicts.passed("none needed", f"mode {report.spec.sidecar.mode} has no digest")
    actual = f"{last.outcome}, {subject.age(last.started)}" if last else "none yet"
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
