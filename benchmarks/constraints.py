"""Measures constraint detection and supersession.

    python benchmarks/constraints.py [--data FOLDER] [--wording-only] [--show SET] [--buried CASES]

The cases beside this script are always run. Public data sets are run if FOLDER holds them.
"""

import argparse
import csv
import gzip
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxmode import Memory
from ctxmode.evaluation.vector_cache import CachedEmbedder
from ctxmode_memory.constraints.detector import Detector
from ctxmode_memory.constraints.statement import CONFIDENT, Statement
from ctxmode_memory.constraints.supersession import replaced
from ctxmode_memory.text import sentences
from ctxmode_retrieval.embedding.default import DefaultEmbedder

SAMPLE = 1000
DEPTH = 300
BUDGET = 500
# A message, and the form in which a store embeds it.
Turn = tuple[str, str]


def read(folder: Path, pattern: str) -> Any:
    path = next(iter(sorted(folder.glob(pattern))), None)
    return path and json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def unnamed(texts: list[str]) -> list[Turn]:
    return [(text, text) for text in random.Random(0).sample(texts, min(len(texts), SAMPLE))]


def public_sets(folder: Path) -> Iterator[tuple[str, list[Turn]]]:
    if topics := read(folder, "prefeval*.json"):
        for field in ("preference", "question"):
            yield f"PrefEval {field}s", unnamed([item[field] for items in topics.values() for item in items])
    if samples := read(folder, "locomo*.json"):
        sessions = [part for sample in samples for part in sample["conversation"].values() if isinstance(part, list)]
        yield "LoCoMo", [(turn["text"], f"{turn['speaker']}: {turn['text']}") for turns in sessions for turn in turns]
    if items := read(folder, "longmemeval*"):
        turns = [turn for item in items for session in item["haystack_sessions"] for turn in session]
        yield "LongMemEval", unnamed([turn["content"] for turn in turns if turn["role"] == "user"])
    if splits := read(folder, "clinc.json"):
        yield "CLINC", unnamed([text for text, _ in splits["val"]])
    if users := read(folder, "memory_bank_cn.json"):
        days = [day for user in users.values() for day in user["history"].values()]
        yield "MemoryBank", unnamed([turn["query"] for day in days for turn in day])
    if dialogues := read(folder, "crosswoz_val*"):
        turns = [turn for dialogue in dialogues for turn in dialogue["messages"]]
        yield "CrossWOZ", unnamed([turn["content"] for turn in turns if turn["role"] == "usr"])


def as_chat(conversation: dict[str, Any]) -> list[dict[str, str]]:
    """A LoCoMo conversation in which the first speaker is the user."""
    roles = {conversation["speaker_a"]: "user", conversation["speaker_b"]: "assistant"}
    turns = [turn for part in conversation.values() if isinstance(part, list) for turn in part]
    return [{"role": roles[turn["speaker"]], "name": turn["speaker"], "content": turn["text"]} for turn in turns]


