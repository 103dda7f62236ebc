import pytest

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.starter import starter_inventory
from fleetmem.operations import migrate
from fleetmem.operations.events import ProgressLine, StageEnded, StageStarted
from fleetmem.operations.fleet import open_fleet
from fleetmem.operations.migrate import MigrateOptions, SourceKind


@pytest.fixture
def plan(tmp_path):
    """Plans the import of two memories and a duplicate, for a host that has no node."""
    inventory = starter_inventory("kim").replace("supervisor: systemd", f"root: {tmp_path}/root")
    (tmp_path / "inventory.yaml").write_text(inventory)
    (source := tmp_path / "MEMORY.md").write_text("Likes tea.\n§\nLives in Oslo.\n§\nlikes tea")
    fleet = open_fleet(tmp_path / "inventory.yaml", tmp_path / "state")
    given = {"sources": (str(source),), "kind": SourceKind.HERMES, "agents": ("assistant",)}
    return lambda listener, **options: migrate.plan(fleet, MigrateOptions(**given, **options), listener)


def test_a_dry_run_counts_and_warns_through_its_listener_and_prints_nothing(plan, capsys):
    events = []
    report = plan(events.append, dry_run=True).report
    counts = report.counts()
    assert (counts.read, counts.kept, counts.dropped) == (3, 2, {"duplicate": 1})
    assert report.total_estimate().llm_calls == 1
    assert "no node runs on its host" in report.warnings[0]
    assert events == [
        StageStarted("the source to be read", "Nothing was imported."),
        *map(ProgressLine, report.warnings),
        StageEnded(),
    ]
    assert capsys.readouterr() == ("", "")


def test_a_plan_that_is_to_be_run_needs_a_node(plan):
    with pytest.raises(FleetmemError, match="no node runs there"):
        plan(lambda _: None)


def test_a_literal_key_is_refused_and_not_quoted(plan):
    with pytest.raises(BadInputError, match="never the key") as refusal:
        plan(lambda _: None, api_key="sk-pasted")
    assert "sk-pasted" not in str(refusal.value)
