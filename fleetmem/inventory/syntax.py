"""From a file's bytes to YAML nodes, with syntax errors put in the user's terms."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node, ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.tokens import ScalarToken

from fleetmem.inventory.problems import InvalidFilesError, Problem

_LARGEST_FILE = 2 * 1024 * 1024
_SPECIAL_SPACE = r"[\u00a0\u2000-\u200b\u202f\u3000]"
# What a copy from a web page or a chat leaves behind. Between two words, a special space is only text.
_PASTE_MARKS = {
    rf"^[^#\n]*(?:(?<![^\s:,\[{{-]){_SPECIAL_SPACE}|{_SPECIAL_SPACE}(?![^\s#:,\]}}]))": (
        "this line has a no-break or other special space. Retype it with plain spaces."
    ),
    r"^```": "this is a Markdown code fence. Remove it, and the one that closes it.",
}
_LARGEST = 200_000  # values, with long texts counted as several
DEEPEST = 30
UNBOUNDED = "expands without bound. Remove the aliases that hold or multiply each other, and deep nesting"


def line_of_excess(events: Iterable[Any]) -> int | None:
    """Where a document passes the limits, found without building it, from the events of PyYAML or ruamel."""
    anchored: dict[str, tuple[int, int]] = {}  # the size and the height of each
    unclosed: list[tuple[str, int]] = []  # each collection's anchor, and the size before it
    heights, size = [0], 0
    for event in events:
        kind, own, height = type(event).__name__, 0, 0
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            anchored[event.anchor] = (_LARGEST + 1, 0)  # until it closes, an alias to it never ends
            unclosed.append((event.anchor, size))
            heights.append(0)
            own = 1
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            (anchor, before), height = unclosed.pop(), heights.pop() + 1
            anchored[anchor] = (size - before, height)
        elif kind == "ScalarEvent":
            own, height = anchored[event.anchor] = (1 + len(event.value) // 64, 0)
        elif kind == "AliasEvent":
            own, height = anchored.get(event.anchor, (1, 0))
        size, heights[-1] = size + own, max(heights[-1], height)
        if size > _LARGEST or len(unclosed) + height > DEEPEST:
            return int(event.start_mark.line) + 1
    return None


def compose_file(path: Path) -> Node | None:
    """The file's one document, or None if it holds only comments."""
    text = _read_text(path)
    for pattern, message in _PASTE_MARKS.items():
        if mark := re.search(pattern, text, re.MULTILINE):
            raise _invalid(path, text.count("\n", 0, mark.start()) + 1, message)
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        spaced = without_idle_tabs(text)
        may_have_aliases = "&" in text and "*" in text
        if may_have_aliases and (line := line_of_excess(YAML(typ="safe", pure=True).parse(spaced))):
            raise _invalid(path, line, f"this {UNBOUNDED}.")
        documents = [node for node in yaml.compose_all(spaced) if not _is_blank(node)]
    except MarkedYAMLError as error:
        raise _invalid(path, *_explain(error, text.split("\n"))) from None
    except ReaderError as error:
        message = f"the control character U+{error.character:04X} is not allowed. Remove it."
        raise _invalid(path, text.count("\n", 0, text.find(chr(error.character))) + 1, message) from None
    except RecursionError:
        raise _invalid(path, 1, "the file is nested too deeply. Check its brackets.") from None
    except (AssertionError, ValueError, OverflowError):  # ruamel's answer to `%YAML 1.9` and "\U99999999"
        raise _invalid(path, 1, "not valid YAML. Check its % directives and \\ escapes.") from None
    if len(documents) > 1:
        message = "a second YAML document starts here. Remove the --- above it."
        raise _invalid(path, documents[1].start_mark.line + 1, message)
    return documents[0] if documents else None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise _invalid(path, None, f"{error.strerror}. Check the path and its permissions.") from None
    if len(content) > _LARGEST_FILE:
        raise _invalid(path, None, "the file is over 2 MB. Check that it is the right one.")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _invalid(path, line, "this line is not UTF-8. Save the file as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def without_idle_tabs(text: str) -> str:
    """YAML allows a tab after a colon, before a comment and at a line's end, but ruamel does not."""
    text = re.sub(r"(?m)(?<![ \t])[ \t]+$", "", text)
    if "\t" not in text:
        return text
    idle = r"(?m)^ *[\w.-]+:\t[ \t]*|(?<![ \t]) *\t[ \t]*#"
    spaced = re.sub(idle, lambda found: found[0].replace("\t", " "), text)
    # In quotes and in a block, a tab is text.
    pieces, done = [], 0
    for token in YAML(typ="safe", pure=True).scan(spaced):
        if isinstance(token, ScalarToken) and token.style:
            start, end = token.start_mark.index, token.end_mark.index
            if token.style in "|>":
                start += len(spaced[start:end].partition("\n")[0])
            pieces += [spaced[done:start], text[start:end]]
            done = end
    return "".join(pieces) + spaced[done:]


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.value == ""


def _explain(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    """ruamel's own message is never shown: it quotes the line, which may hold a secret."""
    mark = error.problem_mark or error.context_mark
    index = min(mark.line, len(lines) - 1)
    opened = error.context_mark.line if error.context_mark else index
    said = f"{error.context} {error.problem}"
    if re.match(r" *\t", lines[index]) or "'\\t'" in said:
        return index + 1, "a tab is used for indentation or spacing. Use spaces."
    if "alias" in said:
        return index + 1, (
            "a value that starts with * is a YAML alias, and no anchor above has this name. "
            'Put the value in quotes, as in "*/5 * * * *", or define the anchor.'
        )
    if "escape" in said:
        return index + 1, "a backslash in double quotes starts an escape. Use single quotes."
    if "quoted scalar" in said:
        return opened + 1, "a quote that opens here is never closed. Close it."
    if "flow" in said:
        return opened + 1, (
            f"the {{ or [ here is not understood by line {index + 1}. "
            "Close it, put commas between its items, and quote values that hold any of , ? [ ] { }."
        )
    if "simple key" in said:
        return opened + 1, "this line is not `key: value`. Add the colon, with a space after it."
    if "cannot start any token" in said:
        return index + 1, "a value starts with a character that YAML reserves. Put the value in quotes."
    if "mapping values" in said:
        return index + 1, (
            "a key is not expected here. Check this line's indentation and the colon of the line above, "
            "and quote a value that holds a colon and a space."
        )
    return index + 1, "not valid YAML here. Check the quotes, and line it up with the keys beside it."


def _invalid(path: Path, line: int | None, message: str) -> InvalidFilesError:
    return InvalidFilesError([Problem(str(path), line, None, message)])
