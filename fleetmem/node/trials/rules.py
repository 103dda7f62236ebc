"""When a trial is due, and what its result means. Pure."""

from collections.abc import Sequence

from fleetmem.protocol.report import Extractions, Proof
from fleetmem.protocol.spec import HostSpec

# The name survives a translation, and is in none of the prompt's examples.
TRIAL_NAME = "Quillon"
TRIAL_TURN = (
    {"role": "user", "content": f"The name of my sailing boat is {TRIAL_NAME}."},
    {"role": "assistant", "content": "I will remember that."},
)
# Small talk stores nothing either, so a run of empty writes leads to a trial, and never to an alert by itself.
_EMPTY_RUN = 20
_RETRY_UNMADE = 60.0
_RETRY_FAILED = 3600.0
# Another build or quantisation of one model gives 0.98 or more, and another model about 0.
_SAME_EMBEDDER = 0.9


def embedder_settings(spec: HostSpec, replaced_by: str | None) -> str:
    embedder, collection = spec.sidecar.embedder, spec.sidecar.chroma_collection
    return f"{embedder.model} at {embedder.base_url}, for {collection} in {spec.data_dir} since {replaced_by}"


def extraction_settings(spec: HostSpec) -> str:
    llm = spec.sidecar.llm
    return f"{llm.model} at {llm.base_url}, thinking {llm.thinking.write}, on {spec.sidecar.version}"


def holding(proof: Proof | None, settings: str) -> Proof | None:
    return proof if proof and proof.settings == settings else None


def latest(before: Proof | None, after: Proof) -> Proof:
    """A trial that could not be made does not take back a failure."""
    if before and before.passed is False and after.passed is None:
        return before.model_copy(update={"at": after.at})
    return after


def embedder_is_due(proof: Proof | None, now: float) -> bool:
    if proof is None:
        return True
    return not proof.passed and now - proof.at > (_RETRY_UNMADE if proof.passed is None else _RETRY_FAILED)


def extraction_is_due(proof: Proof | None, latest: Extractions, now: float) -> bool:
    if proof is None or latest.empty_since_trial >= _EMPTY_RUN:
        return True
    if proof.passed is None:
        return now - proof.at > _RETRY_UNMADE
    seems_mended = (latest.last_fact_at or 0) > proof.at
    return not proof.passed and seems_mended and now - proof.at > _RETRY_FAILED


def judge_vectors(likenesses: Sequence[float]) -> tuple[bool, str]:
    """One odd row is no proof: a script may have edited its text, and kept its vector."""
    if not likenesses:
        return True, "the bank held no vector to compare"
    unlike = [likeness for likeness in likenesses if likeness < _SAME_EMBEDDER]
    if len(unlike) >= min(2, len(likenesses)):
        return False, (
            f"{len(unlike)} of {len(likenesses)} stored texts get other vectors than those in the bank"
            f" (cosine down to {min(unlike):.2f})"
        )
    return True, f"{len(likenesses) - len(unlike)} stored texts got the vectors that the bank has"


def judge_extraction(extracted: str, faults: Sequence[str]) -> tuple[bool, str]:
    if faults:
        return False, f"in a trial, {faults[0]}"
    if TRIAL_NAME.casefold() not in extracted.casefold():
        return False, "in a trial, the model did not extract the one plain fact of a conversation"
    return True, "in a trial, the model extracted the fact of a conversation"
