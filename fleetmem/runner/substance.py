"""Is what a model wrote a memory at all, and did it come from the conversation?"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .errors import FaultError
from .rows import BASIC_INFO, RAW, Row, Vector, cosine, is_memory
from .stores.vector_store import VectorCollection

_TEMPLATE = re.compile(r"<[^<>]*>|\{\{?[^{}\"]*\}\}?|[\s.…。]*(\.\.|…|。。)[\s.…。]*")
_STAND_INS = frozenset(
    ("n/a", "none", "null", "nil", "string", "text", "content", "memory", "fact", "todo", "tbd", "无")
)
# Scripts that put no space between words: Thai, Lao, Burmese, Khmer, kana and Han. Hangul joins its particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUNS = re.compile(rf"([{_UNSPACED}]+)|([^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{_UNSPACED}]+)")
# What Hy-Memory has the model put into every fact, and the keys of a conversation.
_FRAME = re.compile(r"\b(the|user|assistant|role|content|and|has|was|for|with|that|their)\b|用户|助手|\d+")
_STEM = 4  # letters
_SHARED = 0.3
_EARLIER_TURNS = 8


def is_placeholder(text: str) -> bool:
    bare = text.strip()
    return bool(bare) and (
        bool(_TEMPLATE.fullmatch(bare))
        or not any(map(str.isalnum, bare))
        or bare.casefold().strip("[](). ") in _STAND_INS
    )


def refuse_placeholders(answer: Any) -> None:
    """A weak model fills the answer's form with the form's own dots."""
    for item in answer if isinstance(answer, list) else [answer]:
        for key, value in item.items() if isinstance(item, dict) else ():
            if key == "content" and isinstance(value, str) and is_placeholder(value):
                raise FaultError("holds a placeholder instead of a memory")
            # A field of basic information may fairly say "none".
            if key in ("basic_info", "profile") and isinstance(value, dict):
                if any(_TEMPLATE.fullmatch(str(field).strip()) for field in value.values() if field):
                    raise FaultError("holds a placeholder instead of a memory")
            elif isinstance(value, list):
                refuse_placeholders(value)


def terms(text: str) -> set[str]:
    """The beginnings of words, so that endings do not matter; in a script without spaces, pairs of characters."""
    found: set[str] = set()
    for unspaced, word in _RUNS.findall(_FRAME.sub(" ", unicodedata.normalize("NFKC", text).casefold())):
        found.update(unspaced[start : start + 2] for start in range(len(unspaced) - 1))
        found.update([word[:_STEM]] if len(word) > 2 else [])
    return found


def shares_words(fact: str, turns: Iterable[str]) -> bool:
    own = terms(fact)
    return len(own & terms(" ".join(turns))) >= _SHARED * len(own)


def is_nearest(fact: Vector, turn: Vector, others: Sequence[Vector]) -> bool:
    """A translated or reworded fact still lies nearer to its turn than to others, whatever the embedder's scale."""
    return bool(others) and all(cosine(fact, turn) > cosine(fact, other) for other in others)


def is_baseless(
    collection: VectorCollection, before: Mapping[str, Row | None], after: Mapping[str, Row]
) -> bool:
    """Whether half or more of the facts that a conversation made have nothing to do with it."""
    new = {row_id: row for row_id, row in after.items() if before[row_id] is None}
    turn_id = next((row_id for row_id, row in new.items() if row.get("layer") == RAW), None)
    facts = {i: row["content"] for i, row in new.items() if is_memory(row) and row["layer"] != BASIC_INFO}
    if turn_id is None:
        return False
    doubted = [i for i, fact in facts.items() if not shares_words(fact, [new[turn_id]["content"]])]
    if not doubted:
        return False
    # The model is shown earlier turns too, and "yes, do that" makes a fact out of them.
    turn_ids = collection.ids({"user_id": new[turn_id]["user_id"], "layer": RAW})
    turns = collection.records(turn_ids[-_EARLIER_TURNS - 1 :])
    own = collection.records([turn_id, *doubted])
    others = [turn.vector for i, turn in turns.items() if i != turn_id]
    baseless = sum(
        not shares_words(facts[i], (turn.row["content"] for turn in turns.values()))
        and not is_nearest(own[i].vector, own[turn_id].vector, others)
        for i in doubted
    )
    return 2 * baseless >= len(facts)
