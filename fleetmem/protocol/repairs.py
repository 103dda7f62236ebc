"""What a repair is to do to a bank."""

from enum import StrEnum

from fleetmem.protocol.spec import EmbedderSpec, HostSpec
from fleetmem.protocol.wire import Wire

Ids = tuple[str, str]  # a namespace: its user id and its agent id


class RepairKind(StrEnum):
    GRAPH = "graph"
    EMBEDDINGS = "embeddings"
    NAMESPACE = "namespace"


class Move(Wire):
    source: Ids
    target: Ids


class Repair(Wire):
    kind: RepairKind
    embedder: EmbedderSpec | None = None  # the one that the host takes
    collection: str | None = None
    embed_all: bool = False  # not only the rows of stray collections
    moves: tuple[Move, ...] = ()
    renamed: dict[str, Ids] = {}  # the agents that take other ids

    def spec_after(self, spec: HostSpec) -> HostSpec:
        """Only what the repair has made true of the bank. Every other edit waits for `apply`."""
        sidecar = {
            "embedder": self.embedder or spec.sidecar.embedder,
            "collection": self.collection or spec.sidecar.collection,
        }
        agents = tuple(
            agent.model_copy(update=dict(zip(("user_id", "agent_id"), self.renamed[agent.name], strict=True)))
            if agent.name in self.renamed
            else agent
            for agent in spec.agents
        )
        return spec.model_copy(update={"sidecar": spec.sidecar.model_copy(update=sidecar), "agents": agents})


class RepairCounts(Wire):
    """What a repair did, as the runner counted it."""

    embedded: int = 0
    moved: int = 0
    duplicates: int = 0  # arrivals that their namespace had already, word for word
    marks_cleared: int = 0
    graph_rebuilt: bool = False  # its schemas are gone until the next digest
    schemas: int = 0  # in the graph afterwards
