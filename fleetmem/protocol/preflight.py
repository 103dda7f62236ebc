"""A trial of a spec on its host, before anything there is changed."""

from pydantic import Field

from fleetmem.protocol.report import ModelSeen
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire


class PreflightRequest(Wire):
    spec: HostSpec
    secrets: dict[str, str] = Field(repr=False)


class PreflightResult(Wire):
    problems: tuple[str, ...]
    llm: ModelSeen | None
    embedder: ModelSeen | None
