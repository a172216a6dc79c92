"""Fakes and small conveniences that many tests share."""

import zlib
from datetime import UTC, datetime, timedelta

import numpy as np

from ctxmode_memory.keywords import words


class Clock:
    def __init__(self):
        self.time = datetime(2025, 6, 2, 9, tzinfo=UTC)

    def __call__(self):
        return self.time

    def advance(self, **amount):
        self.time += timedelta(**amount)


class HashEmbedder:
    """A bag of hashed words: instant, for tests in which meaning plays no part."""

    name = "hashed-words"

    def __init__(self):
        self.texts = []

    def embed(self, texts, *, query=False):
        self.texts += texts
        vectors = np.full((len(texts), 64), 0.01, dtype=np.float32)
        for row, text in enumerate(texts):
            for word in words(text):
                vectors[row, zlib.crc32(word.encode()) % 64] += 1
        return vectors


def no_constraints(texts, vectors):
    return [[] for _ in texts]


def prompt_text(context):
    return "\n".join(message["content"] for message in context.messages if isinstance(message["content"], str))


def in_section(context, section):
    return [item.text for item in context.items if item.section == section]


TOPICS = [
    "the garden", "a podcast", "the neighbours", "lunch", "the weather", "a football match", "the commute",
    "a crossword", "the laundry", "an old film", "the bakery", "a bike ride", "the library", "a thunderstorm",
]  # fmt: skip


def small_talk(turns, start=0, **keys):
    """Distinct turns that bear on nothing."""
    messages = []
    for number in range(start, start + turns):
        topic = TOPICS[number % len(TOPICS)]
        messages.append({"role": "user", "content": f"Note {number}: we got talking about {topic} again.", **keys})
        messages.append({"role": "assistant", "content": f"Reply {number}: {topic} does come up often.", **keys})
    return messages


def tool_call(id, name="lookup", arguments="{}"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
