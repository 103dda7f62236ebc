import random

import pytest

from fleetmem.alerts.write_times import WriteTimes, expected_times, judged, own_usual, peers_usual, record
from fleetmem.inventory.alert_policy import FastWrites
from fleetmem.protocol.events import Work, WriteFinished

RULE = FastWrites()


def after(times, seconds, work=Work.RECONCILED, key="models", peers=None, rule=RULE):
    for one in seconds:
        write = WriteFinished(agent="ops", work=work, seconds=one, models_key=key)
        times = record(times, write, peers or {}, rule)
    return times


def honest_write(rng):
    seconds = 80 if rng.random() < 0.02 else rng.uniform(13, 30)
    return rng.choice([Work.RECONCILED, Work.RECONCILED, Work.EXTRACTED]), seconds


def healthy_traffic(rng):
    while True:
        yield honest_write(rng)
        match rng.randrange(200):
            case 0 | 1 | 2:  # nothing to extract, or duplicates
                yield from ((Work.NOTHING, rng.uniform(0.3, 4)) for _ in range(rng.randrange(5, 40)))
            case 3:  # an import
                yield from ((Work.UNEXTRACTED, rng.uniform(0.05, 1)) for _ in range(rng.randrange(50, 200)))
            case 4:  # a backlog drains: back to back, and at the quick end since the gateway is warm
                yield from ((Work.RECONCILED, rng.uniform(13, 14)) for _ in range(100))
            case 5:  # the gateway has a slow spell
                yield from ((Work.RECONCILED, 80) for _ in range(10))


def test_ten_thousand_healthy_writes_raise_nothing():
    times, honest = WriteTimes(), 0
    for work, seconds in healthy_traffic(random.Random(1)):
        times = after(times, [seconds], work)
        assert not times.too_fast
        if (honest := honest + (seconds >= 13)) == 10_000:
            break
    assert 13 < own_usual(times, RULE)[Work.RECONCILED] < 30
    assert all(len(known) <= 200 for known in times.baseline.values())


def test_a_tenfold_speed_up_is_caught_within_five_writes():
    for seed in range(100):
        rng, times = random.Random(seed), WriteTimes()
        for speed, count in ((1, rng.randrange(20, 40)), (10, 5)):
            for work, seconds in (honest_write(rng) for _ in range(count)):
                times = after(times, [seconds / speed], work)
        assert times.too_fast, seed


def test_four_fast_writes_are_not_yet_five():
    assert not after(WriteTimes(), [20] * 20 + [2] * 4).too_fast


def test_nothing_is_said_before_enough_writes_are_known():
    assert not after(WriteTimes(), [20] * 10 + [2] * 5).too_fast


def test_fast_writes_never_become_the_baseline():
    times = after(WriteTimes(), [20] * 20 + [2] * 500)
    assert times.too_fast
    assert own_usual(times, RULE)[Work.RECONCILED] == 20


def test_it_resolves_when_writes_are_slow_again_and_not_on_one_straggler():
    times = after(WriteTimes(), [20] * 20 + [2] * 5 + [25])
    assert times.too_fast
    assert after(times, [1] * 10, Work.NOTHING).too_fast
    assert not after(times, [20, 20]).too_fast


def test_each_kind_of_write_is_held_against_its_own():
    times = after(after(WriteTimes(), [60] * 20), [10] * 5, Work.EXTRACTED)
    assert not after(times, [10] * 5, Work.EXTRACTED).too_fast
    assert after(times, [10] * 5).too_fast


def test_a_kind_that_was_never_seen_before_is_still_caught():
    assert after(after(WriteTimes(), [20] * 20), [2] * 5, Work.EXTRACTED).too_fast


def test_other_models_start_a_new_baseline():
    times = after(after(WriteTimes(), [20] * 20), [2] * 30, key="a quicker model")
    assert not times.too_fast
    assert own_usual(times, RULE)[Work.RECONCILED] == 2


@pytest.mark.parametrize("writes", [5, 50])
def test_a_host_that_was_fast_from_its_first_write_is_caught_by_its_peers(writes):
    peers = peers_usual([own_usual(after(WriteTimes(), [20] * 20), RULE), {}])
    times = after(WriteTimes(), [2] * writes)
    assert not times.too_fast
    assert judged(times, expected_times(times, peers, RULE), RULE).too_fast


@pytest.mark.parametrize("baseline", [1, 2, 3, 4, 5])
def test_a_small_baseline_works_whatever_the_mix(baseline):
    rule, times = FastWrites(baseline=baseline, recent=2), WriteTimes()
    for n in range(baseline):
        times = after(times, [20], (Work.EXTRACTED, Work.RECONCILED)[n % 2], rule=rule)
    assert after(times, [1, 1], rule=rule).too_fast
