"""Shares the budget out. A pure function from what stands and what was recalled to a Context."""

import copy
import json
import uuid
from collections.abc import Sequence
from dataclasses import replace

from ctxmode_memory.constraints.pins import PinRow
from ctxmode_memory.content import sendable
from ctxmode_retrieval.assembly import wording
from ctxmode_retrieval.assembly.context import Context, ContextItem
from ctxmode_retrieval.assembly.packer import NO_ROOM, Packer
from ctxmode_retrieval.assembly.plan import Request, Standing
from ctxmode_retrieval.assembly.prefix import DETECTED_SHARE, build_prefix
from ctxmode_retrieval.assembly.shorten import of_shed
from ctxmode_retrieval.assembly.window import Fitted, Shown, Window
from ctxmode_retrieval.ranking.candidates import Candidate, Recalled
from ctxmode_retrieval.ranking.passages import Evidence
from ctxmode_retrieval.ranking.rank import SLIGHT

# The most that recall and documents take from a window that would fill the budget.
_RESERVED_SHARE = 0.4
_CARRIED_SHARE, _PROFILE_SHARE = 0.4, 0.1
# Closeness is 0 for an unrelated text and 1 for a typical answer.
_RELEVANT_PIN, _RELEVANT_FACT = 0.6, 0.7
_SUMMARISING, _SUMMARISE_FROM, _SHED_SHARE = ("hybrid", "summary"), 150, 0.15
_LEAST_RECALL = 120
_LISTED_PINS = 200
CRITICAL = "critical"
CRITICAL_SHED = "critical, but the budget has no room for it"


def assemble(request: Request, standing: Standing, recalled: Recalled, evidence: Evidence | None) -> Context:
    meter, warnings = request.meter, []
    asking = {"role": "user", "content": copy.deepcopy(sendable(request.content))}
    tools = copy.deepcopy([dict(tool) for tool in request.tools])
    asking_tokens = meter.message(asking)
    tool_tokens = meter.count(json.dumps(tools, ensure_ascii=False)) if tools else 0
    prefix = build_prefix(request, standing, asking_tokens + tool_tokens)
    room = request.budget - asking_tokens - tool_tokens - prefix.tokens
    if standing.critical:
        pinned = {pin.text for pin in prefix.pins}
        standing = replace(standing, critical=[c for c in standing.critical if c.unit[0].text not in pinned])
    packer = Packer(request, standing)
    if standing.state and not prefix.state:
        packer.omitted["state"] = ContextItem("state", "state", meter.count(standing.state), NO_ROOM, standing.state)
        warnings.append("The task state does not fit the budget.")

    share = min(room, request.budget * DETECTED_SHARE)
    waiting = _pack_constraints(packer, prefix.overflow, standing, share)
    unused_share = share - packer.briefing.tokens
    if evidence and not evidence.good:
        packer.note("documents", wording.NO_EVIDENCE, room)
    loop = Window(request, standing.loop, running=True).fit(int(room - packer.briefing.tokens))
    room -= loop.tokens
    if loop.shed:
        warnings.append("A tool call that followed the request lacks a result, or does not fit the budget.")
    packer.note_shown(shown.item for shown in loop.kept)
    window = _fit_window(
        request, standing, packer, room, _demand(request, recalled, evidence) if standing.window else ()
    )
    room -= window.tokens
    packer.note_shown(shown.item for shown in window.kept)
    if request.strategy == "full":
        _pack_newest(packer, recalled, evidence, room, complete=not window.overfull)
    else:
        _pack_relevant(packer, standing, recalled, evidence, room)
    if request.strategy in _SUMMARISING and window.overfull:
        shed = {record.id for record in window.shed} - packer.shown
        if summary := of_shed([item for item in standing.window if item.id in shed], room - packer.briefing.tokens):
            packer.entry(Candidate((summary,), reason="sums up what the window had no room for"), room)
    limit = min(room, packer.briefing.tokens + unused_share)
    for pin in waiting:
        packer.constraint(pin, limit)

    packer.yield_to_sources()
    briefing = packer.briefing.finish(room)
    for line in briefing.dropped:
        if line.record:
            line.record.reason = NO_ROOM
            packer.omitted[line.record.id] = line.record
    critical = {item.id for candidate in standing.critical for item in candidate.unit}
    items = [
        *prefix.items,
        *([ContextItem("tools", "tools", tool_tokens, "allowed in this mode")] if tools else []),
        *briefing.items,
        *(_window_item(shown, CRITICAL if shown.item.id in critical else "recent") for shown in window.kept),
        ContextItem(
            standing.asked.id if standing.asked else "request", "request", asking_tokens, "request", request.text
        ),
        *(_window_item(shown, "follows the request") for shown in loop.kept),
    ]
    omitted = packer.omitted | {record.id: record for record in (*window.shed, *loop.shed)}
    for item in items:
        omitted.pop(item.id, None)
    for id in sorted(critical & omitted.keys()):
        omitted[id].reason = CRITICAL_SHED
        warnings.append(f"The critical entry {id} does not fit the budget.")
    return Context(
        id=uuid.uuid4().hex,
        messages=[
            *prefix.messages,
            *briefing.messages,
            *(s.message for s in window.kept),
            asking,
            *(s.message for s in loop.kept),
        ],
        tokens=request.budget - room + briefing.tokens,
        budget=request.budget,
        route=request.route,
        items=items,
        omitted=list(omitted.values()),
        tools=tools,
        citations=briefing.citations,
        has_evidence=None if evidence is None else bool(briefing.citations),
        warnings=warnings,
    )


