"""What a node has found by trying its models, and what its latest writes say of them."""

from typing import Literal

from fleetmem.protocol.wire import Wire


class IndexFacts(Wire):
    """Whether some of the bank's rows are found by their own vectors."""

    rows: int
    sampled: int
    problem: str | None = None


class Proof(Wire):
    passed: bool | None  # None when the trial could not be made
    at: float
    evidence: str
    settings: str = ""  # those that it was made under, and holds for


class Proofs(Wire):
    """The last trial of each kind. The node keeps them in its journal."""

    format: Literal[1] = 1
    embedder: Proof | None = None
    extraction: Proof | None = None
    canary: Proof | None = None
    deep_look_at: float | None = None
    # While `extraction` fails: since when a write that stored nothing may have held facts.
    doubted_since: float | None = None

    @property
    def embedder_differs(self) -> bool:
        return self.embedder is not None and self.embedder.passed is False


class Extractions(Wire):
    """The latest conversations that the present models were asked to extract from."""

    with_facts: int = 0
    baseless: int = 0  # those of them whose facts had nothing to do with what was said
    last_fact_at: float | None = None
    empty_since_trial: int = 0  # in a row, up to the newest
