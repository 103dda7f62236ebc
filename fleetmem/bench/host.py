"""What the benchmark takes from the fleet: conversations, prompts and the daily volume."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from fleetmem.bench.conversations import Conversation
from fleetmem.controller.fleet import Fleet, caught, has_node
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.node import bench as host_bench
from fleetmem.inventory.model import Host
from fleetmem.inventory.problems import suggestion
from fleetmem.node.journal.database import FORMAT
from fleetmem.protocol.spec import CANARY_USER, HostSpec

_PROMPT_TIMEOUT = 180.0
_VOLUME_DAYS = 7


@dataclass(frozen=True)
class Prompts:
    version: str  # of the Hy-Memory that built them
    requests: list[dict[str, Any]] = field(repr=False)  # chat requests, without the model and the cap


@dataclass(frozen=True)
class Volume:
    per_day: float | None  # conversations; None if no journal shows any
    left_out: dict[str, str]  # hosts, each with the reason


def sidecar_named(fleet: Fleet, name: str | None) -> tuple[Host, HostSpec]:
    """By default the first managed one."""
    hosts = sorted(fleet.inventory.hosts.values(), key=lambda host: not host.managed)
    sidecars = {host.name: (host, host.spec) for host in hosts if host.spec}
    if not sidecars:
        raise BadInputError("no host has a sidecar, so there are no prompts to benchmark. Add one.")
    if name is not None and name not in sidecars:
        raise BadInputError(f'"{name}" is not a host with a sidecar. {suggestion(name, sidecars)}')
    return sidecars[name or next(iter(sidecars))]


def latest_conversations(fleet: Fleet, host: Host, count: int) -> list[Conversation]:
    latest = fleet.link(host).remote(host_bench.latest)
    bodies = latest(host.root, FORMAT, CANARY_USER, count) if has_node(host) else []
    found = [Conversation(body["data"], body.get("memory_at")) for body in bodies]
    if not found:
        raise BadInputError(
            f"{host.name} has journaled no conversation. Choose another --host, or give --conversations FILE."
        )
    return found


def daily_volume(fleet: Fleet) -> Volume:
    def per_day(host: Host) -> float:
        return fleet.link(host).remote(host_bench.per_day)(host.root, FORMAT, CANARY_USER, _VOLUME_DAYS)

    counts = fleet.each(fleet.nodes(), caught(per_day))
    left_out = {name: str(count) for name, count in counts.items() if isinstance(count, FleetmemError)}
    hosts = fleet.inventory.hosts.values()
    left_out |= {h.name: "it is unmanaged, and has no journal." for h in hosts if h.spec and not h.managed}
    return Volume(sum(n for n in counts.values() if not isinstance(n, FleetmemError)) or None, left_out)


def real_prompts(fleet: Fleet, host: Host, spec: HostSpec, conversations: Sequence[Conversation]) -> Prompts:
    root = Path(str(resources.files("fleetmem.runner")))
    found = fleet.link(host).remote(host_bench.render, _PROMPT_TIMEOUT)(
        python=spec.python or _applied_python(fleet, host),
        runner={str(file.relative_to(root)): file.read_text(encoding="utf-8") for file in root.rglob("*.py")},
        env=spec.sidecar.env,
        conversations=[asdict(conversation) for conversation in conversations],
        timeout=_PROMPT_TIMEOUT,
    )
    return Prompts(found["version"], found["requests"])


def _applied_python(fleet: Fleet, host: Host) -> str:
    if not host.managed:
        raise BadInputError(f"hosts.{host.name}.python is not set. Give the interpreter of its Hy-Memory.")
    seen = fleet.link(host).observe()
    if seen.installation:
        return seen.installation.runner_python
    if seen.unreachable:
        raise CouldNotTellError(f"{host.name}: {seen.unreachable}")
    raise FleetmemError(f"{host.name} has no Hy-Memory yet. Install it: fleetmem apply --limit {host.name}")
