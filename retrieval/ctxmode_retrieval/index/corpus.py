"""One owner's items in RAM, as columns that are updated in place.

An item's position is its row in the item columns. Row 0 is nobody: it is the neighbour of a message that has none.
An item has one or more passages, which are consecutive rows of the passage columns. A removed item leaves its rows
behind, marked dead.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from cachetools import LRUCache

from ctxmode_memory.filters import compile_filter
from ctxmode_memory.items import Encoding, Item, unpack_vectors
from ctxmode_memory.protocols import Floats, Ints, Mask
from ctxmode_memory.text import is_chinese
from ctxmode_retrieval.index.arrays import Codes, Column, ranges
from ctxmode_retrieval.index.postings import Postings
from ctxmode_retrieval.index.traits import traits

_NOBODY = Item(0, "message", "", "", "", 0, "")
# The mean of a few vectors is too near each of them to subtract in full.
_MEAN_SHRINKAGE = 4
# Above this many passages, the mean is refreshed only once they have changed by a fiftieth.
_EXACT_MEAN_UP_TO = 2048
_ITEM_OVERHEAD_BYTES = 900


class Corpus:
    def __init__(self) -> None:
        self.items = [_NOBODY]
        self.positions: dict[int, int] = {}
        """From an item's step."""
        self.by_id: dict[str, int] = {}
        self.timelines: dict[str, list[int]] = {}
        """Each session's messages, or each document's chunks, in order."""
        self.summaries: dict[str, set[int]] = {}
        self.critical: dict[str, set[int]] = {}
        self.sessions, self.modes, self.speakers, self._metadata = Codes(), Codes(), Codes(), Codes()
        self.postings = Postings()
        self.bytes = 0

        self.alive, self.is_summary, self.is_chinese = (Column(bool, [False]) for _ in range(3))
        self.traits = Column(bool, [traits("")])
        self.time, self.tokens, self.length, self.fingerprint = (Column(np.int64, [0]) for _ in range(4))
        self.session, self.mode, self.speaker, self._metadata_of = (Column(np.int64, [0]) for _ in range(4))
        self.previous, self.next, self.first_passage, self.passage_count = (Column(np.int64, [0]) for _ in range(4))
        self.new_terms = Column(np.int64, [0])
        self.session_length = Column(np.int64)

        self.vectors, self.spans, self.item_of = Column(np.float32), Column(np.int32), Column(np.int64)
        self.live_passages = self.live_terms = 0
        self.mean: Floats = np.zeros(0, np.float32)
        self._along_mean = Column(np.float32)
        self._sum: np.ndarray[tuple[int, ...], np.dtype[np.float64]] | float = 0.0
        self._changed_since_mean = 0
        self._filters: LRUCache[str, Mask] = LRUCache(64)

    def __len__(self) -> int:
        return len(self.positions)

    def passages(self, positions: Ints) -> Ints:
        return ranges(self.first_passage.values[positions], self.passage_count.values[positions])

    def newest_first(self, session: str) -> Iterator[Item]:
        return (self.items[position] for position in reversed(self.timelines.get(session, ())))

    def along_mean(self) -> Floats:
        """Each vector's dot product with `mean`, which this brings up to date."""
        vectors, changed = self.vectors.values, self._changed_since_mean
        if changed and (len(vectors) <= _EXACT_MEAN_UP_TO or changed * 50 > len(vectors)):
            self.mean = np.asarray(self._sum / (self.live_passages + _MEAN_SHRINKAGE), dtype=np.float32)
            self._along_mean, self._changed_since_mean = Column(np.float32), 0
        if (known := len(self._along_mean.values)) < len(vectors):
            self._along_mean.extend(vectors[known:] @ self.mean)
        return self._along_mean.values

    def matching(self, where: str) -> Mask:
        """The items whose metadata pass a filter, given as JSON. Each distinct metadata is tested once."""
        passed = self._filters.get(where)
        if passed is None or len(passed) < len(self._metadata):
            known, test = () if passed is None else passed, compile_filter(json.loads(where))
            fresh = [test(json.loads(text)) for text in list(self._metadata)[len(known) :]]
            passed = self._filters[where] = np.concatenate((known, fresh)).astype(bool)
        return passed.take(self._metadata_of.values)

    def remove(self, steps: Sequence[int]) -> None:
        gone = [self.positions.pop(step) for step in steps if step in self.positions]
        if not gone:
            return
        positions = np.array(gone)
        self.alive.values[positions] = False
        self._count(positions, -1)
        self._drop_metadata(positions)
        sessions = set()
        for position in gone:
            item, self.items[position] = self.items[position], _NOBODY
            if item.kind == "summary":
                self.summaries[item.session].discard(position)
            else:
                del self.by_id[item.id]
                self.critical.get(item.session, set()).discard(position)
                sessions.add(item.session)
        for session in sessions:
            self.timelines[session] = [position for position in self.timelines[session] if self.items[position].step]
            self._link(self.timelines[session])
            if not self.timelines[session]:
                del self.timelines[session]

    def _drop_metadata(self, removed: Ints) -> None:
        """Metadata that no item has any more gives way to a stand-in, so that the others keep their numbers."""
        codes = self._metadata_of.values
        if unused := set(codes[removed][np.isin(codes[removed], codes[self.alive.values], invert=True)].tolist()):
            self._metadata = Codes({f'{{"" :{n}}}' if n in unused else text: n for text, n in self._metadata.items()})

    def add(self, rows: Sequence[tuple[Item, Encoding]]) -> None:
        if not rows:
            return
        items, encodings = zip(*sorted(rows, key=lambda row: row[0].step), strict=True)
        first, first_passage = len(self.items), len(self.item_of.values)
        positions = np.arange(first, first + len(items))
        counts = np.array([encoding.passages for encoding in encodings])
        joined = Encoding._make(b"".join(parts) for parts in zip(*encodings, strict=True))
        spans, terms = joined.spans(), joined.terms()

        self.vectors.extend(unpack_vectors(joined.vector_bytes).reshape(len(spans), -1))
        self.spans.extend(spans)
        self.item_of.extend(positions.repeat(counts))
        firsts = self.postings.add(terms, np.arange(first_passage, first_passage + len(spans)).repeat(spans[:, 2]))
        self.new_terms.extend(np.bincount(self.item_of.values[firsts] - first, minlength=len(items)))
        self.first_passage.extend(first_passage + counts.cumsum() - counts)
        self.passage_count.extend(counts)

        self.items += items
        self.alive.extend([True] * len(items))
        self.is_summary.extend([item.kind == "summary" for item in items])
        self.is_chinese.extend([is_chinese(item.text) for item in items])
        self.traits.extend([traits(item.text if item.kind == "message" else "") for item in items])
        self.time.extend([item.time for item in items])
        self.tokens.extend([item.tokens for item in items])
        self.length.extend([len(encoding.term_bytes) // 8 for encoding in encodings])
        self.fingerprint.extend([hash((item.kind, item.role, item.name, item.text)) for item in items])
        self.session.extend([self.sessions[item.session] for item in items])
        self.mode.extend([self.modes[item.mode] for item in items])
        self.speaker.extend([self.speakers[item.role, item.name if item.kind == "message" else None] for item in items])
        self._metadata_of.extend([self._metadata[item.metadata] for item in items])
        self.session_length.extend([0] * (len(self.sessions) - len(self.session_length.values)))
        for column in (self.previous, self.next):
            column.extend([0] * len(items))
        self._count(positions, 1)
        self._file(first)
        texts = sum(2 * (len(item.text) + len(item.body or "") + len(item.metadata)) for item in items)
        self.bytes += (
            texts + 2 * (len(joined.vector_bytes) + len(joined.term_bytes)) + _ITEM_OVERHEAD_BYTES * len(items)
        )

    def _count(self, positions: Ints, sign: int) -> None:
        passages, lengths = self.passages(positions), self.length.values[positions]
        self._sum = self._sum + sign * self.vectors.values[passages].sum(axis=0, dtype=np.float64)
        self._changed_since_mean += len(passages)
        self.live_passages += sign * len(passages)
        self.live_terms += sign * int(lengths.sum())
        np.add.at(self.session_length.values, self.session.values[positions], sign * lengths)

    def _file(self, first: int) -> None:
        arrivals: dict[str, list[int]] = {}
        for position, item in enumerate(self.items[first:], first):
            self.positions[item.step] = position
            if item.kind == "summary":
                self.summaries.setdefault(item.session, set()).add(position)
                continue
            self.by_id[item.id] = position
            arrivals.setdefault(item.session, []).append(position)
            if item.priority == "critical" and item.priority_given:
                self.critical.setdefault(item.session, set()).add(position)

        def order(position: int) -> tuple[int, int]:
            return self.items[position].order

        for session, new in arrivals.items():
            new.sort(key=order)
            timeline = self.timelines.setdefault(session, [])
            if timeline and order(new[0]) < order(timeline[-1]):
                timeline[:] = sorted(chain(timeline, new), key=order)
                self._link(timeline)
            else:
                self._link(new, timeline[-1] if timeline else 0)
                timeline += new

    def _link(self, run: list[int], after: int = 0) -> None:
        if run:
            self.previous.values[run] = [after, *run[:-1]]
            self.next.values[run] = [*run[1:], 0]
            if after:
                self.next.values[after] = run[0]
