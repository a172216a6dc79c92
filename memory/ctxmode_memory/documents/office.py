"""Word documents and Excel workbooks."""

import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from functools import lru_cache
from itertools import groupby
from typing import Any

import docx
import openpyxl
from docx.document import Document
from docx.oxml.ns import qn
from lxml.etree import SubElement
from lxml.etree import _Element as Element
from openpyxl.utils import column_index_from_string

from ctxmode_memory.documents import limits, markup
from ctxmode_memory.documents.source import Source
from ctxmode_memory.errors import InputError

# Office keeps encrypted files in the container of its old binary formats.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_HEADING_STYLE = re.compile(r"heading ([1-9])")
_SIGNS = {qn("w:tab"): " ", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:p"): "\n", qn("w:noBreakHyphen"): "-"}
_SIGNS |= {qn("m:sup"): "^", qn("m:sub"): "_", qn("m:den"): "/"}
_UNSEEN = ("strike", "dstrike", "vanish")
_MERGED = re.compile(rb"""<(?:\w++:)?mergeCell\s++ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
# In a number format: a currency in brackets, other brackets, padding, quoted text, or one character.
_FORMAT_PART = re.compile(r'\[\$([^\]-]*+)[^\]]*+\]|\[[^\]]*+\]|[_*].|"([^"]*+)"|\\?(.)')
_CURRENCY_NAME = re.compile("[A-Z]{3}|[元円원]|kr\\.?|zł|Kč")


@contextmanager
def _package(data: bytes, kind: str) -> Iterator[io.BytesIO]:
    if data.startswith(_COMPOUND_FILE):
        raise InputError(f"The file is encrypted or in an old Office format. Save it as {kind} without a password.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never unpacks more than a member declares.
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(unpacked, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        yield io.BytesIO(data)
    except InputError:
        raise
    except Exception as error:
        # Neither library has an error class for damaged files: they raise whatever the damage leads to.
        raise InputError(f"The {kind} file is broken ({type(error).__name__}: {error}). Save it again.") from error


def read_docx(data: bytes) -> Source:
    with _package(data, "DOCX") as file:
        document = docx.Document(file)
        styles = _styles(document)
        body = document.element.body
        for copy in list(body.iter(_FALLBACK, qn("w:moveFrom"), qn("w:del"))):
            copy.clear()
        _apply_run_formats(document)
        title, parts = "", []
        for node in _outermost(body, "w:p", "w:tbl"):
            if node.tag == qn("w:tbl"):
                parts.append(markup.table(_table_rows(node)))
                continue
            name, level = styles.get(_setting(node, "w:pPr", "w:pStyle"), ("", 0))
            if name == "title":
                title = title or _text(node).strip()
            if not name.startswith("toc "):
                parts.append(_paragraph(node, name, level))
        # python-docx makes this title up for a file without properties.
        stated = document.core_properties.title.replace("Word Document", "")
        return Source(markup.document(parts), title or stated)


def _styles(document: Document) -> dict[str | None, tuple[str, int]]:
    """Each style's name and heading level, by id. Ids are translated in other languages; these names are not."""
    styles: dict[str | None, tuple[str, int]] = {}
    for style in document.styles.element.iter(qn("w:style")):
        name = (_setting(style, "w:name") or "").lower()
        inherited = styles.get(_setting(style, "w:basedOn"), ("", 0))[1]
        built_in = _HEADING_STYLE.fullmatch(name)
        styles[style.get(qn("w:styleId"), "")] = name, int(built_in[1]) if built_in else _level(style, inherited)
    return styles


def _run_format(node: Element) -> dict[str, str]:
    return {one.tag.rpartition("}")[2]: one.get(qn("w:val"), "1") for one in node.iterfind(qn("w:rPr") + "/*")}


def _apply_run_formats(document: Document) -> None:
    """Drops hidden and struck-out runs, and marks superscripts and subscripts."""
    styles: dict[str | None, dict[str, str]] = {}
    for style in document.styles.element.iter(qn("w:style")):
        styles[style.get(qn("w:styleId"), "")] = styles.get(_setting(style, "w:basedOn"), {}) | _run_format(style)
    for paragraph in list(document.element.body.iter(qn("w:p"))):
        inherited, shown = styles.get(_setting(paragraph, "w:pPr", "w:pStyle"), {}), []
        for run in _outermost(paragraph, "w:r"):
            own = _run_format(run)
            look = inherited | styles.get(own.get("rStyle"), {}) | own
            if any(look.get(name) in ("1", "true", "on") for name in _UNSEEN):
                run.clear()
            elif text := _text(run):
                shown.append((look.get("vertAlign"), run, text))
        # Word cuts runs anywhere, even inside an exponent.
        groups = [list(group) for _, group in groupby(shown, lambda one: one[0])]
        texts = ["", *("".join(text for _, _, text in group) for group in groups), ""]
        for at, group in enumerate(groups):
            if (position := group[0][0]) in ("superscript", "subscript"):
                for _, run, _ in group:
                    run.clear()
                before, text, after = texts[at : at + 3]
                marked = markup.script(text, before, after, raised=position == "superscript")
                SubElement(group[0][1], qn("w:t")).text = marked


def _level(node: Element, inherited: int) -> int:
    outline = _setting(node, "w:pPr", "w:outlineLvl")
    # Levels count from 0, and 9 means body text.
    return inherited if outline is None else (int(outline) + 1) % 10


def _setting(node: Element, *path: str) -> str | None:
    found = node.find("/".join(map(qn, path)))
    return None if found is None else found.get(qn("w:val"), "")


def _outermost(parent: Element, *tags: str) -> Iterator[Element]:
    """Looks through content controls and tracked insertions, whose text python-docx leaves out."""
    for node in parent:
        if node.tag in map(qn, tags):
            yield node
        else:
            yield from _outermost(node, *tags)


def _text(parent: Element) -> str:
    return "".join(_SIGNS.get(node.tag) or node.text or "" for node in parent.iter(qn("w:t"), qn("m:t"), *_SIGNS))


def _paragraph(node: Element, style: str, style_level: int) -> str:
    if level := _level(node, style_level):
        return markup.heading(_text(node), level)
    text = markup.prose(_text(node))
    listed = style.startswith(("list bullet", "list number")) or _setting(node, "w:pPr", "w:numPr") is not None
    return f"- {text}" if listed and text else text


def _table_rows(table: Element) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each."""
    above: list[str] = []
    for row in _outermost(table, "w:tr"):
        cells: list[str] = []
        for cell in _outermost(row, "w:tc"):
            continued = _setting(cell, "w:tcPr", "w:vMerge") in ("", "continue") and len(cells) < len(above)
            cells.append(above[len(cells)] if continued else _text(cell))
            cells += [""] * (min(int(_setting(cell, "w:tcPr", "w:gridSpan") or 1), 64) - 1)
        yield cells
        above = cells


def read_xlsx(data: bytes) -> Source:
    with (
        _package(data, "XLSX") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as workbook,
    ):
        cells = length = 0

        def rows(sheet: Any) -> Iterator[list[str]]:
            nonlocal cells
            # The stated size of a sheet is often wrong, in either direction.
            sheet.reset_dimensions()
            for row in sheet.iter_rows():
                cells += len(row) or 1
                limits.check(cells, limits.MAX_WORKBOOK_CELLS, "cells")
                yield [_shown(cell.value, cell.number_format or "") for cell in row]

        parts = []
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible" and (table := markup.table(_unmerged(sheet, rows(sheet)))):
                length += len(table)
                limits.check_text(length)
                parts += [markup.heading(sheet.title, 2), table]
        return Source(markup.document(parts))


def _unmerged(sheet: Any, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each that holds something else."""
    starts: dict[int, dict[int, int]] = {}
    # openpyxl tells of merged cells only if it loads a whole workbook, with an object for each cell that they cover.
    with sheet._get_source() as part:
        for match in _MERGED.finditer(part.read()):
            starts.setdefault(int(match[2]), {})[column_index_from_string(match[1].decode()) - 1] = int(match[3])
    above: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(rows, 1):
        if any(row):
            above = {at: (text, last) for at, (text, last) in above.items() if last >= number}
            for at, (text, _) in above.items():
                row += [""] * (at + 1 - len(row))
                row[at] = text
            above |= {at: (row[at], last) for at, last in starts.get(number, {}).items() if at < len(row)}
        yield row


@lru_cache(maxsize=256)
def _currency(number_format: str) -> tuple[str, str]:
    """What a format puts before and after an amount to name its currency."""
    after_digits = False
    for bracketed, quoted, character in _FORMAT_PART.findall(number_format[:255]):
        after_digits |= character in ("0", "#")
        sign = (bracketed or quoted or character).strip()
        if bracketed or _CURRENCY_NAME.fullmatch(sign) or "Sc" in map(unicodedata.category, sign[-1:]):
            return ("", f" {sign}") if after_digits else (sign + " " * sign.isalpha(), "")
    return "", ""


def _shown(value: object, number_format: str) -> str:
    """A cell's value as its reader knows it: 15%, $3 and 00420, not 0.15, 3 and 420."""
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if number_format.endswith("0%"):
        return f"{value * 100:.12g}%"
    if isinstance(value, int) and set(number_format) == {"0"}:
        return str(value).zfill(len(number_format))
    before, after = _currency(number_format)
    return before + (str(value) if isinstance(value, int) else f"{value:.15g}") + after
