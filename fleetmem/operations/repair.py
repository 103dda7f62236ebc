"""Mend a bank: its graph, its embeddings, the namespaces of its memories, or its store."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from fleetmem.checks.bank import changed_ids, memory_counts, move_commands, strays_among
from fleetmem.controller.install.environments import install
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows.run import copy_or_warn, run_window
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.operations.events import Event, Listener, ProgressLine, progress_to, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.requests import GetReport, GetWindows, Inject, OpenWindow
from fleetmem.protocol.spec import HostSpec, Ids, namespace_name
from fleetmem.protocol.windows import Move, Repair, RepairKind, WindowKind, WindowRecord, new_window_id

_SHOWN_EVERY = 3.0


@dataclass(frozen=True)
class PlannedRepair:
    host: Host
    applied: HostSpec  # what the node runs before the repair
    job: Repair
    steps: list[str]  # none if there is nothing to mend


@dataclass(frozen=True)
class WindowEnded(Event):
    """The repair's window has ended, or that of the digest after it."""

    record: WindowRecord


@dataclass(frozen=True)
class RepairResult:
    repair: WindowRecord
    digest: WindowRecord | None

    @property
    def ok(self) -> bool:
        return (self.digest or self.repair).ok


def plan(
    fleet: OpenFleet,
    host_name: str,
    kind: RepairKind,
    listener: Listener,
    *,
    everything: bool = False,
    moves: Sequence[str] = (),
) -> PlannedRepair:
    """`everything` is for a repair of the embeddings, and `moves` for one of the namespaces."""
    host = fleet.node_named(host_name)
    assert host.spec
    with stage(listener, "the node's report", "This command had changed nothing."):
        report = _report_after_any_repair(fleet.link(host), listener)
    if report.bank.error and not report.bank.awaits_writer:
        raise FleetmemError(
            f"{host.name}: {report.bank.error}. No repair mends that: fleetmem recover {host.name}"
        )
    match kind:
        case RepairKind.GRAPH:
            job, steps = _plan_graph(report)
        case RepairKind.EMBEDDINGS:
            job, steps = _plan_embeddings(report, host.spec, everything=everything)
        case RepairKind.NAMESPACE:
            job, steps = _plan_namespace(report, host.spec, moves)
        case RepairKind.STORE:
            job, steps = _plan_store(report, host.spec)
    return PlannedRepair(host, report.spec, job, steps)


def run(fleet: OpenFleet, planned: PlannedRepair, listener: Listener, *, digest: bool = True) -> RepairResult:
    """With `digest`, a graph that was made anew gets its schemas back at once."""
    host, job, digested = planned.host, planned.job, None
    references = job.spec_after(planned.applied).injected_references
    Grants(fleet.inventory, fleet.state_folder).require(host, references)
    fleet.link(host).call(Inject(secrets=fleet.secrets.resolve(references)))
    if job.kind is RepairKind.STORE:
        with stage(listener, "the store's library to be installed", "This command had changed nothing."):
            python = install(
                fleet.link(host), job.spec_after(planned.applied), progress_to(listener, host.name)
            ).runner
        job = job.model_copy(update={"runner_python": python})
    request = OpenWindow(window_id=new_window_id(), kind=WindowKind.REPAIR, repair=job, keep=None)
    with stage(listener, "the repair", _left_to_do(host, job)):
        record = _watched(fleet, host, request, listener)
    listener(WindowEnded(record))
    if record.ok and record.mended and record.mended.graph_rebuilt and digest:
        with stage(listener, "the digest", "The bank is repaired. Its schemas return with a digest."):
            digested = _digest(fleet, host, listener)
        listener(WindowEnded(digested))
    with stage(
        listener, "the snapshots' copies", "The repair has ended. `run` or `backup` copies its snapshots."
    ):
        copy_or_warn(fleet, host, progress_to(listener))
    if record.ok and job.renamed:
        advice = "Give the agents their new ids now, or their writes are parked"
        listener(ProgressLine(f"{advice}: fleetmem apply --limit {host.name}"))
    return RepairResult(record, digested)


def _left_to_do(host: Host, job: Repair) -> str:
    whole = (
        "The node finishes a repair that it has begun, or else takes it back. `fleetmem history` shows which."
    )
    if job.renamed:
        return f"{whole} Then give the agents their new ids: fleetmem apply --limit {host.name}"
    return f"{whole} If it makes the graph anew, schemas return with: fleetmem digest --limit {host.name}"


def _report_after_any_repair(link: NodeLink, listener: Listener) -> NodeReport:
    """A repair outlives the command that began it, so a second run waits for that one."""
    shown = ""
    while (report := link.call(GetReport())).window and report.window.kind is WindowKind.REPAIR:
        if (line := f"{link.host.name}: a repair is under way: {_step(report.window)}") != shown:
            listener(ProgressLine(shown := line))
        time.sleep(1)
    return report


def _step(record: WindowRecord) -> str:
    return record.progress or f"its window is at the step `{record.steps[-1].step}`"


def _watched(fleet: OpenFleet, host: Host, request: OpenWindow, listener: Listener) -> WindowRecord:
    ended = threading.Event()

    def show() -> None:
        shown = ""
        while not ended.wait(_SHOWN_EVERY):
            try:
                found = fleet.link(host).call(GetWindows(id=request.window_id)).windows
            except FleetmemError:  # `run_window` waits out a silence, or reports it
                continue
            if found and found[0].ended is None and (step := _step(found[0])) != shown:
                listener(ProgressLine(f"{host.name}: {(shown := step)}"))

    threading.Thread(target=show, daemon=True).start()
    try:
        return run_window(fleet, host, request, progress_to(listener))
    finally:
        ended.set()


