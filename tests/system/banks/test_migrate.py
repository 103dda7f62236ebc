"""Memories come in from other stores, and go out to another host."""

import json

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support.faults import Hangs
from tests.support.fleet import running_fleet
from tests.support.other_stores import hindsight_items, hindsight_server, mnemosyne_bank, runtime_memory_bank
from tests.support.waiting import wait_until

NAMES = ("mnemo", "coder", "seer", "dated", "killed", "mover", "restored")
HOSTS = {"2.0.6": "atlas", "1.2.21": "pi"}
either = pytest.mark.parametrize("host", HOSTS.values())


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(
        tmp_path_factory.mktemp("migrate"), hosts={"atlas": [f"{n}-atlas" for n in NAMES]}
    ) as fleet:
        fleet.add_host("pi", [f"{name}-pi" for name in NAMES], "1.2.21")
        fleet.run("apply")
        yield fleet


def migrate(fleet, source, kind, agent, *more):
    report = fleet.run("migrate", source, "--from", kind, "--agent", agent, "--json", *more).json
    assert report["read"] == report["kept"] + sum(report["dropped"].values())
    return report


def lines(path, dated):
    path.write_text("".join(json.dumps({"content": text, "created_at": at}) + "\n" for text, at in dated))
    return path


def exported(fleet, agent):
    return [json.loads(line) for line in fleet.run("export", agent).out.splitlines()]


def llm_calls(fleet):
    return [call for call in fleet.gateway.calls if call.stage != "embed"]


def test_a_real_mnemosyne_bank_gives_its_current_facts_once(fleet, tmp_path):
    database, export = mnemosyne_bank(tmp_path)
    before = database.read_bytes()
    dry = migrate(fleet, database, "mnemosyne", "mnemo-atlas", "--dry-run")
    assert dry["dropped"] == {"duplicate": 1, "expired": 1, "filtered": 1, "superseded": 2}
    assert len(dry["rows"]) == 5 and dry["estimate"]["llm_calls"] and not fleet.agent("mnemo-atlas").facts()

    fleet.gateway.forget_calls()
    both = migrate(fleet, database, "mnemosyne", "mnemo-atlas", export, "--agent", "mnemo-pi")
    assert both["stored"] == both["kept"] == 12
    assert len(fleet.gateway.calls_to("extract")) == 2  # only the piece of conversation
    for agent in ("mnemo-atlas", "mnemo-pi"):
        assert fleet.agent(agent).facts() == [
            "The ferry is late.",
            "The home town is Oslo.",
            "The kettle is copper.",
            "The printer is mended.",
            "The router password is on the fridge.",
            "walrus runs on ZFS",
        ]
    # With --again the journal's records do not count, as when they have been pruned.
    second = migrate(fleet, export, "mnemosyne", "mnemo-atlas", "--again")
    assert (second["kept"], second["dropped"]["already_stored"]) == (0, 6)
    assert database.read_bytes() == before


def test_a_real_runtime_memory_bank_gives_one_projects_current_facts(fleet, tmp_path):
    database, export = runtime_memory_bank(tmp_path)
    suite = tmp_path / "probes.yaml"
    report = migrate(
        fleet, database, "runtime-memory", "coder-atlas", "--project", "ledger", "--draft-probes", suite
    )
    assert report["dropped"] == {"superseded": 1, "archived": 1, "filtered": 1}
    assert fleet.agent("coder-atlas").facts() == ["The linter is ruff."]
    assert "ruff" in suite.read_text()
    migrate(fleet, export, "runtime-memory", "coder-pi")
    assert fleet.agent("coder-pi").facts() == ["The linter is ruff.", "The mascot is an otter."]


def test_hindsight_is_read_page_by_page_without_its_repeats(fleet):
    facts = ["The boat is blue.", "The dog is Rex.", "The dog is Rex.", "The boat is red."]
    fleet.env["HINDSIGHT_KEY"] = "open-sesame"
    with hindsight_server(hindsight_items(facts), "open-sesame") as url:
        refused = fleet.run("migrate", url, "--from", "hindsight", "--agent", "seer-pi", expect=2)
        report = migrate(fleet, url, "hindsight", "seer-pi", "--api-key", "env:HINDSIGHT_KEY")
    assert "--api-key" in refused.err
    assert (report["read"], report["dropped"], report["stored"]) == (8, {"duplicate": 5}, 3)
    assert fleet.agent("seer-pi").facts() == ["The boat is red.", "The dog is Rex."]


