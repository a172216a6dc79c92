"""Keeps vectors on disk between runs, since embedding is most of an evaluation's time."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ctxmode_memory.errors import InputError
from ctxmode_memory.protocols import Embedder, Floats
from ctxmode_retrieval.embedding.default import cache_folder

_FLUSH_AT = 2000


class CachedEmbedder:
    """Wraps an embedder. Stored texts are cached; requests never are, so that measured latency stays real."""

    def __init__(self, embedder: Embedder, folder: Path) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._folder = folder / hashlib.sha256(embedder.name.encode()).hexdigest()[:16]
        self._folder.mkdir(parents=True, exist_ok=True)
        self._known: dict[str, Floats] = {}
        self._unsaved: list[str] = []
        for path in self._folder.glob("*.npz"):
            with np.load(path) as shard:
                self._known.update(zip(shard["keys"].tolist(), shard["vectors"], strict=True))

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._embedder, attribute)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Floats:
        if query:
            return np.asarray(self._embedder.embed(texts, query=True), dtype=np.float32)
        keys = [hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts]
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._known}
        if missing:
            vectors = np.asarray(self._embedder.embed(list(missing.values())), dtype=np.float32)
            self._known.update(zip(missing, vectors, strict=True))
            self._unsaved += missing
            if len(self._unsaved) >= _FLUSH_AT:
                self.flush()
        return np.array([self._known[key] for key in keys], dtype=np.float32)

    def flush(self) -> None:
        """Saves what is new. A shard appears by one rename, so an interruption leaves none half written."""
        if not self._unsaved:
            return
        draft = self._folder / f"{uuid.uuid4().hex}.draft"
        with draft.open("wb") as file:
            np.savez(file, keys=self._unsaved, vectors=[self._known[key] for key in self._unsaved])
        draft.rename(draft.with_suffix(".npz"))
        self._unsaved = []


@contextmanager
def cached(embedder: Embedder, folder: Path | None = None) -> Iterator[CachedEmbedder]:
    """By default in the user's cache. What was embedded is saved even if the work is interrupted."""
    folder = folder or cache_folder() / "vectors"
    try:
        wrapped = CachedEmbedder(embedder, folder)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"Cannot use the vector cache in {folder}: {error}. Delete it, or name another.") from error
    try:
        yield wrapped
    finally:
        wrapped.flush()
