import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxmode import AsyncMemory, BusyError, InputError, Knowledge, Memory, NotFoundError, StoreError, User, aio
from support import HashEmbedder, no_constraints, prompt_text


@pytest.fixture
def options():
    return {"embedder": HashEmbedder(), "constraint_detector": no_constraints}


def test_concurrent_tasks_write_and_read_one_store(tmp_path, options):
    async def main():
        async with AsyncMemory(tmp_path, **options) as memory:
            ann, handbook = memory.user("ann"), memory.knowledge("handbook")
            await asyncio.gather(*(ann.add(f"note {n}") for n in range(8)), handbook.add("Refunds take a week."))
            await ann.pin("No Windows servers")
            assert len(await ann.entries()) == 8
            assert "No Windows servers" in prompt_text(await ann.assemble("Which server?"))
            assert [hit.text for hit in await handbook.search("refunds")] == ["Refunds take a week."]
            assert await memory.users() == ["ann"]
            with pytest.raises(NotFoundError):
                await ann.forget("nothing")
        with pytest.raises(StoreError, match="closed"):
            await ann.entries()

    asyncio.run(main())


def test_the_loop_runs_while_the_model_works(tmp_path, options):
    started, release = threading.Event(), threading.Event()

    class Waiting(HashEmbedder):
        def embed(self, texts, *, query=False):
            started.set()
            assert release.wait(20), "the loop never got its turn"
            return super().embed(texts)

    async def main():
        async with AsyncMemory(tmp_path, **options | {"embedder": Waiting()}) as memory:
            adding = asyncio.create_task(memory.user("ann").add("hello"))
            await asyncio.to_thread(started.wait, 20)
            assert not adding.done()
            release.set()
            assert (await adding).text == "hello"

    asyncio.run(main())


@pytest.mark.parametrize("plain", [Memory, User, Knowledge])
def test_every_public_method_has_an_async_form_with_the_same_signature(plain):
    wrapper = getattr(aio, f"Async{plain.__name__}")
    for name, method in inspect.getmembers(plain, inspect.isroutine):
        if not name.startswith("_") and name not in ("user", "knowledge"):
            assert inspect.iscoroutinefunction(getattr(wrapper, name)), name
            assert inspect.signature(getattr(wrapper, name)) == inspect.signature(method), name


def test_a_method_that_no_wrapper_lists_runs_in_a_thread_too():
    class Plain:
        def thread(self):
            return threading.current_thread()

        @staticmethod
        def static_thread():
            return threading.current_thread()

    class Wrapped(aio._Wrapper, wraps=Plain):
        _target = Plain

    assert asyncio.run(Wrapped().thread()) is not threading.current_thread()
    assert asyncio.run(Wrapped.static_thread()) is not threading.current_thread()


def test_an_open_memory_can_be_wrapped(open_memory, options):
    memory = open_memory(**options)
    asyncio.run(AsyncMemory(memory).user("ann").add("hello"))
    assert [entry.text for entry in memory.user("ann").entries()] == ["hello"]
    with pytest.raises(InputError, match="already open"):
        AsyncMemory(memory, timezone="UTC")


def test_a_store_opens_with_a_config_file(tmp_path, options):
    (tmp_path / "ctxmode.toml").write_text('timezone = "Asia/Shanghai"')

    async def main():
        async with await AsyncMemory.from_config(tmp_path / "store", tmp_path / "ctxmode.toml", **options) as memory:
            return await memory.user("ann").add("hello")

    assert asyncio.run(main()).time.isoformat().endswith("+08:00")


def test_closing_an_unused_store_creates_nothing(tmp_path):
    asyncio.run(AsyncMemory(tmp_path / "store").close())
    assert not (tmp_path / "store").exists()


def test_waiting_chats_hold_up_no_other_call_and_too_many_are_refused(tmp_path, options):
    release = threading.Event()

    class Slow:
        def stream(self, messages):
            assert release.wait(60)
            yield "Done"

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        async with AsyncMemory(tmp_path, llm=Slow(), **options) as memory:
            chats = [asyncio.create_task(memory.user("ann").chat(f"call {n}", mode="chat")) for n in range(20)]
            try:
                with pytest.raises(BusyError):
                    await next(asyncio.as_completed(chats))
                assert await memory.user("bob").entries() == []
            finally:
                release.set()
                await asyncio.wait(chats)
            assert sum(chat.exception() is None for chat in chats) == 19

    asyncio.run(main())


def test_async_callbacks_are_awaited_in_order_on_the_loop(tmp_path, options):
    heard = []

    class Counting:
        def stream(self, messages):
            yield from "123"

    async def hear(*arguments):
        await asyncio.sleep(0)
        heard.append(arguments)

    async def main():
        async with AsyncMemory(tmp_path, llm=Counting(), **options) as memory:
            await memory.user("ann").chat("Count", on_text=hear)
            assert heard == [("1",), ("2",), ("3",)]
            await memory.user("ann").add_many([{"content": f"note {n}"} for n in range(300)], progress=hear)
            assert len(heard) > 3

    asyncio.run(main())
