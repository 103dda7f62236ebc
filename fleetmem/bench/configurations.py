"""The model configurations to compare, from flags or a file. What they leave out is the host's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from fleetmem.errors import BadInputError
from fleetmem.inventory.document import read_document
from fleetmem.inventory.problems import InvalidFilesError
from fleetmem.inventory.section import Section
from fleetmem.inventory.validation import NO_VALUE, read_as
from fleetmem.inventory.values import ApiKey, GatewayUrl, Line, ModelName
from fleetmem.protocol.spec import LlmSpec, Price, SidecarSpec


class _PriceKeys(Section):
    input: float = Field(ge=0)
    output: float = Field(ge=0)


class _Keys(Section):
    model: ModelName | None = None
    base_url: GatewayUrl | None = None
    api_key: ApiKey | None = None
    thinking: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    price: _PriceKeys | None = None

    @model_validator(mode="after")
    def _keeps_the_hosts_key_at_home(self) -> Self:
        if self.base_url and not self.api_key:
            raise ValueError(
                "has a base_url, to which the host's key is not sent. Add api_key, or `api_key: none`."
            )
        return self


class _FileKeys(Section):
    version: Literal["1"] = "1"
    configurations: dict[Line, _Keys]


@dataclass(frozen=True)
class Configuration:
    name: str
    model: str
    base_url: str
    api_key: str  # a reference, never the key
    thinking: bool | None  # None leaves it to the model
    max_tokens: int
    price: Price | None
    sidecar: SidecarSpec = field(compare=False)  # the host's, with this configuration's llm


def from_file(path: Path, host: SidecarSpec) -> list[Configuration]:
    document = read_document(path)
    for blank in document.blanks:
        document.reject(blank, NO_VALUE)
    keys = read_as(_FileKeys, document.data, document, path.parent)
    if keys and not keys.configurations and not document.problems:
        document.reject(("configurations",), "is empty. Add one, as in `quick: {thinking: false}`.")
    if keys is None or document.problems:
        raise InvalidFilesError(document.problems)
    return [_completed(name, own, host) for name, own in keys.configurations.items()]


def from_flags(
    models: Sequence[str], switches: Sequence[bool | None], host: SidecarSpec
) -> list[Configuration]:
    """Each model with each setting of the switch."""
    suffixes = {True: ", thinking on", False: ", thinking off", None: ""}
    try:
        return [
            _completed(model + suffixes[thinking], _Keys(model=model, thinking=thinking), host)
            for model in dict.fromkeys(models or [host.llm.model])
            for thinking in dict.fromkeys(switches or [True, False])
        ]
    except ValidationError:
        raise BadInputError("--model takes a model's name at the gateway, and never a key.") from None


def _completed(name: str, keys: _Keys, host: SidecarSpec) -> Configuration:
    llm = host.llm
    model, base_url = keys.model or llm.model, keys.base_url or llm.base_url
    usual_price = llm.price if (model, base_url) == (llm.model, llm.base_url) else None
    own = {"model": model, "base_url": base_url, "api_key": keys.api_key or llm.api_key}
    # Another gateway is sent none of the host's headers, which may hold its keys.
    same_gateway = base_url == llm.base_url
    reached = llm.model_copy(update=own) if same_gateway else LlmSpec.model_validate(own)
    return Configuration(
        name=name,
        **own,
        thinking=keys.thinking,
        max_tokens=keys.max_tokens or llm.min_output_tokens,
        price=Price(input=keys.price.input, output=keys.price.output) if keys.price else usual_price,
        sidecar=host.model_copy(update={"llm": reached, "env": host.env if same_gateway else {}}),
    )
