"""The keys of policies/alerts.yaml."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from fleetmem.inventory.section import Section, overridden
from fleetmem.inventory.times import Duration, PositiveDuration
from fleetmem.inventory.values import ControllerPath, is_http_url
from fleetmem.secrets.reference import Source, is_reference, parse_reference


def _endpoint(text: str) -> str:
    if is_reference(text):
        parse_reference(text, (Source.VAULT, Source.ENV, Source.FILE))
        return text
    if not is_http_url(text):
        raise ValueError("not an HTTP URL. Write it like https://host.example/path, or give a reference.")
    if "@" in urlsplit(text).netloc:
        raise ValueError(
            "the URL holds a literal secret. "
            "Store the whole URL as a secret, and give vault:MOUNT/PATH#KEY, env:NAME or file:PATH."
        )
    return text


Endpoint = Annotated[str, AfterValidator(_endpoint)]  # an HTTP URL, or a secret reference to one


def _off(value: object) -> object:
    return None if str(value).lower() in ("off", "false", "no", "none", "never", "0") else value


PeriodOrOff = Annotated[PositiveDuration | None, BeforeValidator(_off)]


class FastWrites(Section):
    ratio: float = Field(0.25, gt=0, lt=1)
    """Writes are too fast when they take less than this share of the usual time."""
    baseline: int = Field(20, ge=1)
    """How many writes must be known before there is a usual time."""
    recent: int = Field(5, ge=1)
    """How many of the latest writes are compared with it."""
    peers: bool = True
    """Also compare with the other hosts that use the same models."""


class TokenCap(Section):
    quiet: PositiveDuration = timedelta(hours=6)
    """The alert resolves after this long without a hit."""


class SidecarLimits(Section):
    start_timeout: PositiveDuration = timedelta(minutes=3)
    """How long a runner may take to start."""
    exits: int = Field(3, ge=1, le=100)
    """How many deaths of the runner raise the alert, although it came back each time."""
    within: PositiveDuration = timedelta(hours=1)
    """The time in which those are counted."""


class Backlog(Section):
    age: PositiveDuration = timedelta(minutes=15)
    """How long the oldest write may wait, unless the queue is shrinking."""


class RecallLimits(Section):
    failures: int = Field(3, ge=1, le=100)
    """How many searches may go unanswered by a runner that serves."""
    within: PositiveDuration = timedelta(minutes=30)
    """The time in which those are counted."""
    probes: ControllerPath | None = None
    """A suite for `fleetmem probe`, which `run` then puts to the host every day."""


class NothingSaved(Section):
    turns: int = Field(3, ge=1)
    """How many of an agent's latest turns may go unsaved."""
    after: PositiveDuration = timedelta(hours=1)
    """How long even one may."""


class MemoryFiles(Section):
    percent: int = Field(80, ge=1)
    """How full MEMORY.md or USER.md is by then. Above 100, only a file over its limit counts."""


class Disk(Section):
    free_mb: int = Field(500, ge=0)
    """Megabytes that must stay free, beyond twice the size of the bank."""


class Thresholds(Section):
    fast_writes: FastWrites = FastWrites.default()
    """When `writes_too_fast` fires."""
    token_cap: TokenCap = TokenCap.default()
    """When `token_cap_hit` resolves."""
    sidecar: SidecarLimits = SidecarLimits.default()
    """When `sidecar_down` fires for a runner that is slow to start, or keeps dying."""
    backlog: Backlog = Backlog.default()
    """When `writes_backlog` fires."""
    recall: RecallLimits = RecallLimits.default()
    """When `recall_failing` fires."""
    nothing_saved: NothingSaved = NothingSaved.default()
    """When the `saved` check fails, and `nothing_saved` fires."""
    memory_files: MemoryFiles = MemoryFiles.default()
    """When the `budget` check warns, and `memory_nearly_full` fires."""
    disk: Disk = Disk.default()
    """When `disk_low` fires."""
    overdue: PositiveDuration = timedelta(hours=8)
    """How long after a scheduled round `digest_overdue` and `backup_overdue` fire, if there was none."""
    cannot_check: PositiveDuration = timedelta(hours=1)
    """How long a check may stay unknown before `cannot_check` fires."""
    deep_look: PeriodOrOff = timedelta(days=1)
    """How often `run` looks at what only `verify --deep` can see, for a few model calls; or `off`."""
    host_daily_budget: float | None = Field(None, ge=0)
    """What one host may spend in a day, in the money of `sidecar.llm.price`."""


class Heartbeat(Section):
    watch: Endpoint | None = None
    """Pinged after each whole good pass."""
    digest: Endpoint | None = None
    """Pinged at URL/start when a scheduled round starts, then at URL or URL/fail."""


class AlertPolicy(Thresholds):
    interval: PositiveDuration = timedelta(seconds=30)
    """How often the controller looks at the fleet."""
    debounce: Duration | None = None
    """How long a fault must last before it fires, or be gone before it resolves. By default, interval / 3."""
    remind: PositiveDuration = timedelta(hours=24)
    """How often a firing alert is sent again."""
    daily_budget: float | None = Field(None, ge=0)
    """What the whole fleet may spend in a day, in the money of `sidecar.llm.price`."""
    heartbeat: Heartbeat = Heartbeat.default()
    """URLs for a service that notices when the controller falls silent."""
    alertmanager: tuple[Endpoint, ...] = ()
    """The base URLs of Alertmanagers that also get the alerts."""
    overrides: dict[str, Thresholds] = {}
    """Other thresholds for a host or a group. A host's own win over its groups'."""

    def for_host(self, name: str, groups: Sequence[str]) -> Thresholds:
        return overridden(self, self.overrides, name, groups)
