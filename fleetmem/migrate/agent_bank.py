"""One agent's part of a bank, as its node shows it."""

from collections.abc import Iterator

from fleetmem.controller.fleet import Fleet
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.protocol.imports import BankRow, ReadBank


class AgentBank:
    def __init__(self, fleet: Fleet, name: str) -> None:
        agent = fleet.inventory.agents.get(name)
        if agent is None:
            raise BadInputError(
                f'"{name}" is not an agent. Those are: {", ".join(fleet.inventory.agents) or "none"}.'
            )
        host = fleet.node_named(agent.host)
        assert host.spec
        self.name = name
        self.sidecar = host.spec.sidecar
        self.link = fleet.link(host)
        self.undelivered = 0  # as of the last reading

    def rows(self) -> Iterator[BankRow]:
        page = first = self.link.call(ReadBank(agent=self.name))
        while True:
            if page.bank != first.bank:
                raise FleetmemError(f"the bank of {self.link.host.name} was replaced meanwhile. Try again.")
            self.undelivered = page.undelivered
            yield from page.rows
            if page.next is None:
                return
            page = self.link.call(ReadBank(agent=self.name, after=page.next))
