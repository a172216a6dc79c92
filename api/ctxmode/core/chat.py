"""The whole loop: store the request, assemble, stream the LLM's answer, store it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ctxmode.core import prompting, writing
from ctxmode.core.prompting import Ask
from ctxmode.core.runtime import Runtime
from ctxmode_memory.content import Content
from ctxmode_memory.drafts import read_draft
from ctxmode_memory.errors import CtxmodeError, InputError, ModelError
from ctxmode_memory.items import Item
from ctxmode_memory.protocols import LLM, Message
from ctxmode_memory.records import Entry, Route
from ctxmode_memory.store.owners import Owner
from ctxmode_retrieval.assembly.context import Context


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer, its stored entry, and the prompt that it answers."""

    text: str
    entry: Entry
    context: Context


def pieces(llm: LLM, messages: Sequence[Message]) -> Iterator[str]:
    try:
        yield from llm.stream(messages)
    except CtxmodeError:
        raise
    except Exception as error:
        raise ModelError(f"The LLM failed with {type(error).__name__}.") from error


def chat(runtime: Runtime, user: Owner, content: Content, ask: Ask, on_text: Callable[[str], object] | None) -> Reply:
    if (llm := runtime.options.llm) is None:
        raise InputError("Chat needs an LLM. Give Memory one, as in llm=OpenAIChat(model, base_url=...).")

    def store(message: Message, route: Route) -> Item:
        draft = read_draft(message, ask.session, runtime.zone, runtime.modes, runtime.meter.count)
        return writing.add(runtime, user, [replace(draft, route=route)])[0]

    route = prompting.route(runtime, user, ask)
    with runtime.chats.enter((user, route.mode)):
        asked = store({"content": content}, route)
        context = prompting.assemble(runtime, user, replace(ask, route=route, entry=asked.id), None)
        answer = []
        for piece in pieces(llm, context.messages):
            answer.append(piece)
            if on_text:
                on_text(piece)
        if not (text := "".join(answer)).strip():
            raise ModelError("The LLM's answer is empty. The request is stored; ask again.")
        entry = store({"role": "assistant", "content": text}, Route(route.mode, "follows its request"))
    return Reply(text, entry.entry(runtime.zone), context)