def _window_item(shown: Shown, reason: str) -> ContextItem:
    if shown.shortened:
        text, reason = shown.message["content"], f"{reason}; {shown.shortened}"
        return ContextItem(shown.item.id, "window", shown.tokens, reason, text, shortened=True)
    return ContextItem(shown.item.id, "window", shown.tokens, reason, shown.item.text)


def _nearest_first(pins: Sequence[PinRow], standing: Standing) -> list[PinRow]:
    by_id = {pin.id: pin for pin in pins}
    return [by_id[id] for id in standing.closeness if id in by_id][:_LISTED_PINS]


def _pack_constraints(packer: Packer, pins: Sequence[PinRow], standing: Standing, share: float) -> list[PinRow]:
    """The nearest get half of the share, and those that clearly bear on the request all of it.

    Returns the others, which may have what is left of it once everything else is in.
    """
    waiting = []
    for pin in _nearest_first(pins, standing):
        limit = share if standing.closeness[pin.id] >= _RELEVANT_PIN or not packer.briefing.tokens else share / 2
        if not packer.constraint(pin, limit):
            waiting.append(pin)
    return waiting


def _demand(request: Request, recalled: Recalled, evidence: Evidence | None) -> list[tuple[str, float]]:
    """The id and cost of each piece that would make good use of room that the window gave up."""
    wanted = (
        [(passage.chunk.id, passage.chunk.tokens + 20.0) for passage in evidence.passages]
        if evidence and evidence.good
        else []
    )
    if recalled.relevance >= SLIGHT and request.strategy != "full":
        best = recalled.candidates if recalled.relevance > 0.5 else recalled.candidates[:2]
        wanted += [(item.id, item.tokens + 14.0) for candidate in best for item in candidate.unit]
    return wanted


