"""Are writes getting through, are digests running, and is there room for both?"""

from fleetmem.checks.journal import NEVER_LOST, loss_in_words, misaddressed
from fleetmem.checks.subject import Subject, mebibytes
from fleetmem.checks.verdict import Check
from fleetmem.protocol.spec import Mode
from fleetmem.protocol.windows import SPARE_SPACE
from fleetmem.wording import counted

_SLOW_QUEUE = 1800.0
_SLOW_ERASURE = 60.0
_STALE_DIGEST = 8 * 86400.0  # past even a weekly schedule; `run` judges by the real one
_COMFORTABLE_DISK = 512 * 2**20


def check_journal(subject: Subject) -> Check:
    journal, verdicts = subject.report.journal, subject.verdicts("journal", "every write delivered")
    actual, writes = (
        f"{journal.queued} queued, {journal.parked} parked",
        f"fleetmem writes list --limit {subject.wanted.name}",
    )
    fullness = f"{mebibytes(journal.size)} of {mebibytes(journal.size_limit)}"
    make_room = f"Free disk space, or let old text be pruned: fleetmem backup --limit {subject.wanted.name}"
    if journal.refusing:
        return verdicts.failed("refusing writes", journal.refusing, make_room)
    if journal.losses or journal.set_aside:
        return _lost_journal(subject)
    if journal.parked:
        strays = f"no agent has the namespace of {misaddressed(journal)}"
        return verdicts.failed(actual, strays if journal.parked_undeclared else "the journal", writes)
    if journal.erasing_since and subject.report.at - journal.erasing_since > _SLOW_ERASURE:
        evidence = f"its write-ahead log could not be emptied {subject.age(journal.erasing_since)}, nor since"
        fix = "Close the program that is reading journal.db. The node then erases the text by itself."
        return verdicts.warned("erased text is still on disk", evidence, fix)
    if journal.oldest_queued_at and subject.report.at - journal.oldest_queued_at > _SLOW_QUEUE:
        return verdicts.warned(actual, f"the oldest came {subject.age(journal.oldest_queued_at)}", writes)
    if journal.size > 0.8 * journal.size_limit:
        return verdicts.warned("nearly full", fullness, make_room)
    evidence = f"the journal, at {fullness}"
    if refused := journal.refusals:
        evidence += (
            f"; it turned {counted(refused.count, 'write')} away, the last {subject.age(refused.last_at)}"
        )
    return verdicts.passed(actual, evidence)


def _lost_journal(subject: Subject) -> Check:
    journal, host = subject.report.journal, subject.wanted.name
    verdicts = subject.verdicts("journal", NEVER_LOST)
    fix = f"fleetmem backup --limit {host}, then fleetmem writes acknowledge {host}"
    if not journal.losses:  # the node that set it aside kept no record
        evidence = f"{', '.join(journal.set_aside)}; its undelivered writes may be lost"
        return verdicts.failed("a damaged journal was set aside", evidence, f"{fix}, or move that file away")
    missing = [loss.missing for loss in journal.losses]
    if all(count == 0 for count in missing):
        actual = "a damaged or missing journal, and no undelivered write lost"
    else:
        count = (
            "undelivered writes"
            if None in missing
            else counted(sum(filter(None, missing)), "undelivered write")
        )
        actual = f"{count} may be lost"
        fix = f"fleetmem writes replay AGENT sends lost turns again from Hermes. Then {fix}"
    return verdicts.failed(actual, " ".join(map(loss_in_words, journal.losses)), fix)


def check_digest(subject: Subject) -> Check:
    report, last = subject.report, subject.report.last_digest
    verdicts, fix = (
        subject.verdicts("digest", "the last one ended well"),
        f"fleetmem digest --limit {subject.wanted.name}",
    )
    if last and not last.ok:
        return verdicts.failed(f"{last.outcome}, {subject.age(last.started)}", last.reason or "", fix)
    if report.spec.sidecar.mode is not Mode.ULTRA:
        return verdicts.passed("none needed", f"mode {report.spec.sidecar.mode} has no digest")
    actual = f"{last.outcome}, {subject.age(last.started)}" if last else "none yet"
    evidence = f"the node's windows since its first apply, {subject.age(report.installed_at)}"
    if report.at - (report.last_good_digest_at or report.installed_at) > _STALE_DIGEST:
        return verdicts.warned(actual, evidence, f"Keep `fleetmem run` running, or: {fix}")
    return verdicts.passed(actual, evidence)


def check_disk(subject: Subject) -> Check:
    disk, verdicts = subject.report.disk, subject.verdicts("disk", "room for a snapshot and a restore")
    actual, evidence = f"{mebibytes(disk.free)} free", f"the bank takes {mebibytes(disk.bank_size)}"
    fix = "Free some space, or keep fewer snapshots (policies/backup.yaml)."
    if disk.free < disk.bank_size + SPARE_SPACE:
        return verdicts.failed(actual, evidence, fix)
    if disk.free < 2 * disk.bank_size + _COMFORTABLE_DISK:
        return verdicts.warned(actual, evidence, fix)
    return verdicts.passed(actual, evidence)
