from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from fleetmem.checks.differences import Change
from fleetmem.checks.verdict import Verdicts
from fleetmem.cli import commands
from fleetmem.cli.main import main
from fleetmem.cli.options import verbose_option
from fleetmem.cli.plans import print_plan
from fleetmem.cli.verdicts import print_checks
from fleetmem.errors import FleetmemError
from fleetmem.operations.apply import Action, FleetPlan, HostPlan, ProfileChanges


def host(name, action, *changes, applied=True, refusals=()):
    seen = SimpleNamespace(applied=applied or None)
    return HostPlan(SimpleNamespace(name=name), None, seen, action, list(changes), list(refusals), [])


PLAN = FleetPlan(
    [
        host("atlas", Action.NOTHING),
        host("borea", Action.RESTART_RUNNER, Change("sidecar.mode", "pro", "ultra")),
        host("cirrus", Action.START, Change("port", None, 1), applied=False, refusals=["the port is taken"]),
    ],
    [
        ProfileChanges("borea", "ops", ["write SOUL.md"], [], ["it costs more"], None, is_new=True),
        ProfileChanges("borea", "main", ["replace SOUL.md"], [], ["it costs more"], "restart it"),
    ],
    {},
)


def test_a_brief_plan_lists_what_alters_something_and_counts_the_rest(capsys):
    print_plan(PLAN, done=False, verbose=False)
    assert capsys.readouterr().out.splitlines() == [
        "borea: restart the runner; the gate stays open",
        "  ~ sidecar.mode: pro -> ultra",
        "cirrus: refused",
        "  ! the port is taken",
        "borea: profile of ops: change it",
        "borea: profile of main: change it",
        "  replace SOUL.md",
        "  its gateway is running, and will need a restart: restart it",
        "note, for 2 of them: it costs more",
        "1 host or profile unchanged; 2 changes not listed (--verbose lists all)",
    ]


@pytest.mark.parametrize("errors", [{}, {"borea": FleetmemError("refused")}])
def test_no_changes_is_said_only_of_the_whole_fleet(capsys, errors):
    print_plan(FleetPlan(PLAN.hosts[:1], [], errors), done=True, verbose=False)
    assert ("No changes." in capsys.readouterr().out) == (not errors)


@pytest.mark.parametrize("verbose", [False, True])
def test_only_a_verbose_apply_repeats_the_plan(capsys, verbose):
    print_plan(PLAN, done=True, verbose=verbose)
    said = capsys.readouterr().out
    assert ("SOUL.md" in said, "atlas" in said) == (verbose, verbose)
    assert "needs a restart" in said


def test_brief_checks_show_all_but_the_passes(capsys):
    checks = [
        Verdicts("atlas", "mode", "ultra").passed("ultra", "the client"),
        Verdicts("borea", "disk", "room").unknown("no answer"),
    ]
    print_checks(checks, verbose=False)
    said = capsys.readouterr().out
    assert "atlas" not in said and "no answer" in said and "1 pass, 1 unknown" in said


@pytest.mark.parametrize(
    ("is_terminal", "flags", "verbose"), [(True, [], False), (True, ["-v"], True), (False, [], True)]
)
def test_only_a_terminal_gets_brief_output(monkeypatch, is_terminal, flags, verbose):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    command = click.command()(verbose_option(lambda verbose: verbose))
    assert command(flags, standalone_mode=False) is verbose


def test_every_command_is_listed_under_one_job():
    modules = sorted(file.stem for file in Path(commands.__file__).parent.glob("[a-z]*.py"))
    assert main.list_commands(click.Context(main)) == modules
