"""What every data set is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from ctxmode_memory.content import text_of


@dataclass(frozen=True)
class Question:
    """Only `text` and `now` are shown to the system under test."""

    id: str
    text: str
    category: str
    now: datetime | None
    evidence: tuple[str, ...]
    """Ids of messages, or of documents."""
    answer: str | None = None
    grades: Mapping[str, int] = field(default_factory=dict)
    """How relevant each evidence document is, where that is not 1."""


@dataclass(frozen=True)
class Case:
    """A history or a corpus, ready for `add_many`, and the questions about it."""

    id: str
    messages: list[dict[str, Any]]
    questions: list[Question]
    documents: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def texts(self) -> dict[str, str]:
        """The text of each message or document, by its id."""
        said = {each["id"]: text_of(each.get("content"), each.get("tool_calls")) for each in self.messages}
        return said | {each["id"]: each["text"] for each in self.documents}

    def evidence_texts(self, question: Question) -> list[str]:
        return [self.texts[id] for id in question.evidence]
