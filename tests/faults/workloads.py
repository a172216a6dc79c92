"""The work that gets killed. Each has a `prepare`, a `run`, and a `check` that is given what was acknowledged."""

import json
import shutil

from ctxmode import Memory, StoreError
from faults.processes import acknowledge
from faults.stores import (
    OtherEmbedder,
    assert_finds_what_was_filled,
    assert_sound,
    make_store,
    open_store,
    vectors_in,
)
from support import HashEmbedder, small_talk


def _reopened(folder, **options):
    return open_store(folder / "store", vector_search="chroma", **options)


def _assert_whole(memory):
    assert_finds_what_was_filled(memory)
    assert_sound(memory)


class Add:
    def prepare(self, folder):
        make_store(folder / "store")

    def run(self, folder):
        with open_store(folder / "store") as memory:
            bob = memory.user("bob")
            for number in range(30):
                batch = [{"content": f"parcel{number} part{part}", "id": f"{number}.{part}"} for part in range(3)]
                bob.add_many(batch, session="batches")
                acknowledge(("batch", number))
                bob.add(f"letter{number} arrived", id=str(number))
                acknowledge(("entry", number))
                bob.pin(f"rule {number}")
                acknowledge(("pin", number))

    def check(self, folder, acknowledged):
        with _reopened(folder) as memory:
            bob = memory.user("bob")
            ids = [entry.id for entry in bob.entries("batches")]
            assert ids == [f"{number}.{part}" for number in range(-(-len(ids) // 3)) for part in range(3)]
            stored = {("batch", number) for number in range(len(ids) // 3)}
            stored |= {("entry", int(entry.id)) for entry in bob.entries("default")}
            stored |= {("pin", int(pin.text.split()[1])) for pin in bob.pins()}
            assert stored >= set(acknowledged)
            assert len(stored) <= len(acknowledged) + 1
            for number in [number for kind, number in acknowledged if kind == "entry"][-1:]:
                assert str(number) in [hit.id for hit in bob.search(f"letter{number} arrived")]
            _assert_whole(memory)


class Import:
    messages = tuple(message for n in range(6) for message in small_talk(25, 25 * n, session=f"day {n}"))

    def prepare(self, folder):
        make_store(folder / "store")
        (folder / "history.jsonl").write_text("\n".join(map(json.dumps, self.messages)))

    def run(self, folder):
        with open_store(folder / "store") as memory:
            memory.user("bob").import_file(folder / "history.jsonl")
            acknowledge("imported")

    def check(self, folder, acknowledged):
        with _reopened(folder) as memory:
            if not acknowledged:
                memory.user("bob").import_file(folder / "history.jsonl")
            stored = [entry.content for entry in memory.user("bob").entries()]
            assert sorted(stored) == sorted(message["content"] for message in self.messages)
            _assert_whole(memory)


class Sync:
    names = tuple(f"{number:02}.md" for number in range(20))

    def _text(self, name, edition):
        return "\n\n".join(f"## Part {part}\n\nEdition {edition} of {name}. {'Filler. ' * 60}" for part in range(3))

    def _write(self, folder, edition):
        (folder / "docs").mkdir(exist_ok=True)
        for name in self.names:
            (folder / "docs" / name).write_text(self._text(name, edition))

    def prepare(self, folder):
        make_store(folder / "store")
        self._write(folder, "one")
        with open_store(folder / "store") as memory:
            memory.knowledge("docs").sync(folder / "docs")
        self._write(folder, "two")

    def run(self, folder):
        with open_store(folder / "store") as memory:
            memory.knowledge("docs").sync(folder / "docs", progress=lambda done, _: acknowledge(done))

    def check(self, folder, acknowledged):
        with _reopened(folder) as memory:
            docs = memory.knowledge("docs")
            new = [name for name in self.names if "Edition two" in docs.text(name)]
            assert len(acknowledged) <= len(new) <= len(acknowledged) + 1
            hits = docs.search("Edition", k=200)
            assert {hit.source for hit in hits} == set(self.names)
            assert all(hit.text in docs.text(hit.source) for hit in hits)
            report = docs.sync(folder / "docs")
            assert (sorted(report.unchanged), len(report.changed)) == (new, len(self.names) - len(new))
            _assert_whole(memory)


class Drain:
    """Past a thousand vectors, at which Chroma first writes its graph to disk."""

    def prepare(self, folder):
        make_store(folder / "store")
        with open_store(folder / "store") as holder:
            holder.flush()
            with open_store(folder / "store") as memory:
                memory.user("bob").add_many(small_talk(520))
            shutil.rmtree(folder / "store" / "chroma")

    def run(self, folder):
        with open_store(folder / "store") as memory:
            memory.flush()

    def check(self, folder, acknowledged):
        with _reopened(folder) as memory:
            assert len(memory.user("bob").entries()) == 1040
            _assert_whole(memory)


class Reembed:
    def prepare(self, folder):
        make_store(folder / "store")
        with open_store(folder / "store") as memory:
            for number in range(8):
                memory.user(f"user {number}").add_many(small_talk(3))
        shutil.copytree(folder / "store", folder / "reference")
        Memory.reembed(folder / "reference", OtherEmbedder())

    def run(self, folder):
        Memory.reembed(folder / "store", OtherEmbedder())

    def check(self, folder, acknowledged):
        usable = []
        for embedder in (HashEmbedder(), OtherEmbedder()):
            try:
                memory = _reopened(folder, embedder=embedder)
            except StoreError as error:
                assert "ctxmode reembed" in str(error)
                continue
            with memory:
                _assert_whole(memory)
            usable.append(embedder.name)
        if usable != [OtherEmbedder().name]:
            self.run(folder)
            with _reopened(folder, embedder=OtherEmbedder()) as memory:
                _assert_whole(memory)
        assert vectors_in(folder / "store") == vectors_in(folder / "reference")


class Migrate:
    """From nothing to today's format, which takes every migration that there is."""

    def prepare(self, folder):
        pass

    def run(self, folder):
        open_store(folder / "store")

    def check(self, folder, acknowledged):
        make_store(folder / "store", turns=1)
        with _reopened(folder) as memory:
            _assert_whole(memory)
