"""One user's memory."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, BinaryIO, get_args

from ctxmode.core import chat, forgetting, health, pinning, prompting, review, searching, versions, writing
from ctxmode.core.audit import Snapshot
from ctxmode.core.chat import Reply
from ctxmode.core.health import Explanation, Lifecycle, ModeStats
from ctxmode.core.runtime import Runtime
from ctxmode.transfer.report import ImportReport
from ctxmode_memory.checks import check_choice, check_count, check_name
from ctxmode_memory.content import Content
from ctxmode_memory.drafts import read_draft, read_drafts
from ctxmode_memory.errors import NotFoundError
from ctxmode_memory.modes.mode import Strategy
from ctxmode_memory.protocols import Progress
from ctxmode_memory.records import (
    Entry,
    Hit,
    Pin,
    PinChange,
    Priority,
    ReviewItem,
    Role,
    Route,
    Session,
    Summary,
    TaskState,
    Version,
)
from ctxmode_memory.state import difference
from ctxmode_memory.store import items, owners
from ctxmode_memory.store.owners import Owner
from ctxmode_memory.summaries.summary import end_of, summary_record
from ctxmode_memory.times import from_micros, read_time
from ctxmode_retrieval.assembly.context import Context


def _optional(name: str | None, what: str) -> str | None:
    return None if name is None else check_name(name, what)


class User:
    """Made by `Memory.user`."""

    def __init__(self, runtime: Callable[[], Runtime], name: str) -> None:
        self.name = name
        self._runtime = runtime
        self._owner = Owner("user", name)

    def __repr__(self) -> str:
        return f"User({self.name!r})"

    # Entries

    def add(
        self,
        content: Content,
        *,
        role: Role = "user",
        session: str = "default",
        time: datetime | str | None = None,
        name: str | None = None,
        id: str | None = None,
        mode: str | None = None,
        priority: Priority | None = None,
        metadata: Mapping[str, Any] | None = None,
        signal: str | None = None,
        tool_calls: Sequence[Mapping[str, Any]] | None = None,
        tool_call_id: str | None = None,
    ) -> Entry:
        """Stores one message, durably. Sending an `id` again with the same content changes nothing."""
        runtime = self._runtime()
        message = {"content": content, "role": role, "session": session, "time": time, "name": name, "id": id}
        rules = {"mode": mode, "signal": signal, "priority": priority, "metadata": metadata}
        calls = {"tool_calls": tool_calls, "tool_call_id": tool_call_id}
        draft = read_draft({**message, **rules, **calls}, "default", runtime.zone, runtime.modes, runtime.meter.count)
        return writing.add(runtime, self._owner, [draft])[0].entry(runtime.zone)

    def add_many(
        self, messages: Iterable[Mapping[str, Any]], *, session: str = "default", progress: Progress | None = None
    ) -> list[Entry]:
        """Stores all of the messages or none: OpenAI-shaped dicts, with any of `add`'s keywords as further keys."""
        runtime = self._runtime()
        drafts = read_drafts(messages, check_name(session, "session"), runtime.zone, runtime.modes, runtime.meter.count)
        return [item.entry(runtime.zone) for item in writing.add(runtime, self._owner, drafts, progress)]

    def entries(
        self,
        session: str | None = None,
        *,
        mode: str | None = None,
        abandoned: bool = False,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Entry]:
        """Oldest first. `abandoned` adds what rollbacks left behind; `after`, an entry's id, and `limit` make pages."""
        runtime = self._runtime()
        with owners.reading(runtime.database, self._owner) as tx:
            found = items.listed(
                tx,
                session=_optional(session, "session"),
                mode=_optional(mode, "mode"),
                abandoned=abandoned,
                after=None if after is None else writing.stored_entry(tx, check_name(after, "id")),
                limit=None if limit is None else check_count(limit, "limit"),
            )
        return [item.entry(runtime.zone) for item in found]

    def entry(self, id: str) -> Entry:
        runtime = self._runtime()
        with owners.reading(runtime.database, self._owner) as tx:
            return writing.stored_entry(tx, check_name(id, "id")).entry(runtime.zone)

    def edit(
        self,
        id: str,
        content: Content = None,
        *,
        mode: str | None = None,
        priority: Priority | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Entry:
        """Changes what is given. Constraints and summaries that came from the entry are redone."""
        runtime = self._runtime()
        given = {"content": content, "mode": mode, "priority": priority, "metadata": metadata}
        changes = {key: value for key, value in given.items() if value is not None}
        return writing.edit(runtime, self._owner, check_name(id, "id"), changes).entry(runtime.zone)

    def sessions(self) -> list[Session]:
        """In the order in which they began."""
        runtime = self._runtime()
        with owners.reading(runtime.database, self._owner) as tx:
            found = [(*row, items.latest(tx, row[0], 1)[0].mode) for row in items.sessions(tx)]
        return [
            Session(name, count, from_micros(first, runtime.zone), from_micros(last, runtime.zone), mode)
            for name, count, first, last, mode in found
        ]

    def forget(self, entry_id: str) -> None:
        """Deletes an entry for good, with what was derived from it. A pin's id deletes that pin and its history."""
        forgetting.forget(self._runtime(), self._owner, check_name(entry_id, "id"))

    def forget_session(self, session: str) -> None:
        """Deletes a session for good: entries, summaries, task state, and the constraints that it set."""
        forgetting.forget_session(self._runtime(), self._owner, check_name(session, "session"))

    def erase(self) -> None:
        """Deletes the whole user for good."""
        forgetting.erase(self._runtime(), self._owner)

    def export(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes all that is kept of the user, as versioned JSONL."""
        from ctxmode.transfer.exporting import export

        export(self._runtime(), self._owner, file)

    def import_file(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        *,
        name: str | None = None,
        session: str = "default",
        progress: Progress | None = None,
    ) -> ImportReport:
        """Imports a user's export, OpenAI-style messages, or ChatGPT's, Claude's or mem0's export.

        `name` is the file's name, if it is given as a stream. `session` is for messages that name none.
        """
        from ctxmode.transfer.importing import import_file

        return import_file(self._runtime(), self._owner, file, name=name, session=session, progress=progress)

    # Reading

    def assemble(
        self,
        request: Content,
        *,
        session: str = "default",
        budget: int | None = None,
        mode: str | None = None,
        system: str | None = None,
        knowledge: Sequence[str] = (),
        strategy: Strategy | None = None,
        now: datetime | str | None = None,
        where: Mapping[str, Any] | None = None,
        signal: str | None = None,
        tools: Sequence[str] | None = None,
    ) -> Context:
        """A prompt for the request, within the budget. Changes no memory.

        `where` filters the documents of `knowledge`. `tools` names some of the mode's tools; by default all go in.
        """
        runtime = self._runtime()
        ask = prompting.read_ask(
            runtime,
            request,
            session=session,
            budget=budget,
            mode=mode,
            signal=signal,
            system=system,
            strategy=strategy,
            tools=tools,
            knowledge=knowledge,
            where=where,
        )
        return prompting.assemble(runtime, self._owner, ask, now)

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        session: str | None = None,
        mode: str | None = None,
        role: Role | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        where: Mapping[str, Any] | None = None,
        now: datetime | str | None = None,
    ) -> list[Hit]:
        """The best entries, best first. `until` is exclusive. An isolated mode is searched only when it is named."""
        runtime = self._runtime()
        scope = searching.Scope(
            where=searching.filter_json(where),
            session=_optional(session, "session"),
            mode=None if mode is None else searching.known_mode(runtime, self._owner, mode),
            role=None if role is None else check_choice(role, "role", get_args(Role)),
            since=None if since is None else read_time(since, runtime.zone, "the time `since`"),
            until=None if until is None else read_time(until, runtime.zone, "the time `until`"),
        )
        return searching.search(runtime, self._owner, query, k, now, scope)

    def route(self, request: Content, *, session: str = "default", signal: str | None = None) -> Route:
        """The mode that the request would go to. Changes no memory."""
        runtime = self._runtime()
        return prompting.route(
            runtime, self._owner, prompting.read_ask(runtime, request, session=session, signal=signal)
        )

    def summaries(self, session: str | None = None) -> list[Summary]:
        runtime = self._runtime()
        with owners.reading(runtime.database, self._owner) as tx:
            found = items.listed(tx, "summary", session=_optional(session, "session"))
        return [
            summary_record(item, runtime.zone) for item in sorted(found, key=lambda item: (end_of(item), item.level))
        ]

    def chat(
        self,
        text: Content,
        *,
        session: str = "default",
        budget: int | None = None,
        mode: str | None = None,
        system: str | None = None,
        knowledge: Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Reply:
        """Stores the request, asks the LLM and stores its answer. `on_text` gets the answer as it streams."""
        runtime = self._runtime()
        ask = prompting.read_ask(
            runtime,
            text,
            session=session,
            budget=budget,
            mode=mode,
            system=system,
            knowledge=knowledge,
            where=where,
            tools=(),
        )
        return chat.chat(runtime, self._owner, text, ask, on_text)

    # Constraints and profile

    def pin(
        self, text: str, *, session: str | None = None, mode: str | None = None, expires: datetime | str | None = None
    ) -> Pin:
        """Puts the text into every prompt of the user, or only those of one session or one mode."""
        return pinning.pin(self._runtime(), self._owner, text, session, mode, expires)

    def pins(self, *, session: str | None = None, mode: str | None = None, history: bool = False) -> list[Pin]:
        """The active constraints, oldest first: all, or those that hold in a session or mode.

        `history` adds those that wait for review or have ended, and revocations.
        """
        kinds = ("constraint", "revocation") if history else ("constraint",)
        return pinning.listed(self._runtime(), self._owner, kinds, _optional(session, "session"), mode, history=history)

    def profile(self, *, history: bool = False) -> list[Pin]:
        """Lasting facts about the user. `unpin` and `edit_pin` work on these too."""
        return pinning.listed(self._runtime(), self._owner, ("fact",), None, None, history=history)

    def edit_pin(self, pin_id: str, text: str | None = None, *, expires: datetime | str | None = None) -> Pin:
        return pinning.edit(self._runtime(), self._owner, check_name(pin_id, "id"), text, expires)

    def unpin(self, pin_id: str) -> None:
        pinning.unpin(self._runtime(), self._owner, check_name(pin_id, "id"))

    def pin_changes(self) -> list[PinChange]:
        """Every change to constraints and profile, oldest first."""
        return pinning.changes(self._runtime(), self._owner)

    def undo(self, change_id: int) -> Pin:
        """Puts a pin back as it was before a change. Undoing a supersession revives what it replaced."""
        return pinning.undo(self._runtime(), self._owner, change_id)

    def review(self) -> list[ReviewItem]:
        """What waits for `accept` or `reject`, oldest first."""
        return review.queue(self._runtime(), self._owner)

    def accept(self, id: str, text: str | None = None) -> None:
        """Accepts an item of the review queue, with a new wording if `text` is given."""
        review.decide(self._runtime(), self._owner, check_name(id, "id"), accept=True, text=text)

    def reject(self, id: str) -> None:
        review.decide(self._runtime(), self._owner, check_name(id, "id"), accept=False)

    # Task state and versions. Where no mode is named, the session's current one is meant.

    def state(self, *, session: str = "default", mode: str | None = None) -> TaskState:
        return versions.state(self._runtime(), self._owner, check_name(session, "session"), mode)

    def update_state(
        self,
        patch: dict[str, Any] | list[dict[str, Any]],
        *,
        session: str = "default",
        mode: str | None = None,
        version: int | None = None,
    ) -> TaskState:
        """Applies a JSON Merge Patch (a dict) or a JSON Patch (a list). With `version`, only to that version."""
        return versions.update_state(self._runtime(), self._owner, patch, check_name(session, "session"), mode, version)

    def state_history(self, *, session: str = "default", mode: str | None = None) -> list[TaskState]:
        return versions.state_history(self._runtime(), self._owner, check_name(session, "session"), mode)

    def state_diff(
        self, old: int, new: int, *, session: str = "default", mode: str | None = None
    ) -> list[dict[str, Any]]:
        """The JSON Patch from one version to another."""
        values = {state.version: state.value for state in self.state_history(session=session, mode=mode)}
        values[0] = {}
        for version in (old, new):
            if check_count(version, "version", least=0) not in values:
                raise NotFoundError(f"The task state has no version {version!r}. `state_history` lists them.")
        return difference(values[old], values[new])

    def versions(self, *, session: str = "default") -> list[Version]:
        """The session's turns and checkpoints, on every branch, in the order in which they were written."""
        return versions.versions(self._runtime(), self._owner, check_name(session, "session"))

    def checkpoint(self, name: str, *, session: str = "default", at: str | None = None) -> Version:
        """Names the session as it is now, or as it was at an entry."""
        name, session = check_name(name, "checkpoint's name"), check_name(session, "session")
        return versions.checkpoint(self._runtime(), self._owner, name, session, _optional(at, "id"))

    def rollback(self, to: str | None, *, session: str = "default") -> None:
        """Returns a session to a checkpoint, to an entry on any branch, or with None to its start. Deletes nothing."""
        versions.rollback(self._runtime(), self._owner, _optional(to, "version"), check_name(session, "session"))

    # Health

    def lifecycle(self, *, session: str = "default") -> dict[str, Lifecycle]:
        """The state of each mode that the session has used, the current one first."""
        return health.lifecycle(self._runtime(), self._owner, check_name(session, "session"))

    def snapshots(self, session: str | None = None) -> list[Snapshot]:
        """The user's latest prompts, oldest first."""
        return health.snapshots(self._runtime(), self._owner, _optional(session, "session"))

    def explain(self, id: str, *, prompt: str | None = None) -> Explanation:
        """Why an entry or pin was or was not in a prompt: the latest, or the one with that `Context.id`."""
        return health.explain(self._runtime(), self._owner, check_name(id, "id"), _optional(prompt, "prompt's id"))

    def stats(self) -> list[ModeStats]:
        return health.stats(self._runtime(), self._owner)
