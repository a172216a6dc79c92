"""Two softmax regressions over a sentence: one on its wording alone, one on its wording and its vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ctxmode_memory.protocols import Floats

WEIGHTS = Path(__file__).with_name("weights.npz")
LABELS = ("none", "constraint", "fact", "revocation", "revision")


@dataclass(frozen=True, slots=True)
class Classifier:
    """Each method returns one probability for each of `LABELS`."""

    model: str
    """The embedding model whose vectors `by_meaning` reads."""
    rows: Mapping[str, int]
    """Where each known n-gram's weights are in `wording` and `joint`."""
    wording: Floats
    wording_bias: Floats
    joint: Floats
    joint_vector: Floats
    joint_bias: Floats

    def by_wording(self, grams: set[str]) -> Floats:
        return _softmax(self._summed(self.wording, grams) + self.wording_bias)

    def by_meaning(self, grams: set[str], vector: Floats) -> Floats:
        return _softmax(self._summed(self.joint, grams) + vector @ self.joint_vector + self.joint_bias)

    def _summed(self, weights: Floats, grams: set[str]) -> Floats:
        # Sorted, because a set's order differs between processes and would change the rounding.
        known = sorted(self.rows[gram] for gram in grams if gram in self.rows)
        total: Floats = weights.take(known, axis=0).sum(axis=0) * feature_value(len(grams))
        return total


def feature_value(count: int) -> float:
    """The value of each of a sentence's features: less in a long one, yet not so little that its cue drowns."""
    return float(count**-0.25)


@cache
def shipped() -> Classifier:
    with np.load(WEIGHTS) as file:
        arrays = {name: file[name].astype(np.float32) for name in file.files if name not in ("model", "grams")}
        rows = {gram: row for row, gram in enumerate(file["grams"].tobytes().decode().split("\n"))}
        return Classifier(str(file["model"]), rows, **arrays)


def _softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max())
    probabilities: Floats = odds / odds.sum()
    return probabilities
