"""The little English that the scripted model understands."""

import re
from dataclasses import dataclass

_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a about again an and any are at be can did do does for from has have how i in is it know me my now "
        "of on or our please remember s tell that the this to us was we were what when where which who why "
        "with you your",
    )
)
_FACT = re.compile(r"(.+?) is (.+)\.", re.DOTALL)
_ASPECTS = ("budget", "colour", "supplier", "schedule", "location", "keeper", "size", "nickname")
_VALUES = ("modest", "green", "Northwind", "weekly", "upstairs", "the neighbour", "large", "Bramble")


@dataclass(frozen=True)
class Fact:
    """A sentence "<subject> is <value>.", without its case and its opening article."""

    subject: str
    value: str

    @property
    def topic(self) -> str:
        """The subject's first telling word: "garden" in "The garden gate is green."."""
        return keywords(self.subject)[0]


def split_sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n", text) if part.strip()]


def parse_fact(sentence: str) -> Fact | None:
    found = _FACT.fullmatch(" ".join(sentence.casefold().split()))
    if not found:
        return None
    return Fact(subject=re.sub(r"^(the|an?) ", "", found[1]), value=found[2])


def keywords(text: str) -> list[str]:
    """The words that carry a text's meaning, in order, once each. Never empty."""
    words = re.findall(r"\w+", text.casefold())
    return list(dict.fromkeys([word for word in words if word not in _FILLER] or words or [text]))


def topic_facts(topic: str, count: int) -> list[str]:
    """Facts with different subjects that a digest takes for one cluster, given four or more.

    Topics are told apart by their first word.
    """
    facts = []
    for index in range(count):
        lap, place = divmod(index, len(_ASPECTS))
        aspect = f"{_ASPECTS[place]} {lap + 1}" if lap else _ASPECTS[place]
        facts.append(f"The {topic} {aspect} is {_VALUES[place]}.")
    return facts
