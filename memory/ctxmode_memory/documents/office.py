"""Word documents and Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from typing import Any

import docx
import openpyxl
from docx.document import Document
from docx.oxml.ns import qn
from lxml.etree import _Element as Element

from ctxmode_memory.documents import limits, markup
from ctxmode_memory.documents.source import Source
from ctxmode_memory.errors import InputError

# Office keeps encrypted files in the container of its old binary formats.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_HEADING_STYLE = re.compile(r"heading ([1-9])")
_SIGNS = {"tab": " ", "br": "\n", "cr": "\n", "p": "\n", "noBreakHyphen": "-"}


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
    nodes = parent.iter(qn("w:t"), qn("m:t"), *(qn(f"w:{sign}") for sign in _SIGNS))
    return "".join(_SIGNS.get(node.tag.rpartition("}")[2]) or node.text or "" for node in nodes)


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
            if sheet.sheet_state == "visible" and (table := markup.table(rows(sheet))):
                length += len(table)
                limits.check_text(length)
                parts += [markup.heading(sheet.title, 2), table]
        return Source(markup.document(parts))


def _shown(value: object, number_format: str) -> str:
    """A cell's value as its reader knows it: 15% and 00420, not 0.15 and 420."""
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if number_format.endswith("0%"):
        return f"{value * 100:.12g}%"
    if isinstance(value, int):
        return str(value).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return f"{value:.15g}"
