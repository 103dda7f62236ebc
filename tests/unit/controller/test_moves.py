from dataclasses import asdict, replace
from types import SimpleNamespace

from fleetmem.controller.moves import route
from fleetmem.host.archive import entries
from fleetmem.host.archive.memory_files import Cause
from fleetmem.host.archive.rules import ArchiveEntry, EntryState
from fleetmem.protocol.moves import Departure
from tests.support.reports import agent, host_spec, observation


def test_an_agent_is_not_taken_for_an_earlier_one_of_its_name_that_has_left():
    (earlier,) = host_spec().agents
    left = Departure(agent=earlier, whole_user=True, home=None, new_host="borg", heir=earlier, arrived=True)
    namesake = [agent("ops", user_id="kim")]
    hosts = {"atlas": host_spec(agents=[]), "borg": host_spec(name="borg", agents=namesake)}
    inventory = SimpleNamespace(
        hosts={name: SimpleNamespace(spec=spec) for name, spec in hosts.items()},
        agents={"ops": SimpleNamespace(host="borg")},
    )
    reports = {"atlas": observation(host_spec(agents=namesake)).report}
    (move,) = route.moves_of("ops", "ops", inventory, reports, {"atlas": [left]})
    assert (move.departure.agent.user_id, move.departure.arrived) == ("kim", False)


def test_a_late_archive_entry_follows_its_agent_and_undoes_no_decision_on_the_new_host(tmp_path):
    waiting, decided = list(EntryState)[:2]
    first = ArchiveEntry(
        "1", "ops", "MEMORY.md", "a", "f", next(iter(Cause)), 1.0, 2.0, waiting, "", None, False
    )
    entries.take(str(tmp_path), "ops", [asdict(replace(first, state=decided))], False)
    entries.take(str(tmp_path), "ops", [asdict(first), asdict(replace(first, id="2"))], True)
    held = {entry["id"]: entry["state"] for entry in entries.entries_of(str(tmp_path), "ops")}
    assert held == {"1": decided, "2": waiting}
