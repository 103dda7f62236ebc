"""Judges what a search recalled against what its question wants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleetmem.checks.verdict import Status
from fleetmem.probe.hits import Hit, NoAnswer, Recalled, says
from fleetmem.probe.suite import Question


@dataclass(frozen=True)
class ProbeVerdict:
    status: Status
    rank: int | None = None  # of the last of the wanted memories to appear, if all do
    reasons: tuple[str, ...] = ()  # in the suite's words, never the bank's: they go into alerts


def judge(question: Question, answer: Recalled | NoAnswer) -> ProbeVerdict:
    if isinstance(answer, NoAnswer):
        return ProbeVerdict(Status.UNKNOWN, reasons=(answer.reason,))
    ranks = [_rank_of(phrase, answer.hits) for phrase in question.expect]
    reasons = [_why_missing(p, answer) for p, rank in zip(question.expect, ranks, strict=True) if not rank]
    if question.chain:
        ranks.append(_first(answer.hits, lambda hit: _evolved(hit, question.chain)))
        if not ranks[-1]:
            reasons.append(_why_no_chain(question.chain, answer))
    for phrase in question.never:
        if found := _rank_of(phrase, answer.hits):
            reasons.append(f'"{phrase}" was recalled as current, at rank {found}')
    rank = max(filter(None, ranks)) if ranks and all(ranks) else None
    if rank and question.top and rank > question.top:
        reasons.append(f"recalled at rank {rank}, below the top {question.top}")
    return ProbeVerdict(Status.FAIL if reasons else Status.PASS, rank, tuple(reasons))


def _first(hits: Sequence[Hit], fits: Callable[[Hit], bool]) -> int | None:
    return next((rank for rank, hit in enumerate(hits, start=1) if fits(hit)), None)


def _rank_of(phrase: str, hits: Sequence[Hit]) -> int | None:
    return _first(hits, lambda hit: says(hit.current, phrase))


def _evolved(hit: Hit, chain: Sequence[str]) -> bool:
    """Other values may lie between those that are named."""
    earlier = iter(hit.values[:-1])
    in_order = all(any(says(value, phrase) for value in earlier) for phrase in chain[:-1])
    return in_order and says(hit.current, chain[-1])


def _why_missing(phrase: str, answer: Recalled) -> str:
    if any(says(value, phrase) for hit in answer.hits for value in hit.values):
        return f'"{phrase}" was recalled only as a superseded value'
    if any(says(words, phrase) for words in answer.pending):
        return f'"{phrase}" is only in a write that is still queued'
    return f'"{phrase}" was not recalled (hits: {len(answer.hits)})'


def _why_no_chain(chain: Sequence[str], answer: Recalled) -> str:
    rank = _rank_of(chain[-1], answer.hits)
    if rank is None:
        return _why_missing(chain[-1], answer)
    earlier = answer.hits[rank - 1].values[:-1]
    for phrase in chain[:-1]:
        if not any(says(value, phrase) for value in earlier):
            return f'"{chain[-1]}" is current, but "{phrase}" is not in its history'
    return f'"{chain[-1]}" is current, but its history is in another order'
