"""Builds the stores that benchmarks/speed.py measures, once, in a work folder.

The filler is real text: LongMemEval's passages, each as one message, with its real vector. Where more are needed they
repeat with a suffix and a perturbed vector. Document chunks get perturbed vectors of unrelated passages, which is
enough to time a search. The million entries are one user's rows, copied in SQL to 999 others and not to Chroma.
"""

import re
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import numpy as np

from ctxmode import Memory
from ctxmode.evaluation.datasets import load
from ctxmode.evaluation.vector_cache import CachedEmbedder
from ctxmode_memory.text import split
from ctxmode_retrieval.embedding.default import DefaultEmbedder, cache_folder
from ctxmode_retrieval.embedding.encoder import PASSAGE_TOKENS

USER = "subject"
SESSION_LENGTH = 40
_COPY = re.compile(r" \(copy \d+\)$")


class FillingEmbedder(CachedEmbedder):
    def __init__(self) -> None:
        super().__init__(DefaultEmbedder(), cache_folder() / "vectors")
        self.stand_ins: np.ndarray | None = None

    def embed(self, texts, *, query=False):
        if self.stand_ins is None:
            vectors = super().embed([_COPY.sub("", text) for text in texts], query=query)
        else:
            vectors = self.stand_ins[[zlib.crc32(text.encode()) % len(self.stand_ins) for text in texts]]
        for vector, text in zip(vectors, texts, strict=True):
            if self.stand_ins is not None or _COPY.search(text):
                vector += np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.01, len(vector))
        return vectors


class Stores:
    def __init__(self, data: Path, work: Path) -> None:
        self._data, self._work = data, work
        self.cases = list(load(data / "locomo5.json"))
        self.case = min(self.cases, key=lambda case: abs(len(case.messages) - 600))

    @cached_property
    def embedder(self) -> FillingEmbedder:
        return FillingEmbedder()

    def long_cases(self):
        return load(self._data / "longmemeval_s100.json.gz")

    @cached_property
    def passages(self) -> list[tuple[str, str]]:
        """Each with the role of its message."""
        found, model = {}, DefaultEmbedder()
        for case in self.long_cases():
            for message in case.messages:
                text = message["content"]
                for start, end in split(
                    text, PASSAGE_TOKENS, lambda piece: len(piece) < 400 or model.count_tokens(piece) <= 512
                ):
                    found[text[start:end]] = message["role"]
        return [(text, role) for text, role in found.items() if text.strip()]

    def _filler(self) -> Iterator[dict]:
        start = datetime(2021, 1, 1, tzinfo=UTC)
        for number in count():
            copy, index = divmod(number, len(self.passages))
            text, role = self.passages[index]
            time, session = start + timedelta(minutes=15 * number), f"filler {number // SESSION_LENGTH}"
            yield {"role": role, "content": f"{text} (copy {copy})" if copy else text, "time": time, "session": session}

    def _built(self, name: str, build) -> Path:
        folder, draft = self._work / name, self._work / f"{name}.draft"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            build(draft)
            draft.rename(folder)
        return folder

    def history(self, size: int) -> Path:
        """The LoCoMo conversation, with other messages of the same user up to `size` in all."""

        def build(folder: Path) -> None:
            with Memory(folder, embedder=self.embedder) as memory:
                filler = islice(self._filler(), max(size - len(self.case.messages), 0))
                while batch := list(islice(filler, 5000)):
                    memory.user(USER).add_many(batch)
                memory.user(USER).add_many(self.case.messages)
            self.embedder.flush()

        return self._built(f"history-{size}", build)

    def million(self) -> Path:
        def build(folder: Path) -> None:
            shutil.copytree(self.history(1000), folder)
            with closing(sqlite3.connect(folder / "ctxmode.db")) as sql, sql:
                for owner in range(2, 1001):
                    sql.execute(
                        "INSERT INTO owners SELECT ?, kind, ?, version, standing FROM owners WHERE id = 1",
                        (owner, f"user {owner}"),
                    )
                    for table in ("items", "pins"):
                        columns = ", ".join(
                            f'"{row[1]}"' for row in sql.execute(f"PRAGMA table_info({table})").fetchall()[1:]
                        )
                        sql.execute(f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE owner = 1", (owner,))

        return self._built("million", build)

    def knowledge(self) -> Path:
        """100,000 chunks or a few more, in documents of ten passages."""

        def build(folder: Path) -> None:
            texts = (" ".join(message["content"].split()) for message in self._filler())
            self.embedder.stand_ins = self.embedder.embed([text for text, _ in self.passages])
            with Memory(folder, embedder=self.embedder) as memory:
                chunks = 0
                while chunks < 100_000:
                    documents = [{"text": "\n\n".join(f"P. {text}" for text in islice(texts, 10))} for _ in range(200)]
                    chunks += sum(document.chunks for document in memory.knowledge(USER).add_many(documents))
            self.embedder.stand_ins = None

        return self._built("knowledge", build)
