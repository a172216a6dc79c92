"""An editor's assistant with three modes, whose task state holds the open file, the selection and the last error."""

import tempfile
from typing import Any

from ctxmode import Context, Memory, Mode, User


def tool(name: str, description: str) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


READ, TEST = tool("read_file", "Read a file."), tool("run_tests", "Run the tests in a file.")
MODES = [
    Mode(
        "edit",
        examples=["Add a docstring to this function", "Write a method that returns the total", "给这个类加一个方法"],
        system="Make the smallest change that does what is asked.",
        output_format="A unified diff.",
        tools=[READ],
    ),
    Mode(
        "debug",
        signals=["test_failed"],
        keywords=["traceback", "报错"],
        examples=["Why does this crash?", "The test fails and I can't see why", "这里为什么会抛异常"],
        system="Find the cause before you propose a fix.",
        tools=[READ, TEST],
    ),
    Mode(
        "refactor",
        keywords=["rename", "extract", "重构"],
        examples=["Split this into smaller functions", "Remove the duplication here", "把这段代码整理一下"],
        system="Change the structure and keep the behaviour.",
        output_format="A unified diff.",
        tools=[READ, TEST],
    ),
]


def ask(user: User, request: str, editor: dict[str, Any], signal: str | None = None) -> Context:
    """Routes the request, gives its mode what the editor shows, and returns the prompt for your LLM."""
    entry = user.add(request, signal=signal)
    user.update_state(editor, mode=entry.mode)
    context = user.assemble(request, mode=entry.mode)
    tools = ", ".join(each["function"]["name"] for each in context.tools)
    print(f"\n> {request}\nmode: {entry.mode} ({entry.route.reason}); tools: {tools}; {context.tokens} tokens")
    print(f"state: {user.state(mode=entry.mode).value}")
    return context


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Memory(folder, modes=MODES) as memory:
        user = memory.user("ann")
        editor: dict[str, Any] = {"file": "shop/cart.py", "selection": "lines 12-18", "last_error": None}
        ask(user, "Write a method that returns the average price", editor)
        user.add("I added Cart.average_price to shop/cart.py.", role="assistant")

        editor["last_error"] = "ZeroDivisionError in average_price, line 17"
        ask(user, "What went wrong?", editor, signal="test_failed")
        user.add("An empty cart divides by zero. Return None when it has no items.", role="assistant")

        editor |= {"selection": "lines 12-31", "last_error": None}
        context = ask(user, "/refactor Pull the empty check in that file into a helper", editor)
        print(f"\nThe last prompt:\n\n{context.to_text()}")


if __name__ == "__main__":
    main()
