"""From a caller's request to a Context: route, read what stands, recall, assemble."""

import copy
import json
import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, get_args

import numpy as np

from ctxmode.core.audit import event, log
from ctxmode.core.runtime import Runtime
from ctxmode.core.searching import Scope, check_base, filter_json, in_modes, moment, ranked
from ctxmode_memory.checks import check_choice, check_count, check_list, check_name, check_text, to_json
from ctxmode_memory.content import Content, check_content, sendable, text_of
from ctxmode_memory.drafts import read_drafts
from ctxmode_memory.errors import InputError
from ctxmode_memory.items import Item, unit
from ctxmode_memory.limits import MAX_BUDGET, MAX_MESSAGE_BYTES
from ctxmode_memory.modes.mode import Strategy
from ctxmode_memory.protocols import Floats
from ctxmode_memory.records import Route
from ctxmode_memory.store import owners
from ctxmode_memory.store.owners import Owner
from ctxmode_memory.times import to_micros
from ctxmode_retrieval.assembly import assembler
from ctxmode_retrieval.assembly.context import Context
from ctxmode_retrieval.assembly.plan import Request, Standing
from ctxmode_retrieval.index.cache import Loaded
from ctxmode_retrieval.index.corpus import Corpus
from ctxmode_retrieval.ranking import passages
from ctxmode_retrieval.ranking.candidates import Recalled, newest_history, shortlist
from ctxmode_retrieval.ranking.query import Query, antecedents, read_query
from ctxmode_retrieval.ranking.rank import relevance
from ctxmode_retrieval.standing import Situation, around_request, current_mode, expiries_passed, stored_request

_TOKENS_PER_HIT = 16
_MOST_HITS = 5000


@dataclass(frozen=True, slots=True)
class Ask:
    """The checked arguments of `assemble`. Equal ones give equal prompts."""

    content: str
    """As JSON."""
    text: str
    session: str
    route: Route | None
    budget: int | None
    system: str | None
    strategy: Strategy | None
    tools: tuple[str, ...] | None
    knowledge: tuple[str, ...]
    where: str | None
    entry: str | None = None
    """The id under which the request was stored, if the caller knows it."""


def read_ask(
    runtime: Runtime,
    request: Content,
    *,
    session: str = "default",
    budget: int | None = None,
    mode: str | None = None,
    signal: str | None = None,
    system: str | None = None,
    strategy: str | None = None,
    tools: Sequence[str] | None = None,
    knowledge: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
) -> Ask:
    content = check_content(request, "request")
    if content is None or content == []:
        raise InputError("The request is missing. Give text or content parts.")
    names = [knowledge] if isinstance(knowledge, str) else check_list(knowledge or (), "knowledge")
    if where is not None and not names:
        raise InputError("`where` filters documents, so it needs `knowledge`.")
    return Ask(
        content=to_json(sendable(content), "request", MAX_MESSAGE_BYTES),
        text=text_of(content),
        session=check_name(session, "session"),
        route=runtime.modes.requested(mode, signal),
        budget=None if budget is None else check_count(budget, "budget", MAX_BUDGET),
        system=None if system is None else check_text(system, "system text"),
        strategy=None if strategy is None else check_choice(strategy, "strategy", get_args(Strategy)),
        tools=None if tools is None else tuple(check_name(name, "tool's name") for name in check_list(tools, "tools")),
        knowledge=tuple(dict.fromkeys(check_name(name, "knowledge base's name") for name in names)),
        where=filter_json(where),
    )


def _request(runtime: Runtime, ask: Ask, route: Route) -> Request:
    mode = runtime.modes.named(route.mode)
    allowed = {tool["function"]["name"]: tool for tool in mode.tools}
    names = (
        allowed if ask.tools is None else [check_choice(n, f"tool in mode {mode.name!r}:", allowed) for n in ask.tools]
    )
    output = mode.output_format and f"Output format: {mode.output_format}"
    return Request(
        content=json.loads(ask.content),
        text=ask.text,
        route=route,
        mode=mode,
        budget=ask.budget or mode.prompt_budget,
        strategy=ask.strategy or mode.strategy,
        system="\n\n".join(filter(None, (ask.system, mode.system, output))),
        tools=[allowed[name] for name in dict.fromkeys(names)],
        zone=runtime.zone,
        meter=runtime.meter,
    )


def _stored_copy(corpus: Corpus, ask: Ask) -> Item | None:
    if ask.entry in corpus.by_id:
        return corpus.items[corpus.by_id[ask.entry]]
    return stored_request(
        corpus.newest_first(ask.session), json.loads(ask.content), ask.route.mode if ask.route else None
    )


def _route(runtime: Runtime, loaded: Loaded, ask: Ask, asked: Item | None, vector: Floats) -> Route:
    if ask.route:
        return ask.route
    if asked and asked.mode in runtime.modes:
        return Route(asked.mode, asked.route_reason, asked.route_confidence)
    return runtime.router.route(ask.text, vector, current_mode(loaded, ask.session))


def route(runtime: Runtime, user: Owner, ask: Ask) -> Route:
    vector = runtime.encoder.query(ask.text)
    with runtime.cache.current(user) as loaded:
        return _route(runtime, loaded, ask, None, vector)


def _vector_of(corpus: Corpus, item: Item) -> Floats:
    return unit(corpus.vectors.values[corpus.passages(np.array([corpus.positions[item.step]]))].sum(axis=0))


