"""The stored form of everything that is embedded: messages, summaries and document chunks."""

import json
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from ctxmode_memory.content import Content
from ctxmode_memory.protocols import Floats, Ints
from ctxmode_memory.records import Entry, Priority, Role, Route
from ctxmode_memory.times import from_micros

ItemKind: TypeAlias = Literal["message", "summary", "chunk"]


class Item(NamedTuple):
    """One row. JSON stays text here, so that what is cached cannot be changed by a caller."""

    step: int
    """Its place in the order of its owner's writes, and its key."""
    kind: ItemKind
    id: str
    session: str
    """For a chunk, the id of its document."""
    mode: str
    time: int
    text: str
    tokens: int = 0
    role: Role = "user"
    name: str | None = None
    """The speaker; for a chunk, the title of its document."""
    body: str | None = None
    """What `text` does not hold: a message's parts and tool calls, a summary's lines, a chunk's place."""
    tool_call_id: str | None = None
    metadata: str = "{}"
    priority: Priority = "normal"
    priority_given: bool = False
    route_reason: str = ""
    route_confidence: float = 1.0
    level: int = 0
    abandoned: bool = False

    @property
    def order(self) -> tuple[int, int]:
        return self.time, self.step

    @property
    def speaker(self) -> str:
        """The name, or else the role. A name cannot pass for another role, and a tool's result is marked as one."""
        imitates = self.name != self.role and str(self.name).strip().lower() in get_args(Role)
        return (
            f"{self.role} ({self.name})" if self.name and (imitates or self.role == "tool") else self.name or self.role
        )

    def details(self) -> dict[str, Any]:
        return json.loads(self.body) if self.body else {}

    def content(self) -> Content:
        content: Content = self.details()["content"] if self.body else self.text
        return content

    def call_ids(self) -> list[str]:
        if self.role != "assistant" or not self.body:
            return []
        return [call["id"] for call in self.details().get("tool_calls", ())]

    def entry(self, zone: tzinfo) -> Entry:
        details = self.details()
        return Entry(
            id=self.id,
            role=self.role,
            content=details.get("content", self.text),
            time=from_micros(self.time, zone),
            session=self.session,
            mode=self.mode,
            priority=self.priority,
            tokens=self.tokens,
            route=Route(self.mode, self.route_reason, self.route_confidence),
            name=self.name,
            metadata=json.loads(self.metadata),
            tool_calls=details.get("tool_calls"),
            tool_call_id=self.tool_call_id,
            abandoned=self.abandoned,
        )


class Encoding(NamedTuple):
    """How an item is found: for each of its passages a vector, a span of the text and keyword hashes."""

    vector_bytes: bytes
    span_bytes: bytes
    term_bytes: bytes

    @classmethod
    def of(cls, vectors: Floats, spans: Sequence[tuple[int, int]], terms: Sequence[Ints]) -> "Encoding":
        table = [(*span, len(own)) for span, own in zip(spans, terms, strict=True)]
        return cls(
            pack_vectors(vectors), np.array(table, "<i4").tobytes(), np.concatenate(terms, dtype="<i8").tobytes()
        )

    @property
    def passages(self) -> int:
        return len(self.span_bytes) // 12

    def vectors(self) -> Floats:
        return unpack_vectors(self.vector_bytes).reshape(self.passages, -1)

    def spans(self) -> NDArray[np.int32]:
        """A row for each passage: start, end, and the number of its terms."""
        return np.frombuffer(self.span_bytes, "<i4").reshape(-1, 3)

    def terms(self) -> Ints:
        return np.frombuffer(self.term_bytes, "<i8")

    def centroid(self) -> Floats:
        return unit(self.vectors().sum(axis=0))


def pack_vectors(vectors: Floats) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpack_vectors(data: bytes) -> Floats:
    return np.frombuffer(data, "<f2").astype(np.float32)


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    scaled: Floats = vectors / np.maximum(lengths, np.float32(1e-9))
    return scaled
