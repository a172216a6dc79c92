"""The one message that holds everything picked for this request. It is never a system message."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ctxmode_memory.items import Item
from ctxmode_memory.protocols import Message
from ctxmode_retrieval.assembly.context import Citation, ContextItem
from ctxmode_retrieval.assembly.plan import Meter
from ctxmode_retrieval.assembly.sources import cite
from ctxmode_retrieval.assembly.wording import HEADINGS

_PARTS = list(HEADINGS)


@dataclass(slots=True)
class Line:
    """`order` places it within its part, and lines that follow each other under one `header` share it."""

    part: str
    order: tuple[int, int]
    text: str
    record: ContextItem | None = None
    header: tuple[str, Hashable] | None = None
    chunk: tuple[str, Item] | None = None
    """For a passage: its knowledge base, and its chunk."""
    source: str | None = None
    """For a line of a summary or of the profile: the entry that it quotes."""


class Briefing:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._groups: list[Sequence[Line]] = []
        self._opened: set[Hashable] = set()
        self.tokens = 0.0

    def cost(self, lines: Iterable[Line]) -> float:
        """What the lines would add, with the headings that they would open."""
        tokens, opened = 0.0 if self._groups else 1.0, set[Hashable]()
        for line in lines:
            own = self._meter.line(line.text)
            tokens += own
            if line.record:
                line.record.tokens = round(own)
            if line.part not in self._opened and line.part not in opened:
                tokens += self._meter.line(f"\n{HEADINGS[line.part]}")
                opened.add(line.part)
            if line.header and line.header not in self._opened and line.header not in opened:
                tokens += self._meter.line(line.header[0])
                opened.add(line.header)
        return tokens

    def add(self, lines: Sequence[Line], limit: float) -> bool:
        """Adds all of the lines if the whole then stays within `limit`, and else none."""
        if (tokens := self.tokens + self.cost(lines)) > limit:
            return False
        self.tokens = tokens
        self._groups.append(lines)
        for line in lines:
            self._opened.add(line.part)
            self._opened.add(line.header)
        return True

    def lines(self) -> list[Line]:
        lines = (line for group in self._groups for line in group)
        return sorted(lines, key=lambda line: (_PARTS.index(line.part), line.order))

    def _render(self) -> tuple[list[Message], dict[int, Citation]]:
        parts = []
        citations: dict[int, Citation] = {}
        for part, grouped in groupby(self.lines(), lambda line: line.part):
            lines = list(grouped)
            written, header = [HEADINGS[part]], None
            for line in lines:
                if not line.chunk:
                    if line.header and line.header != header:
                        written.append(line.header[0])
                    header = line.header
                    written.append(line.text)
            if part == "documents":
                cited, citations = cite([line.chunk for line in lines if line.chunk])
                written += cited
            parts.append("\n".join(written))
        return ([{"role": "user", "content": "\n\n".join(parts)}] if parts else []), citations

    def finish(self, room: int) -> tuple[list[Message], dict[int, Citation], list[Line]]:
        """Counts the real message, and drops what was added last until it fits. Also returns what it dropped."""
        dropped: list[Line] = []
        while True:
            messages, citations = self._render()
            excess: float = sum(map(self._meter.message, messages)) - room
            if excess <= 0:
                return messages, citations, dropped
            while excess > 0 and self._groups:
                group = self._groups.pop()
                dropped += group
                excess -= sum(self._meter.line(line.text) for line in group)