def _recall(runtime: Runtime, loaded: Loaded, situation: Situation, query: Query, shown: Sequence[Item]) -> Recalled:
    request, corpus = situation.request, loaded.corpus
    if request.strategy == "window" or not len(corpus):
        return Recalled()
    visible = in_modes(corpus, lambda origin: runtime.modes.lends(origin, request.mode.name))
    if request.strategy == "full":
        return Recalled(newest_history(corpus, visible, shown, request.budget), 1.0)
    if request.strategy == "summary":
        visible = visible & corpus.is_summary.values
    if situation.asked:
        # The request is its own best match, and would only lift whatever happens to stand beside it.
        visible = visible.copy()
        visible[corpus.positions[situation.asked.step]] = False
    size = min(request.budget // _TOKENS_PER_HIT, _MOST_HITS)
    if (ranking := ranked(runtime, loaded, query, visible, size, chunks=False)) is None:
        return Recalled()
    candidates, repeats = shortlist(ranking, request.budget, shown, situation.held.replaced_by)
    return Recalled(
        candidates, 1.0 if request.strategy == "summary" else relevance(ranking.pool, runtime.encoder.scale), repeats
    )


def _evidence(runtime: Runtime, ask: Ask, query: Query, budget: int) -> passages.Evidence | None:
    found = []
    for name in ask.knowledge:
        with runtime.cache.current(Owner("knowledge", name)) as loaded:
            check_base(loaded.stamp, name)
            visible = Scope(where=ask.where).visible(runtime, loaded.corpus)
            if ranking := ranked(runtime, loaded, query, visible, min(budget // 100, _MOST_HITS), chunks=True):
                found.append(passages.evidence(name, ranking, runtime.encoder.scale, budget))
    return passages.joined(found) if ask.knowledge else None


def _build(runtime: Runtime, loaded: Loaded, ask: Ask, vector: Floats, now: datetime) -> Context:
    asked = _stored_copy(loaded.corpus, ask)
    request = _request(runtime, ask, _route(runtime, loaded, ask, asked, vector))
    situation = Situation(loaded, runtime.modes, request, ask.session, asked, to_micros(now))
    earlier = [(item, _vector_of(loaded.corpus, item)) for item in antecedents(ask.text, situation.last_turns())]
    query = read_query(ask.text, vector, now, earlier)
    standing = situation.standing(query, runtime.encoder.scale)
    recalled = _recall(
        runtime, loaded, situation, query, [*standing.window, *standing.loop, *([asked] if asked else [])]
    )
    return assembler.assemble(request, standing, recalled, _evidence(runtime, ask, query, request.budget))


def rehearse(runtime: Runtime, user: Owner, ask: Ask) -> None:
    """Raises what `assemble` would, without recalling or searching, so that a caller can check before it stores."""
    for name in ask.knowledge:
        check_base(owners.stamp(runtime.database, Owner("knowledge", name)), name)
    vector = runtime.encoder.query(ask.text)
    with runtime.cache.current(user) as loaded:
        _build(runtime, loaded, replace(ask, strategy="window", knowledge=()), vector, runtime.now())


def _own_copy(context: Context) -> Context:
    """A caller may change the messages that it gets, as an agent's loop does."""
    return replace(
        context,
        id=uuid.uuid4().hex,
        messages=[
            dict(m) if len(m) == 2 and isinstance(m["content"], str) else copy.deepcopy(m) for m in context.messages
        ],
        items=list(context.items),
        omitted=list(context.omitted),
        tools=copy.deepcopy(context.tools),
        citations=dict(context.citations),
        warnings=list(context.warnings),
    )


def assemble(runtime: Runtime, user: Owner, ask: Ask, now: datetime | str | None) -> Context:
    started, when = time.perf_counter(), moment(runtime, now)
    vector = runtime.encoder.query(ask.text)
    documents = tuple(owners.stamp(runtime.database, Owner("knowledge", name)) for name in ask.knowledge)
    with runtime.cache.current(user) as loaded:
        # Requests name whole days, so the hour plays no part.
        key = (ask, when.date(), repr(when.tzinfo), expiries_passed(loaded, to_micros(when)), documents)
        if (context := loaded.results.get(key)) is None:
            context = _build(runtime, loaded, ask, vector, when)
            if len(ask.content) < 100_000 and context.tokens < 50_000:
                loaded.results[key] = context
        stamp = loaded.stamp
    context = _own_copy(context)
    seconds = time.perf_counter() - started
    runtime.audit.record(stamp, ask.session, context, runtime.micros(), seconds)
    _report(user, ask, context, seconds)
    return context


def _report(user: Owner, ask: Ask, context: Context, seconds: float) -> None:
    for warning in context.warnings:
        log.warning("%s", warning)
    if log.isEnabledFor(logging.INFO):
        place = {"user": user.name, "session": ask.session, "mode": context.mode, "prompt": context.id}
        if evicted := [item.id for item in context.omitted if item.section == "window"]:
            event("evict", **place, entries=evicted[:100])
        event("assemble", **place, tokens=context.tokens, budget=context.budget, milliseconds=round(seconds * 1000, 2))


def assemble_documents(runtime: Runtime, ask: Ask, history: object) -> Context:
    """For a back end that keeps no memory: `history` is its own window."""
    request = _request(runtime, ask, Route(runtime.modes.default.name, "default"))
    drafts = read_drafts(history, "default", runtime.zone, runtime.modes, runtime.meter.count)
    window = [draft.item._replace(step=step, mode=request.mode.name) for step, draft in enumerate(drafts, 1)]
    window, loop = around_request(window, stored_request(reversed(window), request.content, None))
    earlier = [(item, runtime.encoder.query(item.text)) for item in antecedents(ask.text, window)]
    query = read_query(ask.text, runtime.encoder.query(ask.text), runtime.now(), earlier)
    return assembler.assemble(
        request, Standing(window=window, loop=loop), Recalled(), _evidence(runtime, ask, query, request.budget)
    )
