"""Finding the headings, paragraphs, code blocks and tables of a text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from markdown_it import MarkdownIt

from ctxmode_memory.documents.source import Source
from ctxmode_memory.text import Span

Kind: TypeAlias = Literal["heading", "prose", "code", "table"]

# Anything longer is a paragraph that happens to be marked as a heading.
_LONGEST_HEADING = 300
_LINE_END = re.compile(r"\r\n?|\n")
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_TABLE_HEAD = re.compile(r"^(?=[^\n|]*+\|)[^\n]++\n(?=[ \t:-]*+\|)[ \t|:]*+-[ \t|:\r-]*+$", re.MULTILINE)
_UNDERLINED = re.compile(r"""(?:([=~^"'*+#-])\1{2,}+\r?\n)?([^\n]++)\n([=~^"'*+#-])\3{2,}+[ \t\r]*+(?:\n|$)""")
_LINK = re.compile(r"!?\[([^\[\]]*+)\]\([^()]*+\)")
_ANCHOR = re.compile(r"\{#[\w-]++\}$")


@dataclass(frozen=True, slots=True)
class Block:
    """`label` is a heading's words or a table's header row."""

    kind: Kind
    start: int
    end: int
    label: str = ""
    level: int = 0


def blocks(source: Source) -> Iterator[Block]:
    """Blocks in order, which together hold all that is not blank."""
    text, position = source.text, 0
    for block in _markdown(text) if source.markdown else _plain(text):
        if text[position : block.start].strip():
            yield Block("prose", position, block.start)
        if text[block.start : block.end].strip():
            yield block
        position = block.end
    if text[position:].strip():
        yield Block("prose", position, len(text))


def paragraph_spans(text: str) -> Iterator[Span]:
    start = 0
    for gap in _BLANK_LINE.finditer(text):
        yield start, gap.end()
        start = gap.end()
    yield start, len(text)


def _markdown(text: str) -> Iterator[Block]:
    # The rules for quotes and link definitions can take quadratic time, and the one for tables makes three objects
    # for each cell. Without them, these arrive as paragraphs.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 50}).disable(["inline", "blockquote", "reference"])
    tokens = parser.parse(text)
    lines = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        start, end = lines[token.map[0]], lines[token.map[1]]
        if token.type == "heading_open" and token.level == 0:
            yield _heading(start, end, tokens[index + 1].content, int(token.tag[1]))
        elif token.type in ("fence", "code_block"):
            yield Block("code", start, end)
        elif token.type == "paragraph_open":
            head = _TABLE_HEAD.search(text, start, end)
            yield Block("prose", start, head.start() if head else end)
            if head:
                yield Block("table", head.start(), end, head.group().partition("\n")[0].strip())


def _plain(text: str) -> Iterator[Block]:
    """Paragraphs, and headings underlined as in reStructuredText, where each new style is a level deeper."""
    levels: dict[tuple[str | None, str], int] = {}
    for start, end in paragraph_spans(text):
        match = _UNDERLINED.match(text, start + (text[start : start + 1] == "\n"), end)
        if match and any(map(str.isalnum, match[2])):
            yield _heading(start, match.end(), match[2], levels.setdefault((match[1], match[3]), len(levels) + 1))
            start = match.end()
        yield Block("prose", start, end)


def _heading(start: int, end: int, content: str, level: int) -> Block:
    words = " ".join(_ANCHOR.sub("", _LINK.sub(r"\1", content)).replace("`", "").replace("**", "").split())
    if not 0 < len(words) <= _LONGEST_HEADING:
        return Block("prose", start, end)
    return Block("heading", start, end, words, level)
