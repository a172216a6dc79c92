"""Finds where a message that a client sends again was stored."""

from sqlalchemy import func, select

from ctxmode_memory.store.owners import Tx
from ctxmode_memory.store.schema import items


def sessions_between(tx: Tx, least_id: str, greatest_id: str, most: int) -> list[str]:
    """The sessions that have a message whose id is in the range, the one with the newest such message first."""
    which = (items.c.owner == tx.owner, items.c.kind == "message", items.c.id.between(least_id, greatest_id))
    query = select(items.c.session).where(*which).group_by(items.c.session)
    return list(tx.sql.scalars(query.order_by(func.max(items.c.step).desc()).limit(most)))
