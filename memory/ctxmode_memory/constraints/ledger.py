"""Enters detected statements among a user's pins, and takes them out with their source."""

import uuid
from collections.abc import Collection

from ctxmode_memory.constraints.pins import PinRow, in_force
from ctxmode_memory.constraints.statement import CONFIDENT, Statement
from ctxmode_memory.constraints.supersession import replaced
from ctxmode_memory.items import Item, pack_vectors, unpack_vectors
from ctxmode_memory.modes.registry import Registry
from ctxmode_memory.protocols import Floats
from ctxmode_memory.store import pins
from ctxmode_memory.store.owners import Tx
from ctxmode_memory.times import MICROSECOND


class Ledger:
    """One user's pins, for the length of a transaction."""

    def __init__(self, tx: Tx, modes: Registry, model: str, now: int, *, review_facts: bool) -> None:
        self._tx, self._modes, self._model, self._now = tx, modes, model, now
        self._review_facts = review_facts
        self._rows = {row.id: row for row in pins.load(tx)}

    def enter(self, statement: Statement, vector: Floats, source: Item) -> PinRow | None:
        rows = list(self._rows.values())
        held = in_force(rows, source.session, source.mode, self._modes, source.time)
        if any(row.explicit and row.text == statement.text for row in held):
            return None
        # Only `unpin` ends an explicit pin.
        held = sorted((row for row in held if not row.explicit), key=lambda row: (row.time, row.step))
        known = [(row.text, unpack_vectors(row.vector)) for row in held]
        related = [held[index] for index in replaced(statement, vector, known, self._model)]
        related += [row for row in held if row.text == statement.text and row not in related]
        earlier = [row for row in related if row.time <= source.time]
        if statement.kind in ("revision", "revocation") and not earlier:
            return None
        kind = earlier[-1].kind if statement.kind == "revision" else statement.kind
        doubtful = statement.confidence < CONFIDENT or (kind == "fact" and self._review_facts)
        if doubtful and any(row.text == statement.text and row.state == "pending" for row in rows):
            return None
        scope = earlier[-1].scope if statement.kind == "revision" and statement.scope == "user" else statement.scope
        row = PinRow(
            id=uuid.uuid4().hex,
            step=source.step,
            time=source.time,
            text=statement.text,
            vector=pack_vectors(vector),
            kind=kind,
            state="pending" if doubtful else "accepted",
            confidence=float(statement.confidence),
            scope="mode" if scope == "user" and source.mode in self._modes.isolated else scope,
            session=source.session,
            mode=source.mode,
            expires=source.time + statement.lasts // MICROSECOND if statement.lasts else None,
            source=source.id,
            replaces=tuple(old.id for old in earlier),
        )
        action = "revoked" if kind == "revocation" else "superseded" if earlier else "detected"
        pins.add(self._tx, row, "queued" if doubtful else action, self._now)
        self._rows[row.id] = row
        # A backdated statement is itself replaced by what was said after it.
        for later in related:
            if later.time > source.time:
                self._rows[later.id] = later._replace(replaces=(*later.replaces, row.id))
                pins.rewrite(self._tx, self._rows[later.id])
        return row


def strike(tx: Tx, rows: list[PinRow], doomed: Collection[str]) -> None:
    """Deletes pins for good. What replaced one of them now replaces what that one had replaced."""
    behind = {row.id: row.replaces for row in rows if row.id in doomed}
    for row in rows:
        if row.id not in behind and not behind.keys().isdisjoint(row.replaces):
            seen, waiting = set(), list(row.replaces)
            while waiting:
                if (old := waiting.pop()) not in seen:
                    seen.add(old)
                    waiting += behind.get(old, ())
            pins.rewrite(tx, row._replace(replaces=tuple(sorted(seen - behind.keys()))))
    pins.remove(tx, list(behind))