@either
def test_an_old_address_is_parked_alone_and_every_fact_keeps_its_date(fleet, host, tmp_path):
    agent = fleet.agent(f"dated-{host}")
    agent.store("The office address is Oak Road.", memory_at="2026-01-01T00:00:00+00:00")
    innocent = [
        (f"The {thing} is {n}.", f"2024-0{n}-01T00:00:00+00:00")
        for n, thing in enumerate(["van", "cat", "desk"], 1)
    ]
    source = lines(tmp_path / "old.jsonl", [*innocent, ("The office address is Elm Street.", "2024-02-15")])
    report = migrate(fleet, source, "jsonl", f"dated-{host}")
    assert (report["stored"], report["parked"]) == (3, 1)
    assert [(row["place"], row["reason"]) for row in report["rows"]] == [("old.jsonl:4", "parked")]
    assert [(line["content"], line["created_at"]) for line in exported(fleet, f"dated-{host}")] == [
        *innocent,
        ("The office address is Oak Road.", "2026-01-01T00:00:00+00:00"),
    ]
    assert migrate(fleet, source, "jsonl", f"dated-{host}", "--again")["kept"] == 0


def test_a_migration_killed_halfway_resumes_with_no_duplicate_behind_live_writes(fleet, tmp_path):
    agent, gateway = fleet.agent("killed-atlas"), fleet.gateway
    facts = [fact for topic in ("garden", "boiler", "piano") for fact in topic_facts(topic, 5)]
    source = lines(tmp_path / "facts.jsonl", [(fact, f"2025-01-{n:02}") for n, fact in enumerate(facts, 1)])
    gateway.forget_calls()
    gateway.inject(Hangs(), "reconcile")
    try:
        first = fleet.start("migrate", source, "--from", "jsonl", "--agent", "killed-atlas")
        wait_until(lambda: gateway.calls_to("reconcile"), "the second batch")
        live = agent.say("The doorbell is loud.")
        assert 0 < len(agent.facts()) < len(facts)
        first.kill()
        fleet.kill_node()
    finally:
        gateway.heal()
    fleet.run("apply")
    assert fleet.ended(live).state == "stored"
    report = migrate(fleet, source, "jsonl", "killed-atlas")
    assert report["stored"] + report["dropped"]["already_stored"] == len(facts)
    assert agent.facts() == sorted([*facts, "The doorbell is loud."])
    stages = [call.stage for call in llm_calls(fleet)]
    assert "reconcile" in stages[stages.index("extract") + 2 :], "the live write waited for the whole import"


def test_an_agent_moves_to_another_host_and_version_and_back_with_no_llm_call(fleet, tmp_path):
    agent = fleet.agent("mover-pi")
    agent.store(
        "My name is Sam. Remind me to water the plants. The shed is grey.", memory_at="2024-01-01T00:00:00Z"
    )
    for year, colour in ((2025, "green"), (2026, "white")):
        agent.store(f"The shed is {colour}.", memory_at=f"{year}-01-01T00:00:00Z")
    file = tmp_path / "mover.jsonl"
    assert fleet.run("export", "mover-pi", "-o", file, "--json").json["chains"] == 1
    original = exported(fleet, "mover-pi")
    assert {line["layer"] for line in original} == {"l0_basic_info", "l2_fact", "l7_intention"}
    fleet.gateway.forget_calls()
    for heir in ("mover-atlas", "restored-pi"):
        assert migrate(fleet, file, "jsonl", heir)["stored"] == 3
        assert exported(fleet, heir) == original
        [hit] = [h for h in fleet.agent(heir).search("shed")["memories"]["normal"] if "shed" in h["content"]]
        assert [link["content"][12:] for link in hit["evolution_chain"]] == ["white.", "green.", "grey."]
        fleet.run("export", heir, "-o", file)
    assert migrate(fleet, file, "jsonl", "mover-atlas")["kept"] == 0
    assert not llm_calls(fleet)


def test_imports_are_replayed_after_a_restore_and_a_deleted_one_stays_deleted(fleet, tmp_path):
    agent = fleet.agent("restored-atlas")
    fleet.run("backup", "--limit", "atlas")
    (memory := tmp_path / "MEMORY.md").write_text("The safe is upstairs.\n§\nThe bicycle is yellow.")
    assert migrate(fleet, tmp_path, "hermes", "restored-atlas")["stored"] == 2
    assert agent.delete("The safe is upstairs.").status == 200
    fleet.run("restore", "atlas", "--yes")
    assert migrate(fleet, memory, "hermes", "restored-atlas")["dropped"] == {
        "already_stored": 1,
        "imported_before": 1,
    }
    assert agent.facts() == ["The bicycle is yellow."]


def test_a_host_in_lite_mode_recalls_an_import_with_no_llm_call(make_fleet, tmp_path):
    fleet = make_fleet(mode="lite", hosts={"atlas": ["ops"]})
    fleet.run("apply")
    source = lines(tmp_path / "facts.jsonl", [("The van is red.", "2025-01-01")])
    assert migrate(fleet, source, "jsonl", "ops")["stored"] == 1
    assert "The van is red." in fleet.agent("ops").recall("The van is red.") and not llm_calls(fleet)
