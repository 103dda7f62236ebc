"""A user who slips, or has to wait, is told something useful."""

import click
import pytest
from click.testing import CliRunner

from fleetmem.cli import output
from fleetmem.cli.main import main
from fleetmem.cli.output import confirm
from fleetmem.errors import FleetmemError
from fleetmem.operations.events import stage
from tests.support.waiting import wait_until


def test_a_mistyped_command_is_answered_with_the_nearest():
    result = CliRunner().invoke(main, ["aply"])
    assert result.exit_code == 2 and "Did you mean 'apply'?" in result.stderr


@pytest.mark.parametrize("time", ["yesterday", "0001-01-01T00:00+23:00"])
def test_a_bad_time_is_answered_with_a_good_one(time):
    result = CliRunner().invoke(main, ["restore", "atlas", "--until", time])
    assert result.exit_code == 2 and "such as 2026-03-01" in result.stderr


def test_silent_work_shows_a_sign_of_life(monkeypatch, capsys):
    monkeypatch.setattr(output, "_LONGEST_SILENCE", 0.01)
    with stage(output.show_event, "the hosts"):
        assert wait_until(lambda: capsys.readouterr().err, "a line").endswith(" s: waiting for the hosts\n")


def test_a_question_that_is_declined_says_that_nothing_was_changed(monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr(click.termui, "visible_prompt_func", lambda _: "n")
    with pytest.raises(FleetmemError, match="Nothing was changed"):
        confirm("Replace the bank?", yes=False)


def test_a_host_given_as_an_argument_is_answered_with_the_option():
    result = CliRunner().invoke(main, ["down", "atlas"])
    assert result.exit_code == 2 and "use --limit" in result.stderr
