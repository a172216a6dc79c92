"""The small interfaces through which a caller replaces a part."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Message: TypeAlias = dict[str, Any]


class Embedder(Protocol):
    """Turns texts into vectors.

    An embedder with a length limit may also have `max_tokens: int` and `count_tokens(text) -> int`;
    no text given to it is then longer than that.
    """

    @property
    def name(self) -> str:
        """Identifies the vector space. A store refuses an embedder of another name."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> ArrayLike:
        """One row for each text. `query` is true for requests, false for what is stored."""


class Reranker(Protocol):
    """Judges how well each text answers a query."""

    def __call__(self, query: str, texts: Sequence[str], /) -> Sequence[float]:
        """One log-odds score for each text."""


class TokenCounter(Protocol):
    """Counts the tokens in the text of one message."""

    def __call__(self, text: str, /) -> int: ...


class Clock(Protocol):
    """Tells the time."""

    def __call__(self) -> datetime: ...


class LLM(Protocol):
    """Answers chat messages."""

    def stream(self, messages: Sequence[Mapping[str, Any]], /) -> Iterator[str]:
        """The answer, piece by piece. Raises if it breaks off. A generator may return "length" or "content_filter"."""


class Progress(Protocol):
    """Hears how much of a long job is done."""

    def __call__(self, done: int, total: int, /) -> None: ...
