"""A note's properties, and what a page's must hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fleetmem.inventory.syntax import UNBOUNDED, line_of_excess, without_idle_tabs
from fleetmem.wiki.vault import FLEETMEM

_LISTS = ("tags", "sources")  # which may be empty, as Obsidian saves a list with no items
_BLOCK = re.compile(r"\A---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)")


@dataclass(frozen=True)
class Property:
    line: int
    values: tuple[str, ...]
    is_single: bool


@dataclass(frozen=True)
class FrontMatter:
    properties: Mapping[str, Property] = field(default_factory=dict)
    unreadable: str | None = None  # why there are no properties
    line: int = 1
    is_absent: bool = False

    def values(self, key: str) -> tuple[str, ...]:
        return self.properties[key].values if key in self.properties else ()

    def day(self, key: str) -> date | None:
        try:
            (text,) = self.values(key)
            return datetime.fromisoformat(text).date()
        except ValueError:
            return None


def split_note(text: str) -> tuple[FrontMatter, str, int]:
    """The front matter, the body, and the line on which the body starts."""
    text = re.sub(r"\r\n?", "\n", text)
    if block := _BLOCK.match(text):
        return _read(block[1]), text[block.end() :], block[0].count("\n") + 1
    if "\0" in text:
        why = "the file is not UTF-8 text. Save it as UTF-8."
    elif text.startswith("---"):
        why = "the front matter is never closed. End it with a line of ---."
    else:
        return FrontMatter(is_absent=True), text, 1
    return FrontMatter(unreadable=why), text, 1


def faults(front: FrontMatter, required: Sequence[str], today: date) -> Iterator[tuple[int, str]]:
    """Each with its line."""
    if front.is_absent:
        keys = ", ".join(required)
        yield 1, f"there is no front matter. On the very first line, open it with ---, and give {keys}."
        return
    if front.unreadable:
        yield front.line, front.unreadable
        return
    if missing := [key for key in required if key not in front.properties]:
        yield 1, f"missing: {', '.join(missing)}. Add each."
    for key, found in front.properties.items():
        if key not in required or key in _LISTS:
            continue
        day, created = front.day(key), front.day("created")
        if not found.is_single:
            yield found.line, f"{key} must be one value. Put it in quotes."
        elif not found.values:
            yield found.line, f"{key} is empty. Give it a value."
        elif key not in ("created", "updated"):
            continue
        elif day is None:
            yield found.line, f"{key} is not a date. Write it like {today}."
        elif day > today + timedelta(days=1):  # the writer may be in another time zone
            yield found.line, f"{key} is {day}, in the future. Correct it."
        elif created and day < created <= today:
            yield found.line, f"updated is {day}, before created. Correct one."


def _read(text: str) -> FrontMatter:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        text = without_idle_tabs(text)
        if "*" in text and (excess := line_of_excess(YAML(typ="safe", pure=True).parse(text))):
            return FrontMatter(unreadable=f"the front matter {UNBOUNDED}.", line=excess + 1)
        root = yaml.compose(text)
    except (YAMLError, RecursionError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        why = "the front matter is not valid YAML. Quote a value that holds a colon, a link or a bracket."
        return FrontMatter(unreadable=why, line=mark.line + 2 if mark else 1)
    if root is None:
        return FrontMatter()
    if not isinstance(root, MappingNode):
        return FrontMatter(unreadable="the front matter must be `key: value` lines.", line=2)
    properties: dict[str, Property] = {}
    for key, value in root.value:
        name, line = str(key.value).lower() if isinstance(key, ScalarNode) else "", key.start_mark.line + 2
        if name in properties and name in FLEETMEM.required:
            return FrontMatter(unreadable=f"{name} is given twice. Remove one.", line=line)
        properties[name] = Property(line, tuple(filter(None, _texts(value))), isinstance(value, ScalarNode))
    return FrontMatter(properties)


def _texts(node: Node) -> list[str]:
    is_list = isinstance(node, SequenceNode) and not _unquoted_link(node)
    return [_unquoted_link(item) or _scalar(item) for item in (node.value if is_list else [node])]


def _scalar(node: Node) -> str:
    return node.value.strip() if isinstance(node, ScalarNode) and not str(node.tag).endswith(":null") else ""


def _unquoted_link(node: Node) -> str:
    """YAML reads [[Page]] as a list in a list."""
    for _ in range(2):
        if not (isinstance(node, SequenceNode) and node.flow_style and len(node.value) == 1):
            return ""
        node = node.value[0]
    return _scalar(node) and f"[[{_scalar(node)}]]"
