"""A day in the life of one host, which leaves something of every kind in each file that fleetmem stores."""

import contextlib
import json
import time
from pathlib import Path

from fleetmem.demo.faults import Hangs, NotJson, Thinks
from fleetmem.demo.listener import Listener
from fleetmem.demo.sentences import topic_facts
from fleetmem.host.hermes import memory_hook
from fleetmem.host.layout import Layout
from fleetmem.host.node import records
from fleetmem.node.keyring import Keyring
from fleetmem.operations import sign_in
from tests.released import files, replicated
from tests.support.console import Client, running_controller
from tests.support.fleet import Agent, request
from tests.support.hermes import hermes_fleet
from tests.support.tools import hy_python
from tests.support.waiting import free_port, wait_until

IMPORTED = [
    {"content": "The cellar key is under the mat.", "created_at": "2024-03-01T09:00:00+01:00"},
    {"content": "The attic lamp is blue.", "created_at": "2024-04-01T09:00:00+02:00"},
]


def run(folder, release):
    with hermes_fleet(folder) as fleet, contextlib.closing(Listener(0, lambda *_: {})) as alertmanager:
        host = fleet.inventory["hosts"]["atlas"]
        host["python"] = _linked(host["python"], folder / "hy-memory")
        fleet.profile["hermes"] = _linked(fleet.profile["hermes"], folder / "hermes")
        fleet.inventory["profiles"]["plain"] = dict(fleet.profile)
        fleet.inventory["agents"]["main"]["profile"] = "plain"
        fleet.profile["wiki"] = {"path": str(folder / "vault"), "server": ["cat"]}
        fleet.inventory["sidecar"]["llm"]["price"] = {"input": 0.5, "output": 1.0}
        fleet.inventory["notify"] = [f"json://127.0.0.1:{free_port()}"]  # never answers, so letters stay
        fleet.policies["alerts"] = {"alertmanager": [f"http://127.0.0.1:{alertmanager.server_address[1]}"]}
        fleet.run("apply")
        _change(fleet, release)
        _look_deep(fleet)
        _fill(fleet, release)
        _evict(fleet, release)
        _digest_back_up_and_restore(fleet, release)
        _use_the_console(fleet)
        _go_wrong(fleet)
        _steer(fleet, release)
        _crash(fleet, release)
    with hermes_fleet(folder.with_name("replicated")) as second:
        second.profile["hermes"] = fleet.profile["hermes"]
        python = _linked(hy_python("2.0.6", with_stores=True), second.folder / "hy-memory")
        replicated.run(second, python, release / "replicated")
    # A real one would hold a key, and a real lease this machine's name.
    Keyring(release / "runtime.json").inject({"env:EXAMPLE": "not a secret"})
    records.lease(str(fleet.root()), "0123456789ab", "sam at desk", 120)
    files.keep(Layout(fleet.root()).lease, Layout(release / "host").lease)


def _linked(program, link):
    """The same program, by a path that says nothing of this machine."""
    link.symlink_to(Path(program).parents[1])
    return str(link / "bin" / Path(program).name)


def _change(fleet, release):
    """The way back exists only while an apply is under way."""
    fleet.inventory["agents"]["main"]["wait_for_store"] = True
    applying, rollback_point = fleet.start("apply"), Layout(fleet.root()).rollback_point
    while not rollback_point.exists():
        assert applying.poll() is None, "the apply ended before its way back was seen"
        time.sleep(0.001)
    files.keep(rollback_point, release / "host" / rollback_point.name)
    fleet.finish(applying)


def _look_deep(fleet):
    fleet.policies["alerts"]["deep_look"] = "1s"
    fleet.run("run", "--once", expect=None)
    assert fleet.report().last_deep_look_at
    del fleet.policies["alerts"]["deep_look"]


