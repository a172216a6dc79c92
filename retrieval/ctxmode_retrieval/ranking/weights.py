"""How much each signal counts. `benchmarks/fit_weights.py` refits the first table."""

from ctxmode_retrieval.ranking import signals
from ctxmode_retrieval.ranking.signals import Signal

FITTED: dict[Signal, float] = {
    signals.cosine: 7,
    signals.previous_cosine: 2,
    signals.question_cosine: 1,
    signals.next_cosine: 0.7,
    signals.session_cosine: 4,
    signals.keywords: 2,
    signals.nearby_keywords: 5,
    signals.session_keywords: 2,
    signals.speaker: 1.9,
    signals.date: 3,
    signals.soon_after_date: 1,
    signals.length: 0.4,
    signals.opens_session: 0.8,
    signals.is_question: -0.7,
    signals.personal: 0.3,
    signals.tells_when: 0.3,
    signals.like_best_hits: 0.0,
}

# The public data hold too few identifiers to fit this one. It is set so that an exact match beats a look-alike.
MESSAGES: dict[Signal, float] = {**FITTED, signals.identifier: 4.0}

CHUNKS: dict[Signal, float] = {
    signals.cosine: 8,
    signals.session_cosine: 2,
    signals.keywords: 6,
    signals.session_keywords: 4,
    signals.identifier: 4.0,
}
