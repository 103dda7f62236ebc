"""Are the memories where their agents look, and only there?"""

import shlex
from collections import defaultdict
from collections.abc import Collection

from fleetmem.checks.definition import CheckDefinition, Need, Subject, listed
from fleetmem.checks.journal import PARKED, misaddressed
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.spec import CANARY_USER, HostSpec, Ids, Mode, is_version_1, namespace_name

_FILES = "the bank's own files"


def memory_counts(bank: BankFacts, spec: HostSpec) -> dict[Ids, int]:
    collection, lite = bank.collection(spec.sidecar.chroma_collection), spec.sidecar.mode is Mode.LITE
    return {
        (n.user_id, n.agent_id): n.memories + lite * n.raw
        for n in (collection.namespaces if collection else ())
    }


def strays_among(counts: dict[Ids, int], wanted: HostSpec) -> dict[Ids, int]:
    """Hy-Memory 2.x keeps a user's basic information under no agent; it goes where the user's memories go."""
    found = {ids: n for ids, n in counts.items() if n and ids[0] != CANARY_USER and not wanted.agent_in(*ids)}
    users = {agent.user_id for agent in wanted.agents} | {user for user, agent in found if agent}
    return {ids: n for ids, n in found.items() if ids[1] or ids[0] not in users}


def changed_ids(applied: HostSpec, wanted: HostSpec) -> dict[str, tuple[Ids, Ids]]:
    """The agents to which the inventory gives other ids than the host has."""
    before = {agent.name: agent.ids for agent in applied.agents}
    after = {agent.name: agent.ids for agent in wanted.agents}
    return {name: (before[name], ids) for name, ids in after.items() if before.get(name, ids) != ids}


def move_commands(strays: Collection[Ids], applied: HostSpec, wanted: HostSpec) -> str:
    """Where the ids do not say whose the memories are, one command for each agent that could be meant."""
    followed = {old for old, _ in changed_ids(applied, wanted).values()}
    heirs = {ids: _heirs(ids, wanted) for ids in strays if ids not in followed}
    if not all(heirs.values()):
        return f"Add an agent with those ids to the inventory, then: fleetmem apply --limit {wanted.name}"
    commands = []
    for choice in range(max(map(len, heirs.values()), default=1)):
        moves = (f"{namespace_name(*ids)}={names[choice % len(names)]}" for ids, names in heirs.items())
        flags = "".join(f" --move {shlex.quote(move)}" for move in moves)
        commands.append(f"fleetmem repair namespace {wanted.name}{flags}")
    return ", or ".join(commands)


def _heirs(ids: Ids, wanted: HostSpec) -> list[str]:
    by_user = [agent.name for agent in wanted.agents if agent.user_id == ids[0]]
    by_agent = [agent.name for agent in wanted.agents if agent.agent_id == ids[1]]
    return by_user or by_agent or [agent.name for agent in wanted.agents]


def embedder_fix(subject: Subject) -> str:
    """`apply` refuses to leave stored vectors behind."""
    filled = any(collection.rows for collection in subject.report.bank.collections)
    widened = subject.report.bank.has_graph and subject.unapplied("sidecar.embedder.dims")
    return f"fleetmem repair embeddings {subject.host}" if filled or widened else subject.apply