def _digest(fleet: OpenFleet, host: Host, listener: Listener) -> WindowRecord:
    timeout = fleet.inventory.policies.digest.timeout.total_seconds()
    # With no retention, since pruning would take the snapshot from before the repair.
    request = OpenWindow(window_id=new_window_id(), kind=WindowKind.DIGEST, timeout=timeout, keep=None)
    return run_window(fleet, host, request, progress_to(listener))


def _plan_graph(report: NodeReport) -> tuple[Repair, list[str]]:
    graph = report.runner.graph if report.runner else None
    schemas = f", with its {sum(count.schemas for count in graph.schemas)} schemas," if graph else ""
    facts = sum(memory_counts(report.bank, report.spec).values())
    return Repair(kind=RepairKind.GRAPH), [
        f"replace the graph{schemas} by a new one of {report.spec.sidecar.embedder.dims} dimensions",
        f"clear the digest's marks on {facts} memories, so that a digest makes their schemas again",
    ]


def _plan_embeddings(report: NodeReport, wanted: HostSpec, *, everything: bool) -> tuple[Repair, list[str]]:
    old, new, bank = report.spec.sidecar, wanted.sidecar, report.bank
    name, embedder = new.chroma_collection, new.embedder
    own = bank.collection(name)
    embed_all = (
        everything
        or report.index_is_damaged
        or (report.proofs is not None and report.proofs.embedder_differs)
        or (old.chroma_collection, old.embedder.model) != (name, embedder.model)
        or bank.embedder_model not in (None, embedder.model)
        or (own is not None and own.dims not in (None, embedder.dims))
    )
    sources = [c for c in bank.collections if (embed_all if c.name == name else c.namespaces)]
    steps = [f"embed the {c.rows} rows of {c.name} with {embedder.model}, into {name}" for c in sources]
    if embed_all:
        steps.append(f"embed the graph's schemas too, and have the host use {embedder.model} from then on")
    job = Repair(
        kind=RepairKind.EMBEDDINGS, embedder=embedder, collection=new.collection, embed_all=embed_all
    )
    return job, steps


def _plan_store(report: NodeReport, wanted: HostSpec) -> tuple[Repair, list[str]]:
    old, new = report.spec.sidecar.vector_store, wanted.sidecar.vector_store
    job = Repair(kind=RepairKind.STORE, store=wanted.sidecar.store)
    rows = sum(c.rows for c in report.bank.collections)
    if old.place == new.place:
        is_down = report.runner and report.runner.store and report.runner.store.problem
        return job, [f"fill {new.title} again with the bank's {rows} rows"] if is_down else []
    steps = [f"copy {rows} rows with their ids and vectors from {old.title} to {new.title}"]
    if old.url:
        steps.append(
            f"leave {old.title} as it is: drop {report.spec.sidecar.chroma_collection} there afterwards"
        )
    return job, steps


def _plan_namespace(report: NodeReport, wanted: HostSpec, asked: Sequence[str]) -> tuple[Repair, list[str]]:
    """`asked` are as the user typed them: USER/AGENT_ID=AGENT."""
    counts, changed = memory_counts(report.bank, report.spec), changed_ids(report.spec, wanted)
    moves = dict(changed.values())
    for text in asked:
        source, target = _move(text, counts, wanted)
        if source == target or moves.setdefault(source, target) != target:
            raise BadInputError(f"--move {text}: those memories are there already, or are to go elsewhere.")
    if not moves and (strays := strays_among(counts, wanted)):
        raise BadInputError(f"Say whose the stray memories are: {move_commands(strays, report.spec, wanted)}")
    if circular := moves.keys() & moves.values():
        raise BadInputError(
            f"{namespace_name(*min(circular))} would both move and be moved into. Do one at a time."
        )
    job = Repair(
        kind=RepairKind.NAMESPACE,
        moves=tuple(Move(source=source, target=target) for source, target in moves.items()),
        renamed={name: new for name, (_, new) in changed.items()},
    )
    if unknown := [ids for ids in moves.values() if not job.spec_after(report.spec).agent_in(*ids)]:
        raise FleetmemError(
            f"{wanted.name} has no agent in {namespace_name(*unknown[0])} yet: fleetmem apply --limit {wanted.name}"
        )
    steps = [
        f"move {counts.get(source, 0)} memories from {namespace_name(*source)} to {namespace_name(*target)}"
        for source, target in moves.items()
    ]
    return job, steps + [f"have the host take {name}'s new ids" for name in changed]


def _move(text: str, counts: dict[Ids, int], wanted: HostSpec) -> tuple[Ids, Ids]:
    namespace, _, name = text.rpartition("=")
    agent = next((agent for agent in wanted.agents if agent.name == name), None)
    if agent is None or not namespace:
        names = ", ".join(agent.name for agent in wanted.agents)
        raise BadInputError(
            f"--move {text}: write USER_ID/AGENT_ID=AGENT, with one of these agents: {names}."
        )
    sources = [ids for ids in counts if namespace_name(*ids) == namespace]
    if len(sources) != 1:
        known = ", ".join(namespace_name(*ids) for ids in counts) or "none"
        raise BadInputError(f"--move {text}: the bank has no such namespace. It has: {known}.")
    return sources[0], agent.ids
