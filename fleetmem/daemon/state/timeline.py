"""The last month of each host: its samples and its windows."""

from collections.abc import Iterable

from fleetmem.daemon.observe.samples import HOUR, HOURLY_TOTALS, KEPT, Bucket, Measure, Samples
from fleetmem.daemon.state.store import Store
from fleetmem.protocol.windows import WindowRecord

_PUT = "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
_ADD = (
    "readings = readings + excluded.readings, total = total + excluded.total, peak = max(peak, excluded.peak)"
)
_REPLACE = "total = excluded.total WHERE excluded.total > total"  # a node that lost its journal reports less
_SERIES = """
SELECT measure, (at - ?1) / ?2 AS place, sum(readings), sum(total), max(peak) FROM samples
WHERE step = ?3 AND at >= ?1 AND host = ?4 AND agent = ?5 GROUP BY measure, place
"""

Series = dict[Measure, dict[int, Bucket]]  # each bucket by its place in the row


class Timeline:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, host: str, samples: Samples, windows: Iterable[WindowRecord]) -> None:
        for (step, at, agent, measure), bucket in samples.items():
            merge = _REPLACE if measure in HOURLY_TOTALS else _ADD
            self._store.run(_PUT + merge, step, at, host, agent, measure, *bucket)
        for window in windows:
            values = (window.started, host, window.id, window.model_dump_json())
            self._store.run("INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?)", *values)

    def prune(self, now: float) -> None:
        for step, kept in KEPT.items():
            self._store.run("DELETE FROM samples WHERE step = ? AND at < ?", step, now - kept)
        self._store.run("DELETE FROM windows WHERE started < ?", now - KEPT[HOUR])

    def series(self, host: str, agent: str, start: int, width: int) -> Series:
        """In buckets of `width` seconds from `start` on, which are both whole steps."""
        found: Series = {measure: {} for measure in Measure}
        step = max(step for step in KEPT if step <= width)
        for measure, place, *bucket in self._store.run(_SERIES, start, width, step, host, agent):
            found.get(measure, {})[place] = Bucket(*bucket)
        return found

    def windows(self, since: float, host: str | None = None) -> list[tuple[str, WindowRecord]]:
        """Newest first, each after its host."""
        query = "SELECT host, record FROM windows WHERE started >= ? AND host = coalesce(?, host) ORDER BY started DESC"
        return [
            (name, WindowRecord.model_validate_json(record))
            for name, record in self._store.run(query, since, host)
        ]
