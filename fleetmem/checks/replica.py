"""Could the host be recovered from its replica, if its disk died now?"""

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.definition import CheckDefinition, OwnAlert, Subject, listed
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.protocol.report import ReplicaFacts
from fleetmem.wording import span

_LONGEST_LAG = 60.0
_FIRST_SNAPSHOT_WITHIN = 600.0  # of an `apply`, which takes one
_UPLOAD_WITHIN = 6 * 3600.0
_READ_BACK_LASTS = 2 * 86400.0


@CheckDefinition(
    "replica",
    "level with the host, and read back whole",
    raises=OwnAlert(AlertName.REPLICA_BEHIND, Status.FAIL, Severity.WARNING, "The replica is not safe: {}."),
    optional=True,
    unsteady=lambda report: report.replica,
)
def check_replica(subject: Subject, verdicts: Verdicts) -> list[Check]:
    """It passes only when the [replica](replica.md) is level with the host, and all that `recover` needs was read
    back whole within two days. It fails when the replica cannot be written, lags by a minute, lacks a snapshot, or
    belongs to another machine. It warns while an upload is under way, for a day after damage was mended, and when
    the replica lies on the root's own disk. A host without a replica has no such check.
    Fix: Mend the cause that it names. The node then catches up by itself."""
    if changes := subject.unapplied("replica"):
        return [verdicts.failed("not applied", listed(changes), subject.apply)]
    if subject.wanted.replica is None:
        return []
    facts = subject.report.replica
    return [
        _verdict(subject, verdicts, facts)
        if facts
        else verdicts.unknown("the node does not say", subject.apply)
    ]


def _verdict(subject: Subject, verdicts: Verdicts, facts: ReplicaFacts) -> Check:
    report, host = subject.report, subject.host
    mend = f"Mend that; the node keeps trying. See: fleetmem logs {host}"
    if facts.superseded:
        fix = (
            f"If {host} was recovered elsewhere, stop this machine: fleetmem down --limit {host}. "
            "If two hosts share the name, give this one another `url`."
        )
        return verdicts.failed("another machine has taken it over", facts.problem or "", fix)
    behind = f"{span(facts.lag)} behind"
    if facts.problem:
        return verdicts.failed(behind if facts.lag >= 1 else "it has a fault", facts.problem, mend)
    if facts.lag > _LONGEST_LAG:
        return verdicts.failed(
            behind, "the age of the oldest write that it lacks", "Give it a faster way there."
        )
    if facts.needs_snapshot:
        verdict = (
            verdicts.failed if report.at - report.applied_at > _FIRST_SNAPSHOT_WITHIN else verdicts.warned
        )
        evidence = "the host has none from which its bank could be recovered"
        return verdict("it lacks a snapshot", evidence, f"fleetmem backup --limit {host}")
    if facts.unsent_since or facts.read_back_at is None:
        since = max(report.last_snapshot_at or 0, report.applied_at, report.started_at)
        verdict = verdicts.failed if report.at - since > _UPLOAD_WITHIN else verdicts.warned
        actual = "it lacks the newest snapshot" if facts.unsent_since else "it has not been read back yet"
        return verdict(actual, "the node is at it", f"Wait, or see: fleetmem logs {host}")
    evidence = f"read back whole {subject.age(facts.read_back_at)}"
    if report.at - facts.read_back_at > _READ_BACK_LASTS:
        return verdicts.failed("it has not been read back lately", evidence, mend)
    if facts.mended:
        return verdicts.warned(
            "it was damaged, and was written again", facts.mended, "Check the replica's disk."
        )
    if facts.on_own_disk:
        fix = "Mount the share, or name a folder on another disk."
        return verdicts.warned(
            "it would be lost with the host's disk", "its folder lies on the root's file system", fix
        )
    return verdicts.passed(f"{facts.lag:.1f} s behind", evidence)
