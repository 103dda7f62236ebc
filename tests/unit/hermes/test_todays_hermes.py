"""What depends on the kind of Hermes that a host has, and on the state of its gateway."""

import subprocess

import pytest
import yaml

from fleetmem.hermes.checks import check_profile
from fleetmem.host.hermes import gateway

OWN = "    provider: fleetmem\n"
ONE_LINE = "sk-injected \\ \"$x` 'y'"


@pytest.fixture
def today(desk):
    desk.hermes |= {"version": "0.22.2", "one_gateway": True, "secrets_command": True}
    desk.secrets["env:KEY"] = ONE_LINE
    return desk


def test_the_plugin_is_refused_under_one_gateway_unless_its_profile_stands_alone(today):
    (refusal,) = today.plan().refusals
    assert "mixed with another profile's" in refusal and "Set `provider: fleetmem`" in refusal
    today.more = "    config: {gateway: {standalone: true}}\n"
    today.apply()
    assert today.faults() == {}
    today.more = ""
    today.append("config.yaml", "gateway: {standalone: false}\n")
    assert "isolation" in today.faults()


def test_the_secrets_command_prints_the_key_as_hermes_reads_it_and_fails_after_a_reboot(today):
    today.more = OWN
    today.apply()
    assert (today.faults(), today.plan().changes) == ({}, [])
    command = yaml.safe_load((today.home / "config.yaml").read_text())["secrets"]["command"]["command"]
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed.strip().partition("=")[2] == f'"{ONE_LINE}"'
    (today.folder / "runtime").rename(today.folder / "before the reboot")
    assert subprocess.run(["sh", "-c", command], capture_output=True).returncode != 0


def test_a_key_of_several_lines_is_refused_without_being_quoted(today):
    today.more, today.secrets["env:KEY"] = OWN, "first-half\nsecond-half"
    (refusal,) = today.plan().refusals
    assert "has several lines" in refusal and "half" not in refusal


def test_a_secrets_command_of_the_users_own_is_not_overwritten(today):
    today.more = OWN
    today.append("config.yaml", "secrets: {command: {enabled: true, command: pass show hermes}}\n")
    (refusal,) = today.plan().refusals
    assert "has one of its own" in refusal


@pytest.mark.parametrize(("version", "said"), [("0.31.0", "Hermes 0.31.0"), ("", "an unknown version")])
def test_a_version_that_was_not_tried_is_said_to_be_untested_and_is_checked_all_the_same(desk, version, said):
    desk.apply()
    assert "untested" not in check_profile(desk.see()).evidence
    desk.hermes["version"] = version
    check = check_profile(desk.see())
    assert check.status == "pass" and f"{said} is untested" in check.evidence
    desk.hermes["one_gateway"] = True
    assert "isolation" in desk.faults()


@pytest.mark.parametrize(
    ("shown", "warning"),
    [
        ("ActiveState=activating\nNRestarts=3", "keeps restarting"),
        ("ActiveState=active\nNRestarts=40\nActiveEnterTimestampMonotonic=9990000000", "keeps restarting"),
        ("ActiveState=failed\nNRestarts=5", "has failed"),
        ("ActiveState=activating\nNRestarts=2", None),
        ("ActiveState=active\nNRestarts=40\nActiveEnterTimestampMonotonic=9000000000", None),
        ("ActiveState=inactive\nNRestarts=40", None),
    ],
)
def test_a_gateway_that_keeps_restarting_is_warned_of_until_it_stays_up(desk, monkeypatch, shown, warning):
    desk.apply()
    unit = desk.folder / ".config/systemd/user/hermes-gateway-ops.service"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(f'[Service]\nEnvironment="HERMES_HOME={desk.home}"\n')
    monkeypatch.setattr(gateway, "_manager_runs", lambda _: True)
    monkeypatch.setattr(gateway, "_systemctl", lambda *_: shown)
    monkeypatch.setattr(gateway.time, "monotonic", lambda: 10_000.0)
    check = check_profile(desk.see())
    assert check.status == ("warn" if warning else "pass") and (warning or "") in check.actual
    assert not warning or "journalctl --user -u hermes-gateway-ops.service" in check.fix
