from datetime import datetime, timedelta

from fleetmem.protocol.windows import Retention, Snapshot
from fleetmem.snapshots.retention import to_keep

WEDNESDAY = datetime(2027, 6, 16, 15).astimezone()


def kept(hours_ago, **keep):
    snapshots = [
        Snapshot.model_construct(id=h, taken_at=(WEDNESDAY - timedelta(hours=h)).timestamp())
        for h in hours_ago
    ]
    return [snapshot.id for snapshot in to_keep(snapshots, Retention(**keep))]


def test_the_last_days_and_weeks_each_keep_their_newest():
    assert kept(range(0, 24 * 30, 24), daily=2, weekly=3) == [0, 24, 24 * 3, 24 * 10]


def test_many_snapshots_on_one_day_do_not_push_out_the_days_before():
    assert kept([0, 1, 2, 3, 24, 25], daily=2, weekly=0) == [0, 1, 24]


def test_the_newest_is_kept_whatever_the_policy_and_however_old():
    assert kept([9000, 9999], daily=0, weekly=0) == [9000]
