"""Whether an archived entry may go to long-term memory. No I/O, and no model: in doubt, the user decides."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from fleetmem.host.archive.memory_files import Cause

_STALE = "stale|outdated|obsolete|deprecated|superseded|expired|wrong|incorrect"
_MARKED_STALE = re.compile(
    rf"(?is)[\[(#]\s*(?:{_STALE})\b|\A\W*(?:{_STALE})\s*[:\u2013\u2014-]|\A~~.*~~\W*\Z"
)
_MAY_BE_STALE = re.compile(rf"(?i)\b(?:{_STALE}|no longer|any ?more|used to)\b|~~")
# Scripts without spaces between words: Thai to Myanmar, kana, and Han.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u3040-\u30ff\u3400-\u9fff]+")
_FILLER = re.compile(
    r"a|an|and|are|as|at|be|by|for|from|has|have|i|in|is|it|its|my|of|on|or|s|that|the|their|this|to|users?|was|with"
)


class EntryState(StrEnum):
    NEW = "new"  # under `auto`, while a correction may still follow
    WAITING = "waiting"  # for the user
    KEPT = "kept"  # in the archive only
    PROMOTED = "promoted"  # on its way to long-term memory
    GRADUATED = "graduated"
    FORGOTTEN = "forgotten"


@dataclass(frozen=True)
class ArchiveEntry:
    id: str
    agent: str
    file: str
    text: str  # empty once forgotten
    fingerprint: str
    cause: Cause
    since: float  # it was in the file by then
    gone_at: float
    state: EntryState = EntryState.NEW
    reason: str = ""  # quotes no memory
    promoted_at: float | None = None
    by_user: bool = False


def fingerprint(text: str) -> str:
    return hashlib.sha256(_plain(text).encode()).hexdigest()


def objection(
    entry: ArchiveEntry, held: Collection[str], archive: Sequence[ArchiveEntry]
) -> tuple[EntryState, str] | None:
    """Why it does not graduate by itself. `held` is in the agent's files now, and `archive` is the agent's."""
    if entry.cause is Cause.REPLACED:
        return EntryState.KEPT, "it was replaced"
    if _MARKED_STALE.search(entry.text):
        return EntryState.KEPT, "it is marked stale"
    if any(f" {_plain(entry.text)} " in f" {_plain(text)} " for text in held):
        return EntryState.KEPT, "a memory file still says it"
    others = [other for other in archive if other.id != entry.id]
    twins = [other for other in others if other.fingerprint == entry.fingerprint]
    for twin in twins:
        if twin.state in (EntryState.WAITING, EntryState.PROMOTED, EntryState.GRADUATED):
            return EntryState.KEPT, f"it is a duplicate of {twin.id}"
    if doubt := _doubt(entry, held, twins, others):
        return EntryState.WAITING, doubt
    return None


def _doubt(
    entry: ArchiveEntry, held: Collection[str], twins: list[ArchiveEntry], others: list[ArchiveEntry]
) -> str | None:
    if entry.cause is Cause.EDITED:
        return "the file was edited, and another entry may have replaced it"
    if entry.cause is Cause.EMPTIED:
        return "the whole file was emptied"
    if _MAY_BE_STALE.search(entry.text):
        return "its wording suggests that it is stale"
    if any(_alike(entry.text, text) for text in held):
        return "an entry in the memory files resembles it, and may correct it"
    for twin in twins:
        if twin.state is EntryState.FORGOTTEN or twin.cause is Cause.REPLACED:
            fate = "forgotten" if twin.state is EntryState.FORGOTTEN else "replaced"
            return f"the same entry was {fate} as {twin.id}"
    for other in others:
        was_its_forerunner = other.cause is Cause.REPLACED and other.gone_at <= entry.since
        if other not in twins and not was_its_forerunner and _alike(entry.text, other.text):
            return f"{other.id} in the archive resembles it, and may say otherwise"
    return None


def _plain(text: str) -> str:
    """Without case, spacing, or the punctuation at the end of a word. Signs stay: -5 is not 5."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(word.rstrip(".,;:!\u3002") for word in words)


def _alike(one: str, other: str) -> bool:
    """Half of the shorter one's words are in the other, as in two values of one thing."""
    ours, theirs = _words(one), _words(other)
    return bool(ours and theirs) and 2 * len(ours & theirs) >= min(len(ours), len(theirs))


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    text = _plain(text)
    pairs = {run[n : n + 2] for run in _UNSPACED.findall(text) for n in range(max(len(run) - 1, 1))}
    words = re.split(r"[\s!-/:-@\[-`{-~\u2010-\u201f\u3001\u3002]+", _UNSPACED.sub(" ", text))
    return frozenset(
        pairs | {word.removesuffix("s") for word in words if word and not _FILLER.fullmatch(word)}
    )
