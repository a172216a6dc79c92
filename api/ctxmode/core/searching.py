"""Ranks one loaded owner against a query, for `search` and for `assemble`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from ctxmode.core.runtime import Runtime
from ctxmode_memory.checks import check_count, check_name, check_text, to_json
from ctxmode_memory.errors import InputError, NotFoundError
from ctxmode_memory.filters import compile_filter
from ctxmode_memory.items import Item
from ctxmode_memory.limits import MAX_HITS, MAX_METADATA_BYTES
from ctxmode_memory.protocols import Mask
from ctxmode_memory.records import Hit
from ctxmode_memory.store.owners import Owner, Stamp
from ctxmode_memory.times import from_micros, read_time, to_micros
from ctxmode_retrieval.assembly.sources import heading_of
from ctxmode_retrieval.index.cache import Loaded
from ctxmode_retrieval.index.corpus import Corpus
from ctxmode_retrieval.ranking import weights
from ctxmode_retrieval.ranking.pool import Pool
from ctxmode_retrieval.ranking.query import Query, read_query
from ctxmode_retrieval.ranking.rank import Ranking, rank

MESSAGE_POOL, CHUNK_POOL = 100, 60
"""The least number of hits of each kind."""


def filter_json(where: Mapping[str, Any] | None) -> str | None:
    if where is None:
        return None
    text = to_json(dict(where) if isinstance(where, Mapping) else where, "filter", MAX_METADATA_BYTES)
    compile_filter(json.loads(text))
    return text


def moment(runtime: Runtime, now: datetime | str | None) -> datetime:
    return runtime.now() if now is None else read_time(now, runtime.zone, "the time `now`")


def in_modes(corpus: Corpus, allowed: Callable[[str], bool]) -> Mask:
    passes = [allowed(mode) for mode in corpus.modes]
    alive = corpus.alive.values
    visible: Mask = alive if all(passes) else alive & np.array(passes)[corpus.mode.values]
    return visible


def ranked(runtime: Runtime, loaded: Loaded, query: Query, visible: Mask, size: int, *, chunks: bool) -> Ranking | None:
    corpus = loaded.corpus
    if not visible.any():
        return None
    runtime.check_dimensions(corpus.vectors.values.shape[1], len(query.vector))
    nearest = partial(runtime.index.nearest, loaded.stamp.id, corpus)
    pool = Pool(corpus, query, visible, nearest, max(size, CHUNK_POOL if chunks else MESSAGE_POOL), 0 if chunks else 1)
    return rank(pool, weights.CHUNKS if chunks else weights.MESSAGES, runtime.options.reranker)


@dataclass(frozen=True)
class Scope:
    """What a search may find."""

    where: str | None = None
    session: str | None = None
    mode: str | None = None
    role: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def visible(self, runtime: Runtime, corpus: Corpus) -> Mask:
        if not len(corpus):
            return np.zeros(1, dtype=bool)
        isolated = runtime.modes.isolated
        in_scope = in_modes(corpus, lambda mode: mode not in isolated if self.mode is None else mode == self.mode)
        mask: Mask = in_scope & ~corpus.is_summary.values
        if self.where is not None:
            mask &= corpus.matching(self.where)
        if self.session is not None:
            mask &= corpus.session.values == corpus.sessions.get(self.session, -1)
        if self.role is not None:
            mask &= np.array([role == self.role for role, _ in corpus.speakers])[corpus.speaker.values]
        if self.since is not None:
            mask &= corpus.time.values >= to_micros(self.since)
        if self.until is not None:
            mask &= corpus.time.values < to_micros(self.until)
        return mask


def _hit(runtime: Runtime, item: Item, score: float, signals: dict[str, float]) -> Hit:
    common = (
        item.id,
        item.text,
        score,
        from_micros(item.time, runtime.zone),
        item.session,
        json.loads(item.metadata),
        signals,
    )
    if item.kind == "message":
        return Hit(*common, role=item.role, name=item.name, mode=item.mode)
    place = item.details()
    return Hit(
        *common, title=item.name, heading=heading_of(item), page=place["page"], start=place["start"], end=place["end"]
    )


def check_base(stamp: Stamp, name: str) -> None:
    if not stamp.id:
        raise NotFoundError(f"There is no knowledge base {name!r}. Add a document to it, or check its name.")


def search(runtime: Runtime, owner: Owner, text: str, k: int, now: datetime | str | None, scope: Scope) -> list[Hit]:
    check_count(k, "number of hits, k,", MAX_HITS)
    if not check_text(text, "query").strip():
        raise InputError("The query is empty. Say what to search for.")
    query = read_query(text, runtime.encoder.query(text), moment(runtime, now))
    with runtime.cache.current(owner) as loaded:
        if owner.kind == "knowledge":
            check_base(loaded.stamp, owner.name)
        visible = scope.visible(runtime, loaded.corpus)
        ranking = ranked(runtime, loaded, query, visible, k, chunks=owner.kind == "knowledge")
        if ranking is None:
            return []
        best = np.lexsort((-ranking.pool.items, -ranking.scores))[:k]
        rows = zip(ranking.pool.items[best].tolist(), ranking.scores[best].tolist(), ranking.signals(best), strict=True)
        return [_hit(runtime, loaded.corpus.items[position], score, signals) for position, score, signals in rows]


def known_mode(runtime: Runtime, user: Owner, mode: str) -> str:
    """A declared mode, or a removed one in which the user still has entries."""
    if check_name(mode, "mode") in runtime.modes:
        return mode
    with runtime.cache.current(user) as loaded:
        return mode if mode in loaded.corpus.modes else runtime.modes.named(mode).name
