"""The words for what a journal has lost, turned away or cannot deliver."""

from datetime import UTC, datetime

from fleetmem.protocol.journal import JournalLoss
from fleetmem.protocol.report import JournalFacts
from fleetmem.protocol.spec import namespace_name
from fleetmem.wording import counted

PARKED = "parked in the journal"
NEVER_LOST = "a journal that was never lost or damaged"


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
