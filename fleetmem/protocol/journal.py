"""What a node says of a journal that was lost, damaged or full."""

from fleetmem.protocol.wire import Wire


class JournalLoss(Wire):
    """It is reported until the operator acknowledges it."""

    format: int = 1
    found_at: float
    cause: str  # completes "the journal ..."
    saved: int  # the undelivered writes that the journal holds again
    missing: int | None  # the most that are gone of the undelivered writes; None if nothing tells
    whole: bool = False  # every record was saved, those of delivered writes too
    last_write_at: float | None = None
    kept_as: str | None = None  # what was left of the file


class Refusals(Wire):
    """The writes that the gate has turned away since the node started."""

    count: int
    last_at: float
