"""Which passages hold which terms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxmode_memory.protocols import Ints
from ctxmode_retrieval.index.arrays import ranges

_MERGE_AT = 4096


class _Run(NamedTuple):
    """Postings sorted by term."""

    terms: Ints
    passages: NDArray[np.int32]
    counts: NDArray[np.float32]


def _merged(first: _Run, second: _Run) -> _Run:
    terms = np.concatenate((first.terms, second.terms))
    order = terms.argsort(kind="stable")
    passages, counts = np.concatenate((first.passages, second.passages)), np.concatenate((first.counts, second.counts))
    return _Run(terms[order], passages[order], counts[order])


class Postings:
    """A large sorted run and a small one, so that a write need not sort everything again."""

    def __init__(self) -> None:
        self._empty = _Run(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        self._large = self._small = self._empty

    def add(self, terms: Ints, passages: Ints) -> Ints:
        """Takes every occurrence of a term, in the order of the passages. Returns the passage of each new term."""
        if not len(terms):
            return passages
        order = terms.argsort(kind="stable")
        terms, passages = terms[order], passages[order]
        starts = np.flatnonzero(np.concatenate(([True], (terms[1:] != terms[:-1]) | (passages[1:] != passages[:-1]))))
        counts = np.diff(starts, append=len(terms)).astype(np.float32)
        firsts = np.flatnonzero(np.concatenate(([True], terms[1:] != terms[:-1])))
        firsts = firsts[self.frequency(terms[firsts]) == 0]
        self._small = _merged(self._small, _Run(terms[starts], passages[starts].astype(np.int32), counts))
        if len(self._small.terms) > max(_MERGE_AT, len(self._large.terms) // 64):
            self._large, self._small = _merged(self._large, self._small), self._empty
        introducing: Ints = passages[firsts]
        return introducing

    def frequency(self, terms: Ints) -> Ints:
        """In how many passages each term occurs."""
        large, small = (
            run.terms.searchsorted(terms, "right") - run.terms.searchsorted(terms) for run in (self._large, self._small)
        )
        total: Ints = large + small
        return total

    def find(self, terms: Ints) -> tuple[Ints, Ints, NDArray[np.float32]]:
        """For each posting of the terms: the term's index, the passage, and how often it occurs there."""
        found = []
        for run in (self._large, self._small):
            starts = run.terms.searchsorted(terms)
            lengths = run.terms.searchsorted(terms, "right") - starts
            where = ranges(starts, lengths)
            found.append((np.arange(len(terms)).repeat(lengths), run.passages[where], run.counts[where]))
        (a, b, c), (d, e, f) = found
        return np.concatenate((a, d)), np.concatenate((b, e), dtype=np.int64), np.concatenate((c, f))
