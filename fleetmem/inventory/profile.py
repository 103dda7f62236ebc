"""What a Hermes profile holds."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from fleetmem.inventory.section import Section
from fleetmem.inventory.times import Duration, parse_schedule
from fleetmem.inventory.values import (
    ApiKey,
    ControllerPath,
    GatewayUrl,
    HostPath,
    Line,
    ModelName,
    Name,
    SecretReference,
    Url,
)


def names_a_secret(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)(.*[_-])?(api[_-]?key|secret|password|token|authorization)", name))


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("not a variable's name. Use letters, digits and underscores.")
    return name


def _plain_variable(name: str) -> str:
    if names_a_secret(name):
        raise ValueError("this holds a key, which would reach the disk. Move it to secrets, as a reference.")
    return name


def _secret_variable(name: str) -> str:
    if re.fullmatch(
        r"HOME|PATH|HERMES_HOME|HERMES_MANAGED_DIR|(HY|RUNTIME)_MEMORY_.*|AUXILIARY_FLEETMEM_.*", name
    ):
        raise ValueError("fleetmem sets this variable, or relies on it. Choose another name.")
    return name


def _job_schedule(text: str) -> str:
    if text == "off":
        return text
    cron = parse_schedule(text)
    if not re.fullmatch(r"[0-9*,/ -]+", cron):
        raise ValueError("Hermes reads only numbers in a cron line. Write Sunday as 0, and January as 1.")
    return cron


def _domain(name: str) -> str:
    if not re.fullmatch(r"[^_./][^/]{0,79}", name):
        raise ValueError("not a folder's name. Leave out `/`, and start it with neither `.` nor `_`.")
    return name


JobSchedule = Annotated[str, AfterValidator(_job_schedule)]
Domain = Annotated[Line, AfterValidator(_domain)]
Variable = Annotated[str, AfterValidator(_variable)]
PlainVariable = Annotated[Variable, AfterValidator(_plain_variable)]
SecretVariable = Annotated[Variable, AfterValidator(_secret_variable)]


class Provider(StrEnum):
    FLEETMEM = "fleetmem"
    HY_MEMORY = "hy-memory"
    RUNTIME_MEMORY = "runtime-memory"
    HONCHO = "honcho"
    NONE = "none"

    @property
    def uses_gate(self) -> bool:
        """Both of these keep an agent's memories in its host's sidecar, under the same ids."""
        return self in (Provider.FLEETMEM, Provider.HY_MEMORY)

    @property
    def takes_graduates(self) -> bool:
        return self.uses_gate or self is Provider.HONCHO


class ArchivePolicy(StrEnum):
    AUTO = "auto"
    REVIEW = "review"
    OFF = "off"


class ProfileModel(Section):
    name: ModelName
    """The model's name at the gateway."""
    base_url: GatewayUrl
    """The OpenAI-compatible gateway, as the host reaches it."""
    api_key: ApiKey
    """A secret reference, or `none` for a gateway that needs no key."""


class McpServer(Section):
    command: Line | None = None
    """The program that Hermes starts, on the host."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    url: Url | None = None
    """Instead of a command, the address of a server that already runs."""
    env: dict[PlainVariable, str] = {}
    """Variables for the program."""
    secrets: dict[Variable, SecretReference] = {}
    """Variables for the program that hold keys, each a secret reference."""
    tools: Annotated[tuple[Line, ...], Field(min_length=1)] | None = None
    """The only tools that the agent gets from it. By default it gets all."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either a command or a url. Give one of them.")
        if self.url and (self.args or self.env or self.secrets):
            raise ValueError("args, env and secrets are for a command. Remove them, or the url.")
        return self


class Extraction(Section):
    model: ModelName
    """The model that reads each finished session."""
    api_key: SecretReference
    """A secret reference."""
    base_url: Url | None = None
    """A gateway that speaks Anthropic's API. By default, Anthropic's own."""


class RuntimeMemory(Section):
    store: HostPath | None = None
    """The SQLite file, for a profile that one agent has.

    By default `runtime-memory/memories.db` in the agent's home."""
    extract: Extraction | None = None
    """Have a model extract memories when a session ends. Without it, only the agent's own tool calls save any."""


class Honcho(Section):
    base_url: Url
    """The Honcho server, as the host reaches it."""
    api_key: ApiKey = "none"
    """A secret reference, or `none` for a server that needs no key."""
    workspace: Name = "hermes"
    """The workspace. The agent's `agent_id` is its own peer there, and its `user_id` the user's."""


class Wiki(Section):
    path: HostPath
    """The Obsidian vault, on the host. What it lacks of the skeleton is created."""
    domains: tuple[Domain, ...] = ()
    """Folders to create under `wiki/`."""
    server: Annotated[tuple[Line, ...], Field(min_length=1)] | None = None
    """The filesystem MCP server's command, to which the path is added. By default `npx` fetches a fixed version."""
    health: JobSchedule = "0 5 * * *"
    """When the agent mends links, properties and the index, in Hermes's time zone; or `off`."""
    curator: JobSchedule = "30 5 * * 0"
    """When it compiles new sources into pages; or `off`."""
    digest: JobSchedule = "0 7 * * 1"
    """When it sums up the week in `output/`; or `off`."""
    stale_days: int = Field(90, ge=1)
    """The age at which the daily check calls a page stale."""


class Profile(Section):
    hermes: HostPath | None = None
    """The `hermes` program on the host. By default it is looked for."""
    provider: Provider = Provider.HY_MEMORY
    """The memory provider: `fleetmem`, `hy-memory`, `runtime-memory`, `honcho` or `none`.

    The first two use the same memories, so a profile can switch between them."""
    recall_characters: int = Field(4000, ge=200, le=100_000)
    """The most text that the provider `fleetmem` recalls into one turn."""
    model: ProfileModel | None = None
    """The model that the agent talks with."""
    memory_char_limit: int | None = Field(None, ge=1)
    """The size of Hermes's own memory file, in characters."""
    user_char_limit: int | None = Field(None, ge=1)
    """The size of Hermes's own file about the user, in characters."""
    archive: ArchivePolicy = ArchivePolicy.REVIEW
    """What becomes of entries evicted from those files: `review` keeps them for you to promote, `auto` also
    promotes the clear cases, and `off` keeps nothing."""
    archive_delay: Duration = timedelta(minutes=2)
    """Under `auto`, how long a removed entry waits for a correction that may follow it."""
    wiki: Wiki | None = None
    """An Obsidian vault that the agent keeps."""
    nudge_interval: int | None = Field(None, ge=0)
    """Turns between Hermes's reviews of its own memory files; 0 for none."""
    write_turn_window: int = Field(1, ge=1)
    """Turns that the Hy-Memory plugin gathers into one write.

    Above 1 there are fewer extraction calls, and a crash loses the turns that it holds."""
    soul: ControllerPath | None = None
    """A file on the controller that becomes the profile's `SOUL.md`."""
    skills: tuple[HostPath, ...] | None = None
    """Folders of skills on the host, beside the profile's own."""
    mcp_servers: dict[Name, McpServer] = {}
    """MCP servers, by name. Others in the profile are left alone."""
    secrets: dict[SecretVariable, SecretReference] = {}
    """Further variables that Hermes gets without their touching the disk, each a secret reference."""
    config: dict[str, Any] = {}
    """Any other keys of Hermes's `config.yaml`, nested as they are there."""
    runtime_memory: RuntimeMemory = Field(default_factory=RuntimeMemory)
    """Settings of the provider `runtime-memory`."""
    honcho: Honcho | None = None
    """Settings of the provider `honcho`, which needs them."""
