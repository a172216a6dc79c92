"""Arrays that grow in place."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ctxmode_memory.protocols import Ints


class Column:
    """`values` is the filled part. Appending costs constant time on average."""

    def __init__(self, dtype: DTypeLike, first: ArrayLike = ()) -> None:
        self._buffer: NDArray[Any] = np.array(first, dtype=dtype)
        self.values = self._buffer

    def extend(self, more: ArrayLike) -> None:
        more = np.asarray(more, dtype=self._buffer.dtype)
        used, needed = len(self.values), len(self.values) + len(more)
        if needed > len(self._buffer):
            self._buffer = np.empty((needed + needed // 4 + 16, *more.shape[1:]), dtype=more.dtype)
            if used:
                self._buffer[:used] = self.values
        self._buffer[used:needed] = more
        self.values = self._buffer[:needed]


class Codes(dict[Any, int]):
    """Numbers each new key, from 0."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for each pair, joined."""
    ends = lengths.cumsum()
    joined: Ints = np.arange(ends[-1] if len(ends) else 0) + (starts - ends + lengths).repeat(lengths)
    return joined


def top(scores: NDArray[Any], most: int) -> Ints:
    """The indexes of the highest scores, in no order."""
    return np.arange(len(scores)) if len(scores) <= most else scores.argpartition(-most)[-most:]
