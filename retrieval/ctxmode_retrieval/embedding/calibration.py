"""Puts every model's cosines on one scale, so that one relevance floor serves them all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ctxmode_memory.protocols import Floats
from ctxmode_retrieval.embedding.default import MODEL

# Each question is answered by its own statement, and has nothing to do with the others.
_PROBES = (
    ("When is my dentist appointment?", "The dentist moved me to Thursday at nine."),
    ("Which database did we choose?", "After the review we settled on PostgreSQL."),
    ("What is my dog called?", "We adopted a beagle and named him Toast."),
    ("How much is the rent?", "The flat costs 1,200 a month, bills included."),
    ("What instrument does my son play?", "My boy has started cello lessons."),
    ("Where did I go on holiday?", "We spent two weeks hiking in Portugal last summer."),
    ("Why did the build fail?", "The compiler ran out of memory on the test runner."),
    ("What can't I eat?", "I am allergic to peanuts and shellfish."),
    ("我的航班几点起飞？", "去成都的机票订好了，早上八点十分出发。"),
    ("退款要多久？", "退货审核通过后，钱会在五个工作日内原路返回。"),
    ("我最近在读什么书？", "这几天一直在看《三体》，停不下来。"),
    ("花应该多久浇一次水？", "阳台上的绿萝每周浇两次就够了。"),
)


class Scale(NamedTuple):
    """A model's mean cosine between a question and an unrelated statement, and between it and its answer."""

    unrelated: float
    related: float

    def closeness(self, cosine: float) -> float:
        """0 for an unrelated text and 1 for a typical answer."""
        return (cosine - self.unrelated) / (self.related - self.unrelated)


# What `measure` gives for the default model, which a test checks. It saves every start two dozen embeddings.
DEFAULT_SCALE = Scale(0.544, 0.716)


def measure(embed: Callable[[Sequence[str], bool], Floats]) -> Scale:
    questions, answers = zip(*_PROBES, strict=True)
    cosines = embed(questions, True) @ embed(answers, False).T
    unrelated = float(cosines[~np.eye(len(_PROBES), dtype=bool)].mean())
    return Scale(unrelated, max(float(cosines.diagonal().mean()), unrelated + 0.02))


def calibrate(model: str, embed: Callable[[Sequence[str], bool], Floats]) -> Scale:
    return DEFAULT_SCALE if model == MODEL else measure(embed)
