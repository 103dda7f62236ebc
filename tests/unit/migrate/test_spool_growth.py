from contextlib import closing

from fleetmem.migrate.selection import Filter
from fleetmem.migrate.sources.rows import Row
from fleetmem.migrate.spool import Spool
from fleetmem.protocol.imports import BankRow


def steps_for(count):
    """SQLite's own count of its work, in hundreds, which no load can change."""
    steps = []
    rows = [
        Row(
            place=str(n), content=f"Shelf{n // 2} is full.", id=str(n), replaces=None if n % 9 else str(n - 1)
        )
        for n in range(count)
    ]
    held = [
        BankRow(id=row.id, content=row.content, at=1.0, layer="l2_fact", current=True) for row in rows[::3]
    ]
    with closing(Spool()) as spool:
        spool._db.set_progress_handler(lambda: steps.append(1), 100)
        spool.add(((row, 1.0) for row in rows), Filter(), 2.0)
        spool.sift()
        for keys in spool.key_pages():
            spool.see_fates(keys, {})
        spool.see_bank(held)
        spool.drop_known(again=False)
        spool.settle()
        assert spool.dropped().keys() == {"superseded", "duplicate", "already_stored"}
    return len(steps)


def test_the_work_of_sifting_grows_in_step_with_the_source():
    assert steps_for(800) < 4.4 * steps_for(200)
