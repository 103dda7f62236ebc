from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetmem.inventory.digest_schedule import Schedule

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = 3600


def at(text, zone=BERLIN):
    return datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()


def runs(schedule, start, hours, step=600):
    """The local times at which a controller that looks every `step` seconds starts a digest."""
    served, started = start, []
    for now in range(int(start), int(start + hours * HOUR), step):
        if schedule.owed(served, now, leeway=step) is not None:
            served = now
            started.append(datetime.fromtimestamp(now, schedule.zone))
    return started


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-26 12:00", ["27 02:30", "28 03:00", "29 02:30"]),
        ("30 2 * * *", "2027-10-29 12:00", ["30 02:30", "31 02:30", "01 02:30"]),
        ("30 0 * * *", "2027-03-27 12:00", ["28 00:30", "29 00:30", "30 00:30"]),
    ],
)
def test_there_is_one_digest_each_night_across_a_clock_change(cron, start, expected):
    assert [f"{run:%d %H:%M}" for run in runs(Schedule(cron, BERLIN, 3 * HOUR), at(start), 72)] == expected


def test_a_window_that_starts_in_the_repeated_hour_is_not_followed_by_another():
    second_0210 = at("2027-10-31 02:10") + HOUR
    assert Schedule("30 2 * * *", BERLIN, 3 * HOUR).slot_after(second_0210) == at("2027-11-01 02:30")


@pytest.mark.parametrize("weekday", ["0", "7", "sun"])
def test_weekday_zero_is_sunday(weekday):
    assert Schedule(f"0 3 * * {weekday}", BERLIN, 0).slot_after(at("2027-01-04 12:00")) == at(
        "2027-01-10 03:00"
    )


def test_a_day_of_the_month_and_a_weekday_mean_either():
    assert Schedule("0 3 6 * 0", BERLIN, 0).slot_after(at("2027-01-04 12:00")) == at("2027-01-06 03:00")


def test_a_missed_round_is_caught_up_once_and_only_in_time():
    schedule, served = Schedule("0 3 * * *", BERLIN, 3 * HOUR), at("2027-01-01 03:00")
    assert schedule.owed(served, at("2027-01-05 05:59"), 60) == at("2027-01-05 03:00")
    assert schedule.owed(at("2027-01-05 05:59"), at("2027-01-05 06:00"), 60) is None
    assert schedule.owed(served, at("2027-01-05 06:01"), 60) is None


def test_with_no_catch_up_a_round_still_starts_on_time():
    schedule, served = Schedule("0 3 * * *", BERLIN, 0), at("2027-01-01 03:00")
    assert schedule.owed(served, at("2027-01-02 03:00:40"), 60) is not None
    assert schedule.owed(served, at("2027-01-02 03:02"), 60) is None


def test_a_clock_set_back_repeats_nothing_and_one_that_was_years_ahead_stops_nothing():
    schedule = Schedule("0 3 * * *", BERLIN, 3 * HOUR)
    assert schedule.owed(at("2027-01-02 04:00"), at("2027-01-02 03:00"), 60) is None
    assert schedule.owed(at("2037-01-01 03:00"), at("2027-01-02 03:00"), 60) is not None


CHANGES = [
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("America/Havana", "2027-03-14"),  # at midnight
    ("America/Havana", "2027-11-07"),
    ("Australia/Lord_Howe", "2027-04-04"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-03"),
]


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.sampled_from(CHANGES), st.integers(0, 4), st.sampled_from([0, 15, 30, 59]), st.sampled_from([0, 3]))
def test_any_night_time_runs_once_a_night_in_any_zone(change, hour, minute, catch_up):
    zone, day = ZoneInfo(change[0]), datetime.fromisoformat(change[1]).date()
    schedule = Schedule(f"{minute} {hour} * * *", zone, catch_up * HOUR)
    started = runs(schedule, at(f"{day - timedelta(days=2)} 12:00", zone), 72, step=900)
    assert [run.date() for run in started] == [day + timedelta(days=n) for n in (-1, 0, 1)]
