"""Where each host was last applied. Once the inventory points elsewhere, only this still knows."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fleetmem.errors import BadInputError
from fleetmem.host import durable
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire

_writing = threading.Lock()


class Placement(Wire):
    ssh: str | None
    root: str
    spec: HostSpec
    downed: bool = False  # so it may leave the inventory without a word


class _File(Wire):
    format: Literal[1] = 1
    hosts: dict[str, Placement] = {}


class Placements:
    def __init__(self, state_folder: Path) -> None:
        self._path = state_folder / "placements.json"

    def read(self) -> dict[str, Placement]:
        try:
            return _File.model_validate_json(self._path.read_bytes()).hosts if self._path.exists() else {}
        except ValidationError as error:
            raise BadInputError(
                f"{self._path} is damaged, or from a newer fleetmem. Move it away."
            ) from error

    def record(self, placement: Placement) -> None:
        """It replaces the same host under an earlier name, and takes its agents from any other."""
        with _writing:
            before, moved = self.read(), {agent.name for agent in placement.spec.agents}
            hosts = {
                name: _without(other, moved)
                for name, other in before.items()
                if (other.ssh, other.root) != (placement.ssh, placement.root)
            } | {placement.spec.name: placement}
            if hosts != before:
                self._write(hosts)

    def mark_downed(self, names: Collection[str]) -> None:
        with _writing:
            hosts = self.read()
            if downed := {n: hosts[n].model_copy(update={"downed": True}) for n in names if n in hosts}:
                self._write(hosts | downed)

    def _write(self, hosts: dict[str, Placement]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        durable.write_file(self._path, _File(hosts=hosts).model_dump_json(indent=2))


def _without(placement: Placement, agents: set[str]) -> Placement:
    staying = tuple(agent for agent in placement.spec.agents if agent.name not in agents)
    return placement.model_copy(update={"spec": placement.spec.model_copy(update={"agents": staying})})
