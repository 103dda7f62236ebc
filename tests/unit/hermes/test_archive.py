import os
import sqlite3
import time
from pathlib import Path

import pytest
import yaml

from fleetmem.hermes.memory_files import check_archive, check_budget
from fleetmem.host.archive import capture
from fleetmem.host.archive import entries as archive
from fleetmem.host.call import HostError
from fleetmem.host.hermes import memory_hook


class Agent:
    """Changes its memory files as Hermes does, with the hook before each call."""

    def __init__(self, desk):
        self.home, self.root = desk.home, desk.root
        for folder in ("memories", "fleetmem"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)

    def holds(self, *entries, file="MEMORY.md"):
        (self.home / "memories" / file).write_text("\n§\n".join(entries))

    def calls(self, call, *left):
        memory_hook.note(self.home, call)
        self.holds(*left)

    def removes(self, text, *left):
        self.calls({"action": "remove", "old_text": text}, *left)

    def poll(self, auto_after=0):
        return capture.poll(self.root, {"ops": {"home": str(self.home), "auto_after": auto_after}})["ops"]

    def archived(self, auto_after=0):
        assert "error" not in self.poll(auto_after)
        return [(entry["text"], entry["state"]) for entry in archive.entries(self.root, [])]

    def ids(self):
        return [entry["id"] for entry in archive.entries(self.root, [])]


@pytest.fixture
def agent(desk):
    return Agent(desk)


@pytest.mark.parametrize(
    ("removed", "left", "state"),
    [
        ("The boiler code is 47x11.", "The user is in Leeds.", "promoted"),
        ("Fixed the stale-cache bug", "Likes tea", "waiting"),
        ("Sam lives in Berlin", "Sam lives in Munich", "waiting"),
        ("用户住在北京", "用户住在上海", "waiting"),
        ("猫の名前はビスケット", "朝は紅茶を飲む", "promoted"),
        ("Freezer: -5", "Freezer: 5", "waiting"),
        ("No longer drinks coffee", "Rows on Sundays", "waiting"),
        ("likes  TEA.", "Likes tea", "kept"),
        ("Likes tea", "Likes tea, and rows on Sundays", "kept"),
        ("[STALE] The NAS is in the attic", "Likes tea", "kept"),
        ("Outdated: the NAS is in the attic", "Likes tea", "kept"),
        ("~~The NAS is in the attic~~", "Likes tea", "kept"),
    ],
)
def test_only_a_clear_removal_graduates_by_itself(agent, removed, left, state):
    agent.holds(removed, left)
    agent.poll()
    agent.holds(left)
    assert agent.archived() == [(removed, state)]


def test_a_replacement_is_known_by_its_call_however_unlike_the_two_are(agent):
    agent.holds("Drives a van", "Likes tea")
    steps = [
        {"action": "replace", "old_text": "van", "content": "Cycles"},
        {"action": "remove", "old_text": "tea"},
    ]
    agent.calls({"operations": steps}, "Cycles")
    assert agent.archived() == [("Drives a van", "kept"), ("Likes tea", "promoted")]


@pytest.mark.parametrize("key", ["content", "new_text"])
def test_a_patch_is_a_replacement_of_the_whole_entry(agent, key):
    agent.holds("Drives vans", "Likes tea")
    agent.calls({"action": "patch", "old_text": "Drives van", key: "Cycle"}, "Cycles", "Likes tea")
    assert agent.archived() == [("Drives vans", "kept")]


def test_a_poll_between_the_hook_and_the_write_loses_nothing_of_the_call(agent):
    agent.holds("Drives a van")
    memory_hook.note(agent.home, {"action": "replace", "old_text": "van", "content": "Cycles"})
    assert agent.archived() == []
    agent.holds("Cycles")
    assert agent.archived() == [("Drives a van", "kept")]


def test_a_call_that_failed_does_not_explain_a_later_edit(agent):
    agent.holds("Drives a van")
    memory_hook.note(agent.home, {"action": "remove", "old_text": "van"})
    agent.holds("Cycles")
    os.utime(agent.home / "memories/MEMORY.md", (time.time() + 600,) * 2)
    assert agent.archived() == [("Drives a van", "waiting")]


@pytest.mark.parametrize("call", [None, [], {"operations": "x"}, {"operations": [None, 1]}, {"target": {}}])
def test_a_call_of_any_shape_is_borne(agent, call):
    agent.holds("Likes tea", "Rows")
    agent.calls(call, "Rows")
    assert agent.archived() == [("Likes tea", "promoted")]


def test_a_correction_that_follows_within_the_delay_holds_the_entry_back(agent):
    agent.holds("The cat is Crumb")
    agent.removes("Crumb")
    assert agent.archived(auto_after=600) == [("The cat is Crumb", "new")]
    agent.calls({"action": "add", "content": "The cat is Biscuit"}, "The cat is Biscuit")
    assert agent.archived() == [("The cat is Crumb", "waiting")]


