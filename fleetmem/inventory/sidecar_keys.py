"""The keys of a `sidecar`. None is required here, since the fleet's and a host's add up to one."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from fleetmem.inventory.gateway_values import CaFile, Headers, Proxy
from fleetmem.inventory.section import Section
from fleetmem.inventory.sidecar_env import EnvName, EnvValue
from fleetmem.inventory.times import PositiveDuration
from fleetmem.inventory.values import ApiKey, GatewayUrl, ModelName, SecretReference, Url, Version
from fleetmem.protocol.spec import Mode, StoreKind, ThinkingStyle


def _collection(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}", name) or ".." in name:
        raise ValueError("Chroma would refuse this name. Use letters, digits, dashes and underscores.")
    return name


class ThinkingKeys(Section):
    write: bool | None = None
    """Whether the model thinks during a write. Off extracts more facts. Unset leaves it to the model."""
    digest: bool | None = None
    """Whether the model thinks during a digest. On gives better intentions. Unset leaves it to the model."""
    style: ThinkingStyle = ThinkingStyle.THINKING
    """How the server takes these switches: `thinking` (DeepSeek, Kimi), `reasoning_effort` (Ollama, OpenAI),
    `chat_template` (vLLM, llama.cpp) or `reasoning` (OpenRouter)."""


class PriceKeys(Section):
    input: float | None = Field(None, ge=0)
    """Money per million input tokens."""
    output: float | None = Field(None, ge=0)
    """Money per million output tokens."""


class EmbedderPriceKeys(Section):
    input: float = Field(ge=0)
    """Money per million tokens."""


class LlmKeys(Section):
    model: ModelName | None = None
    """Required. The model's name at the gateway."""
    base_url: GatewayUrl | None = None
    """Required. The OpenAI-compatible gateway, as the host reaches it. It usually ends in `/v1`."""
    api_key: ApiKey | None = None
    """Required. A secret reference, or `none` for a gateway that needs no key."""
    headers: Headers = {}
    """Sent with every call. A value is plain text or a secret reference. A host drops one of the fleet's
    with `null`."""
    proxy: Proxy | None = None
    """The URL of an HTTP proxy, or `none`. A URL with credentials is given as a secret reference."""
    ca_file: CaFile | None = None
    """A PEM file on the controller, relative to the inventory. The host trusts its certificates for this
    gateway, beside the system's own."""
    timeout: PositiveDuration | None = None
    """How long one call may take. By default, `10m`."""
    min_output_tokens: int = Field(16000, ge=1)
    """No stage of a write or a digest gets a lower token cap."""
    max_output_tokens: int = Field(32000, ge=1)
    """How far a retry may raise the cap."""
    thinking: ThinkingKeys = ThinkingKeys()
    """Switches for a reasoning model."""
    price: PriceKeys | None = None
    """What the model costs. Give both prices or neither."""


class EmbedderKeys(Section):
    model: ModelName | None = None
    """Required. The embedding model's name at the gateway."""
    dims: int | None = Field(None, ge=1, le=65536)
    """Required. The width of its vectors. A bank keeps the width of its first boot."""
    base_url: GatewayUrl | None = None
    """By default, the llm's."""
    api_key: ApiKey | None = None
    """By default, the llm's."""
    headers: Headers = {}
    """At the llm's `base_url`, these are merged over the llm's."""
    proxy: Proxy | None = None
    """By default, the llm's, if the `base_url` is the llm's."""
    ca_file: CaFile | None = None
    """By default, the llm's, if the `base_url` is the llm's."""
    timeout: PositiveDuration | None = None
    """By default, the llm's, if that is set and the `base_url` is the llm's. Otherwise `1m`."""
    price: EmbedderPriceKeys | None = None
    """What the embedder costs."""


class StoreKeys(Section):
    kind: StoreKind = StoreKind.CHROMA
    """`chroma`, `qdrant` or `faiss`. Only `repair store` changes it for a bank that exists."""
    url: Url | None = None
    """A Chroma or Qdrant server, as the host reaches it. Without it the store is embedded, in the bank's folder."""
    api_key: SecretReference | None = None
    """A secret reference, for a server that asks for a key."""


class RecallKeys(Section):
    intentions: int = Field(3, ge=0)
    """How many intentions a search may return. The stock server never returns any."""


class SidecarKeys(Section):
    version: Version | None = None
    """Required. The exact version of Hy-Memory."""
    mode: Mode | None = None
    """Required. `lite`, `pro` or `ultra`. Only `ultra` has the graph and digests."""
    llm: LlmKeys = LlmKeys()
    """The model that extracts, reconciles and digests."""
    embedder: EmbedderKeys = EmbedderKeys()
    """The model that turns text into vectors."""
    collection: Annotated[str, AfterValidator(_collection)] = "agent_memories"
    """The store's collection. Hy-Memory appends the width to this name."""
    store: StoreKeys = StoreKeys()
    """Where the vectors are [kept and searched](stores.md). A host's own replaces the fleet's whole."""
    recall: RecallKeys = RecallKeys()
    """What searches return."""
    redact: bool = False
    """Whether keys, tokens and passwords in URLs become `[redacted]` before a model or the bank gets them."""

    env: dict[EnvName, EnvValue | None] = {}
    """Further Hy-Memory settings. A host drops one of the fleet's with `null`. Refused: those that another
    key sets, that move a store or change its kind, that point at another endpoint or hold a key, and the
    retries of model calls."""
