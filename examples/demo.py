"""Stores two long conversations, and asks each about an early detail that a sliding window has lost."""

import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

from ctxmode import Memory, User

BUDGET = 400
CASES = [
    ("en", "A pipe has burst! Where do I turn off the water?", "under the cellar stairs"),
    ("zh", "我被锁在门外了，还有一把钥匙在谁那儿？", "三楼周阿姨"),
]


def compare(user: User, request: str, detail: str) -> bool:
    """Whether the detail is lost by the window, and brought back by recall rather than by a pin."""
    entries = user.entries()
    position = next(number for number, entry in enumerate(entries, 1) if detail in entry.text)
    print(f"Stored {len(entries)} messages, {sum(entry.tokens for entry in entries):,} tokens.")
    print(f"Message {position}: {entries[position - 1].text}\nRequest: {request}\n")
    window = user.assemble(request, budget=BUDGET, strategy="window")
    hybrid = user.assemble(request, budget=BUDGET)
    for name, context in (("window", window), ("hybrid", hybrid)):
        verdict = "HAS the detail" if detail in context.to_text() else "has LOST the detail"
        pieces = ", ".join(f"{n} {section}" for section, n in Counter(item.section for item in context.items).items())
        print(f'strategy="{name}" {verdict}: {context.tokens} of {BUDGET} tokens ({pieces})')
    for message in hybrid.messages:
        if detail in message["content"]:
            print("\n" + textwrap.indent(message["content"], "    "))
    recalled = any(item.section == "recalled" and detail in item.text for item in hybrid.items)
    return recalled and detail not in window.to_text()


def main() -> int:
    print("The first run downloads and converts the embedding model.", flush=True)
    shown = []
    with tempfile.TemporaryDirectory() as folder, Memory(folder) as memory:
        for language, request, detail in CASES:
            file = Path(__file__).with_name(f"conversation_{language}.jsonl")
            print(f"\n=== {file.name} ===")
            user = memory.user(language)
            user.import_file(file)
            shown.append(compare(user, request, detail))
    print("\nIn both languages, ctxmode recalled what the window lost." if all(shown) else "\nThe demo failed.")
    return 0 if all(shown) else 1


if __name__ == "__main__":
    sys.exit(main())
