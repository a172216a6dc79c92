"""Numbers the passages of documents, merging those that follow each other."""

from collections.abc import Sequence
from dataclasses import replace

from ctxmode_memory.items import Item
from ctxmode_retrieval.assembly.context import Citation
from ctxmode_retrieval.assembly.wording import one_line, quoted


def heading_of(chunk: Item) -> str | None:
    return " > ".join(chunk.details()["headings"]) or None


def source_line(number: int, chunk: Item) -> str:
    details = chunk.details()
    names = dict.fromkeys(one_line(name, 80) for name in (chunk.name or chunk.session, *details["headings"][-2:]))
    return f"[{number}] {' > '.join(names)}" + (f", page {details['page']}" if details["page"] else "")


def passage_line(chunk: Item, text: str | None = None) -> str:
    """With a table's header before its rows."""
    return "> " + quoted("\n".join(filter(None, (chunk.details()["lead"], chunk.text if text is None else text))))


def cite(chunks: Sequence[tuple[str, Item]]) -> tuple[list[str], dict[int, Citation]]:
    """Takes each chunk with the name of its knowledge base, in the order of the prompt."""
    runs: list[tuple[Item, Citation]] = []
    for knowledge, chunk in chunks:
        details = chunk.details()
        place = (knowledge, chunk.session, chunk.name, heading_of(chunk), details["page"])
        last = runs[-1][1] if runs else None
        if last and place == (last.knowledge, last.document, last.title, last.heading, last.page):
            gap = details["gap"]
            if gap is not None and last.end + len(gap) == details["start"]:
                runs[-1] = runs[-1][0], replace(last, end=details["end"], text=last.text + gap + chunk.text)
                continue
        runs.append((chunk, Citation(len(runs) + 1, *place, details["start"], details["end"], chunk.text)))
    lines = [
        line for first, cited in runs for line in (source_line(cited.number, first), passage_line(first, cited.text))
    ]
    return lines, {cited.number: cited for _, cited in runs}