def test_under_review_and_after_a_reset_everything_waits(agent):
    agent.holds("Likes tea", "Rows", "Sings")
    agent.removes("tea", "Rows", "Sings")
    assert agent.archived(auto_after=None) == [("Likes tea", "waiting")]
    (agent.home / "memories/MEMORY.md").unlink()
    assert [state for _, state in agent.archived()] == ["waiting"] * 3


def test_the_archive_has_its_say(agent):
    agent.holds("Lives in Berlin")
    agent.calls({"action": "replace", "old_text": "Berlin", "content": "Lives in Munich"}, "Lives in Munich")
    for text in ("Lives in Munich", "Lives in Munich", "Lives in Berlin", "Lives in Oslo"):
        agent.poll()
        if text not in (agent.home / "memories/MEMORY.md").read_text():
            agent.holds(text)
        agent.removes(text)
    assert [state for _, state in agent.archived()] == ["kept", "promoted", "kept", "waiting", "waiting"]


def test_what_was_forgotten_is_off_the_disk_and_never_graduates_by_itself(agent):
    text = "The pin is" + " 47x11" * 400  # long, so that nothing overwrites it by chance
    agent.holds(text)
    agent.removes("pin")
    agent.poll(auto_after=None)
    archive.forget(agent.root, agent.ids())
    assert b"47x11" not in Path(agent.root, "archive.db").read_bytes()
    agent.holds(text)
    agent.removes("pin")
    assert agent.archived() == [(text, "waiting")]


def test_the_user_cannot_promote_one_text_twice(agent):
    for _ in range(2):
        agent.holds("Likes tea")
        agent.removes("tea")
        agent.poll(auto_after=None)
    archive.promote(agent.root, agent.ids())
    assert [state for _, state in agent.archived()] == ["promoted", "kept"]


def test_a_death_before_the_notes_are_deleted_archives_nothing_twice(agent, monkeypatch):
    agent.holds("Likes tea", "Rows")
    agent.removes("tea", "Rows")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        agent.poll()
    assert agent.archived() == [("Likes tea", "promoted")]
    assert list((agent.home / memory_hook.NOTES).iterdir()) == []


def test_an_unreadable_file_is_not_taken_for_an_empty_one(desk, agent):
    agent.holds("Likes tea")
    desk.apply()
    agent.poll()
    (agent.home / "memories/MEMORY.md").write_bytes(b"caf\xe9")
    assert agent.archived() == []
    assert check_budget(desk.see(), 80).status == "unknown"


def test_a_damaged_note_or_a_newer_archive_is_an_error_and_nothing_is_lost(desk, agent):
    agent.holds("Likes tea", "Rows")
    agent.removes("tea", "Rows")
    damaged = agent.home / memory_hook.NOTES / "9.json"
    for text in ("{", '{"format": 1, "at": 1, "call": null, "files": {"USER.md": {}}}'):
        damaged.write_text(text)
        assert agent.poll() == {"error": f"{damaged} is damaged. Move it away."}
    damaged.unlink()
    assert agent.archived() == [("Likes tea", "promoted")]
    assert check_archive(desk.see()).status == "pass"
    database = sqlite3.connect(Path(agent.root, "archive.db"))
    database.execute("PRAGMA user_version = 2")
    database.close()
    with pytest.raises(HostError, match="newer fleetmem"):
        archive.entries(agent.root, [])
    assert check_archive(desk.see()).status == "fail"


def test_the_hook_joins_the_users_own_and_leaves_them_when_it_goes(desk):
    own = {"matcher": "terminal", "command": "guard --token sk-own"}
    desk.append("config.yaml", yaml.safe_dump({"hooks": {"pre_tool_call": [own]}}))

    def hooks():
        return yaml.safe_load((desk.home / "config.yaml").read_text())["hooks"]["pre_tool_call"]

    assert "sk-own" not in str(desk.plan().changes)
    desk.apply()
    assert [hook["matcher"] for hook in hooks()] == ["terminal", "memory"]
    assert desk.plan().changes == []
    desk.more = "    archive: off\n"
    desk.apply()
    assert hooks() == [own]
    assert "memory_hook" not in (desk.home / "shell-hooks-allowlist.json").read_text()


def test_a_hook_that_leaves_the_inventory_leaves_the_profile(desk):
    desk.more = "    config: {hooks: {pre_tool_call: [{command: guard}]}}\n"
    desk.apply()
    assert "guard" in (desk.home / "config.yaml").read_text()
    desk.more = ""
    desk.apply()
    text = (desk.home / "config.yaml").read_text()
    assert "guard" not in text and "memory_hook" in text


def test_the_limits_are_those_that_hermes_ends_up_with(desk, agent):
    agent.holds("x" * 1760)
    agent.holds("x" * 1375, file="USER.md")
    desk.append("config.yaml", "memory: {user_profile_enabled: false}\n")
    assert check_budget(desk.see(), 80).actual == "MEMORY.md 80% (1,760/2,200)"
    assert check_budget(desk.see(), 81).status == "pass"