def _fit_window(
    request: Request, standing: Standing, packer: Packer, room: int, demand: Sequence[tuple[str, float]]
) -> Fitted:
    """Critical entries come first, in the window or as history; then the window, less what recall may claim."""
    window = Window(request, standing.window)
    recent = {item.step for item in standing.window}
    inside, inside_tokens = set(), 0
    for candidate in reversed(standing.critical):
        if candidate.unit[0].step not in recent:
            packer.entry(candidate, room - inside_tokens)
            continue
        tokens = sum(request.meter.message(wording.as_message(item)) for item in candidate.unit)
        if inside_tokens + tokens <= room - packer.briefing.tokens:
            inside.add(candidate.unit[0].step)
            inside_tokens += tokens
    room = int(room - packer.briefing.tokens)
    limit = None if request.strategy == "full" else request.mode.window_tokens
    fitted = window.fit(room, limit, inside)
    kept = {shown.item.id for shown in fitted.kept if not shown.shortened}
    wanted = sum(tokens for id, tokens in demand if id not in kept)
    wanted += sum(item.tokens + 14 for candidate in standing.carried for item in candidate.unit)
    free = room - inside_tokens
    if fitted.overfull and request.strategy in _SUMMARISING and free >= _SUMMARISE_FROM:
        wanted += free * _SHED_SHARE
    spared = window.last_turn if window.last_turn <= free else 0
    reserved = int(min(wanted, free * _RESERVED_SHARE, free - spared))
    return window.fit(room - reserved, limit, inside) if fitted.tokens > room - reserved else fitted


def _pack_newest(packer: Packer, recalled: Recalled, evidence: Evidence | None, room: int, *, complete: bool) -> None:
    """History from the newest back, with no gap."""
    if evidence and evidence.good:
        packer.passages(evidence.passages, room * _RESERVED_SHARE if recalled.candidates and complete else room)
    for candidate in recalled.candidates:
        complete = complete and packer.entry(candidate, room)
        if not complete:
            packer.omit(candidate, NO_ROOM)


def _pack_relevant(
    packer: Packer, standing: Standing, recalled: Recalled, evidence: Evidence | None, room: int
) -> None:
    briefing = packer.briefing

    def share(fraction: float) -> float:
        return briefing.tokens + (room - briefing.tokens) * fraction

    limit = share(_CARRIED_SHARE if recalled.candidates or evidence else 1)
    for candidate in standing.carried:
        packer.entry(candidate, limit, whole_up_to=limit / 2)
    if standing.mentioned:
        packer.note("mentioned", f"- {', '.join(standing.mentioned)}", share(0.5))

    passages = evidence.passages if evidence and evidence.good else []
    if passages:
        # The best passage goes in even if it takes more than the documents' share.
        packer.passages(passages[:1], room)
        packer.passages(passages[1:], share(1 / (1 + recalled.relevance)))
    elif evidence:
        for passage in evidence.passages[:5]:
            key, chunk = f"{passage.knowledge}/{passage.chunk.id}", passage.chunk
            packer.omitted[key] = ContextItem(
                key, "documents", chunk.tokens, "not good enough evidence", chunk.text, passage.score, passage.signals
            )

    limit = share(recalled.relevance)
    if recalled.relevance >= SLIGHT:
        limit = min(max(limit, briefing.tokens + _LEAST_RECALL), room)
    facts = [fact for fact in _nearest_first(standing.facts, standing) if standing.closeness[fact.id] >= _RELEVANT_FACT]
    offered = {candidate.unit[0].id for candidate in recalled.candidates[:10]}
    profile_limit = min(max(share(_PROFILE_SHARE), briefing.tokens + 30), room)
    for fact in facts[:5]:
        if fact.source not in packer.shown and fact.source not in offered:
            packer.fact(fact, profile_limit)
    whole_up_to = (limit - briefing.tokens) * 0.6
    for candidate in recalled.candidates:
        if limit < room and limit - briefing.tokens < 8 and candidate.unit[0].id not in packer.shown:
            packer.omit(candidate, "the history has little to do with the request")
        else:
            packer.entry(candidate, limit, whole_up_to=whole_up_to)
    for candidate in recalled.repeats:
        packer.omit(candidate, "repeats another entry")
    packer.passages(passages, room)