def _fill(fleet, release):
    ops, main = fleet.agent("ops"), fleet.agent("main")
    ops.store(" ".join(topic_facts("boiler", 5)))
    ops.store("The boiler supplier is Contoso.")
    ops.store("Good morning!")
    main.store("The kayak colour is red.")
    main.post("delete_all", {"user_id": main.user_id})
    main.store("The piano tuner is Ada. The piano stool is oak. The piano lid is open.")
    main.delete("The piano lid is open.")
    (stool,) = [memory["memory_id"] for memory in main.memories() if memory["content"].endswith("is oak.")]
    request(main.port, "PUT", f"/api/v1/memories/{stool}", {"content": "The piano stool is elm."})
    scope = {"user_id": main.user_id, "agent_id": main.agent_id}
    main.post("add_extracted", {"contents": ["The violin case is black."], **scope})
    (release / "imported.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in IMPORTED))
    fleet.run("migrate", release / "imported.jsonl", "--from", "jsonl", "--agent", "ops")
    fleet.drain()


def _evict(fleet, release):
    """As Hermes's memory tool would, with the hook before each call. The last note is kept unread."""
    home, entries = (
        fleet.home("ops"),
        ["Likes tea", "Rides a tandem", "Plays chess", "Owns a kiln", "Bakes rye"],
    )
    (home / "memories").mkdir(exist_ok=True)

    def remove_last():
        (home / "memories/MEMORY.md").write_text("\n§\n".join(entries))
        memory_hook.note(home, {"action": "remove", "old_text": entries.pop()})
        (home / "memories/MEMORY.md").write_text("\n§\n".join(entries))

    for _ in range(3):
        remove_last()
    fleet.run("run", "--once", expect=None)
    promoted, forgotten, _ = fleet.run("archive", "list", "--json").json["entries"]
    fleet.run("archive", "promote", promoted["id"])
    fleet.run("archive", "forget", forgotten["id"], "--yes")
    remove_last()
    for name in ("memories/MEMORY.md", memory_hook.NOTES):
        files.keep(home / name, release / "home" / name)


def _digest_back_up_and_restore(fleet, release):
    fleet.policies["digest"] = {"schedule": "* * * * *"}
    slot = (fleet.report().installed_at // 60 + 1) * 60
    wait_until(lambda: time.time() > slot, "the next minute")
    fleet.run("run", "--once", expect=None)
    assert fleet.report().last_digest.outcome == "digested"
    fleet.policies["digest"] = {"schedule": "0 0 29 2 *"}
    snapshot = fleet.run("backup", "--json").json["windows"][0]["snapshot"]
    files.keep(Layout(fleet.root()).snapshots / snapshot, release / "snapshots" / snapshot)
    fleet.agent("ops").store("The garage door is grey.")
    fleet.run("restore", "atlas", "--yes")


def _use_the_console(fleet):
    with running_controller(fleet) as (url, _):
        client = Client(url).signed_in(fleet.state)
        form = {"form_token": client.form_token()}
        job = client.ask("/do/resume", form | {"host": "atlas"}).headers["Location"]
        client.ask(job, form | {"confirm": 1})
        sign_in.new_link(fleet.state)


def _go_wrong(fleet):
    ops = fleet.agent("ops")
    fleet.gateway.inject(Thinks(20_000), "extract")
    ops.store("The orchard ladder is tall.")
    fleet.gateway.heal()
    fleet.gateway.inject(NotJson(), "extract")
    assert fleet.ended(ops.say("The harbour boat is yellow.")).state == "parked"
    fleet.gateway.heal()
    stray = Agent(ops.port, "nobody", "stray").say("The meadow fence is low.")
    fleet.run("writes", "drop", stray["request_id"], "--yes")
    fleet.kill_runner()


def _steer(fleet, release):
    vault = fleet.folder / "vault"
    (vault / "raw/clip.md").write_text("A note.\n")
    fleet.run("wiki", "check", vault, expect=1)
    fleet.run("silence", "add", "disk_low", "--limit", "atlas", "--reason", "a new disk is coming")
    fleet.run("alerts", "rebaseline", "atlas")
    fleet.run("export", "ops", "--output", release / "export.jsonl")
    fleet.drain()
    fleet.run("run", "--once", expect=1)
    fleet.run("pause", "atlas", "--reason", "moving house")
    files.keep(fleet.state, release / "state")
    for lock in (release / "state").rglob("*.lock"):
        lock.unlink()


def _crash(fleet, release):
    """With one write being delivered and one queued, and the journal's log not folded in."""
    ops, hang = fleet.agent("ops"), fleet.gateway.inject(Hangs(), "extract")
    ops.say("The bakery oven is hot.")
    assert hang.arrived.wait(120)
    ops.say("The library card is lost.", {"Idempotency-Key": "once"})
    fleet.kill_node()
    files.keep(fleet.data_dir() / "data/fleetmem_undo", release / "undo")
    for name in ("applied.json", "launch.json", "archive.db", "journal.db", "journal.db-wal"):
        files.keep(fleet.root() / name, release / "host" / name)
    for record in fleet.root().glob("profiles/*.json"):
        files.keep(record, release / "host/profiles" / record.name)
