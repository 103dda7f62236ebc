"""Hosts that the last release applied, with its real code: `apply` takes them over, and can give them back."""

import contextlib
import io
import itertools
import json
import shlex
import subprocess
import sys
import tarfile
import threading
import venv
from http.client import HTTPException
from pathlib import Path

import psutil
import pytest
import yaml

from fleetmem.node.journal.schema import MIGRATIONS
from tests.support.faults import HttpStatus, NotJson
from tests.support.hermes import AGENT_KEY, offline
from tests.support.hermes_model import ChatModel
from tests.support.hermes_tools import hermes_program
from tests.support.installed import ROOT as REPOSITORY
from tests.support.real_fleet import make_environment, packages_of, real_fleet
from tests.support.tools import apt_program

RELEASE = "51705ea"  # 0.2.0, whose journal has only the first schema
ROOT, HOME = ".local/share/fleetmem", "/home/agent/.hermes/profiles/ops"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The Python of an environment that has the release's package, and borrows this one's libraries."""
    folder = tmp_path_factory.mktemp("release")
    venv.create(folder, symlinks=True)
    site = Path(packages_of().replace(sys.prefix, str(folder)))
    command = [apt_program("git"), "-C", REPOSITORY, "archive", RELEASE, "fleetmem", "units", "policies"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(site, filter="data")
    (site / "libraries.pth").write_text(packages_of())
    (info := site / "fleetmem-0.2.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: fleetmem\nVersion: 0.2.0\n")
    (info / "RECORD").write_text(f"{RELEASE},,\n")  # which names the release of a local node
    return str(folder / "bin/python")


@contextlib.contextmanager
def commands_of(release, fleet):
    today = fleet.program, fleet.env
    fleet.program = [release, "-I", "-m", "fleetmem"]
    fleet.env = fleet.env | {"XDG_CACHE_HOME": str(fleet.folder / "release-cache")}
    try:
        yield
    finally:
        fleet.program, fleet.env = today


def park_one_and_queue_one(fleet, parked, queued):
    """The model stays out of order until the gateway is healed."""
    ops = fleet.agent("ops")
    fleet.gateway.inject(NotJson(), "extract")
    parked = ops.say(parked)
    assert fleet.ended(parked).state == "parked"
    fleet.gateway.heal()
    fleet.gateway.inject(HttpStatus(503), "extract")
    return parked, ops.say(queued)


def deliver(fleet, parked, queued):
    assert fleet.write(parked).state == "parked" and fleet.write(queued).state in ("queued", "delivering")
    fleet.gateway.heal()
    fleet.run("writes", "retry", parked["request_id"])
    assert [fleet.ended(write).state for write in (parked, queued)] == ["stored"] * 2


def test_the_releases_node_and_todays_each_deliver_what_the_other_left(make_fleet, release):
    def python_of_the_node():
        return psutil.Process(fleet.report().node_pid).cmdline()[0]

    fleet = make_fleet(hosts={"atlas": ["ops"]})
    ops = fleet.agent("ops")
    facts = [
        f"My {thing}." for thing in ("boat is red", "car is old", "city is Oslo", "dog is Rex", "tea is hot")
    ]
    with commands_of(release, fleet):
        fleet.run("apply")
    assert python_of_the_node() == release
    ops.store(facts[0])
    left = park_one_and_queue_one(fleet, *facts[1:3])

    fleet.run("apply")
    assert python_of_the_node() == sys.executable
    deliver(fleet, *left)
    fleet.run("verify")
    (window,) = fleet.run("backup", "--json").json["windows"]
    left = park_one_and_queue_one(fleet, *facts[3:])

    with commands_of(release, fleet):
        assert "newer than this one" in fleet.run("apply", expect=1).err
    fleet.run("down")  # and the rest of the manual's way back
    for name in ("launch.json", "catalog.db"):
        (fleet.root() / name).unlink()
    fleet.state = fleet.folder / "released-state"  # its controller refuses a later one's state
    with commands_of(release, fleet):
        fleet.run("apply")
        assert python_of_the_node() == release
        deliver(fleet, *left)
        fleet.run("verify")
        assert window["snapshot"] in fleet.run("backup", "list").out
        fleet.run("run", "--once")
    assert ops.facts() == facts


@contextlib.contextmanager
def all_along(request, every=3):
    """Gives the list of answers, in which an error stands for a request that failed."""
    answers, over = [], threading.Event()

    def ask():
        for number in itertools.count():
            try:
                answers.append(request(number))
            except (OSError, AssertionError, KeyError, HTTPException) as error:
                answers.append(error)
            if over.wait(every):
                return

    traffic = threading.Thread(target=ask)
    traffic.start()
    try:
        yield answers
    finally:
        over.set()
        traffic.join()


def keys_printed(fleet):
    def paths(value):
        if isinstance(value, dict):
            return {(key, *rest) for key, held in value.items() for rest in paths(held) | {()}}
        return set().union(*map(paths, value)) if isinstance(value, list) else set()

    commands = ("status", "verify", "writes list", "backup list")
    return {name: paths(fleet.run(*name.split(), "--json", expect=None).json) for name in commands}


@pytest.mark.long
def test_a_failing_apply_goes_back_to_the_releases_node_and_a_good_one_takes_over(tmp_path, release):
    def python_of_the_node():
        return atlas.run(f"cat /proc/{fleet.main_pid()}/cmdline").stdout.split("\0")[0]

    def in_the_journal(query):
        script = f"import sqlite3; print(*sqlite3.connect('{ROOT}/journal.db').execute({query!r}).fetchone())"
        return atlas.run("python3 -", input=script).stdout.strip()

    with real_fleet(tmp_path) as fleet, ChatModel() as model:
        hermes = {hermes_program().parents[1], Path(sys.base_prefix)} - {Path("/usr")}
        binds = {packages_of("2.0.6"): "/opt/hy"} | {folder: folder for folder in hermes}
        atlas, ops = fleet.add_box("atlas", ["ops"], binds=binds), fleet.agent("ops")
        atlas.run("chmod o+x /root", user="root")  # the box's own, where a Python of root's is bound
        atlas.let_reach(model.url)
        fleet.env["AGENT_KEY"] = AGENT_KEY
        fleet.inventory["hosts"]["atlas"]["python"] = make_environment(
            atlas, "/srv/hy", "/opt/hy", user="root"
        )
        fleet.inventory["agents"]["ops"]["profile"] = "assistant"
        fleet.inventory["profiles"] = {
            "assistant": {
                "hermes": str(hermes_program()),
                "model": {"name": "scripted-agent", "base_url": model.url, "api_key": "env:AGENT_KEY"},
                "config": {"model": {"context_length": 128_000}},
            }
        }
        with commands_of(release, fleet):
            fleet.run("apply")
            fleet.run("backup")
            fleet.run("run", "--once")
        ops.store("My city is Lisbon.")
        released_python, config = python_of_the_node(), atlas.run(f"cat {HOME}/config.yaml").stdout
        assert in_the_journal("SELECT count(*) FROM sqlite_schema WHERE name = 'migrations'") == "0"

        with all_along(lambda number: ops.say(f"My drawer{number} is full.")) as answers:
            fleet.inventory["sidecar"]["env"] = {"MEMORY_THREAD_POOL_SIZE": "many"}
            failed = fleet.run("apply", expect=1).err
            del fleet.inventory["sidecar"]["env"]
            assert "atlas: rolled back" in failed and "is back as it was" in failed
            assert python_of_the_node() == released_python
            later_migrations = len(list(MIGRATIONS.glob("*.sql"))) - 1
            assert in_the_journal("SELECT count(*) FROM migrations") == str(later_migrations)
            ops.store("My car is a Volvo.")
            with commands_of(release, fleet):
                fleet.run("verify")

        fleet.drain()
        left = park_one_and_queue_one(fleet, "My boat is red.", "My tea is hot.")
        with commands_of(release, fleet):
            state, fleet.state = fleet.state, tmp_path / "unmigrated-state"
            keys, fleet.state = keys_printed(fleet), state

        with (
            all_along(lambda number: ops.say(f"My shelf{number} is full.")) as later,
            all_along(lambda _: ops.search("city")["memories"], every=0.5) as searches,
        ):
            fleet.run("apply")
            assert python_of_the_node() != released_python

        assert [answer for answer in answers + later + searches if isinstance(answer, Exception)] == []
        for command, now in keys_printed(fleet).items():
            assert keys[command] <= now, command
        deliver(fleet, *left)
        fleet.drain()
        said = [f"My drawer{number} is full." for number in range(len(answers))]
        said += [f"My shelf{number} is full." for number in range(len(later))]
        said += ["My city is Lisbon.", "My car is a Volvo.", "My boat is red.", "My tea is hot."]
        assert ops.facts() == sorted(said)
        fleet.run("plan")
        fleet.run("verify")

        # Hermes reads its hooks when it starts, so one that runs since the release still calls the old command.
        (hook,) = yaml.safe_load(config)["hooks"]["pre_tool_call"]
        atlas.run(f"mkdir -p {HOME}/memories && echo 'Likes tea' > {HOME}/memories/MEMORY.md")
        call = {"tool_input": {"action": "remove", "old_text": "Likes tea"}}
        atlas.run(shlex.join(shlex.split(hook["command"])), input=json.dumps(call))
        atlas.run(f": > {HOME}/memories/MEMORY.md")
        fleet.run("run", "--once")
        assert "Likes tea" in fleet.run("archive", "list").out
        variables = [f"{name}={value}" for name, value in offline("/tmp").items()]
        fleet.run("exec", "ops", "--", "env", *variables, "hermes", "-z", "Which is my city?")
        assert "Lisbon" in model.last_turn.prompt
