"""Takes a running node from one spec to the next, while its gate stays open."""

import asyncio
from functools import partial

from fleetmem.errors import FleetmemError
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.entries import UNDECLARED
from fleetmem.node.parts import NodeParts
from fleetmem.node.window.controller import DRAIN_TIMEOUT, WindowController
from fleetmem.node.window.upgrade import upgrade
from fleetmem.protocol.requests import Apply
from fleetmem.protocol.spec import Applied, HostSpec
from fleetmem.protocol.windows import WindowKind, new_window_id
from fleetmem.protocol.writes import WriteState


async def reconfigure(request: Apply, parts: NodeParts, windows: WindowController) -> None:
    supervisor = parts.supervisor
    before, after = supervisor.applied, request.applied
    if after.spec.port != before.spec.port:
        raise FleetmemError("a running node cannot change its port.")
    same_bank = after.spec.data_dir == before.spec.data_dir
    # With no runner there is no old spec worth keeping, and what stops it may be just what the new one mends.
    if (
        not same_bank
        or supervisor.runner is None
        or not await supervisor.bank.awaits_upgrade(after.spec.sidecar)
    ):
        await _hand_over(parts, after, start_empty=request.start_empty)
    if await BankOnDisk(after.spec.data_dir).awaits_upgrade(after.spec.sidecar):
        await _upgrade(parts, windows, after)
    known = {(agent.name, *agent.ids) for agent in before.spec.agents}
    for agent in after.spec.agents:
        # A rollback brings back an earlier spec, and must not bring back an agent that has left.
        if (agent.name, *agent.ids) not in known and after.applied_at > before.applied_at:
            parts.journal.departures.lift(agent)
    release_declared(parts, after.spec)
    parts.courier.hurry()


def _needs_new_runner(before: Applied, after: Applied) -> bool:
    old, new = ((a.spec.sidecar, a.spec.data_dir, a.runner_python) for a in (before, after))
    return old != new


async def _hand_over(parts: NodeParts, after: Applied, *, start_empty: bool) -> None:
    supervisor, courier = parts.supervisor, parts.courier

    def adopt() -> None:
        # Only now, or a check of the old bank would expect its memories again.
        if start_empty:
            supervisor.holdings.start_empty()
        supervisor.adopt(after)

    if not _needs_new_runner(supervisor.applied, after):
        async with supervisor.taken_over():
            adopt()
            await supervisor.ensure_runner()
        return
    with courier.held():
        if not await courier.until(lambda: courier.idle, DRAIN_TIMEOUT):
            raise FleetmemError(
                f"a write was still being delivered after {DRAIN_TIMEOUT:.0f} s, so the runner keeps its settings."
            )
        async with supervisor.taken_over():
            standby = await supervisor.standby(after)  # if this fails, nothing has changed
            try:
                await supervisor.stop()
                adopt()
                await supervisor.ensure_runner(standby)
            finally:
                if supervisor.runner is not standby:
                    await standby.kill("was no longer needed")


async def _upgrade(parts: NodeParts, windows: WindowController, after: Applied) -> None:
    window = windows.open(new_window_id(), WindowKind.UPGRADE, partial(upgrade, applied=after))
    assert windows.task
    await asyncio.wait([windows.task])
    # With no runner either way, the fault is the bank's own, and the report shows it.
    if not window.record.ok and parts.supervisor.applied != after:
        raise FleetmemError(f"the upgrade failed{window.record.bank_afterwards}: {window.record.reason}")


def release_declared(parts: NodeParts, spec: HostSpec) -> None:
    """Writes that were parked for their namespace go on, now that an agent has it."""
    review = parts.journal.review
    for entry in review.entries([WriteState.PARKED]):
        # An edit or a delete_all may name no agent.
        owners = (
            a for a in spec.agents if a.user_id == entry.user_id and not (entry.agent_id or entry.kind.adds)
        )
        if entry.reason == UNDECLARED and (spec.agent_in(entry.user_id, entry.agent_id) or any(owners)):
            review.retry(entry)
