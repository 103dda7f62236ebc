from datetime import timedelta

import pytest

from fleetmem.inventory.policies import load_policies
from fleetmem.inventory.problems import InvalidFilesError


def policies(folder, **files):
    (folder / "policies").mkdir()
    for name, text in files.items():
        (folder / "policies" / f"{name}.yaml").write_text(text)
    return load_policies(folder)


def test_a_host_wins_over_its_group_and_both_change_only_the_keys_that_they_name(tmp_path):
    text = """
fast_writes: {baseline: 7}
overrides:
  pi: {fast_writes: {ratio: 0.1}}
  bots: {fast_writes: {ratio: 0.4, recent: 3}, overdue: 1d}
"""
    alerts = policies(tmp_path, alerts=text).alerts
    pi = alerts.for_host("pi", ["bots"])
    assert (pi.fast_writes.ratio, pi.fast_writes.recent, pi.fast_writes.baseline) == (0.1, 3, 7)
    assert pi.overdue == timedelta(days=1)
    assert alerts.for_host("atlas", []).fast_writes.ratio == 0.25


def test_a_host_may_have_its_own_schedule(tmp_path):
    digest = policies(tmp_path, digest="timezone: Asia/Tokyo\noverrides: {pi: {schedule: 4:30}}").digest
    pi = digest.for_host("pi", [])
    assert (pi.schedule, pi.timezone) == ("30 4 * * *", "Asia/Tokyo")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("overrides:\n  pi: {interval: 1s}", r"alerts.yaml:2: overrides.pi.interval"),
        ("heartbeat: {watch: localhost/ping}", "not an HTTP URL"),
        ("alertmanager: ['http://sam:hunter2@localhost:9093']", "literal secret"),
    ],
)
def test_a_bad_alert_policy_is_refused(tmp_path, text, error):
    with pytest.raises(InvalidFilesError, match=error) as refusal:
        policies(tmp_path, alerts=text)
    assert "hunter2" not in str(refusal.value)
