"""The nightly window: a snapshot, and then a digest of every agent that has something new."""

import asyncio
import base64
import time
import uuid
from collections.abc import Sequence

from fleetmem.errors import FleetmemError
from fleetmem.node.delivery.limits import waiting_reason
from fleetmem.node.delivery.verdict import faulty_stages
from fleetmem.node.journal.answers import Owner
from fleetmem.node.journal.effects import Effects, layout_of
from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.node.meter.models import EMBED
from fleetmem.node.meter.reuse import Reuse
from fleetmem.node.meter.trace import Purpose
from fleetmem.node.parts import NodeParts
from fleetmem.node.supervisor.runner_process import RunnerProcess
from fleetmem.node.window.steps import Window
from fleetmem.protocol.spec import AgentSpec, Mode, namespace_name
from fleetmem.protocol.windows import AgentDigest, Outcome, Step


async def back_up(window: Window) -> None:
    await _take_snapshot(window)
    await window.verify()
    window.note(outcome=Outcome.DONE)


async def digest(window: Window, timeout: float) -> None:
    parts, spec = window.parts, window.parts.spec
    await _take_snapshot(window)
    if spec.sidecar.mode is not Mode.ULTRA:
        await window.verify()
        window.note(outcome=Outcome.SKIPPED, reason=f"mode {spec.sidecar.mode} has no digest")
        return
    due, results = [], {}
    for agent in await _agents_with_news(parts):
        if limit := parts.courier.limits.holding(agent.name):
            results[agent.name] = AgentDigest(
                agent=agent.name, outcome=Outcome.SKIPPED, reason=waiting_reason(limit)
            )
        else:
            due.append(agent)
    if due:
        # Verified first: on a graph or an embedder of the wrong shape, a digest is paid for and stores nothing.
        await window.verify()
        if failure := await parts.meter.models.probe(EMBED):
            raise FleetmemError(failure.reason)
        window.step(Step.WORK)
        done: list[Effects] = []
        results |= await _digest_all(window, due, timeout, done)
        # The digest's runner has grown by gigabytes, which only its end gives back.
        await window.prepare()
        window.step(Step.START)
        await parts.supervisor.stop()
        parts.journal.timeline.add_digests(done, window.record.model_copy(update={"work_done": True}))
        window.amend(work_done=True)
        await window.open()
    await window.verify()
    idle = {
        a.name: AgentDigest(agent=a.name, outcome=Outcome.NOTHING_TO_DO, reason="nothing new")
        for a in spec.agents
    }
    agents = tuple((idle | results).values())
    for agent in due:
        if results[agent.name].outcome not in (Outcome.FAILED, Outcome.SKIPPED):
            parts.journal.database.set_note(
                _mark(agent), "" if results[agent.name].left else _news(parts, agent)
            )
            # Only now: until the window's work was final, a roll-back could have asked for them again.
            parts.journal.answers.discard(_owner(agent))
    outcome, reason = summarise(agents)
    window.note(agents=agents, outcome=outcome, reason=reason, ok=outcome is not Outcome.FAILED)


def summarise(agents: Sequence[AgentDigest]) -> tuple[Outcome, str | None]:
    if failed := [f"{agent.agent}: {agent.reason}" for agent in agents if agent.outcome is Outcome.FAILED]:
        return Outcome.FAILED, "; ".join(failed)
    waiting = "; ".join(dict.fromkeys(str(a.reason) for a in agents if a.outcome is Outcome.SKIPPED)) or None
    left = [
        f"{agent.agent} has {agent.left:,} facts left for later digests" for agent in agents if agent.left
    ]
    reason = "; ".join(filter(None, [waiting, *left])) or None
    if any(agent.outcome is Outcome.DIGESTED for agent in agents):
        return Outcome.DIGESTED, reason
    return Outcome.SKIPPED if waiting else Outcome.NOTHING_TO_DO, reason


