"""A probe suite: each agent's questions, read from YAML or drafted from facts."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fleetmem.inventory.document import Document, read_document
from fleetmem.inventory.model import Inventory
from fleetmem.inventory.problems import InvalidFilesError, quoted, suggestion
from fleetmem.inventory.section import Section
from fleetmem.inventory.validation import NO_VALUE, read_as
from fleetmem.probe.hits import folded, says

_DRAFTED = 20
_LONGEST_DRAFTED_QUESTION = 300
_DRAFT_HEAD = """\
# A draft for `fleetmem probe`. Each question is a fact's own words, which shows only that the fact arrived.
# Reword them as the agent would be asked.
version: 1
agents:
"""


def _words(text: str) -> str:
    if not re.search(r"\w", text):
        raise ValueError("holds no word. Give it one.")
    return " ".join(text.split())


Words = Annotated[str, AfterValidator(_words)]
Phrases = Annotated[tuple[Words, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Question(Section):
    ask: Words
    """What the agent searches for."""
    expect: Phrases = ()
    """Each must be in the current value of a memory that is recalled."""
    never: Phrases = ()
    """None may be in the current value of any memory that is recalled."""
    chain: Phrases = ()
    """The values that one memory has had, oldest first. The last is the current one."""
    top: int | None = Field(None, ge=1)
    """The lowest rank that passes."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not (self.expect or self.never or self.chain):
            raise ValueError("this question checks nothing. Add expect, never or chain.")
        if len(self.chain) == 1:
            raise ValueError("a chain has two values or more. List them, oldest first, or use expect.")
        if self.top and not (self.expect or self.chain):
            raise ValueError("top is the rank of what is expected. Add expect or chain, or remove top.")
        for wanted in (*self.expect, *self.chain[-1:]):
            if any(says(wanted, banned) for banned in self.never):
                raise ValueError(f"{quoted(wanted)} is both wanted and ruled out by never. Remove one.")
        return self


class _SuiteKeys(Section):
    version: Literal["1"] = "1"
    agents: dict[str, tuple[Question, ...]]


@dataclass(frozen=True)
class Probe:
    agent: str
    line: int
    question: Question


def load_suite(path: Path, inventory: Inventory) -> list[Probe]:
    document = read_document(path)
    for blank in document.blanks:
        document.reject(blank, NO_VALUE)
    suite = read_as(_SuiteKeys, document.data, document, path.parent)
    if suite is not None:
        _check_agents(suite, document, inventory)
    if suite is None or document.problems:
        raise InvalidFilesError(document.problems)
    return [
        Probe(agent, document.line_of(("agents", agent, number)), question)
        for agent, questions in suite.agents.items()
        for number, question in enumerate(questions)
    ]


def _check_agents(suite: _SuiteKeys, document: Document, inventory: Inventory) -> None:
    if not suite.agents and not document.problems:
        document.reject(("agents",), "names no agent. Add one, with its questions.")
    for name, questions in suite.agents.items():
        agent, place = inventory.agents.get(name), ("agents", name)
        if agent is None:
            document.reject(place, f"the inventory has no such agent. {suggestion(name, inventory.agents)}")
        elif inventory.hosts[agent.host].spec is None:
            document.reject(place, f"its host {agent.host} has no sidecar to search. Remove its questions.")
        elif not questions:
            document.reject(place, "has no questions. Add one, or remove the agent.")


def draft_suite(agent: str, facts: Sequence[str]) -> str:
    """A suite's YAML, with questions spread evenly over the facts. Give only facts that are current."""
    usable = [text for text in dict.fromkeys(map(_one_line, facts)) if re.search(r"\w", text)]
    uses = Counter(word for fact in usable for word in set(re.findall(r"\w+", folded(fact))))
    count = min(len(usable), _DRAFTED)
    lines = [f"  {_scalar(agent)}:" + ("" if usable else " []")]
    for fact in (usable[number * len(usable) // count] for number in range(count)):
        lines += [f"    - ask: {_scalar(fact)}", f"      expect: {_scalar(_telling_word(fact, uses))}"]
    return _DRAFT_HEAD + "\n".join(lines) + "\n"


def _one_line(fact: str) -> str:
    line = " ".join("".join(c for c in fact if c.isprintable() or c.isspace()).split())
    if len(line) <= _LONGEST_DRAFTED_QUESTION:
        return line
    return line[:_LONGEST_DRAFTED_QUESTION].rsplit(" ", 1)[0]


def _telling_word(fact: str, uses: Counter[str]) -> str:
    """The reconciler may reword a fact, but it keeps rare names and numbers."""
    words: list[str] = [word for word in re.findall(r"\w+(?:[.:-]\w+)*", fact) if says(fact, word)] or [fact]
    return min(
        words,
        key=lambda word: (
            min((uses[part] for part in re.findall(r"\w+", folded(word))), default=0),
            word == words[0] or (word.isalpha() and word.islower()),
            -len(word),
        ),
    )


def _scalar(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
