"""What a Hermes profile holds."""

from enum import StrEnum

from pydantic import Field

from fleetmem.inventory.section import Section
from fleetmem.inventory.values import ApiKey, ControllerPath, GatewayUrl, HostPath, ModelName


class Provider(StrEnum):
    HY_MEMORY = "hy-memory"
    RUNTIME_MEMORY = "runtime-memory"
    HONCHO = "honcho"
    NONE = "none"


class ProfileModel(Section):
    name: ModelName
    """The model's name at the gateway."""
    base_url: GatewayUrl
    """The OpenAI-compatible gateway, as the host reaches it."""
    api_key: ApiKey
    """A secret reference, or `none` for a gateway that needs no key."""


class Profile(Section):
    hermes: HostPath | None = None
    """The `hermes` program on the host. By default it is looked for."""
    provider: Provider = Provider.HY_MEMORY
    """The memory provider: `hy-memory`, `runtime-memory`, `honcho` or `none`."""
    model: ProfileModel | None = None
    """The model that the agent talks with."""
    memory_char_limit: int | None = Field(None, ge=1)
    """The size of Hermes's own memory file, in characters."""
    soul: ControllerPath | None = None
    """A file on the controller that becomes the profile's `SOUL.md`."""
