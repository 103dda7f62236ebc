"""Are writes getting through? And the words for what a journal has lost or cannot deliver."""

from datetime import UTC, datetime

from fleetmem.checks.alert_names import AlertName
from fleetmem.checks.definition import CheckDefinition, Subject, mebibytes
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.protocol.report import JournalFacts, NodeReport
from fleetmem.protocol.spec import namespace_name
from fleetmem.protocol.writes import JournalLoss
from fleetmem.wording import counted

PARKED = "parked in the journal"
NEVER_LOST = "a journal that was never lost or damaged"
_SLOW_QUEUE = 1800.0
_SLOW_ERASURE = 60.0


def writes_are_held_up(report: NodeReport) -> bool:
    """A write that waits may fail a check whenever its turn comes."""
    return bool(report.journal.parked or report.meter.outage or report.moving)


@CheckDefinition(
    "journal",
    "every write delivered",
    alerts=[AlertName.WRITE_PARKED, AlertName.WRITES_BACKLOG],
    drifts_anyway=lambda report: report.journal.set_aside or report.journal.losses,
    unsteady=writes_are_held_up,
)
def check_journal(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the journal was [lost or damaged](journal.md), a write is parked, or the gate refuses
    writes. It warns when a write has waited 30 minutes, when the journal is 80% full, and when another
    program's read keeps erased text on disk.
    Fix: Read `writes list`. After a loss, run `writes acknowledge`."""
    journal = subject.report.journal
    actual = f"{journal.queued} queued, {journal.parked} parked"
    writes = f"fleetmem writes list --limit {subject.host}"
    fullness = f"{mebibytes(journal.size)} of {mebibytes(journal.size_limit)}"
    make_room = f"Free disk space, or let old text be pruned: fleetmem backup --limit {subject.host}"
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
    journal, host = subject.report.journal, subject.host
    verdicts = check_journal.about(host, NEVER_LOST)
    fix = f"fleetmem backup --limit {host}, then fleetmem writes acknowledge {host}"
    if not journal.losses:  # the node that set it aside kept no record
        evidence = f"{', '.join(journal.set_aside)}; its undelivered writes may be lost"
        return verdicts.failed("a damaged journal was set aside", evidence, f"{fix}, or move that file away")
    missing = [loss.missing for loss in journal.losses]
    if all(count == 0 for count in missing):
        actual = "a damaged or missing journal, and no undelivered write lost"
    else:
        known = counted(sum(filter(None, missing)), "undelivered write")
        actual = "undelivered writes may be lost" if None in missing else f"{known} may be lost"
        fix = f"fleetmem writes replay AGENT sends lost turns again from Hermes. Then {fix}"
    return verdicts.failed(actual, " ".join(map(loss_in_words, journal.losses)), fix)


def misaddressed(journal: JournalFacts) -> str:
    named = [
        f"write {write.id} for {namespace_name(write.user_id or '?', write.agent_id or '?')}"
        for write in journal.misaddressed
    ]
    rest = journal.parked_undeclared - len(named)
    if not named:
        return counted(rest, "write")
    return ", ".join(named) + (f", and {rest} more" if rest else "")


def loss_in_words(loss: JournalLoss) -> str:
    saved = counted(loss.saved, "undelivered write")
    if loss.whole:
        outcome = f"All of it was saved, with {saved}, and nothing is lost."
    else:
        gone = "an unknown number" if loss.missing is None else loss.missing or "none"
        outcome = f"It saved {saved}, and {gone} may be lost."
        if loss.last_write_at:
            outcome += f" The last write had come at {_time(loss.last_write_at)}."
        outcome += " A restore from an earlier snapshot may lack the writes since that snapshot."
    kept = f" What was left of it is kept as {loss.kept_as}." if loss.kept_as else ""
    return f"At {_time(loss.found_at)} the node found that the journal {loss.cause}. {outcome}{kept}"


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
