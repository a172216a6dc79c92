"""Small stores on a fake model, and ways to look inside one."""

import sqlite3
from contextlib import closing

import numpy as np

from ctxmode import Memory
from support import HashEmbedder, no_constraints, small_talk

NEEDLE = "The boiler engineer comes on Thursday."


class OtherEmbedder(HashEmbedder):
    """Another vector space: by default of the same size, so that nothing but a check tells the two apart."""

    def __init__(self, dimensions=64):
        super().__init__()
        self.name, self._dimensions = f"other-{dimensions}", dimensions

    def embed(self, texts, *, query=False):
        mixing = np.random.default_rng(1).standard_normal((64, self._dimensions))
        return super().embed(texts) @ mixing


def open_store(location, **options):
    return Memory(location, **{"embedder": HashEmbedder(), "constraint_detector": no_constraints} | options)


def fill(memory, turns=40):
    """Messages, summaries, a pin and chunks."""
    ann = memory.user("ann")
    ann.add_many(small_talk(turns), session="chat")
    ann.add(NEEDLE, id="needle", session="home")
    ann.pin("No Windows servers")
    memory.knowledge("handbook").add("# Refunds\n\nRefunds take five working days.", id="refunds")


def make_store(location, turns=40, **options):
    with open_store(location, **options) as memory:
        fill(memory, turns)


def assert_finds_what_was_filled(memory):
    assert memory.user("ann").search("boiler engineer Thursday", k=1)[0].text == NEEDLE
    assert memory.knowledge("handbook").search("refunds", k=1)[0].source == "refunds"
    assert "No Windows servers" in memory.user("ann").assemble("Which server?").messages[0]["content"]


def assert_sound(memory):
    checkup = memory.doctor()
    assert (checkup.problems, checkup.repaired) == ([], [])
    return checkup


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "ctxmode.db", isolation_level=None, timeout=60)) as connection:
        return connection.execute(statement, values).fetchall()


def vectors_in(folder):
    items = sql(folder, "SELECT kind, text, span_bytes, term_bytes, vector_bytes FROM items ORDER BY owner, step")
    return items + sql(folder, "SELECT text, vector FROM pins ORDER BY owner, step")


def files_holding(folder, *secrets):
    needles = [secret if isinstance(secret, bytes) else secret.encode() for secret in secrets]
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return sorted(name for name, data in contents.items() if any(needle in data for needle in needles))
