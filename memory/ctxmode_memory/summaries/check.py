"""Catches a summary that invents or drops a number, name or date, or that rewords code."""

import re
import unicodedata
from collections.abc import Sequence

from ctxmode_memory.records import SummaryLine
from ctxmode_memory.text import weight

_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*|[一二两三四五六七八九十百千万亿]{2,}|(?:星期|周)[一二三四五六日天]")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][A-Za-z]+|(?<=[\u4e00-\u9fff])[A-Z][A-Za-z]+")
_CODE = re.compile(r"`([^`\n]+)`|(?<![\w-])(--[a-z][\w-]*(?:=\w+)?|\w+=\w+|[a-z]+_\w+)", re.ASCII)
_CHINESE_NAME_TAGS = ("nr", "ns", "nt")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}


def _literals(text: str) -> set[str]:
    found = {*_NAME.findall(text), *(quoted or bare for quoted, bare in _CODE.findall(text))}
    if not text.isascii():
        import rjieba

        found |= {word for word, tag in rjieba.tag(text) if tag in _CHINESE_NAME_TAGS and len(word) > 1}
    return found - {"User", "Assistant"}


def _missing(facts_of: str, text: str) -> list[str]:
    folded = text.casefold()
    absent = {word for word in _literals(facts_of) if word.casefold() not in folded}
    return sorted(absent | (_numbers(facts_of) - _numbers(text)))


def fault(summary: Sequence[SummaryLine], source: Sequence[SummaryLine], key: Sequence[SummaryLine]) -> str | None:
    """What is wrong with the summary, if anything. `key` are the source's sentences whose details it must keep."""
    said = _plain("\n".join(f"{line.speaker or ''}\n{line.text}" for line in source))
    written = _plain("\n".join(line.text for line in summary))
    if not written.strip():
        return "it is empty"
    if weight(written) > weight(said):
        return "it is longer than its source"
    if invented := _missing(written, said):
        return f"it invents {len(invented)} numbers, names or dates"
    if dropped := _missing(_plain("\n".join(line.text for line in key)), written):
        return f"it drops {len(dropped)} key numbers, names or dates"
    return None
