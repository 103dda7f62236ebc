"""Which snapshots to keep."""

from collections.abc import Callable, Hashable, Sequence
from datetime import datetime

from fleetmem.protocol.windows import Retention, Snapshot


def to_keep(snapshots: Sequence[Snapshot], keep: Retention) -> list[Snapshot]:
    """The newest of each of the last days and weeks that have one, newest first.

    The newest `daily` are kept as well, so that a second snapshot on a bad day does not push out the first.
    """
    newest_first = sorted(snapshots, key=lambda snapshot: snapshot.taken_at, reverse=True)

    def newest_of_each(period: Callable[[datetime], Hashable], count: int) -> list[Snapshot]:
        firsts: dict[Hashable, Snapshot] = {}
        for snapshot in newest_first:
            firsts.setdefault(period(datetime.fromtimestamp(snapshot.taken_at).astimezone()), snapshot)
        return list(firsts.values())[:count]

    kept = (
        newest_first[: max(keep.daily, 1)]
        + newest_of_each(datetime.date, keep.daily)
        + newest_of_each(lambda time: time.isocalendar()[:2], keep.weekly)
    )
    return [snapshot for snapshot in newest_first if snapshot in kept]
