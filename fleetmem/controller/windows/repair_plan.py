"""What a repair would do, from the inventory and a node's report. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetmem.checks.strays import changed_ids, memory_counts, move_commands, strays_among
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.protocol.repairs import Ids, Move, Repair, RepairKind
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import HostSpec, namespace_name


@dataclass(frozen=True)
class RepairPlan:
    job: Repair
    steps: list[str]  # none if there is nothing to mend


def plan_graph(report: NodeReport) -> RepairPlan:
    graph = report.runner.graph if report.runner else None
    schemas = f", with its {sum(count.schemas for count in graph.schemas)} schemas," if graph else ""
    facts = sum(memory_counts(report.bank, report.spec).values())
    return RepairPlan(
        Repair(kind=RepairKind.GRAPH),
        [
            f"replace the graph{schemas} by a new one of {report.spec.sidecar.embedder.dims} dimensions",
            f"clear the digest's marks on {facts} memories, so that a digest makes their schemas again",
        ],
    )


def plan_embeddings(report: NodeReport, wanted: HostSpec, *, everything: bool) -> RepairPlan:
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
    return RepairPlan(job, steps)


def plan_namespace(report: NodeReport, wanted: HostSpec, asked: Sequence[str]) -> RepairPlan:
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
    return RepairPlan(job, steps + [f"have the host take {name}'s new ids" for name in changed])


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
    return sources[0], (agent.user_id, agent.agent_id)
