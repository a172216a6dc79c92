"""Refits the ranking weights, and shows what each signal and each data set contributes.

    python benchmarks/fit_weights.py DATA_FOLDER

The loss is a softmax that forgives a rank among the first few, since a prompt holds dozens of messages. Ablations and
leave-one-set-out figures pack the stored signals with a simplified packer, so compare them with this script's own
first row rather than with benchmarks/recall.py.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from ctxmode import Memory
from ctxmode.evaluation.datasets import load
from ctxmode.evaluation.vector_cache import CachedEmbedder
from ctxmode_retrieval.embedding.default import DefaultEmbedder, cache_folder
from ctxmode_retrieval.ranking.weights import FITTED, MESSAGES

# Each set's file, and its say in the fit: LoCoMo's questions are the most varied.
SETS = {
    "LoCoMo": ("locomo5.json", 1.0),
    "LongMemEval": ("longmemeval_s100.json.gz", 0.5),
    "CrossWOZ": ("crosswoz_recall.jsonl", 0.5),
}
COLUMNS = [("LoCoMo", 2500), ("LoCoMo", 1000), ("LongMemEval", 2500), ("CrossWOZ", 250)]
NAMES = [signal.__name__ for signal in MESSAGES]
FORGIVEN_RANK, RIDGE, HITS = 10, 2e-4, 400


@dataclass
class Ranked:
    signals: np.ndarray
    is_evidence: np.ndarray
    evidence: int
    tokens: np.ndarray
    sessions: np.ndarray


def gather(path: Path, memory: Memory) -> list[Ranked]:
    found = []
    for case in load(path):
        user = memory.user("subject")
        tokens = {entry.id: entry.tokens for entry in user.add_many(case.messages)}
        for question in case.questions:
            if question.evidence:
                hits = user.search(question.text, k=HITS, now=question.now)
                signals = np.array([[hit.signals[name] for name in NAMES] for hit in hits], dtype=np.float32)
                labels = np.array([hit.id in question.evidence for hit in hits])
                sessions = np.unique([hit.source for hit in hits], return_inverse=True)[1]
                found.append(
                    Ranked(signals, labels, len(question.evidence), np.array([tokens[h.id] for h in hits]), sessions)
                )
        user.erase()
    return found


def fit(data: dict[str, list[Ranked]], without: str | None = None) -> np.ndarray:
    """A weight for each of NAMES. Those that are set by hand play no part, and come back as they are."""
    free = [index for index, name in enumerate(NAMES[: len(FITTED)]) if name != without]
    parts = []
    for name, questions in data.items():
        usable = [question for question in questions if question.is_evidence.any()]
        sizes = np.array([len(question.tokens) for question in usable])
        shares = np.concatenate([question.is_evidence / question.is_evidence.sum() for question in usable])
        signals = np.concatenate([question.signals[:, free] for question in usable])
        parts.append((signals, shares * SETS[name][1] / len(usable), sizes))
    spread = np.concatenate([signals for signals, _, _ in parts]).std(axis=0) + 1e-3

    def loss(scaled):
        total, slope = RIDGE * scaled @ scaled, 2 * RIDGE * scaled
        for signals, shares, sizes in parts:
            odds = np.exp(signals @ (scaled / spread).astype(np.float32)).astype(np.float64)
            right, asked = np.flatnonzero(shares), np.arange(len(sizes)).repeat(sizes)
            own, odds[right] = odds[right], 0
            rivals = np.bincount(asked, odds)[asked[right]] / FORGIVEN_RANK
            total += shares[right] @ np.log1p(rivals / own)
            pull = shares[right] / (own + rivals)
            change = odds * np.bincount(asked[right], pull, len(sizes))[asked] / FORGIVEN_RANK
            change[right] = -pull * rivals
            slope = slope + change.astype(np.float32) @ signals / spread
        return total, slope

    weights = np.array([0.0] * len(FITTED) + list(MESSAGES.values())[len(FITTED) :])
    weights[free] = minimize(loss, np.zeros(len(free)), jac=True, method="L-BFGS-B").x / spread
    return weights * [name != without for name in NAMES]


def recall(questions: list[Ranked], weights: np.ndarray, budget: int) -> float:
    shares = []
    for question in questions:
        scores = question.signals @ weights
        worth = scores - np.log(question.tokens + 3)
        worth[scores.argmax()] = np.inf
        order = np.argsort(-worth)
        costs = question.tokens[order] + 1.5
        costs[np.unique(question.sessions[order], return_index=True)[1]] += 4.5
        shares.append(question.is_evidence[order][costs.cumsum() <= budget - 25].sum() / question.evidence)
    return float(np.mean(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    embedder = CachedEmbedder(DefaultEmbedder(), cache_folder() / "vectors")
    with tempfile.TemporaryDirectory() as store, Memory(store, embedder=embedder, vector_search="exact") as memory:
        data = {name: gather(folder / file, memory) for name, (file, _) in SETS.items()}
    embedder.flush()
    report(data)


def report(data: dict[str, list[Ranked]]) -> None:
    def row(label: str, weights_for) -> None:
        figures = (f"{recall(data[name], weights_for(name), budget):.3f}" for name, budget in COLUMNS)
        print(f"| {label} | {' | '.join(figures)} |", flush=True)

    weights = fit(data)
    print(
        "\n".join(
            f"    signals.{name}: {weight:.2f}," for name, weight in zip(NAMES[: len(FITTED)], weights, strict=False)
        )
    )
    print(f"\n| Weights | {' | '.join(f'{name}, {budget:,}' for name, budget in COLUMNS)} |")
    print("|---" * (len(COLUMNS) + 1) + "|")
    row("Fitted on all three sets", lambda _: weights)
    others = {left: fit({name: own for name, own in data.items() if name != left}) for left in data}
    row("Fitted on the other two sets", others.__getitem__)
    for name in NAMES:
        row(f"Without `{name}`", lambda _, ablated=fit(data, without=name): ablated)  # noqa: B008


if __name__ == "__main__":
    main()
