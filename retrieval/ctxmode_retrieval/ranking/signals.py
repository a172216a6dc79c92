"""The signals that rank a message. Each gives one number for each candidate of a pool."""

import re
from collections.abc import Callable

import numpy as np

from ctxmode_retrieval.index.arrays import top
from ctxmode_retrieval.index.traits import ASKS, DATED, PERSONAL
from ctxmode_retrieval.ranking.pool import Pool, Values

Signal = Callable[[Pool], Values]

_WEEK = 7 * 86_400_000_000
_ASKS_OF_ASSISTANT = re.compile(
    r"\byou(?:['’]ve| have| had)? (?:\w+ )?(?:said|told|mention|suggest|recommend|gave|given|provid|wr[oi]t|list|explain|made|creat)"
    r"|\byour (?:\w+ )?(?:suggestion|recommendation|answer|advice|list)|你.{0,4}(?:说|提到|推荐|建议|给|写|告诉|列)",
    re.IGNORECASE,
)
_ASKS_OF_USER = re.compile(r"\b(?:i|my|mine)\b|我", re.IGNORECASE)


def cosine(pool: Pool) -> Values:
    return pool.cosine[pool.own]


def previous_cosine(pool: Pool) -> Values:
    return pool.cosine[pool.before[pool.own]]


def question_cosine(pool: Pool) -> Values:
    """The cosine of the message before, if that was a question: this one is then its answer."""
    return (pool.cosine * pool.traits[:, ASKS])[pool.before[pool.own]]


def next_cosine(pool: Pool) -> Values:
    return pool.cosine[pool.after[pool.own]]


def session_cosine(pool: Pool) -> Values:
    """The best cosine among the session's messages."""
    sessions, index = pool.groups
    best = np.zeros(len(sessions))
    np.maximum.at(best, index, cosine(pool) * ~pool.corpus.is_summary.values[pool.items])
    return best[index]


def keywords(pool: Pool) -> Values:
    return pool.keywords[pool.own]


def _keywords_of(pool: Pool, *slots: Values) -> Values:
    lengths = pool.corpus.length.values[pool.near]
    counts, length = sum(pool.term_counts[slot] for slot in slots), sum(lengths[slot] for slot in slots)
    mean_length = max(pool.corpus.live_terms / len(pool.corpus), 1)
    return pool.matches.score(np.asarray(counts), np.asarray(length / (len(slots) * mean_length)))


def nearby_keywords(pool: Pool) -> Values:
    """BM25 of the message together with the two before it and the one after."""
    before = pool.before[pool.own]
    return _keywords_of(pool, pool.before[before], before, pool.own, pool.after[pool.own])


def session_keywords(pool: Pool) -> Values:
    corpus, (sessions, index) = pool.corpus, pool.groups
    slot = np.zeros(len(corpus.sessions), dtype=np.int64)
    slot[sessions] = np.arange(1, len(sessions) + 1)
    counts = pool.matches.counts(slot[corpus.session.values[pool.matches.item]], len(sessions) + 1)[1:]
    mean_length = max(corpus.live_terms / max(len(corpus.timelines), 1), 1)
    return pool.matches.score(counts, corpus.session_length.values[sessions] / mean_length)[index]


def identifier(pool: Pool) -> Values:
    """The share of the request's codes, versions and file names that it holds exactly."""
    wanted = pool.matches.is_identifier
    if not wanted.any():
        return np.zeros(len(pool.items))
    share: Values = (pool.term_counts[pool.own][:, wanted] > 0).mean(axis=1)
    return share


def speaker(pool: Pool) -> Values:
    """The request names its speaker: by name, or else as "I" or "you"."""
    speakers = np.zeros(len(pool.corpus.speakers))
    speakers[pool.named] = 1
    text = pool.query.text
    if not pool.named and (
        role := "assistant" if _ASKS_OF_ASSISTANT.search(text) else _ASKS_OF_USER.search(text) and "user"
    ):
        speakers[[code for (own, _), code in pool.corpus.speakers.items() if own == role]] = 1
    return speakers[pool.corpus.speaker.values[pool.items]]


def date(pool: Pool) -> Values:
    """The request names its date."""
    return pool.in_periods(pool.corpus.time.values[pool.items])


def soon_after_date(pool: Pool) -> Values:
    """It was said at most a week after the date, which is when people tell what happened."""
    return pool.in_periods(pool.corpus.time.values[pool.items], _WEEK)


def length(pool: Pool) -> Values:
    logs: Values = np.log(np.clip(pool.corpus.tokens.values[pool.items], 1, 100))
    return logs


def opens_session(pool: Pool) -> Values:
    first: Values = pool.corpus.previous.values[pool.items] == 0
    return first


def is_question(pool: Pool) -> Values:
    return pool.traits[pool.own, ASKS]


def personal(pool: Pool) -> Values:
    """The speaker tells of themselves."""
    return pool.traits[pool.own, PERSONAL]


def tells_when(pool: Pool) -> Values:
    """It has a word such as "yesterday", so it reports an event."""
    return pool.traits[pool.own, DATED]


def like_best_hits(pool: Pool) -> Values:
    """The cosine to the best hits: a second round, which finds what shares their subject in other words."""
    seeds = pool.items[top(cosine(pool) + keywords(pool), 4)]
    return pool.centred_vectors(pool.items) @ pool.centred_vectors(seeds).mean(axis=0)
