"""A stand-in for an embedder: a weighted bag of hashed words.

A fact's vector is shared out so that its cosines fall on the right side of Hy-Memory's thresholds:

| Two facts with                | Cosine      | So that                                              |
|-------------------------------|-------------|------------------------------------------------------|
| one subject, different values | 0.91 - 0.95 | they meet in the reconciler, ahead of any other fact |
| one topic, different subjects | 0.66 - 0.82 | they cluster (0.55) and are no duplicates (0.92)     |
| nothing in common             | about 0     |                                                      |

Hashing blurs these figures, the more the narrower the vector: use 128 dimensions or more.
"""

import hashlib
import math
from array import array
from collections.abc import Iterable, Sequence

from fleetmem.demo.sentences import Fact, keywords, parse_fact

_TOPIC = 0.66
_SUBJECT, _SUBJECT_WORDS = 0.18, 0.07
_VALUE, _VALUE_WORDS = 0.05, 0.04

Weights = list[tuple[str, float]]


def embed(text: str, width: int, model: str = "") -> list[float]:
    """A unit vector for the text. As with real embedders, two models' vectors have nothing in common."""
    fact = parse_fact(text)
    if fact is None:
        return _bag(_question_weights(text), width, model)
    topic = _bag([(fact.topic, 1.0)], width, model)
    detail = _bag(_detail_weights(fact), width, model)
    # With the detail at right angles to the topic, chance cannot eat into what a topic's facts share.
    overlap = cosine(topic, detail)
    detail = _unit([d - overlap * t for t, d in zip(topic, detail, strict=True)])
    along, across = math.sqrt(_TOPIC), math.sqrt(1 - _TOPIC)
    return [along * t + across * d for t, d in zip(topic, detail, strict=True)]


def cosine(first: Sequence[float], second: Sequence[float]) -> float:
    """The cosine of two unit vectors."""
    return sum(a * b for a, b in zip(first, second, strict=True))


def _detail_weights(fact: Fact) -> Weights:
    subject = keywords(fact.subject)
    return [
        # Subjects that differ only in filler or in word order must still differ.
        *_share([_phrase(subject), f"subject:{fact.subject}"], _SUBJECT),
        *_share(subject[1:] or [f"only:{fact.subject}"], _SUBJECT_WORDS),
        *_share([f"value:{fact.value}"], _VALUE),
        *_share(keywords(fact.value), _VALUE_WORDS),
    ]


def _question_weights(text: str) -> Weights:
    words = keywords(text)
    return [(words[0], 1.5), *((word, 1.0) for word in words[1:]), (_phrase(words), 0.8)]


def _phrase(words: list[str]) -> str:
    return "phrase:" + " ".join(sorted(words))


def _share(features: list[str], portion: float) -> Weights:
    return [(feature, math.sqrt(portion / len(features))) for feature in features]


def _bag(weights: Iterable[tuple[str, float]], width: int, model: str) -> list[float]:
    total = [0.0] * width
    for feature, weight in weights:
        seed = f"{model}\0{feature}".encode(errors="surrogatepass")
        direction = array("b", hashlib.shake_128(seed).digest(width))
        total = [so_far + weight * (step + 0.5) for so_far, step in zip(total, direction, strict=True)]
    return _unit(total)


def _unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1.0
    return [part / length for part in vector]
