"""The adapters, driven by LangChain and LlamaIndex themselves. Only the chat model is scripted."""

import asyncio
import importlib
import sys
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from ctxmode import AsyncMemory, InputError, Memory, llamaindex
from ctxmode.langchain import CtxmodeMiddleware, CtxmodeRetriever
from ctxmode_memory.content import message_tokens
from ctxmode_memory.text import estimate_tokens
from support import small_talk

THREAD = {"configurable": {"thread_id": "friday"}}


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("store")) as memory:
        handbook = memory.knowledge("handbook")
        handbook.add("Refunds reach your card within five days.", id="refunds", metadata={"desk": "shop", "source": 1})
        handbook.add("Expenses are paid back with the next salary.", id="expenses", metadata={"desk": "staff"})
        yield memory


@pytest.fixture
def ann(memory):
    return memory.user(uuid.uuid4().hex)


class Scripted(BaseChatModel):
    replies: list
    prompts: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.prompts.append(messages)
        reply = self.replies.pop(0)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)])


@tool
def price(model: str) -> str:
    """Looks a price up."""
    return f"{model} costs 3,900 euros"


def calling(content="", **keys):
    return AIMessage(content, tool_calls=[{"id": "call_1", "name": "price", "args": {"model": "R360"}}], **keys)


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(user):
    return [entry.text for entry in user.entries()]


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_agent_stores_each_message_once_and_sees_its_tool_results(ann, asynchronous, checkpoints):
    model = Scripted(replies=[calling(), "It is 3,900 euros.", "You are welcome."])
    saver = InMemorySaver() if checkpoints else None
    agent = create_agent(model, [price], middleware=[CtxmodeMiddleware(ann)], checkpointer=saver)
    for text in ("What does the R360 cost?", "Thanks"):
        result = asyncio.run(agent.ainvoke(say(text), THREAD)) if asynchronous else agent.invoke(say(text), THREAD)

    assert list(result) == ["messages"]
    entries = ann.entries("friday")
    assert [entry.role for entry in entries] == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert entries[1].tool_calls[0]["id"] == entries[2].tool_call_id == "call_1"
    assert [message.type for message in model.prompts[1]] == ["human", "ai", "tool"]
    assert [message.text for message in model.prompts[2]] == [
        "What does the R360 cost?", "", "R360 costs 3,900 euros", "It is 3,900 euros.", "Thanks"
    ]  # fmt: skip
    assert model.prompts[2][1].tool_calls[0]["args"] == {"model": "R360"}


def test_the_model_gets_system_text_pins_and_recalled_history_within_the_budget(ann):
    ann.add_many([{"content": "My locker code is 4417."}, *small_talk(25)], session="monday")
    ann.pin("Answer in one sentence")
    model = Scripted(replies=["4417."])
    agent = create_agent(model, system_prompt="You are a concierge.", middleware=[CtxmodeMiddleware(ann, budget=150)])
    agent.invoke({"messages": [("system", "Be polite."), ("user", "What is my locker code?")]})

    system, *rest = prompt = convert_to_openai_messages(model.prompts[0])
    assert system["role"] == "system"
    assert all(part in system["content"] for part in ("concierge", "Be polite.", "Answer in one sentence"))
    assert "4417" in rest[0]["content"]
    assert rest[-1] == {"role": "user", "content": "What is my locker code?"}
    assert sum(message_tokens(message, estimate_tokens) for message in prompt) <= 150
    assert [entry.role for entry in ann.entries("default")] == ["user", "assistant"]


@pytest.mark.parametrize("as_dicts", [False, True])
def test_history_that_the_caller_resends_is_stored_once(ann, as_dicts):
    agent = create_agent(Scripted(replies=["Sure?", "Sure?", "Done."]), middleware=[CtxmodeMiddleware(ann)])
    history = [("user", "Hello"), ("assistant", "Shall I?")]
    for _ in range(3):
        history = agent.invoke({"messages": [*history, ("user", "yes")]})["messages"]
        history = convert_to_openai_messages(history) if as_dicts else history
    assert texts(ann) == ["Hello", "Shall I?", "yes", "Sure?", "yes", "Sure?", "yes", "Done."]


def test_a_checkpoint_does_not_bring_an_erased_user_back(ann):
    model = Scripted(replies=["Noted.", "Hello."])
    agent = create_agent(model, middleware=[CtxmodeMiddleware(ann)], checkpointer=InMemorySaver())
    agent.invoke(say("My PIN is 4417"), THREAD)
    ann.erase()
    agent.invoke(say("Hi"), THREAD)
    assert texts(ann) == ["Hi", "Hello."]
    assert [message.text for message in model.prompts[1]] == ["Hi"]


