from datetime import timedelta

import pytest

from fleetmem.inventory.document import read_document
from fleetmem.inventory.policies import Policies, policy_models
from fleetmem.inventory.times import format_duration, parse_duration
from tests.support.installed import ROOT


def test_the_example_files_state_every_default(files):
    examples = {name: ROOT / "policies" / f"{name}.yaml" for name in policy_models()}
    assert files.load().policies == Policies()
    stated = files.load(**{name: file.read_text() for name, file in examples.items()}).policies
    assert stated.model_dump() == Policies().model_dump()
    for name, model in policy_models().items():
        assert set(read_document(examples[name]).data) == set(model.model_fields)


def test_a_policy_overrides_the_defaults_key_by_key(files):
    policies = files.load(backup="keep: {daily: 3}", digest="timeout: 1h30m", alerts="# none yet").policies
    assert (policies.backup.keep.daily, policies.backup.keep.weekly) == (3, 2)
    assert (policies.digest.timeout, policies.digest.schedule) == (timedelta(minutes=90), "0 3 * * *")


@pytest.mark.parametrize(
    ("typed", "cron"),
    [
        ("3:00", "0 3 * * *"),
        ("'23:05'", "5 23 * * *"),
        ("0  3 * * 0", "0 3 * * 0"),
        ("'@daily'", "0 0 * * *"),
    ],
)
def test_a_schedule_becomes_five_cron_fields(files, typed, cron):
    assert files.load(digest=f"schedule: {typed}").policies.digest.schedule == cron


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("schedule: */5 * * * *", "Put the value in quotes"),
        ("schedule: 0 3 31 2 *", "can never fire"),
        ("schedule: 0 25 * * *", "bad hour"),
        ("schedule: 0 0 3 * * *", "is not a schedule"),
        ("schedule: 24:00", "is not a schedule"),
        ("schedule: 180", "is not a schedule"),
        ("shedule: 3:00", "Did you mean schedule?"),
        ("timezone: Europe/Berln", "Did you mean Europe/Berlin?"),
        ("timezone:", "has no value"),
        ("timeout: 30", "is not a length of time"),
        ("timeout: 0s", "cannot be zero"),
    ],
)
def test_a_bad_policy_is_named_with_its_file_and_line(files, line, expected):
    problem = files.problem(digest=f"parallel: 2\n{line}\n")
    assert problem.startswith("policies/digest.yaml:2: ")
    assert expected in problem


def test_an_override_must_name_a_host_or_a_group(files):
    overrides = "overrides:\n  bots: {schedule: '4:00'}\n  atls: {schedule: '5:00'}\n"
    assert files.problem("  b: {groups: [bots]}", digest=overrides) == (
        "policies/digest.yaml:3: overrides.atls: no host or group has this name. Did you mean atlas?"
    )


def test_a_misnamed_policy_file_is_not_ignored(files):
    assert "Did you mean alerts.yaml?" in files.problem(alert="interval: 5s")


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("30m", 1800), ("1h30m", 5400), ("2d", 172800), ("500ms", 0.5)]
)
def test_durations_are_read_and_written_alike(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(timedelta(seconds=seconds)) == text


@pytest.mark.parametrize("text", ["", "30", "-5m", "1M", "1h30", "m", "999999999w"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"length of time|hundred years"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("timeout: 1 Hour 30 minutes", "timeout: 1h30m"),
        ("timeout: 2H", "timeout: 2h"),
        ("schedule: 3:30 PM", "schedule: 15:30"),
        ("schedule: 12am", "schedule: 0:00"),
        ("schedule: '@Daily'", "schedule: 0:00"),
        ("timezone: europe/berlin", "timezone: Europe/Berlin"),
    ],
)
def test_a_time_with_one_meaning_is_read_in_words_and_in_any_case(files, typed, clean):
    assert files.load(digest=typed).policies == files.load(digest=clean).policies
