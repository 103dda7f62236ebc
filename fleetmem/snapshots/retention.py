"""Which snapshots to keep."""

from collections.abc import Callable, Collection, Hashable, Sequence
from datetime import datetime

from fleetmem.protocol.windows import Retention, Snapshot


def to_keep(snapshots: Sequence[Snapshot], keep: Retention) -> list[Snapshot]:
    """Newest first. Those that hold memories are also counted by themselves, so no other pushes them out."""
    newest_first = _newest_first(snapshots)
    kept = _by_age(newest_first, keep) + _by_age([s for s in newest_first if s.filled], keep)
    return [snapshot for snapshot in newest_first if snapshot in kept]


def copies_to_keep(snapshots: Sequence[Snapshot], keep: Retention) -> list[Snapshot]:
    """A new journal may mean a host that lost everything, so the last full copy from each journal stays too."""
    newest_first = _newest_first(snapshots)
    lasts = {snapshot.journal_id: snapshot for snapshot in reversed(newest_first) if snapshot.filled}
    kept = [*to_keep(snapshots, keep), *lasts.values()]
    return [snapshot for snapshot in newest_first if snapshot in kept]


def to_restore(snapshots: Sequence[Snapshot]) -> Snapshot | None:
    """The newest. An empty one counts only if its journal once had memories, which were then deleted."""
    newest_first = _newest_first(snapshots)
    had_memories = {snapshot.journal_id for snapshot in snapshots if snapshot.filled is not False}
    return next(iter([s for s in newest_first if s.journal_id in had_memories] or newest_first), None)


def _newest_first(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: snapshot.taken_at, reverse=True)


def _by_age(newest_first: list[Snapshot], keep: Retention) -> list[Snapshot]:
    """The newest of each of the last days and weeks that have one.

    The newest `daily` are kept as well, so that a second snapshot on a bad day does not push out the first.
    """

    def newest_of_each(period: Callable[[datetime], Hashable], count: int) -> list[Snapshot]:
        firsts: dict[Hashable, Snapshot] = {}
        for snapshot in newest_first:
            firsts.setdefault(period(datetime.fromtimestamp(snapshot.taken_at).astimezone()), snapshot)
        return list(firsts.values())[:count]

    return (
        newest_first[: max(keep.daily, 1)]
        + newest_of_each(datetime.date, keep.daily)
        + newest_of_each(lambda time: time.isocalendar()[:2], keep.weekly)
    )


def irreplaceable(snapshots: Sequence[Snapshot], doomed: Collection[str]) -> set[str]:
    """Of those that are to go, each that is the last of its journal to hold memories."""
    lasts = {s.journal_id: s.id for s in reversed(_newest_first(snapshots)) if s.filled is not False}
    return set(lasts.values()).intersection(doomed)