def test_reasoning_goes_back_within_its_turn_and_is_not_stored(ann):
    thinking = [{"type": "thinking", "thinking": "I should look it up", "signature": "abc"}]
    model = Scripted(replies=[calling(thinking), "3,900."])
    create_agent(model, [price], middleware=[CtxmodeMiddleware(ann)]).invoke(say("Price?"))
    assert model.prompts[1][1].content == thinking
    assert ann.entries()[1].content == ""


def test_a_malformed_tool_call_and_its_error_reach_the_next_prompt(ann):
    broken = AIMessage("", invalid_tool_calls=[{"id": "call_1", "name": "price", "args": "{oops", "error": "no JSON"}])
    model = Scripted(replies=[broken, "Sorry.", "Yes."])
    agent = create_agent(model, [price], middleware=[CtxmodeMiddleware(ann)], checkpointer=InMemorySaver())
    agent.invoke(say("Price?"), THREAD)
    agent.invoke(say("Again"), THREAD)
    assert [entry.role for entry in ann.entries()].count("tool") == 1
    assert model.prompts[-1][1].invalid_tool_calls[0]["args"] == "{oops"
    assert model.prompts[-1][2].tool_call_id == "call_1"


def test_what_other_middleware_redacts_is_not_stored(ann):
    agent = create_agent(Scripted(replies=["Noted."]), middleware=[CtxmodeMiddleware(ann), PIIMiddleware("email")])
    agent.invoke(say("Write to ann@example.com"))
    assert texts(ann) == ["Write to [REDACTED_EMAIL]", "Noted."]


def test_one_agent_serves_many_users(memory):
    model = Scripted(replies=["Noted.", "I don't know."])
    agent = create_agent(model, middleware=[CtxmodeMiddleware(lambda run: memory.user(run.context["user"]))])
    agent.invoke(say("My locker code is 4417."), context={"user": "cy"})
    agent.invoke(say("What is my locker code?"), context={"user": "di"})
    assert [message.text for message in model.prompts[1]] == ["What is my locker code?"]
    assert texts(memory.user("cy")) == ["My locker code is 4417.", "Noted."]


def test_a_name_in_place_of_a_user_is_explained():
    with pytest.raises(InputError, match=r"\.user\(name\)"):
        create_agent(Scripted(replies=[]), middleware=[CtxmodeMiddleware("ann")]).invoke(say("Hi"))


def test_langchain_retrieves_entries_and_filtered_passages(memory, ann):
    entry = ann.add("My sister lives in Porto.", session="monday")
    ann.add_many(small_talk(3))
    (found,) = asyncio.run(CtxmodeRetriever(source=ann, k=1).ainvoke("Where does my sister live?"))
    assert (found.id, found.page_content, found.metadata["source"]) == (entry.id, entry.text, "monday")
    staff = CtxmodeRetriever(source=memory.knowledge("handbook"), where={"desk": "staff"})
    assert [document.metadata["source"] for document in staff.invoke("refunds")] == ["expenses"]


def test_a_llamaindex_query_engine_answers_from_the_passages(memory):
    retriever = llamaindex.CtxmodeRetriever(memory.knowledge("handbook"), k=1)
    # This LLM answers with its prompt.
    answer = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("When do I get my refund?")
    assert "within five days" in str(answer)
    assert "source: refunds" in str(answer)
    assert "score" not in str(answer)
    assert [node.node.ref_doc_id for node in answer.source_nodes] == ["refunds"]


def test_llamaindex_retrieves_entries_asynchronously(ann):
    entry = ann.add("我妹妹住在杭州。")
    ann.add_many(small_talk(3))
    first, second = asyncio.run(llamaindex.CtxmodeRetriever(ann, k=2).aretrieve("妹妹住在哪里？"))
    assert (first.node_id, first.text) == (entry.id, entry.text)
    assert first.score >= second.score


@pytest.mark.parametrize(
    ("extra", "needed"), [("langchain", "langchain.agents.middleware"), ("llamaindex", "llama_index.core.retrievers")]
)
def test_a_missing_extra_is_named(monkeypatch, extra, needed):
    monkeypatch.setitem(sys.modules, needed, None)
    monkeypatch.delitem(sys.modules, f"ctxmode.{extra}")
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        importlib.import_module(f"ctxmode.{extra}")


def test_llamaindex_explains_an_async_handle(memory):
    with pytest.raises(InputError, match="not AsyncUser"):
        llamaindex.CtxmodeRetriever(AsyncMemory(memory).user("ann"))
