"""A trial of a spec on its host, before anything there is changed."""

from pydantic import Field

from fleetmem.protocol.report import Sighting
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire


class Trial(Wire):
    spec: HostSpec
    secrets: dict[str, str] = Field(repr=False)


class Findings(Wire):
    problems: tuple[str, ...]
    llm: Sighting | None
    embedder: Sighting | None
