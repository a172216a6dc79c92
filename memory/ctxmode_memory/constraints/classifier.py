"""Two softmax regressions over a sentence: one on its wording alone, one on its wording and its vector."""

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
    wording: Floats
    wording_bias: Floats
    joint: Floats
    joint_vector: Floats
    joint_bias: Floats

    def by_wording(self, buckets: list[int]) -> Floats:
        return _softmax(_summed(self.wording, buckets) + self.wording_bias)

    def by_meaning(self, buckets: list[int], vector: Floats) -> Floats:
        return _softmax(_summed(self.joint, buckets) + vector @ self.joint_vector + self.joint_bias)


def feature_value(count: int) -> float:
    """The value of each of a sentence's features: less in a long one, yet not so little that its cue drowns."""
    return float(count**-0.25)


@cache
def shipped() -> Classifier:
    with np.load(WEIGHTS) as file:
        arrays = {name: file[name].astype(np.float32) for name in file.files if name != "model"}
        return Classifier(str(file["model"]), **arrays)


def _summed(weights: Floats, buckets: list[int]) -> Floats:
    total: Floats = weights.take(buckets, axis=0).sum(axis=0) * feature_value(len(buckets))
    return total


def _softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max())
    probabilities: Floats = odds / odds.sum()
    return probabilities
