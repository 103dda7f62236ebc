"""Compare model configurations on the fleet's own conversations and prompts. No bank is touched."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from fleetmem.bench.chart import draw_chart
from fleetmem.bench.configurations import Configuration, from_file, from_flags
from fleetmem.bench.conversations import Conversation, read_conversations
from fleetmem.bench.scores import MEASURES as MEASURES
from fleetmem.bench.scores import Score as Score
from fleetmem.bench.scores import score
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.node import bench as host_bench
from fleetmem.inventory.model import Host, has_node
from fleetmem.inventory.problems import suggestion
from fleetmem.node.journal.database import FORMAT
from fleetmem.operations.events import Listener, progress_to
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.spec import CANARY_USER, HOST_FILE_PREFIX, HostSpec, SidecarSpec

_PROMPT_TIMEOUT = 180.0
_VOLUME_DAYS = 7
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Prompts:
    version: str  # of the Hy-Memory that built them
    requests: list[dict[str, Any]] = field(repr=False)  # chat requests, without the model and the cap


@dataclass(frozen=True)
class Volume:
    per_day: float | None  # conversations; None if no journal shows any
    left_out: dict[str, str]  # hosts, each with the reason


@dataclass(frozen=True)
class PlannedBench:
    host: str
    configurations: list[Configuration]
    conversations: int
    prompts: Prompts
    volume: Volume
    chart: Path | None
    secrets: Mapping[str, str] = field(repr=False)

    @property
    def calls(self) -> int:
        return self.conversations * len(self.configurations)

    @property
    def input_tokens(self) -> int:
        """About how many each configuration is sent."""
        messages = (message for request in self.prompts.requests for message in request["messages"])
        return sum(len(message["content"]) for message in messages) // _CHARACTERS_PER_TOKEN

    def most_output_tokens(self, one: Configuration) -> int:
        return len(self.prompts.requests) * one.max_tokens

    def most_cost(self, one: Configuration) -> float | None:
        return one.price.of(self.input_tokens, self.most_output_tokens(one)) if one.price else None

    @property
    def caption(self) -> str:
        text = f"{self.conversations} conversations, with the prompts of Hy-Memory {self.prompts.version}"
        per_day = self.volume.per_day
        return f"{text}; costs at {per_day:.1f} conversations a day" if per_day else text


def plan(
    fleet: OpenFleet,
    host_name: str | None,
    *,
    samples: int,
    models: Sequence[str] = (),
    thinking: Sequence[bool | None] = (),
    config: Path | None = None,
    conversations: Path | None = None,
    per_day: int | None = None,
    chart: Path | None = None,
) -> PlannedBench:
    """Gathers all that the calls need, and spends nothing."""
    host, spec = _sidecar_named(fleet, host_name)
    configurations = _configurations(models, thinking, config, spec.sidecar)
    if chart and not (chart.suffix.lower() == ".svg" and os.access(chart.parent, os.W_OK)):
        raise BadInputError(
            f"--chart {chart}: give a name that ends in .svg, in a folder that you can write to."
        )
    if conversations:
        talks = read_conversations(conversations)[-samples:]
    else:
        talks = _latest_conversations(fleet, host, samples)
    secrets = fleet.secrets.resolve(
        ref for one in configurations for ref in one.sidecar.llm.secret_references
    )
    volume = Volume(per_day, {}) if per_day else _daily_volume(fleet)
    prompts = _real_prompts(fleet, host, spec, talks)
    return PlannedBench(host.name, configurations, len(talks), prompts, volume, chart, secrets)


def run(planned: PlannedBench, listener: Listener, *, parallel: int) -> list[Score]:
    from fleetmem.bench.calls import run_calls  # aiohttp is slow to import

    requests, progress = planned.prompts.requests, progress_to(listener)
    results = run_calls(planned.configurations, planned.secrets, requests, parallel, progress)
    return [score(one, made, planned.conversations, planned.volume.per_day) for one, made in results.items()]


def write_chart(planned: PlannedBench, scores: Sequence[Score]) -> None:
    """If the plan has one. It is no part of `run`, so that its failure cannot lose scores that were paid for."""
    try:
        if planned.chart:
            planned.chart.write_text(draw_chart(scores, planned.caption), encoding="utf-8")
    except OSError as error:
        raise FleetmemError(f"{planned.chart}: the chart was not written: {error.strerror}.") from error


def _configurations(
    models: Sequence[str], thinking: Sequence[bool | None], file: Path | None, sidecar: SidecarSpec
) -> list[Configuration]:
    if file and (models or thinking):
        raise BadInputError("--config takes the place of --model and --thinking. Give one or the other.")
    found = from_file(file, sidecar) if file else from_flags(models, thinking, sidecar)
    for one in found:
        if any(reference.startswith(HOST_FILE_PREFIX) for reference in one.sidecar.llm.secret_references):
            raise BadInputError(
                f"{one.name}: a host-file: key stays on its host, and bench calls the gateway from here. "
                "Use --config, with an api_key in vault:, env: or file:."
            )
    return found


def _sidecar_named(fleet: OpenFleet, name: str | None) -> tuple[Host, HostSpec]:
    """By default the first managed one."""
    hosts = sorted(fleet.inventory.hosts.values(), key=lambda host: not host.managed)
    sidecars = {host.name: (host, host.spec) for host in hosts if host.spec}
    if not sidecars:
        raise BadInputError("no host has a sidecar, so there are no prompts to benchmark. Add one.")
    if name is not None and name not in sidecars:
        raise BadInputError(f'"{name}" is not a host with a sidecar. {suggestion(name, sidecars)}')
    return sidecars[name or next(iter(sidecars))]


def _latest_conversations(fleet: OpenFleet, host: Host, count: int) -> list[Conversation]:
    latest = fleet.link(host).remote(host_bench.latest)
    bodies = latest(host.root, FORMAT, CANARY_USER, count) if has_node(host) else []
    found = [Conversation(body["data"], body.get("memory_at")) for body in bodies]
    if not found:
        raise BadInputError(
            f"{host.name} has journaled no conversation. Choose another --host, or give --conversations FILE."
        )
    return found


def _daily_volume(fleet: OpenFleet) -> Volume:
    def per_day(host: Host) -> float:
        return fleet.link(host).remote(host_bench.per_day)(host.root, FORMAT, CANARY_USER, _VOLUME_DAYS)

    counts, errors = fleet.try_each(fleet.nodes(), per_day)
    left_out = {name: str(error) for name, error in errors.items()}
    hosts = fleet.inventory.hosts.values()
    left_out |= {h.name: "it is unmanaged, and has no journal." for h in hosts if h.spec and not h.managed}
    return Volume(sum(counts.values()) or None, left_out)


def _real_prompts(
    fleet: OpenFleet, host: Host, spec: HostSpec, conversations: Sequence[Conversation]
) -> Prompts:
    root = Path(str(resources.files("fleetmem.runner")))
    found = fleet.link(host).remote(host_bench.render, _PROMPT_TIMEOUT)(
        python=spec.python or _applied_python(fleet, host),
        runner={str(file.relative_to(root)): file.read_text(encoding="utf-8") for file in root.rglob("*.py")},
        env=spec.sidecar.env,
        conversations=[asdict(conversation) for conversation in conversations],
        timeout=_PROMPT_TIMEOUT,
    )
    return Prompts(found["version"], found["requests"])


def _applied_python(fleet: OpenFleet, host: Host) -> str:
    if not host.managed:
        raise BadInputError(f"hosts.{host.name}.python is not set. Give the interpreter of its Hy-Memory.")
    seen = fleet.link(host).observe()
    if seen.installation:
        return seen.installation.runner_python
    if seen.unreachable:
        raise CouldNotTellError(f"{host.name}: {seen.unreachable}")
    raise FleetmemError(f"{host.name} has no Hy-Memory yet. Install it: fleetmem apply --limit {host.name}")