async def _take_snapshot(window: Window) -> None:
    """Ends with a fresh runner serving: only a bank that opens is worth keeping."""
    supervisor = window.parts.supervisor
    await window.require_no_intruder()
    if await supervisor.ensure_runner() is None:
        raise FleetmemError(
            f"no runner can start: {supervisor.obstacle.message if supervisor.obstacle else ''}"
        )
    await supervisor.check_start()
    await window.take_snapshot()


async def _agents_with_news(parts: NodeParts) -> list[AgentSpec]:
    spec, bank = parts.spec, await parts.supervisor.bank.facts()
    if bank.error:
        raise FleetmemError(bank.error)
    collection = bank.collection(spec.sidecar.chroma_collection)
    filled = {(n.user_id, n.agent_id) for n in (collection.namespaces if collection else ()) if n.memories}
    return [
        agent
        for agent in spec.agents
        if agent.ids in filled and parts.journal.database.note(_mark(agent)) != _news(parts, agent)
    ]


def _mark(agent: AgentSpec) -> str:
    return f"digested {agent.name}"


def _owner(agent: AgentSpec) -> Owner:
    return Owner(f"digest of {namespace_name(*agent.ids)}", agent.user_id)


def _news(parts: NodeParts, agent: AgentSpec) -> str:
    """Differs from one digest to the next if the agent's memories or the host's settings do."""
    return f"{parts.journal.timeline.last_change(agent.user_id)} {parts.supervisor.applied.applied_at}"


async def _digest_all(
    window: Window, agents: Sequence[AgentSpec], timeout: float, done: list[Effects]
) -> dict[str, AgentDigest]:
    runner = window.parts.supervisor.runner
    if runner is None:
        raise FleetmemError("the digest's runner died before it began")
    runner.digesting = True
    share = timeout / 2 / len(agents)  # for a backlog; the other half is for the portions that run over
    try:
        async with asyncio.timeout(timeout):
            return {
                agent.name: await _digest_one(window.parts, runner, agent, share, done) for agent in agents
            }
    except TimeoutError:
        raise FleetmemError(f"the digest was ended at its timeout of {timeout:.0f} s") from None


async def _digest_one(
    parts: NodeParts, runner: RunnerProcess, agent: AgentSpec, seconds: float, done: list[Effects]
) -> AgentDigest:
    """What it changed is added to `done`, also if it failed half way."""
    request = {"attempt_id": uuid.uuid4().hex, "user_id": agent.user_id, "agent_id": agent.agent_id}
    reuse = Reuse(parts.journal.answers, _owner(agent), parts.spec.sidecar)
    refusals: list[Failure] = []

    def over_limit() -> Failure | None:
        if limit := parts.courier.limits.holding(agent.name):
            refusals.append(Failure(Blame.OUTAGE, waiting_reason(limit)))
        return refusals[0] if refusals else None

    with parts.meter.tracing(request["attempt_id"], Purpose.DIGEST, agent.name, reuse) as trace:
        trace.held_back = over_limit  # embeddings go on, or a schema that is paid for would get no vector
        reply = await runner.call("POST", "digest", request | {"seconds": seconds}, timeout=None)
    if packed := reply.get("effects"):
        done.append(
            Effects(agent.user_id, time.time(), layout_of(parts.spec.sidecar), base64.b64decode(packed))
        )
    faulty = faulty_stages([reply["reason"] or ""])
    if reply["outcome"] == Outcome.FAILED and (faulty or not trace.failure):
        reuse.discard()
    if trace.failure and not faulty:
        waits = trace.failure in refusals
        reply |= {"outcome": Outcome.SKIPPED if waits else Outcome.FAILED, "reason": trace.failure.reason}
    if reply["damaged"]:
        raise FleetmemError(
            f"{agent.name}: the digest left schemas that no search would find ({reply['reason']})"
        )
    return AgentDigest.model_validate(reply | {"agent": agent.name})