def cases(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def outcome(statements: list[Statement]) -> str:
    kinds = {statement.kind for statement in statements if statement.confidence >= CONFIDENT}
    ranked = (kind for kind in ("constraint", "fact", "revocation", "revision") if kind in kinds)
    return next(ranked, "doubtful" if statements else "none")


class Bench:
    def __init__(self, cache: Path, wording_only: bool, show: str | None) -> None:
        self.embedder = CachedEmbedder(DefaultEmbedder(), cache)
        self.model = "another model" if wording_only else self.embedder.name
        self.show = show

    def detect(self, turns: list[Turn]) -> list[list[Statement]]:
        vectors = self.embedder.embed([embedded for _, embedded in turns])
        return Detector(self.embedder.embed, self.model)([text for text, _ in turns], vectors)

    def detection(self, name: str, turns: list[Turn]) -> None:
        found = self.detect(turns)
        counts = Counter(map(outcome, found))
        shares = ", ".join(f"{kind} {count / len(turns):.1%}" for kind, count in counts.most_common())
        print(f"{name} ({len(turns)}): {shares}")
        if self.show and self.show in name:
            for (text, _), statements in zip(turns, found, strict=True):
                if outcome(statements) != counts.most_common(1)[0][0]:
                    print("   ", [(each.kind, each.confidence, each.text) for each in statements] or text)

    def replaces(self, old: str, new: str) -> bool:
        """Whether `new`, as the detector reads it, takes the place of `old`."""
        held = [(old, self.embedder.embed([old])[0])]
        statements = [each for each in self.detect([(new, new)])[0] if each.confidence >= CONFIDENT]
        return any(replaced(each, self.embedder.embed([each.text])[0], held, self.model) for each in statements)

    def supersession(self, name: str, pairs: list[dict[str, str]]) -> None:
        hits = [pair for pair in pairs if self.replaces(pair["old"], pair["new"])]
        print(f"{name} ({len(pairs)}): replaced {len(hits)}, {len(hits) / len(pairs):.1%}")
        if self.show and self.show in name:
            for pair in pairs:
                if (pair in hits) != (pair["label"] == "replaces"):
                    print(f"    {pair['old']} -> {pair['new']}", outcome(self.detect([(pair["new"],) * 2])[0]))

    def unrelated(self, topics: dict[str, list[dict[str, str]]]) -> None:
        """Holds each of PrefEval's preferences against all those of the other topics, which should stay."""
        texts = [(topic, item["preference"]) for topic, items in topics.items() for item in items]
        held = [
            (text, vector) for (_, text), vector in zip(texts, self.embedder.embed([t for _, t in texts]), strict=True)
        ]
        lost = {
            index
            for (topic, text), (_, vector) in zip(texts, held, strict=True)
            for index in replaced(Statement(text), vector, held, self.model)
            if texts[index][0] != topic
        }
        print(f"PrefEval preferences replaced by one of another topic: {len(lost)}, {len(lost) / len(texts):.1%}")

    def buried(self, folder: Path, count: int) -> None:
        """Whether a preference, stored before a long chat on other things, is in the prompt for its question."""
        chance = random.Random(0)
        items = [item for items in read(folder, "prefeval*.json").values() for item in items]
        chats = [as_chat(sample["conversation"]) for sample in read(folder, "locomo*.json")]
        reached = 0
        with tempfile.TemporaryDirectory() as store, Memory(store, embedder=self.embedder) as memory:
            for number, item in enumerate(chance.sample(items, count)):
                chat = chance.choice(chats)
                start = chance.randrange(len(chat) - DEPTH + 1)
                user = memory.user(f"user {number}")
                user.add(item["preference"])
                user.add_many(chat[start : start + DEPTH])
                prompt = user.assemble(item["question"], budget=BUDGET).to_text()
                # A preference of several sentences is pinned one sentence at a time.
                found = all(sentence in prompt for sentence in sentences(item["preference"]))
                reached += found
                if self.show and self.show in "Buried":
                    print("   ", number, "reached" if found else f"missed: {item['preference']}")
                user.erase()
        print(f"Buried preferences ({count}): in the prompt {reached}, {reached / count:.1%}")

    def speed(self, turns: list[Turn]) -> None:
        embedder = DefaultEmbedder()
        embedder.embed(["Loading is not timed."])
        self.detect(turns[:10])
        start = time.process_time()
        vectors = embedder.embed([embedded for _, embedded in turns])
        middle = time.process_time()
        Detector(embedder.embed, self.model)([text for text, _ in turns], vectors)
        spent = time.process_time() - middle
        print(
            f"Detection takes {spent / len(turns) * 1000:.2f} ms a message, {spent / (middle - start):.1%} of embedding"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of public data sets")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("cases"))
    parser.add_argument("--cache", type=Path, default=Path("results/vectors"), help="where to keep vectors")
    parser.add_argument("--wording-only", action="store_true", help="as with an embedding model other than the default")
    parser.add_argument("--show", metavar="SET", help="print the odd ones out in the sets whose name contains this")
    parser.add_argument("--speed", action="store_true", help="also time detection on LoCoMo")
    parser.add_argument("--buried", type=int, metavar="CASES", help="run only the measure from end to end")
    arguments = parser.parse_args()
    if arguments.buried and (arguments.wording_only or not arguments.data):
        parser.error("--buried needs --data, and runs with the default model only")
    bench = Bench(arguments.cache, arguments.wording_only, arguments.show)
    if arguments.buried:
        bench.buried(arguments.data, arguments.buried)
        bench.embedder.flush()
        return
    for name, turns in public_sets(arguments.data) if arguments.data else ():
        bench.detection(name, turns)
        if name == "LoCoMo" and arguments.speed:
            bench.speed(turns[:SAMPLE])
    if arguments.data and (topics := read(arguments.data, "prefeval*.json")):
        bench.unrelated(topics)
    for path in sorted(arguments.cases.glob("*.tsv")):
        rows = cases(path)
        for label in dict.fromkeys(row["label"] for row in rows):
            chosen = [row for row in rows if row["label"] == label]
            if "text" in rows[0]:
                bench.detection(f"{path.stem}, {label}", unnamed([row["text"] for row in chosen]))
            else:
                bench.supersession(f"{path.stem}, {label}", chosen)
    bench.embedder.flush()


if __name__ == "__main__":
    main()
