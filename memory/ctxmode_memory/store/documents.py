"""Reads and writes the documents of a knowledge base. Their chunks are items."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import delete, insert, select, update

from ctxmode_memory.store import items, settings
from ctxmode_memory.store.owners import Tx, batches
from ctxmode_memory.store.schema import documents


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


def of_file(tx: Tx, file: str) -> list[str]:
    return list(tx.sql.scalars(select(documents.c.id).where(documents.c.owner == tx.owner, documents.c.file == file)))
