"""Separates a model's reasoning from its answer, where the server leaves both in one text."""

import json
import re
from dataclasses import dataclass

_NAMES = r"(?:\w+:)?(?:think|thinking|thoughts?|reason|reasoning|reflection|analysis|scratchpad)"
_OPENING = (
    rf"<(?P<name>{_NAMES})(?:\s[^<>]*)?>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>"
    r"|<\|channel>thought|<\|channel\|>analysis"
)
_CLOSING = (
    rf"</{_NAMES}\s*>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<channel\|>|<\|channel\|>final(?:[^{\[]*?<\|message\|>)"
)
_ANY_CLOSING = re.compile(_CLOSING, re.IGNORECASE)
_ANY_TAG = re.compile(f"{_OPENING}|{_CLOSING}", re.IGNORECASE)
_TOKEN = re.compile(rf"(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})|[\[{{]", re.IGNORECASE)
_ANSWER_FOLLOWS = re.compile(r"[ \t\r]*(?:\n|\Z|[\[{]|```)")
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class SplitAnswer:
    answer: str
    reasoning: str = ""
    unfinished: bool = False  # the text ends inside the reasoning


def split_reasoning(text: str) -> SplitAnswer:
    """A tag inside a JSON value, or one that a sentence merely speaks of, belongs to the answer."""
    if not _ANY_TAG.search(text):
        return SplitAnswer(text)
    thoughts: list[str] = []
    answer, kept_from, position = "", 0, 0
    while token := _TOKEN.search(text, position):
        before, position = answer + text[kept_from : token.start()], token.end()
        starts_line = not before.rpartition("\n")[2].strip()
        if token["opening"]:
            own = re.compile(rf"</{token['name']}\s*>", re.IGNORECASE).search(text, position)
            closing = own or _ANY_CLOSING.search(text, position)
            if closing is None and starts_line:
                return SplitAnswer(
                    before.strip(), "\n".join([*thoughts, text[position:]]).strip(), unfinished=True
                )
            thought = text[position : closing.start()] if closing else ""
            if closing and (starts_line or "{" in thought or "[" in thought):
                thoughts.append(thought)
                answer, kept_from, position = before, closing.end(), closing.end()
        elif token["closing"]:
            # The opening tag was part of the prompt, so everything up to here was reasoning.
            if starts_line or _ANSWER_FOLLOWS.match(text, position):
                thoughts.append(before)
                answer, kept_from = "", position
        else:
            position = _end_of_json(text, token.start()) or position
    return SplitAnswer((answer + text[kept_from:]).strip(), "\n".join(thoughts).strip())


def _end_of_json(text: str, start: int) -> int | None:
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):  # a bracket in prose
        return None
