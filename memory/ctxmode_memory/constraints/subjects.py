"""What a statement is about, reduced to hashes so that it can be cached without keeping its words."""

import hashlib
import re
import threading
from dataclasses import dataclass
from functools import cache

from cachetools import LRUCache

from ctxmode_memory.constraints import vocabulary
from ctxmode_memory.constraints.speech import folded
from ctxmode_memory.text import printable

_LONGEST = 600
_WORD = re.compile(r"[^\W\d_\u4e00-\u9fff]+(?:'[a-z]+)?|[\u4e00-\u9fff]+")
_CLAUSE = re.compile(
    r"[,，;；]|\bbut\b|(?=\b(?:instead of|rather than|not|over)\b|而不是|而非)|(?<=\S)(?=改用|换成|改成)"
)


@dataclass(frozen=True, slots=True)
class Subject:
    """All members are hashes."""

    settings: frozenset[int]
    """Things with one value at a time that the statement sets: a budget, a home, a programming language."""
    named: frozenset[int]
    """Settings that it speaks of, whether or not it gives them a value."""
    chosen: frozenset[int]
    refused: frozenset[int]
    """Known options, such as Python or metric units, that it asks for and rules out."""
    words: frozenset[int]
    """The remaining content words: what the settings apply to, or the whole subject if there are none."""
    denied: frozenset[int]
    """Those of the words that stand in a negative clause."""
    units: frozenset[int]
    """What its numbers count."""
    bounds: frozenset[int]
    """Whether its numbers are ceilings or floors."""


_subjects: LRUCache[bytes, Subject] = LRUCache(8192)
_lock = threading.Lock()


def subject(text: str) -> Subject:
    text = printable(text[:_LONGEST])
    key = hashlib.blake2b(text.encode(), digest_size=16).digest()
    with _lock:
        if key not in _subjects:
            _subjects[key] = _analysed(folded(text))
        return _subjects[key]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Word boundaries are for Latin letters only, since Chinese runs straight into them."""
    return re.compile(pattern, re.ASCII)


def _analysed(plain: str) -> Subject:
    settings, named, chosen, refused, units = set[str](), set[str](), set[str](), set[str](), set[str]()
    words, denied = set[str](), set[str]()
    bounds = {bound for bound, pattern in vocabulary.BOUNDS.items() if _compiled(pattern).search(plain)}
    for name, pattern in vocabulary.PERSONAL.items():
        plain, count = _compiled(pattern).subn(" ", plain)
        if count:
            settings.add(name)
    for unit, pattern in vocabulary.UNITS.items():
        plain, count = _compiled(pattern).subn(" ", plain)
        if count:
            units.add(unit)
    for name, pattern in vocabulary.SETTING_NAMES.items():
        plain, count = _compiled(pattern).subn(" ", plain)
        if count:
            named.add(name)
    for name, unit in vocabulary.MEASURED_IN.items():
        if unit in units or (name in named and units):
            settings.add(name)
            units = (units - {"number"}) | {unit} if "number" in units or not units else units
    plain = _compiled(vocabulary.LIMITING).sub(" ", plain)
    for clause in _CLAUSE.split(plain):
        negative = bool(_compiled(vocabulary.NEGATIVE).search(clause))
        for name, options in vocabulary.OPTIONS.items():
            for option in options:
                clause, count = _compiled(option).subn(" ", clause)
                if count:
                    (refused if negative else chosen).add(option)
                    (named if negative else settings).add(name)
        content = _content_words(clause)
        words |= content
        denied |= content if negative else set()
    parts = settings, named | settings, chosen, refused, words, denied, units, bounds
    return Subject(*(frozenset(map(hash, part)) for part in parts))


def _content_words(clause: str) -> set[str]:
    import rjieba
    import Stemmer

    stem = Stemmer.Stemmer("english", 0).stemWord
    words: set[str] = set()
    for run in _WORD.findall(_compiled(vocabulary.CHINESE_FILLER).sub(" ", clause)):
        if run[0] >= "\u4e00":
            words.update(word.strip(vocabulary.PARTICLES) for word in rjieba.cut(run))
        elif run not in vocabulary.FILLER:
            words.add(stem(run))
    return words - {""}
