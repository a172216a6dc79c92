"""Reads a request: its words, dates and vector, and what it takes over from the turns before it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from ctxmode_memory.items import Item, unit
from ctxmode_memory.keywords import identifiers, words
from ctxmode_memory.protocols import Floats
from ctxmode_memory.times import to_micros
from ctxmode_retrieval.dates import periods
from ctxmode_retrieval.embedding.encoder import gist

_POINTS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|that|those|these|he|she|his|her|him|this one|the same|there\W*$)\b"
    r"|它|他|她|这[个家些款种里儿]|那[个家些款种里儿]|该|其(?![他实])",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"\W*(?:(?:ok(?:ay)?|(?:al|all )?right|yes|sure|great|good|thanks|got it|i see|好的?|嗯+|行|明白了?)\W+){0,3}"
    r"(?:(?:and|also|then|so|but|what about|how about|why|what else|what(?:'s)? next|(?:go|carry) on|keep going)\b"
    r"|那|还有|然后|另外|再|继续|接下来|接着)|.{1,8}呢\W*$",
    re.IGNORECASE,
)
_NEW_SUBJECT = re.compile(
    r"\b(?:by the way|btw|unrelated|another (?:thing|question|topic)|different (?:question|topic)|what time is it)\b"
    r"|对了|顺便|换个话题|另一个问题|说点别的",
    re.IGNORECASE,
)
# A name, or "my ...", gives the request a subject of its own.
_OWN_SUBJECT = re.compile(r"(?<=[\w,] )[A-Z][a-z]|\b[Mm]y\b|我(?:的|家|们的)")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+|(?<=[\u4e00-\u9fff])[A-Za-z]{2,}")
_RECAP = re.compile(
    r"\b(?:where (?:were|was) (?:we|i)\b(?! [a-z])|where did (?:we|i) (?:leave off|stop|get to)|recap|catch me up"
    r"|what (?:were|have) we (?:been )?(?:doing|discuss|talk|work|done|cover|decid)|pick up where|left off"
    r"|summari[sz]e (?:our|the|this|what) (?:we|conversation|chat|discussion|progress))"
    r"|[说聊讲做谈行]到哪|进[展度](?:如何|怎么样)|(?:总结|回顾)一?下?(?:我们|之前|刚才|前面|对话|\W*$)|(?:之前|上次|刚才)(?:我们)?[在都]?[聊说谈]了?些?什么",
    re.IGNORECASE,
)
_MOST_OWN_WORDS = 4
_TURNS_BACK = 3
_BORROWED_WEIGHT, _PART_WEIGHT = 0.6, 0.4
_BORROWED_WORDS = 12


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    vector: Floats
    terms: dict[str, float]
    """Each word, and how much it counts."""
    identifiers: frozenset[str]
    names: frozenset[str]
    periods: tuple[tuple[int, int], ...]
    recap: bool
    """It asks where things stand."""
    follows: str = ""
    """The earlier request whose subject it takes over."""


def is_follow_up(text: str) -> bool:
    """Whether a request leans on what came before. One that brings a subject of its own does not."""
    if len(text) > 120 or _NEW_SUBJECT.search(text) or _OWN_SUBJECT.search(text):
        return False
    own = words(text)
    leans = not own or _POINTS_BACK.search(text) or _GOES_ON.match(text)
    return bool(leans) and len(own) <= _MOST_OWN_WORDS and not identifiers(text)


def antecedents(text: str, window: Sequence[Item]) -> list[Item]:
    """For a follow-up: the last request that named a subject, and the answer just before this request."""
    if not window or not is_follow_up(text):
        return []
    asked = [item for item in window if item.role == "user"][-_TURNS_BACK:]
    subject = next((item for item in reversed(asked) if not is_follow_up(item.text)), asked[-1] if asked else None)
    answer = window[-1] if window[-1].role == "assistant" else None
    return [item for item in (subject, answer) if item]


def read_query(text: str, vector: Floats, now: datetime, earlier: Sequence[tuple[Item, Floats]] = ()) -> Query:
    text = gist(text)
    terms, exact = dict.fromkeys(words(text), 1.0), frozenset(identifiers(text))
    # An identifier's parts are what its look-alikes share.
    for identifier in exact:
        terms.update(dict.fromkeys((terms.keys() & words(identifier)) - exact, _PART_WEIGHT))
    for item, _ in earlier:
        for word in words(item.text[:400])[:_BORROWED_WORDS]:
            terms.setdefault(word, _BORROWED_WEIGHT)
    if earlier:
        vector = unit(vector + unit(np.sum([borrowed for _, borrowed in earlier], axis=0)))
    return Query(
        text=text,
        vector=vector,
        terms=terms,
        identifiers=exact,
        names=frozenset(words(" ".join(_NAME.findall(text)))),
        periods=tuple((to_micros(period.start), to_micros(period.end)) for period in periods(text, now)),
        recap=_RECAP.search(text) is not None,
        follows=earlier[0][0].text[:400] if earlier else "",
    )
