"""Finds the links, headings and block ids in Obsidian's Markdown."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from fleetmem.wiki.links import WIKILINK, Link, markdown_link, wikilink
from fleetmem.wiki.vault import composed

_OBSIDIAN_SYNTAX = {
    "wikilink": WIKILINK,
    "citation": re.compile(r"\^\[raw/[^\[\]\n]+\]"),
    "comment_mark": re.compile("%%"),
    "math": re.compile(r"\$\$[^$]+\$\$|\$[^\s$](?:[^$\n]*[^\s$])?\$(?!\d)"),
}
_BLOCK_ID = re.compile(r"(?:^|\s|\]\])\^([A-Za-z0-9-]+)[ \t|]*$", re.MULTILINE)
_IGNORED_IN_HEADINGS = re.compile(r"""[!"#$%&()*+,.:;<=>?@^`{|}~/\[\]\\]""")


@dataclass(frozen=True)
class Body:
    links: tuple[Link, ...]
    headings: tuple[tuple[int, str], ...]  # each level, with the text as links match it
    blocks: frozenset[str]
    citations: tuple[tuple[str, int], ...]  # the inside of each `^[raw/…]`, with its line

    def has(self, anchors: Sequence[str]) -> bool:
        """`#A#B` is a heading B that comes after A, at a deeper level."""
        if anchors[0].startswith("^"):
            return anchors[0][1:].lower() in self.blocks
        wanted, above = [_heading_key(anchor) for anchor in anchors], 0
        for level, text in self.headings:
            if wanted and level > above and text == wanted[0]:
                wanted, above = wanted[1:], level
        return not wanted or anchors[0].startswith("[^")  # a footnote


def read_body(text: str, first_line: int) -> Body:
    tokens = _parser().parse(text)
    links: list[Link] = []
    headings: list[tuple[int, str]] = []
    blocks: set[str] = set()
    citations: list[tuple[str, int]] = []
    marks = sum(child.type == "comment_mark" for token in tokens for child in token.children or ())
    commented = False
    for opener, token in itertools.pairwise(tokens):
        if token.type != "inline" or token.map is None:
            continue
        if not commented:
            blocks.update(block.lower() for block in _BLOCK_ID.findall(token.content))
            if opener.type == "heading_open":
                headings.append((int(opener.tag[1]), _heading_key(token.content)))
        for child, line in _with_lines(token, first_line + token.map[0]):
            if child.type == "comment_mark":
                marks -= 1
                commented = not commented and marks > 0  # a last mark without a partner hides nothing
            elif not commented and child.type == "citation":
                citations.append((child.content[2:-1], line))
            elif not commented and (link := _link_in(child, line)):
                links.append(link)
    return Body(tuple(links), tuple(headings), frozenset(blocks), tuple(citations))


def _with_lines(inline: Token, line: int) -> Iterator[tuple[Token, int]]:
    for child in inline.children or ():
        line += 1 if child.type in ("softbreak", "hardbreak") else child.content.count("\n")
        yield child, line


def _link_in(token: Token, line: int) -> Link | None:
    if token.type == "wikilink":
        return wikilink(token.content[2:-2], line)
    address = token.attrGet("href") or token.attrGet("src")
    return markdown_link(str(address), line) if address else None


def _heading_key(text: str) -> str:
    return " ".join(_IGNORED_IN_HEADINGS.sub(" ", composed(text)).lower().split())


def _obsidian_syntax(state: StateInline, silent: bool) -> bool:
    for kind, pattern in _OBSIDIAN_SYNTAX.items():
        if found := pattern.match(state.src, state.pos, state.posMax):
            if not silent:
                state.push(kind, "", 0).content = found[0]
            state.pos = found.end()
            return True
    return False


@functools.cache
def _parser() -> MarkdownIt:
    # The rule for references would swallow a footnote such as `[^1]: [[Page]]`.
    parser = MarkdownIt("commonmark").disable(["reference", "emphasis"])
    parser.inline.ruler.before("link", "obsidian", _obsidian_syntax)
    return parser
