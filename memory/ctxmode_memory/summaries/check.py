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

_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_VALUES = {
    **{word: value for value, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate("一二三四五六七八九十", 1)},
    "两": 2,
}
_WORD = "|".join(word for word in _VALUES if word.isascii())
_SCALE = "|".join(_SCALES)
# A lone Chinese numeral counts only before a measure word: 十分, 四川 and 第三方 count nothing.
_COUNT = re.compile(
    rf"(\d+|\b(?:{_WORD})(?:[ -](?:{_SCALE})(?: and(?= (?:{_WORD})\b))?\b|[ -](?:{_WORD})\b)*\b"
    r"|(?<![一二两三四五六七八九十百千万亿])[一二两三四五六七八九十]"
    r"(?=[个台件份张本辆套间家位名人次天周月年日号点岁元块米克斤吨箱瓶杯条只部页层晚倍折]|小时|分钟|公[里斤]))"
    r"(?=[ -]?([a-z]{1,3}|[\u4e00-\u9fff]{1,2})?)"
)
_MOST_TALLIED = 5

# A capital that opens a sentence marks no name, so the word must also do what people do.
_ACTOR = re.compile(
    r"\b([A-Z][a-z]+) (?:also |then |has |had |will )?(?:said|says|told|asks|wants|wanted|prefers|thinks|likes"
    r"|(?:(?:approv|agre|decid|propos|promis)e[ds]?|(?:ask|order|confirm|request|suggest|reject|accept|book|sign"
    r"|recommend|mention)(?:ed|s)?|chose|bought|paid|sent)"
    rf"(?= (?:\d|(?:{_WORD}|the|an?|that|it|his|her|their|to(?! be\b))\b)))\b"
)
_NOBODY = re.compile(
    r"s?he|it|we|you|they|th(?:is|at|en)|who|both|each|all|one|none|n?either|also|now|first|next|later|still|please"
    r"|ha[sd]|have|was|were|will|must|should|can|may|not|never|always|just|then|to|do|and|but|\w*(?:body|one)"
    r"|(?:user|assistant|customer|client|team|speaker|manager|agent|bot|model|system|tool|participant|partie|buyer"
    r"|vendor|supplier|guest|staff|group|company|people|person|human|author|owner|developer|other|boss|finance|plan"
    r"|reply|replie|response|answer|message|summary|budget|order|request|need|price|date|deadline)s?"
    r"|\w{3,}(?:ing|ed|tion|sion|ment|ally|ately|ently|ously)s?",
    re.IGNORECASE,
)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}


def _value(number: str) -> str:
    total = group = 0
    for word in re.split("[ -]", number):
        if (scale := _SCALES.get(word, 1)) >= 1000:
            total, group = total + group * scale, 0
        else:
            group = group * scale + _VALUES.get(word, 0)
    return str(total + group)


def _counts(text: str) -> set[tuple[str, str, bool]]:
    """Each count's value, the start of what it counts, and whether it is spelled out."""
    found = _COUNT.findall(text.casefold())
    return {(n, unit, False) if n.isdecimal() else (_value(n), unit, True) for n, unit in found}


def _values(text: str) -> set[str]:
    return _numbers(text) | {value for value, _, spelled in _counts(text) if spelled}


def _miscounts(written: str, said: str) -> set[str]:
    """Spelled numbers that the source lacks. A small one may be a fair tally, unless it displaces the source's own."""
    known, counts = _values(said), _counts(said)
    counted = {unit for value, unit, spelled in counts if unit and not (spelled and value == "1")}
    lost = {value for value, _, _ in counts if len(value) == 1} - {"1"} - _values(written)
    return {
        value
        for value, unit, spelled in _counts(written)
        if spelled and value not in known and (unit in counted or int(value) > (2 if lost else _MOST_TALLIED))
    }


def _strangers(written: str, said: str) -> set[str]:
    folded = said.casefold()
    return {name for name in _ACTOR.findall(written) if name.casefold() not in folded and not _NOBODY.fullmatch(name)}


def _literals(text: str) -> set[str]:
    found = {*_NAME.findall(text), *(quoted or bare for quoted, bare in _CODE.findall(text))}
    if not text.isascii():
        import rjieba

        found |= {word for word, tag in rjieba.tag(text) if tag in _CHINESE_NAME_TAGS and len(word) > 1}
    return found - {"User", "Assistant"}


def _missing(facts_of: str, text: str) -> set[str]:
    folded = text.casefold()
    absent = {word for word in _literals(facts_of) if word.casefold() not in folded}
    return absent | (_numbers(facts_of) - _values(text))


def fault(summary: Sequence[SummaryLine], source: Sequence[SummaryLine], key: Sequence[SummaryLine]) -> str | None:
    """What is wrong with the summary, if anything. `key` are the source's sentences whose details it must keep."""
    said = _plain("\n".join(f"{line.speaker or ''}\n{line.text}" for line in source))
    written = _plain("\n".join(line.text for line in summary))
    if not written.strip():
        return "it is empty"
    if weight(written) > weight(said):
        return "it is longer than its source"
    if invented := _missing(written, said) | _miscounts(written, said) | _strangers(written, said):
        return f"it invents {len(invented)} numbers, names or dates"
    if dropped := _missing(_plain("\n".join(line.text for line in key)), written):
        return f"it drops {len(dropped)} key numbers, names or dates"
    return None
