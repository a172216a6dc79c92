"""What a statement is about, reduced to hashes so that it can be cached without keeping its words."""

import hashlib
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache

from cachetools import LRUCache

from ctxmode_memory.constraints import vocabulary
from ctxmode_memory.constraints.speech import folded
from ctxmode_memory.keywords import identifiers
from ctxmode_memory.text import printable

LONGEST = 600
_WORD = re.compile(r"[^\W\d_\u4e00-\u9fff]+(?:'[a-z]+)?|[\u4e00-\u9fff]+")
_CLAUSE = re.compile(
    r"(?<!\d),|,(?!\d)|[，;；]|: |\b(?:but|so)\b|(?=\b(?:instead of|rather than|not|over(?! .?\d))\b|而不是|而非)"
    r"| and (?=(?:i |will |do )?(?:don't|won't|can't|not|never|avoid|refuse|dislike|hate|prefer|only|use)\b)"
)
_REASON = re.compile(r"(?<=\w),? (?:because|since|due to|as (?:i|they|it))\b.*|因为[^，]*")
_HEAD = re.compile(
    r"\b(?:prefer|want|only|need)\b[^,]*? ([a-z]+)(?= (?:now|instead|please|these|with|near|in|for|that"
    r"|from)\b|[,.!]|$)"
    r"|的([\u4e00-\u9fff]{1,4})[。！]?$"
)
_AMOUNT = re.compile(
    r"(\d[\d,]*+|[一二两三四五六七八九]|(?=十))(?:\.\d+)? ?(k\b|thousand|grand|million|[十百千]?万|[十百千])?"
)
_ZEROS = {
    "k": 3,
    "thousand": 3,
    "grand": 3,
    "million": 6,
    "十": 1,
    "百": 2,
    "千": 3,
    "万": 4,
    "十万": 5,
    "百万": 6,
    "千万": 7,
}
_PURPOSE = re.compile(r"\s*(?:for|when|in|at|on (?!second))\b|.*(?:对于|关于|的话|方面|时$|时候)")


@dataclass(frozen=True, slots=True)
class Subject:
    """The sets hold hashes."""

    settings: frozenset[int]
    """Things with one value at a time that the statement sets: a budget, a home, a programming language."""
    named: frozenset[int]
    """Settings that it speaks of, whether or not it gives them a value."""
    chosen: frozenset[int]
    refused: frozenset[int]
    """Known options, such as Python or metric units, that it asks for and rules out."""
    words: frozenset[int]
    """The remaining content words: what the settings apply to, or the whole subject if there are none."""
    focus: frozenset[int]
    """Those of the words that are not in an aside, such as "we got more funding, so…"."""
    head: frozenset[int]
    """The kind of thing that it wishes for, if it has that form: the "car" of "I want a red car"."""
    denied: frozenset[int]
    """Those of the words that stand in a negative clause."""
    units: frozenset[int]
    """What its numbers count."""
    bounds: frozenset[int]
    """Whether its numbers are ceilings or floors."""
    grounds: frozenset[int]
    """Whether it is a matter of health or of ownership, neither of which a mere taste overrides."""
    codes: frozenset[int]
    """Names such as db1 or us-east-2 that it rules out."""
    digits: int
    """The order of magnitude of its largest number."""


_subjects: LRUCache[bytes, Subject] = LRUCache(8192)
_lock = threading.Lock()


def subject(text: str) -> Subject:
    text = printable(text[:LONGEST])
    key = hashlib.blake2b(text.encode(), digest_size=16).digest()
    with _lock:
        if key not in _subjects:
            _subjects[key] = _analysed(folded(text))
        return _subjects[key]


def is_bare(text: str) -> bool:
    """Whether it gives a figure and names nothing that the figure is for, as "make it $70" does."""
    about, plain = subject(text), folded(text[:LONGEST])
    named = any(_compiled(pattern).search(plain) for pattern in vocabulary.SETTING_NAMES.values())
    return bool(about.units) and not (named or about.words or about.chosen or about.refused)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Word boundaries are for Latin letters only, since Chinese runs straight into them."""
    return re.compile(pattern, re.ASCII)


def _taken(patterns: Mapping[str, str], text: str) -> tuple[set[str], str]:
    """The names of the patterns that match, and the text without what they matched."""
    names = set()
    for name, pattern in patterns.items():
        if match := _compiled(pattern).search(text):
            names.add(name + "".join(match.groups("")))
            text = _compiled(pattern).sub(" ", text)
    return names, text


def _analysed(plain: str) -> Subject:
    parts: dict[str, set[str]] = {field.name: set() for field in fields(Subject) if field.name != "digits"}
    parts["grounds"], _ = _taken(vocabulary.GROUNDS, plain)
    plain = _REASON.sub("", plain)
    if head := _HEAD.search(plain):
        parts["head"] = _content_words(head[1] or head[2])
    parts["bounds"], _ = _taken(vocabulary.BOUNDS, plain)
    parts["settings"], plain = _taken(vocabulary.PERSONAL, plain)
    for clause in _CLAUSE.split(_compiled(vocabulary.LIMITING).sub(" ", plain)):
        _add_clause(clause, parts)
    units, named = parts["units"], parts["named"]
    for name, unit in vocabulary.MEASURED_IN.items():
        if unit in units or (name in named and "number" in units):
            parts["settings"].add(name)
            units.discard("number")
            units.add(unit)
    if not (parts["settings"] or named or units):
        parts["focus"] = parts["words"]
    named |= parts["settings"]
    amounts = (len(figure.replace(",", "")) + _ZEROS.get(scale, 0) for figure, scale in _AMOUNT.findall(plain))
    return Subject(digits=max(amounts, default=0), **{name: frozenset(map(hash, part)) for name, part in parts.items()})


def _add_clause(clause: str, parts: dict[str, set[str]]) -> None:
    negative = bool(_compiled(vocabulary.NEGATIVE).search(clause))
    if negative:
        parts["codes"].update(code for code in identifiers(clause) if code[0].isalpha())
    rest = clause
    for name, options in vocabulary.OPTIONS.items():
        if _compiled("|".join(options)).search(rest):
            found, rest = _taken({option: option for option in options}, rest)
            parts["refused" if negative else "chosen"] |= found
            parts["named" if negative else "settings"].add(name)
    units, rest = _taken(vocabulary.UNITS, rest)
    named, rest = _taken(vocabulary.SETTING_NAMES, rest)
    parts["units"] |= units
    parts["named"] |= named
    words = _content_words(rest)
    parts["words"] |= words
    if negative:
        parts["denied"] |= words
    if rest != clause or _PURPOSE.match(clause):
        parts["focus"] |= words


def _content_words(clause: str) -> set[str]:
    import rjieba
    import Stemmer

    stem = Stemmer.Stemmer("english", 0).stemWord
    words: set[str] = set()
    for run in _WORD.findall(_compiled(vocabulary.CHINESE_FILLER).sub(" ", clause)):
        if run[0] >= "\u4e00":
            cut = [word if word.strip(vocabulary.PARTICLES) else " " for word in rjieba.cut(run)]
            # A word that the segmenter does not know falls apart in some contexts and not in others.
            joined = "".join(word if len(word) == 1 else f" {word} " for word in cut)
            words.update(word.lstrip(vocabulary.GLUED_VERBS) for word in joined.split())
        elif run not in vocabulary.FILLER:
            words.add(stem(run))
    return words - {""}
