"""Reads and writes the documents of a knowledge base. Their chunks are items."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import delete, insert, select, update

from ctxmode_memory.store import items, settings
from ctxmode_memory.store.owners import Tx, batches
from ctxmode_memory.store.schema import documents, prompts


class DocumentRow(NamedTuple):
    id: str
    time: int
    chunks: int
    digest: str
    title: str | None
    metadata: str
    folder: str | None = None
    file: str | None = None
    file_digest: str | None = None


_ROW = select(*(documents.c[name] for name in DocumentRow._fields))


def listed(tx: Tx) -> list[DocumentRow]:
    return sorted(map(DocumentRow._make, tx.sql.execute(_ROW.where(documents.c.owner == tx.owner))))


def by_id(tx: Tx, ids: Sequence[str]) -> dict[str, DocumentRow]:
    queries = (_ROW.where(documents.c.owner == tx.owner, documents.c.id.in_(batch)) for batch in batches(ids))
    return {row.id: DocumentRow._make(row) for query in queries for row in tx.sql.execute(query)}


def text(tx: Tx, id: str) -> str | None:
    found: str | None = tx.sql.scalar(
        select(documents.c.text).where(documents.c.owner == tx.owner, documents.c.id == id)
    )
    return found


def add(tx: Tx, row: DocumentRow, text: str, layout: str) -> None:
    """`layout` is JSON: what is needed beside the text to cut it into chunks again."""
    tx.sql.execute(insert(documents), row._asdict() | {"owner": tx.owner, "text": text, "layout": layout})


def rewrite(tx: Tx, row: DocumentRow) -> None:
    tx.sql.execute(
        update(documents).where(documents.c.owner == tx.owner, documents.c.id == row.id).values(row._asdict())
    )


def remove(tx: Tx, id: str) -> bool:
    if not tx.sql.execute(delete(documents).where(documents.c.owner == tx.owner, documents.c.id == id)).rowcount:
        return False
    items.remove(tx, items.steps_of(tx, id, "chunk"))
    settings.note_deletion(tx.sql)
    return True


def strike_from_prompts(tx: Tx, base: str, ids: Collection[str] | None = None) -> None:
    """Takes the ids of these documents, or of all, out of everyone's snapshots. The numbers stay."""
    prefix = f"{base}/"
    citing = prompts.c.decisions.contains(json.dumps(prefix)[:-1], autoescape=True)
    for prompt, text in tx.sql.execute(select(prompts.c.id, prompts.c.decisions).where(citing).order_by("id")).all():
        kept, omitted = decisions = json.loads(text)
        struck = [
            item
            for item in kept + omitted
            if item[1] == "documents" and item[0].startswith(prefix)
            if ids is None or item[0].removeprefix(prefix).rpartition("#")[0] in ids
        ]
        for item in struck:
            item[0] = "(removed)"
        if struck:
            rewritten = json.dumps(decisions, separators=(",", ":"))
            tx.sql.execute(update(prompts).where(prompts.c.id == prompt).values(decisions=rewritten))


def of_file(tx: Tx, file: str) -> list[str]:
    return list(tx.sql.scalars(select(documents.c.id).where(documents.c.owner == tx.owner, documents.c.file == file)))
