"""Operations as a long-running process calls them: on a thread, with no command line, and printing nothing."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from fleetmem.errors import FleetmemError
from fleetmem.operations import backup, digest, pause, repair, restore, silence, status, writes
from fleetmem.operations.events import ProgressLine, StageEnded, StageStarted, stage
from fleetmem.operations.fleet import open_fleet
from fleetmem.protocol import requests
from fleetmem.protocol.windows import (
    RepairCounts,
    RepairKind,
    Snapshot,
    WindowKind,
    WindowRecord,
    new_window_id,
)
from fleetmem.protocol.writes import WriteKind, WriteState, WriteSummary
from tests.support.simulation import SimulatedNode

PARKED = WriteSummary(
    id="w1",
    kind=next(iter(WriteKind)),
    agent="ops-atlas",
    user_id="sam",
    agent_id="ops-atlas",
    state=WriteState.PARKED,
    attempts=3,
    reason="refused",
    received_at=1.0,
)


class NodeWithWindows(SimulatedNode):
    """Its windows end at once, as `ending` says. It has one snapshot and one parked write."""

    def __init__(self, host, clock):
        super().__init__(host.spec, clock)
        self.host, self.opened, self.ending = host, [], {}
        sidecar = host.spec.sidecar
        self.snapshot = Snapshot(
            id=new_window_id(),
            host=host.name,
            taken_at=1.0,
            journal_id="j",
            journal_position=0,
            version=sidecar.version,
            collection=sidecar.collection,
            embedder=sidecar.embedder,
            size=1,
            checksums={},
        )

    def call(self, request):
        match request:
            case requests.ClaimTurn():
                return requests.Done()
            case requests.OpenWindow():
                self.opened.append(request)
                record = WindowRecord(
                    id=request.window_id, kind=request.kind, started=1, ended=2, **self.ending
                )
                self.windows = [record]
                return record
            case requests.GetSnapshots():
                return requests.Snapshots(folder="/snapshots", snapshots=[self.snapshot])
            case requests.PlanRestore():
                return requests.RestorePlan(snapshot=self.snapshot, replay=2, left_out=0, other_journal=False)
            case requests.ListWrites():
                return requests.Writes(writes=[PARKED])
            case requests.RetryWrite():
                return requests.Writes(writes=[PARKED.model_copy(update={"state": WriteState.QUEUED})])
        return super().call(request)


@pytest.fixture
def fleet(simulate, capfd):
    sim = simulate()
    fleet = open_fleet(sim.inventory_file, sim.state_folder)
    fleet.node = NodeWithWindows(fleet.node_named("atlas"), sim.clock)
    fleet.link, fleet.secrets = lambda _: fleet.node, sim
    yield fleet
    assert capfd.readouterr() == ("", "")


def on_a_thread(operation, *arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(operation, *arguments, **options).result()


@pytest.mark.parametrize(("operation", "kind"), [(digest, WindowKind.DIGEST), (backup, WindowKind.BACKUP)])
def test_a_window_is_reported_inside_a_stage_that_says_what_an_interruption_leaves(fleet, operation, kind):
    events = []

    results = on_a_thread(operation.run, fleet, (), events.append)

    assert results["atlas"].kind is kind
    assert events[0].if_interrupted.startswith("No window is cut short")
    assert events[1:] == [ProgressLine(f"atlas: {kind} window opens"), StageEnded()]


def test_a_restore_opens_no_window_until_its_plan_is_run_and_then_keeps_to_the_plan(fleet):
    planned = on_a_thread(restore.plan, fleet, "atlas", [].append, until=5.0, replay=False)
    assert fleet.node.opened == []

    assert on_a_thread(restore.run, fleet, planned, [].append).ok

    (opened,) = fleet.node.opened
    assert (opened.snapshot, opened.until, opened.replay) == (fleet.node.snapshot.id, 5.0, False)


@pytest.mark.parametrize("with_digest", [True, False])
def test_a_graph_made_anew_is_digested_unless_that_is_declined_and_each_window_is_told_of(fleet, with_digest):
    fleet.node.ending, events = {"mended": RepairCounts(graph_rebuilt=True)}, []
    planned = on_a_thread(repair.plan, fleet, "atlas", RepairKind.GRAPH, events.append)

    done = on_a_thread(repair.run, fleet, planned, events.append, digest=with_digest)

    ended = [event.record.kind for event in events if isinstance(event, repair.WindowEnded)]
    assert done.ok and ended == [WindowKind.REPAIR] + [WindowKind.DIGEST] * with_digest


def test_a_parked_write_is_found_and_queued_again(fleet):
    host, write = on_a_thread(writes.retry, fleet, on_a_thread(writes.find, fleet, (), "w1"))

    assert (host, write.state) == ("atlas", WriteState.QUEUED)


def test_a_pause_shows_in_the_status_until_the_host_is_resumed(fleet):
    paused = on_a_thread(pause.run, fleet.state_folder, fleet.nodes(), timedelta(hours=1), "a new disk")
    assert on_a_thread(status.run, fleet, ()).hosts[0].pause == paused

    assert on_a_thread(pause.resume, fleet.state_folder, fleet.nodes()) == ["atlas"]
    assert on_a_thread(status.run, fleet, ()).hosts[0].pause is None


def test_a_silence_is_in_force_until_it_is_ended(fleet):
    added = on_a_thread(silence.add, fleet.state_folder, None, (), timedelta(hours=1))
    assert on_a_thread(silence.in_force, fleet.state_folder) == [added]

    on_a_thread(silence.end, fleet.state_folder, added.id)
    with pytest.raises(FleetmemError, match="No silence"):
        on_a_thread(silence.end, fleet.state_folder, added.id)


def test_an_interrupted_stage_ends_and_notes_what_it_has_left():
    events = []

    with pytest.raises(KeyboardInterrupt) as raised, stage(events.append, "a host", "Nothing was changed."):
        raise KeyboardInterrupt

    assert events == [StageStarted("a host", "Nothing was changed."), StageEnded()]
    assert raised.value.__notes__ == ["Nothing was changed."]
