"""Whether a runner may open a bank. It fails closed."""

import asyncio
from collections.abc import Callable

from fleetmem.node.bank.holdings import Expected, Holdings
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.keyring import Keyring
from fleetmem.node.supervisor.runner_process import RunnerRefusedError
from fleetmem.protocol.report import BankFacts, Obstacle
from fleetmem.protocol.spec import SidecarSpec


def obstacle_in(
    facts: BankFacts, spec: SidecarSpec, *, graph_exists: bool, was_filled: bool
) -> Obstacle | None:
    """Why this bank must not be opened under this spec."""
    if facts.awaits_writer:
        return None
    if facts.error:
        return Obstacle(check="collection", message=facts.error)
    if facts.store not in (None, wanted := spec.vector_store.place):
        return Obstacle(check="store", message=f"the bank is in {facts.store}, not in {wanted}")
    collection = facts.collection(spec.chroma_collection)
    if was_filled and facts.has_graph and not graph_exists:
        return Obstacle(check="graph", message="the graph's file, kuzu_db, is gone")
    if collection and collection.dims not in (None, spec.embedder.dims):
        message = f"{collection.name} holds vectors of {collection.dims} dimensions, not {spec.embedder.dims}"
        return Obstacle(check="dims", message=message)
    return None


class StartGuard:
    def __init__(self, holdings: Holdings, keyring: Keyring, host: Callable[[], str]) -> None:
        self._host = host
        self._holdings = holdings
        self._keyring = keyring
        self.upgrade_refusal: Obstacle | None = None  # what the bank showed when an upgrade tried it

    async def require(self, bank: BankOnDisk, sidecar: SidecarSpec, own_pid: int | None) -> None:
        """Raises if secrets, the bank or another process stand in the way."""
        await self.require_not_lost(bank, sidecar)
        if missing := self._keyring.missing(sidecar.secret_references):
            raise RunnerRefusedError(
                Obstacle(check="secrets", message=f"it has no value for {', '.join(missing)}")
            )
        obstacle = await asyncio.to_thread(bank.intruder, own_pid) or obstacle_in(
            BankFacts() if self._holdings.may_start_anew(bank) else await bank.facts(),
            sidecar,
            graph_exists=bank.files.kuzu.exists(),
            was_filled=self._holdings.expected(bank, sidecar) is not Expected.NOTHING,
        )
        if obstacle:
            raise RunnerRefusedError(obstacle)

    async def require_not_lost(self, bank: BankOnDisk, sidecar: SidecarSpec) -> None:
        if loss := await self._holdings.loss(bank, sidecar):
            message = f"{loss} (if it is lost for good: `fleetmem recover {self._host()}`)"
            raise RunnerRefusedError(Obstacle(check="collection", message=message))

    async def require_upgraded(self, bank: BankOnDisk, sidecar: SidecarSpec) -> None:
        """Only an upgrade's window may be the first to open a bank with another version."""
        if await bank.awaits_upgrade(sidecar):
            message = "this Hy-Memory version has not opened the bank yet, and `apply` takes a snapshot first"
            raise RunnerRefusedError(self.upgrade_refusal or Obstacle(check="version", message=message))