@CheckDefinition("collection", lambda subject: subject.wanted.sidecar.chroma_collection, needs=[Need.BANK])
def check_collection(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when another collection holds memories, or this one is damaged. In any mode, it fails when the
    bank is gone or emptied, or is lost with the host's root folder.
    Fix: Run `repair embeddings` for another collection, and otherwise [`recover`](replica.md). To go on without
    a lost bank, run `apply --start-empty` with all of the host's agents."""
    report, wanted = subject.report, subject.wanted.sidecar.chroma_collection
    if obstacle := subject.obstacle("collection"):
        return verdicts.failed("lost or damaged", obstacle.message, subject.recover)
    if report.bank.error:
        return verdicts.unknown(report.bank.error)
    if report.runner and report.runner.collection != wanted:
        evidence = "the running Hy-Memory client"
        return verdicts.failed(report.runner.collection, evidence, embedder_fix(subject))
    if changes := subject.unapplied("data_dir"):
        return verdicts.failed(f"{wanted} in another folder", listed(changes), subject.apply)
    if strays := [c for c in report.bank.collections if c.name != wanted and c.namespaces]:
        others = ", ".join(f"{c.name} ({c.rows} rows)" for c in strays)
        actual = f"{wanted}, and {others}, which no search reads"
        verdict = verdicts.warned if all(c.name in report.left_behind for c in strays) else verdicts.failed
        return verdict(actual, _FILES, f"fleetmem repair embeddings {subject.host}")
    if report.runner is None:
        return verdicts.unknown(subject.no_runner)
    return verdicts.passed(wanted, f"the running Hy-Memory client, and {_FILES}")


@CheckDefinition(
    "graph", lambda subject: "open" if subject.wanted.sidecar.mode is Mode.ULTRA else "not needed"
)
def check_graph(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the graph is missing in ultra mode, is damaged, or lacks a column.
    Fix: Run `restore` or `repair graph`."""
    runner, ultra = subject.report.runner, subject.wanted.sidecar.mode is Mode.ULTRA
    rebuild = f"fleetmem repair graph {subject.host}"
    if obstacle := subject.obstacle("graph"):
        return verdicts.failed("cannot be opened", obstacle.message, f"{subject.restore}, or {rebuild}")
    if runner is None:
        return verdicts.unknown(subject.no_runner)
    if runner.graph is None:
        evidence = f"the running client, in mode {runner.mode}"
        if ultra:
            return verdicts.failed("none", evidence, subject.apply)
        return verdicts.passed("none", evidence)
    if runner.graph.problem:
        return verdicts.failed("faulty", runner.graph.problem, rebuild)
    actual = f"open, with {sum(c.schemas for c in runner.graph.schemas)} schemas"
    return verdicts.passed(actual, "a query in the runner")


@CheckDefinition(
    "namespace",
    "every memory where an agent looks",
    needs=[Need.BANK],
    obscured=lambda check, report: check.evidence == PARKED,
)
def check_namespaces(subject: Subject, verdicts: Verdicts) -> list[Check]:
    """It fails when memories or parked writes lie where no agent looks.
    Fix: Run `repair namespace` or `writes retry`."""
    # One for the host, about memories that no agent has; and one for each agent.
    report, wanted = subject.report, subject.wanted
    if report.bank.error:
        return [verdicts.unknown(report.bank.error)]
    counts = memory_counts(report.bank, report.spec)
    strays = strays_among(counts, wanted)
    known = all(namespace_name(*ids) in report.left_behind or report.spec.agent_in(*ids) for ids in strays)
    if report.journal.parked_undeclared and known:  # other strays come first: no other check shows them
        fix = "fleetmem writes list, then fleetmem writes retry ID --agent AGENT"
        whole = verdicts.failed(f"no agent has the namespace of {misaddressed(report.journal)}", PARKED, fix)
    elif strays:
        actual = ", ".join(f"{count} in {namespace_name(*ids)}" for ids, count in strays.items())
        fix = move_commands(strays, report.spec, wanted)
        verdict = verdicts.warned if known else verdicts.failed
        whole = verdict(f"{actual}, where no agent looks", _FILES, fix)
    else:
        whole = verdicts.passed("no stray memories", _FILES)
    checks = [whole]
    for agent in wanted.agents:
        ids = agent.ids
        of_agent = subject.verdicts(verdicts.check, namespace_name(*ids), agent.name)
        if changes := subject.unapplied(f"agents.{agent.name}."):
            old_ids, _ = changed_ids(report.spec, wanted).get(agent.name, (None, None))
            fix = f"fleetmem repair namespace {wanted.name}" if old_ids in counts else subject.apply
            checks.append(of_agent.failed("not applied", listed(changes), fix))
        else:
            checks.append(of_agent.passed(f"{namespace_name(*ids)}, {counts.get(ids, 0)} memories", _FILES))
    return checks


@CheckDefinition("isolation", "a user id for each agent")
def check_isolation(subject: Subject, verdicts: Verdicts) -> Check:
    """It warns of agents that share a user id: they see each other's schemas, and on 2.x they overwrite each
    other's facts.
    Fix: Give each agent its own user id, then run `repair namespace`."""
    spec = subject.report.spec
    agents = defaultdict(list)
    for agent in spec.agents:
        agents[agent.user_id].append(agent.name)
    shared = "; ".join(
        f"{' and '.join(names)} share {user}" for user, names in agents.items() if len(names) > 1
    )
    if not shared:
        return verdicts.passed("a user id for each agent", "the namespaces that the gate admits")
    leaks = "they see each other's schemas"
    leaks += "" if is_version_1(spec.sidecar.version) else ", and overwrite each other's facts"
    return verdicts.warned(
        shared,
        f"on Hy-Memory {spec.sidecar.version} {leaks}",
        f"Give each agent its own user_id in the inventory, then: fleetmem repair namespace {spec.name}",
    )


@CheckDefinition("catalog", "ready to answer searches by words")
def check_catalog(subject: Subject, verdicts: Verdicts) -> Check:
    """It fails when the node cannot read its [catalog](recall.md) or keep it up to date, so that agents may recall
    nothing in an outage. It also fails when the stores hold another number of memories than the catalog, which
    shows that something changed them behind the runner's back. It warns until the catalog has first been filled.
    Fix: Mend the cause that it names, and the node fills the catalog again. For missing memories, run `restore`."""
    facts = subject.report.catalog
    if facts is None:
        return verdicts.unknown("the node does not say")
    if facts.problem:
        fix = f"Mend that cause; the node keeps trying. See: fleetmem logs {subject.host}"
        return verdicts.failed("it does not follow the bank", facts.problem, fix)
    if facts.memories is None:
        fix = "Wait until a runner serves, and the node has read the bank through it."
        return verdicts.warned("not filled yet", "the node's catalog", fix)
    if facts.in_stores not in (None, facts.memories):
        actual = f"{facts.in_stores:,} current memories in the stores, and {facts.memories:,} in the catalog"
        fix = f"To go back to what the agents wrote: {subject.restore}. To accept the stores: fleetmem backup"
        return verdicts.failed(actual, "both were counted while no write was under way", fix)
    compared = "" if facts.in_stores is None else ", and as many in the stores"
    return verdicts.passed(f"{facts.memories:,} current", f"the node's catalog{compared}")
