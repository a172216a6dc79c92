"""Makes a session follow a client's history: each message is stored once, and an edit abandons what it replaced."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from ctxmode.server.proxy.alignment import Meeting, meet
from ctxmode.server.proxy.messages import DIGEST_LENGTH, SYSTEM_ROLES, Said, digest
from ctxmode.server.proxy.trail import Trace, entry_id, trail
from ctxmode.user import User
from ctxmode_memory.items import Item
from ctxmode_memory.store import items, owners, resent
from ctxmode_memory.store.owners import Tx

_REACH = 200
_CLUES, _SESSIONS_PER_CLUE = 6, 4


def _requests(traces: Sequence[Trace]) -> int:
    return sum(trace.role == "user" for trace in traces)


def _entries(traces: Sequence[Trace]) -> list[Item]:
    return [trace.entry for trace in traces if trace.entry]


def _answered(traces: Sequence[Trace]) -> bool:
    """Examples that an app puts before every conversation look like a shared past, but hold no answer of ours."""
    return any("model" in json.loads(entry.metadata) for entry in _entries(traces))


@dataclass(frozen=True)
class _Fit:
    """How a client's messages would go into one session."""

    session: str
    stored: list[Trace]
    meeting: Meeting

    @property
    def kept(self) -> list[Trace]:
        return self.stored[: self.meeting.kept]

    @property
    def replaced(self) -> list[Trace]:
        return self.stored[self.meeting.kept :]

    @property
    def strength(self) -> tuple[int, int, bool, bool]:
        return self.meeting.known, self.meeting.opening, not _requests(self.replaced), not self.replaced

    def new_ids(self, sent: Sequence[Said]) -> list[str]:
        ids, previous = [], self.kept[-1].id if self.meeting.kept else None
        for said in sent[self.meeting.known :]:
            ids.append(previous := entry_id(self.session, previous, said))
        return ids


def _fit(tx: Tx, session: str, sent: Sequence[Said]) -> _Fit:
    def against(entries: Sequence[Item]) -> _Fit:
        stored = trail(session, [entry for entry in entries if entry.role not in SYSTEM_ROLES], sent)
        return _Fit(session, stored, meet([said.mark for said in sent], [trace.mark for trace in stored]))

    recent = items.latest(tx, session, len(sent) + _REACH)[::-1]
    fit = against(recent)
    if len(sent) > 1 and not fit.meeting.known and len(recent) == len(sent) + _REACH:
        fit = against(items.listed(tx, session=session))
    if len(sent) == 1 and fit.replaced and _requests(fit.stored) > 1:
        # A lone "go on" is said anew. Only in a session's first turn can it be a regeneration.
        return _Fit(session, fit.stored, Meeting(0, len(fit.stored), 0))
    if fit.replaced and fit.meeting.known and not _requests(fit.kept):
        # All that they share is the app's greeting.
        return _Fit(session, fit.stored, fit.meeting._replace(kept=len(fit.stored)))
    return fit


def _starts_in_a_gap(fit: _Fit, sent: Sequence[Said]) -> bool:
    """A client's last few messages may start amid forgotten ones. All that the session has after those must match."""
    pairs = zip(reversed(fit.kept), reversed(sent[: fit.meeting.known]), strict=False)
    shared = [trace for trace, _ in takewhile(lambda pair: pair[0].mark == pair[1].mark, pairs)]
    return not _requests(fit.replaced) and _answered(shared) and shared[-1].after_gap


def _is_same_conversation(tx: Tx, fit: _Fit, sent: Sequence[Said], *, rivalled: bool) -> bool:
    """In doubt it is not: a new session stores some messages twice, but a wrong rollback would hide a conversation."""
    known, kept, opening = fit.meeting
    if not opening:
        return _starts_in_a_gap(fit, sent)
    if known == 1 and kept > 1 and (fit.replaced or sent[0].role == "user"):
        return False
    if known == 1 and sent[0].role != "user":
        return fit.stored[-1].mark == sent[0].mark
    if not _requests(fit.replaced):
        return True
    # Two conversations that opened with the same exchange would otherwise abandon each other in turn.
    alternating = _requests(fit.kept) == 1 and bool(items.by_id(tx, fit.new_ids(sent)[:1]))
    return _answered(fit.kept) and not rivalled and not alternating


def _find(tx: Tx, sent: Sequence[Said]) -> _Fit:
    """The session that the messages continue, or a new one."""
    marks = dict.fromkeys(said.mark for said in (*sent[: -_CLUES - 1 : -1], sent[0]))
    ranges = ((mark + "0" * DIGEST_LENGTH, mark + "f" * DIGEST_LENGTH) for mark in marks)
    names = dict.fromkeys(name for ends in ranges for name in resent.sessions_between(tx, *ends, _SESSIONS_PER_CLUE))
    fits = sorted((_fit(tx, name, sent) for name in names), key=lambda fit: fit.strength, reverse=True)
    for fit in takewhile(lambda fit: fit.meeting.known == fits[0].meeting.known, fits):
        if _is_same_conversation(tx, fit, sent, rivalled=sum(other.strength == fit.strength for other in fits) > 1):
            return fit
    # Derived, so that a request that arrives twice at once opens one session.
    session = "chat-" + digest([said.mark for said in sent], list(names), tx.version if names else 0)
    while items.latest(tx, session, 1):
        # Another conversation opened alike, and has forgotten its opening.
        session = "chat-" + digest(session)
    return _fit(tx, session, sent)


@dataclass(frozen=True)
class Place:
    """Where a call stands: its request, if there is one, and the entry that the answer will follow."""

    session: str
    request: Item | None
    last: str


def follow(user: User, session: str | None, sent: Sequence[Said], mode: str | None) -> Place:
    database = user._runtime().database
    with owners.reading(database, user._owner) as tx:
        fit = _find(tx, sent) if session is None else _fit(tx, session, sent)
        ids = fit.new_ids(sent)
        present = items.by_id(tx, ids)
    # An id vouches for all that came before it, so an earlier message that is missing was forgotten on purpose.
    seen = max((number for number, id in enumerate(ids, 1) if id in present), default=0)
    kept = _entries(fit.kept)
    anchor = present[ids[seen - 1]] if seen else kept[-1] if kept else None
    if anchor and (anchor.abandoned or anchor in _entries(fit.stored[:-1])):
        user.rollback(anchor.id, session=fit.session)
    new = zip(ids[seen:], sent[fit.meeting.known + seen :], strict=True)
    user.add_many([said.fields | {"id": id, "mode": mode} for id, said in new], session=fit.session)
    with owners.reading(database, user._owner) as tx:
        added = items.by_id(tx, ids)
    entries = [*kept, *(added[id] for id in ids if id in added)]
    request = next((entry for entry in reversed(entries) if entry.role == "user"), None)
    return Place(fit.session, request, ids[-1] if ids else fit.kept[-1].id)


def store_answer(user: User, place: Place, answer: Said, model: str) -> None:
    id = entry_id(place.session, place.last, answer)
    with owners.reading(user._runtime().database, user._owner) as tx:
        found = items.by_id(tx, [place.last, id])
    if place.last not in found or found[place.last].abandoned:
        # While the model wrote, its request was edited or deleted.
        return
    if id not in found:
        user.add_many([answer.fields | {"id": id, "metadata": {"model": model}}], session=place.session)
    elif found[id].abandoned:
        user.rollback(id, session=place.session)
