"""The formats that need no extra: Markdown, text, CSV and JSONL."""

import csv
import io
import json
import re
from collections import Counter
from itertools import islice
from typing import Any

import yaml

from ctxmode_memory.documents import limits, markup
from ctxmode_memory.documents.source import Source
from ctxmode_memory.errors import InputError
from ctxmode_memory.text import printable

_FRONT_MATTER = re.compile(
    r"\s*+---[ \t]*+\n"
    # Without a first line like `key:`, the dashes are a horizontal rule.
    r"""(?=(?:[ \t]*+(?:#[^\n]*+)?\n)*+["']?[\w-]++["']?[ \t]*+:\s)"""
    r"""(.*?)\n(?:---|\.\.\.)[ \t]*+(?:\n|$)""",
    re.DOTALL,
)
_SEPARATOR_HINT = re.compile(r"sep=(.)\n", re.IGNORECASE)
# The first never occurs, so it reads a file of one column. It wins if no other separates much.
# A tie goes to the earlier one, because text holds commas more often than the others.
_SEPARATORS = "\x1f\t;|,"
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SAMPLE_CHARS = 100_000


def read_text(text: str) -> Source:
    return Source(text, markdown=False)


def read_markdown(text: str) -> Source:
    match = _FRONT_MATTER.match(text)
    if not match:
        return Source(text)
    metadata = _front_matter(match[1])
    title = metadata.pop("title", None)
    return Source(text[match.end() :].lstrip("\n"), None if title is None else str(title), metadata=metadata)


def _front_matter(text: str) -> dict[str, Any]:
    limits.check(len(text), limits.MAX_FRONT_MATTER_CHARS, "characters of front matter")
    try:
        # A few nested aliases can stand for gigabytes.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("aliases are not supported")
        return dict(json.loads(json.dumps(yaml.safe_load(text), default=str, allow_nan=False)))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = markup.one_line(str(error))
        raise InputError(f"The front matter is not usable YAML ({cause}). Correct or remove it.") from error


def read_csv(text: str) -> Source:
    if hint := _SEPARATOR_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = _separator(text[:_SAMPLE_CHARS])
    # Tab-separated exports seldom quote, so a stray quotation mark in one is text.
    quoted = separator != "\t" or _quotes_whole_cells(text)
    rows = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    try:
        return Source(markup.table(rows))
    except csv.Error as error:
        raise InputError(f"Line {rows.line_num} is not valid CSV ({error}). Check its quotation marks.") from error


def _quotes_whole_cells(text: str) -> bool:
    return re.fullmatch(r'(?:(?:"(?:[^"]++|"")*+"|(?!")[^\t\n]*+)(?:[\t\n]|\Z))*+', text) is not None


def _separator(sample: str) -> str:
    scores = {separator: _regularity(sample, separator) for separator in _SEPARATORS}
    rest, decimals = _DECIMAL_COMMA.subn("", sample)
    # Commas that all stand in numbers or before a space separate only if nothing else does.
    if decimals and not re.search(r",(?! |\Z)", rest):
        one_column = scores[","][1] == 2 and "," not in sample.lstrip().partition("\n")[0]
        scores[","] = (0, 0) if one_column else min(scores[","], (0, 1))
    return max(scores, key=lambda separator: scores[separator])


def _regularity(sample: str, separator: str) -> tuple[int, int]:
    """How many of the first rows the separator cuts into the same number of cells, and that number."""
    rows = islice(filter(None, csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)), 50)
    widths = Counter(map(len, rows))
    if widths.pop(1, 0) >= 3 * widths.total():
        return 0, 0
    return max((count, width) for width, count in widths.items())


def read_jsonl(text: str) -> list[Source]:
    sources: dict[str | None, Source] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            source = _record(json.loads(line), number)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(
                f'Line {number} is unusable ({cause}). Each line must be like {{"id": "a", "text": "…"}}.'
            ) from error
        if sources.setdefault(source.id, source) is not source:
            raise InputError(f"Line {number} repeats the id {source.id!r}. Give each line its own.")
    return list(sources.values())


def _record(record: object, number: int) -> Source:
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    fields = {key.lower(): value for key, value in record.items() if value is not None}
    text = fields.get("text", fields.get("content"))
    identifier = fields.get("id", fields.get("_id", number))
    title, metadata = fields.get("title", ""), fields.get("metadata", {})
    if not isinstance(text, str):
        raise ValueError('it has no "text" or "content" string')
    if not isinstance(identifier, str | int) or identifier == "":
        raise ValueError("its id is empty, or neither a string nor a whole number")
    if not isinstance(title, str | int | float) or not isinstance(metadata, dict):
        raise ValueError('"title" must be a string and "metadata" an object')
    limits.check_text(len(text))
    title = printable(markup.one_line(str(title)))
    return Source(printable(text) if text.strip() else title, title or None, printable(str(identifier)), metadata)
