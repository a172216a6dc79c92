"""Writing the Markdown that the readers of other formats produce."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ctxmode_memory.documents import limits

_STRUCTURE = re.compile(r"^(?=#{1,6}(?:[ \t]|$)|```|~~~|[=-]++[ \t]*+$)", re.MULTILINE)
_ROWS_SAMPLED = 50


def one_line(text: str) -> str:
    return " ".join(text.split())


def prose(text: str) -> str:
    """Escapes only the lines that would be taken for a heading or a fence, so that the rest stays quotable."""
    return _STRUCTURE.sub(r"\\", "\n".join(filter(None, map(one_line, text.splitlines()))))


def heading(text: str, level: int) -> str:
    words = one_line(text)
    return words and f"{'#' * min(level, 6)} {words}"


def code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = text.strip("\n").rstrip()
    return lines and f"{fence}\n{lines}\n{fence}"


def document(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def table(rows: Iterable[Sequence[str]]) -> str:
    """A pipe table without empty rows and columns. Titles and notes above the header become paragraphs."""
    filled = list(_filled(rows))
    if not filled:
        return ""
    header = _header_index(filled[:_ROWS_SAMPLED])
    notes = [prose(" ".join(row)) for row in filled[:header]]
    columns = sorted({column for row in filled[header:] for column, cell in enumerate(row) if cell})
    limits.check_text(len(columns) * (len(filled) - header))
    lines = [_row(row, columns) for row in filled[header:]]
    return document([*notes, "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]])])


def _filled(rows: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    length = 0
    for row in rows:
        # Counted as they come, because a workbook can repeat one long string in any number of cells.
        length += len(row) + sum(map(len, row))
        limits.check_text(length)
        cells = [one_line(cell) for cell in row]
        if any(cells):
            yield cells


def _header_index(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is as full as rows usually are. A header may leave its corner blank."""
    counts = [sum(map(bool, row)) for row in rows]
    widths = Counter(count for count in counts if count > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=1)
    left = min(next(column for column, cell in enumerate(row) if cell) for row in rows)
    return next(index for index, row in enumerate(rows) if counts[index] + (not row[left]) >= usual)


def _row(cells: Sequence[str], columns: Sequence[int]) -> str:
    return "| " + " | ".join(cells[at].replace("|", r"\|") if at < len(cells) else "" for at in columns) + " |"
