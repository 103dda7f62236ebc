"""A YAML file as plain data, with the line of every key.

Scalars stay text, and the key's own type reads them later. So `3:00` is never 180, `2.10` never 2.1,
and a host called `no` never false.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fleetmem.inventory.problems import InvalidFilesError, KeyPath, Problem, dotted
from fleetmem.inventory.syntax import DEEPEST, compose_file

_STANDARD = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    _STANDARD + name for name in ("str", "int", "float", "bool", "null", "timestamp", "map", "seq", "value")
}
_CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019")


@dataclass
class Document:
    file: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    blanks: list[KeyPath] = field(default_factory=list)  # keys with nothing after them; `null` is something
    problems: list[Problem] = field(default_factory=list)
    doubted: set[KeyPath] = field(default_factory=set)

    def line_of(self, path: KeyPath) -> int:
        """Of the key, or else of the nearest key that would hold it."""
        return next((self.lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in self.lines), 1)

    def report(self, path: KeyPath, message: str, line: int | None = None) -> None:
        self.problems.append(Problem(self.file, line or self.line_of(path), dotted(path) or None, message))

    def reject(self, path: KeyPath, message: str) -> None:
        """Report a value that cannot be used, once, so that nothing is concluded from its absence."""
        if not self.doubts(path):
            self.report(path, message)
        self.doubted.add(path)

    def doubts(self, *paths: KeyPath) -> bool:
        return any(path[:n] in self.doubted for path in paths for n in range(1, len(path) + 1))


def read_document(path: Path) -> Document:
    """Raises InvalidFilesError when the file cannot be read at all; lesser problems are in the result."""
    document = Document(str(path))
    root = compose_file(path)
    if root is None:
        return document
    if not isinstance(root, MappingNode):
        message = "the file is not a mapping. Write `key: value` lines, with a space after each colon."
        raise InvalidFilesError([Problem(document.file, _line(root), None, message)])
    document.data = _Builder(document).value(root, (), 0)
    return document


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document

    def value(self, node: Node, path: KeyPath, depth: int) -> Any:
        if depth > DEEPEST:
            message = f"this is nested more than {DEEPEST} deep. Check its brackets."
            raise InvalidFilesError([Problem(self._document.file, _line(node), dotted(path[:2]), message)])
        if node.tag not in _PLAIN_TAGS:
            self._document.reject(path, "YAML tags are not read. Remove the tag, or quote the value.")
        if isinstance(node, ScalarNode):
            return self._scalar(node, path)
        if isinstance(node, SequenceNode):
            self._document.lines.update({(*path, n): _line(item) for n, item in enumerate(node.value)})
            return [self.value(item, (*path, n), depth + 1) for n, item in enumerate(node.value)]
        mapping = {}
        for key, (key_node, value_node) in self._entries(node, path).items():
            if path or not key.startswith("x-"):
                self._document.lines[(*path, key)] = _line(key_node)
                mapping[key] = self.value(value_node, (*path, key), depth + 1)
        return mapping

    def _scalar(self, node: ScalarNode, path: KeyPath) -> str | None:
        text = self._text(node, path)
        if node.tag == _STANDARD + "null":
            if not text:
                self._document.blanks.append(path)
            return None
        if node.style is None and text.startswith(_CURLY_QUOTES):
            self._document.reject(path, 'curly quotes are not quotes to YAML. Use straight ones (").')
        return text.removesuffix("\n") if node.style in ("|", ">") else text

    def _text(self, node: ScalarNode, path: KeyPath) -> str:
        """JSON spells an emoji as two escapes, which ruamel leaves apart."""
        text: str = node.value
        if node.style != '"':
            return text
        joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        if "\0" in text or len(joined.encode("utf-16")) != len(text.encode("utf-16", "surrogatepass")):
            self._document.reject(path, "has an escape for NUL or for half of a character. Remove it.")
        return joined

    def _entries(self, node: Node, path: KeyPath) -> dict[str, tuple[Node, Node]]:
        """A mapping's own keys, over those that `<<` brings in."""
        own: dict[str, tuple[Node, Node]] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                message = "a key must be a name. Templates such as {{ this }} are not filled in."
                self._document.reject(path, message)
            elif (key := self._text(key_node, path)) in own:
                first, second = _line(own[key][0]), _line(key_node)
                message = f"given twice, on lines {first} and {second}. Remove or rename one."
                self._document.report((*path, key), message, second)
            else:
                own[key] = key_node, value_node
        if "<<" not in own:
            return own
        merge_key, merged = own.pop("<<")
        inherited: dict[str, tuple[Node, Node]] = {}
        for source in merged.value if isinstance(merged, SequenceNode) else [merged]:
            if isinstance(source, MappingNode):
                inherited = self._entries(source, path) | inherited
            else:
                self._document.report(path, "<< merges only mappings. Write <<: *anchor.", _line(merge_key))
        return inherited | own


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
