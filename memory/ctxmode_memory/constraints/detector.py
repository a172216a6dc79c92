"""The default constraint detector, which needs no LLM."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ctxmode_memory.constraints import cues, signs
from ctxmode_memory.constraints.classifier import shipped
from ctxmode_memory.constraints.features import features
from ctxmode_memory.constraints.speech import assertions, folded
from ctxmode_memory.constraints.statement import CONFIDENT, Statement
from ctxmode_memory.protocols import Floats
from ctxmode_memory.text import printable

# Below this a sentence is not worth a reviewer's time.
_DOUBTFUL = 0.35
# Embedding a sentence costs as much as embedding a message, so it is done only where wording leaves doubt.
_UNSURE = (0.25, 0.9)
_MOST_EMBEDDED = 8


@dataclass(slots=True)
class _Sentence:
    text: str
    grams: set[str]
    probabilities: Floats


class Detector:
    """Finds requirements, preferences, facts and changes of mind in users' messages.

    `embed` returns unit vectors of the embedding model named `model`. With a model other than the one that the
    classifier was trained for, sentences are judged by their wording alone.
    """

    def __init__(self, embed: Callable[[Sequence[str]], Floats], model: str) -> None:
        self._embed = embed
        self._model = model

    def __call__(self, texts: Sequence[str], vectors: Floats, /) -> list[list[Statement]]:
        messages = [list(_candidates(text)) for text in texts]
        if self._model == shipped().model:
            self._reconsider(texts, vectors, messages)
        return [[statement for sentence in message if (statement := _statement(sentence))] for message in messages]

    def _reconsider(self, texts: Sequence[str], vectors: Floats, messages: list[list[_Sentence]]) -> None:
        """Judges by meaning the sentences whose vector is at hand, and those that wording left in doubt."""
        classifier = shipped()
        unsure: list[_Sentence] = []
        for text, vector, message in zip(texts, vectors, messages, strict=True):
            if len(message) == 1 and message[0].text == text.strip():
                message[0].probabilities = classifier.by_meaning(message[0].grams, vector)
            else:
                unsure += [each for each in message if _UNSURE[0] < 1 - each.probabilities[0] < _UNSURE[1]][
                    :_MOST_EMBEDDED
                ]
        if unsure:
            for sentence, vector in zip(unsure, self._embed([printable(each.text) for each in unsure]), strict=True):
                sentence.probabilities = classifier.by_meaning(sentence.grams, vector)


def _candidates(message: str) -> Iterator[_Sentence]:
    for text in dict.fromkeys(assertions(message)):
        # A sentence that ran across a block of code is not in the message as it stands.
        if cues.takes_stance(plain := folded(text)) and text in message and not cues.is_one_off(plain):
            grams = features(plain)
            yield _Sentence(text, grams, shipped().by_wording(grams))


def _statement(sentence: _Sentence) -> Statement | None:
    none, constraint, fact, revocation, revision = sentence.probabilities.tolist()
    if 1 - none < _DOUBTFUL:
        return None
    plain = folded(sentence.text)
    if cues.forbids(plain):
        constraint += revocation
    # These two take something away, so the classifier's word is not enough: the sentence must say so.
    revocation *= cues.revokes(plain)
    revision *= bool(cues.CHANGES.search(plain))
    kinds: dict[Literal["constraint", "fact", "revocation", "revision"], float] = {
        "constraint": constraint,
        "fact": fact,
        "revocation": revocation,
        "revision": revision,
    }
    kind = max(kinds, key=kinds.__getitem__)
    confidence = min(sum(kinds.values()), 1.0)
    if confidence < (_DOUBTFUL if kind in ("constraint", "fact") else CONFIDENT) or not signs.shows(kind, plain):
        return None
    return Statement(sentence.text, round(confidence, 3), kind, cues.scope(plain), cues.lasts(plain))
