"""Scores a pool, and tells whether any of it is relevant at all."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ctxmode_memory.errors import CtxmodeError, ModelError
from ctxmode_memory.protocols import Reranker
from ctxmode_retrieval.embedding.calibration import Scale
from ctxmode_retrieval.index.arrays import top
from ctxmode_retrieval.ranking.pool import Pool, Values
from ctxmode_retrieval.ranking.signals import Signal

_RERANKED = 40
_RERANKER_WEIGHT = 0.6
# What a word that occurs this seldom, or less, names is worth recalling whatever the vectors say.
_RARE = 3


@dataclass(frozen=True)
class Ranking:
    """`values` has a row for each signal and a column for each of the pool's candidates. Scores are log-odds."""

    pool: Pool
    names: list[str]
    values: Values
    scores: Values

    def signals(self, columns: Values) -> list[dict[str, float]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.values.T[columns].round(3).tolist()]


def rank(pool: Pool, weights: Mapping[Signal, float], reranker: Reranker | None = None) -> Ranking:
    names = [signal.__name__ for signal in weights]
    values = np.array([signal(pool) for signal in weights], dtype=np.float64)
    scores = np.fromiter(weights.values(), np.float64) @ values
    if reranker is None:
        return Ranking(pool, names, values, scores)
    verdicts = _rerank(pool, top(scores, _RERANKED), reranker)
    return Ranking(pool, [*names, "reranker"], np.vstack((values, verdicts)), scores + _RERANKER_WEIGHT * verdicts)


def _rerank(pool: Pool, best: Values, reranker: Reranker) -> Values:
    """The reranker's lead of each of the best candidates over the weakest of them; 0 for the rest."""
    texts = []
    for position in pool.items[best].tolist():
        item, (start, end) = pool.corpus.items[position], pool.best_span(position)
        texts.append(f"{item.name}: {item.text[start:end]}" if item.name else item.text[start:end])
    try:
        verdicts = np.array(reranker(f"{pool.query.follows} {pool.query.text}".strip(), texts), dtype=np.float64)
    except CtxmodeError:
        raise
    except Exception as error:
        raise ModelError(f"The reranker failed: {error!r}.") from error
    if verdicts.shape != best.shape or not np.isfinite(verdicts).all():
        raise ModelError("The reranker must return one finite score for each text.")
    leads = np.zeros(len(pool.items))
    leads[best] = verdicts - verdicts.min()
    return leads


def coverage(pool: Pool) -> float:
    """The largest share of the request's words, weighted by rarity, that one item holds."""
    return float(((pool.term_counts > 0) @ pool.matches.weights).max(initial=0))


def has_identifier(pool: Pool) -> bool:
    return bool((pool.matches.frequency[pool.matches.is_identifier] > 0).any())


def relevance(pool: Pool, scale: Scale) -> float:
    """How much of the room for recall a history deserves, from 0 to 1."""
    if pool.query.recap or has_identifier(pool):
        return 1.0
    closeness = scale.closeness(pool.best_raw_cosine)
    if pool.named or pool.in_periods(pool.corpus.time.values[pool.items]).any():
        closeness += 0.3
    return float(np.interp(closeness + 0.25 * coverage(pool), (0.3, 0.5, 0.95, 1.1), (0, 0.08, 0.12, 1)))
