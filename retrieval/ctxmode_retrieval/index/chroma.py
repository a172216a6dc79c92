"""The one module that talks to Chroma. A collection holds ids, vectors and owners' numbers, never text."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from ctxmode_memory.errors import InputError
from ctxmode_memory.protocols import Floats
from ctxmode_memory.store.outbox import Change

_READ_SECONDS, _WRITE_SECONDS = 2, 60
_CONFIGURATION = {"hnsw": {"space": "cosine"}}

Key = tuple[int, int, int]
"""A passage: its owner, its item's step, and its number within the item."""


def collection_of(owner: int, mode: str) -> str:
    """Chroma allows few characters in a name, so a digest tells modes such as 代码 and 告警 apart."""
    if not mode:
        return f"knowledge-{owner}"
    return f"mode-{re.sub(r'[^a-zA-Z0-9]', '', mode)[:40]}-{hashlib.sha256(mode.encode()).hexdigest()[:12]}"


def check_url(url: object) -> str:
    try:
        if isinstance(url, str) and (parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname:
            _ = parts.port
            return url
    except ValueError:
        pass
    raise InputError("The chroma option must be a URL, such as 'http://localhost:8000'.")


def _settings() -> Any:
    from chromadb.config import Settings

    return Settings(_env_file=None, anonymized_telemetry=False)  # type: ignore[call-arg]


def _remote_client(url: str, seconds: float) -> Any:
    import chromadb
    import httpx

    parts = urlsplit(url)
    key = os.environ.get("CHROMA_API_KEY")
    # The client's constructor waits for ever on a server that hangs, so ask first with a time-out.
    httpx.get(f"{parts.scheme}://{parts.netloc}/api/v2/heartbeat", timeout=_READ_SECONDS).raise_for_status()
    place: dict[str, Any] = {name: value for name, value in parse_qsl(parts.query) if name in ("tenant", "database")}
    client: Any = chromadb.HttpClient(
        host=str(parts.hostname),
        port=parts.port or (443 if parts.scheme == "https" else 80),
        ssl=parts.scheme == "https",
        headers={"x-chroma-token": key} if key else None,
        settings=_settings(),
        **place,
    )
    # Chroma has no setting for this.
    client._server._session.timeout = httpx.Timeout(seconds)
    return client


class Chroma:
    """The collections of one store. On a shared server, `prefix` keeps stores apart."""

    def __init__(self, writer: Any, reader: Any, prefix: str) -> None:
        self._writer, self._reader, self._prefix = writer, reader, prefix
        self._batch: int = writer.get_max_batch_size()
        self._readable: dict[str, Any] = {}

    @classmethod
    def embedded(cls, folder: Path) -> "Chroma":
        import chromadb

        client = chromadb.PersistentClient(folder, settings=_settings())
        return cls(client, client, "")

    @classmethod
    def remote(cls, url: str, prefix: str) -> "Chroma":
        return cls(_remote_client(url, _WRITE_SECONDS), _remote_client(url, _READ_SECONDS), prefix)

    def names(self) -> list[str]:
        names = (collection.name for collection in self._writer.list_collections())
        return [name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)]

    def create(self, name: str) -> Any:
        return self._writer.get_or_create_collection(
            self._prefix + name, configuration=_CONFIGURATION, embedding_function=None
        )

    def drop(self, name: str) -> None:
        self._readable.pop(name, None)
        self._writer.delete_collection(self._prefix + name)

    def apply(self, changes: Sequence[Change]) -> None:
        """Makes the collections hold what the changes say. Applying them twice does no harm."""
        wanted: dict[str, dict[str, tuple[int, Floats]]] = defaultdict(dict)
        stale: dict[str, set[str]] = defaultdict(set)
        for change in changes:
            name, stem = collection_of(change.owner, change.mode), f"{change.owner}:{change.step}"
            stale[name].update(f"{stem}:{number}" for number in range(change.stale))
            for number, vector in enumerate(change.encoding.vectors() if change.encoding else ()):
                wanted[name][f"{stem}:{number}"] = change.owner, vector
        for name in stale:
            collection, rows = self.create(name), wanted[name]
            doomed, ids = sorted(stale[name] - rows.keys()), list(rows)
            for start in range(0, len(doomed), self._batch):
                collection.delete(doomed[start : start + self._batch])
            for start in range(0, len(ids), self._batch):
                batch = ids[start : start + self._batch]
                owners = [{"owner": rows[id][0]} for id in batch]
                collection.upsert(batch, embeddings=np.array([rows[id][1] for id in batch]), metadatas=owners)

    def nearest(self, name: str, vector: Floats, most: int, owner: int | None = None) -> list[Key]:
        from chromadb.errors import NotFoundError

        if name not in self._readable:
            try:
                self._readable[name] = self._reader.get_collection(self._prefix + name, embedding_function=None)
            except NotFoundError:
                return []
        where = None if owner is None else {"owner": owner}
        return list(map(_key, self._readable[name].query(vector, n_results=most, where=where, include=[])["ids"][0]))

    def contents(self, name: str, offset: int, most: int) -> dict[Key, Floats]:
        found = self.create(name).get(limit=min(most, self._batch), offset=offset, include=["embeddings"])
        return dict(zip(map(_key, found["ids"]), np.asarray(found["embeddings"], dtype=np.float32), strict=True))

    def close(self) -> None:
        self._writer.close()
        self._reader.close()


def _key(id: str) -> Key:
    owner, step, number = id.split(":")
    return int(owner), int(step), int(number)
