"""Keeps Chroma fed from the outbox, and asks it for neighbours. When it cannot answer, the caller scans."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal, TypeAlias

import numpy as np

from ctxmode_memory.errors import CtxmodeError, StoreError
from ctxmode_memory.protocols import Floats, Ints, Progress
from ctxmode_memory.store import outbox
from ctxmode_memory.store.database import Database
from ctxmode_retrieval.index.chroma import Chroma, Key, collection_of
from ctxmode_retrieval.index.corpus import Corpus
from ctxmode_retrieval.index.folder import IndexFolder

VectorSearch: TypeAlias = Literal["auto", "chroma", "exact"]
IndexState: TypeAlias = Literal["idle", "ready", "elsewhere", "down"]

SCAN_UP_TO = 20_000
_BATCH = 500
_MOST_UNDRAINED = 2_000
_RETRY_SECONDS = 3
# An empty collection, whose absence shows that a server has lost this store's data.
_MARKER = "complete"

log = logging.getLogger("ctxmode.index")


class VectorIndex:
    def __init__(self, database: Database, url: str | None, store_id: str, search: VectorSearch) -> None:
        self._database, self._url, self._search = database, url, search
        self._prefix = f"ctxmode-{store_id[:12]}-"
        self._folder = IndexFolder(database, database.folder) if database.folder and not url else None
        self._chroma: Chroma | None = None
        self._writing = threading.RLock()
        # Queries run beside writes, but an embedded client must not be closed under one.
        self._reading = threading.Lock() if self._folder else nullcontext()
        self._retry_at = 0.0
        self._closed = False
        self.state: IndexState = "idle"
        self.error: str | None = None
        self.wanted = url is not None
        """Whether to open the index even with nothing to drain."""

    @property
    def exists(self) -> bool:
        return bool(self._url or self._folder)

    def _fail(self, error: Exception) -> None:
        if self.state != "down":
            log.warning("Chroma failed, so searches scan until it is back: %r", error)
        self.state, self.error, self._retry_at = "down", repr(error), time.monotonic() + _RETRY_SECONDS

    def _disconnect(self) -> None:
        with self._reading:
            chroma, self._chroma = self._chroma, None
            if chroma:
                chroma.close()

    def _connect(self, *, fresh: bool = False) -> Chroma | None:
        if self.state == "ready" and not fresh:
            return self._chroma
        if self._folder and not self._folder.claim():
            self.state = "elsewhere"
            return None
        self.state = "down" if self.state == "down" else "idle"
        self._disconnect()
        if self._folder:
            if not self._folder.unseal() or fresh:
                self._folder.empty()
                outbox.requeue_all(self._database)
            self._chroma = Chroma.embedded(self._folder.path)
        elif self._url:
            self._chroma = chroma = Chroma.remote(self._url, self._prefix)
            if fresh or _MARKER not in chroma.names():
                with self._database.sole_drainer() as mine:
                    if not mine:
                        return None
                    for name in sorted(chroma.names(), key=lambda name: name != _MARKER):
                        chroma.drop(name)
                    outbox.requeue_all(self._database)
                    chroma.create(_MARKER)
        self.state, self.error = "ready", None
        return self._chroma

    @contextmanager
    def opened(self, *, fresh: bool = False) -> Iterator[Chroma | None]:
        """The index, for this thread alone to change; None if another process has it. `fresh` starts it anew."""
        with self._writing:
            try:
                yield self._connect(fresh=fresh) if self.exists and not self._closed else None
            except CtxmodeError:
                raise
            except Exception as error:
                self._fail(error)
                raise StoreError(
                    f"Chroma failed: {error!r}. Nothing is lost: searches scan until it is back."
                ) from error

    def drain_batch(self) -> int:
        """Returns how many changes it applied."""
        with self.opened() as chroma:
            if chroma is None:
                return 0
            with nullcontext(True) if self._folder else self._database.sole_drainer() as mine:
                if changes := outbox.peek(self._database, _BATCH) if mine else []:
                    chroma.apply(changes)
                    outbox.settle(self._database, changes)
                return len(changes)

    def drain(self, progress: Progress | None = None) -> None:
        """Applies what is waiting now. What other processes add meanwhile cannot keep it going."""
        with self.opened() as chroma:
            done, total = 0, outbox.backlog(self._database) if chroma else 0
            while done < total and (applied := self.drain_batch()):
                done += applied
                if progress:
                    progress(min(done, total), total)

    def has_work(self) -> bool:
        if not self.exists or time.monotonic() < self._retry_at:
            return False
        return (self.wanted and self.state != "ready") or self.state == "down" or not outbox.is_empty(self._database)

    def nearest(self, owner: int, corpus: Corpus, vector: Floats, most: int) -> Ints | None:
        """The passages nearest the vector, and those that Chroma has yet to get. None means: scan instead."""
        forced = self._search == "chroma"
        if self._search == "exact" or (not forced and corpus.live_passages <= SCAN_UP_TO):
            return None
        self.wanted = True
        if forced and self.state in ("idle", "ready") and self._folder:
            try:
                self.drain()
            except StoreError:
                return None  # `_fail` has reported it.
        if self.state != "ready":
            return None
        # Read first: a row that is drained between the two steps is then found twice rather than never.
        waiting = outbox.waiting(self._database, owner, _MOST_UNDRAINED)
        if len(waiting) == _MOST_UNDRAINED:
            return None
        try:
            with self._reading:
                keys = self._ask(self._chroma, owner, corpus, vector, most) if self._chroma else None
        except Exception as error:  # noqa: BLE001  (Chroma raises plain Exception, and the scan gives the same answer)
            self._fail(error)
            return None
        if keys is None:
            return None
        positions, first, count = corpus.positions, corpus.first_passage.values, corpus.passage_count.values
        found = np.array([(positions[step], number) for _, step, number in keys if step in positions], dtype=np.int64)
        held, numbers = found.reshape(-1, 2).T
        undrained = np.array([positions[step] for step in waiting if step in positions], dtype=np.int64)
        return np.concatenate(((first[held] + numbers)[numbers < count[held]], corpus.passages(undrained)))

    def _ask(self, chroma: Chroma, owner: int, corpus: Corpus, vector: Floats, most: int) -> list[Key] | None:
        keys: list[Key] = []
        for mode in corpus.modes:
            name = collection_of(owner, mode)
            # A filter makes Chroma twenty times slower, and slower than the scan. So try without one first.
            found = chroma.nearest(name, vector, most)
            own = [key for key in found if key[0] == owner]
            if len(found) == most and len(own) < most * 0.8:
                if self._search != "chroma":
                    return None
                own = chroma.nearest(name, vector, most, owner)
            keys += own
        return keys

    def close(self, *, drain: bool) -> None:
        """Drains the outbox. If that fails, the next process to hold the index does it."""
        if not self._writing.acquire(timeout=-1 if self._folder else 5):
            return
        try:
            unsealed = self._folder and self.state != "ready" and not self._folder.looks_sealed()
            if drain and self.exists and self.state != "down" and (unsealed or not outbox.is_empty(self._database)):
                try:
                    self.drain()
                except StoreError as error:
                    log.warning("The index was left behind, and will catch up later: %s", error)
            self._disconnect()
            if self._folder and self.state == "ready":
                self._folder.seal()
        finally:
            self._closed, self.state = True, "idle"
            if self._folder:
                self._folder.release()
            self._writing.release()
