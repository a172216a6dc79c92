"""Chooses the mode of a request: by its command, then its keywords, then its likeness to each mode's examples."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ctxmode_memory.items import unit
from ctxmode_memory.keywords import words
from ctxmode_memory.modes.registry import Registry
from ctxmode_memory.priority import is_pleasantry
from ctxmode_memory.protocols import Floats
from ctxmode_memory.records import Route
from ctxmode_memory.text import weight
from ctxmode_retrieval.embedding.encoder import gist
from ctxmode_retrieval.index.arrays import Codes
from ctxmode_retrieval.ranking.query import is_follow_up

_COMMAND = re.compile(r"\s*/([\w-]+)(?:\s|$)")
_SHORT_TOKENS = 3
_READ_CHARACTERS = 300
_RIDGE, _WORDING_WEIGHT, _SHARPNESS = 0.3, 1.0, 8.0
_SWITCH_AT = 0.7


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _grams(text: str) -> Counter[str]:
    text = f" {_folded(text[:_READ_CHARACTERS])} "
    sizes = (3, 4, 5) if text.isascii() else (1, 2, 3)
    return Counter(text[start : start + size] for size in sizes for start in range(len(text) - size + 1))


class Classifier:
    """Kernel ridge regression on centred vectors and character n-grams. It has a closed form, so fitting is instant."""

    def __init__(self, examples: Sequence[str], labels: Sequence[int], vectors: Floats) -> None:
        self._mean = vectors.mean(axis=0)
        centred = unit(vectors - self._mean)
        self._columns = Codes()
        cells = [[self._columns[gram] for gram in _grams(example)] for example in examples]
        rows, columns = np.arange(len(cells)).repeat([len(own) for own in cells]), np.concatenate(cells)
        self._rarity = np.log((1 + len(examples)) / (1 + np.bincount(columns))).astype(np.float32) + 1
        wording = np.zeros((len(examples), len(self._columns)), dtype=np.float32)
        wording[rows, columns] = self._rarity[columns]
        wording = unit(wording)
        kernel = centred @ centred.T + _WORDING_WEIGHT * wording @ wording.T
        dual = np.linalg.solve(kernel + _RIDGE * np.eye(len(examples)), np.eye(max(labels) + 1)[list(labels)])
        self._by_meaning, self._by_wording = centred.T @ dual, _WORDING_WEIGHT * wording.T @ dual

    def fit_of(self, text: str, vector: Floats) -> Floats:
        """For each label, about 1 if the text is like its examples and about 0 if it is not."""
        grams = _grams(text)
        known = [self._columns[gram] for gram in grams if gram in self._columns]
        rarity = self._rarity[known]
        unknown = (len(grams) - len(known)) * float(self._rarity.max()) ** 2
        wording = rarity @ self._by_wording[known] / max((rarity @ rarity + unknown) ** 0.5, 1e-9)
        fits: Floats = unit(vector - self._mean) @ self._by_meaning + wording
        return fits


class Router:
    def __init__(self, modes: Registry, embed: Callable[[Sequence[str]], Floats], anchors: Sequence[str]) -> None:
        """`anchors` are everyday sentences. They stand for the default mode if it has no examples of its own."""
        self._modes, self._embed = modes, embed
        self._keywords = [(mode.name, _folded(k), f" {' '.join(words(k))} ") for mode in modes for k in mode.keywords]
        self._examples = {mode.name: mode.examples for mode in modes if mode.examples}
        if self._examples and (modes.default.name not in self._examples):
            self._examples[modes.default.name] = anchors
        self._names = list(self._examples)

    @cached_property
    def _classifier(self) -> Classifier | None:
        if len(self._names) < 2:
            return None
        examples = [example for own in self._examples.values() for example in own]
        labels = [label for label, own in enumerate(self._examples.values()) for _ in own]
        return Classifier(examples, labels, self._embed(examples))

    def prepare(self) -> None:
        """Fits the classifier now, so that a transaction does not wait for its examples to be embedded."""
        _ = self._classifier

    def _by_keywords(self, text: str, current: str | None) -> Route | None:
        folded, stems = _folded(text), f" {' '.join(words(text))} "

        def occurs(keyword: str, its_stems: str) -> bool:
            if keyword.isascii() and keyword.replace(" ", "").isalnum() and its_stems.strip():
                return its_stems in stems
            return (
                re.search(
                    rf"(?<![a-z0-9]){re.escape(keyword)}(?![a-z])" if keyword.isascii() else re.escape(keyword), folded
                )
                is not None
            )

        votes = Counter(mode for mode, keyword, its_stems in self._keywords if occurs(keyword, its_stems))
        if not votes:
            return None
        mode = max(votes, key=lambda name: (votes[name], name == current))
        return Route(mode, "keyword", votes[mode] / votes.total())

    def route(self, text: str, vector: Floats, current: str | None) -> Route:
        """`current` is the session's mode, or None for its first message."""
        current = current if current in self._modes else None
        if (command := _COMMAND.match(text)) and (mode := self._modes.commands.get(command[1].casefold())):
            return Route(mode, "command")
        text = gist(text)
        if self._keywords and (route := self._by_keywords(text, current)):
            return route
        if self._classifier is None:
            return Route(current, "stayed: no trigger") if current else Route(self._modes.default.name, "default")
        odds = np.exp(_SHARPNESS * self._classifier.fit_of(text, vector))
        chances = dict(zip(self._names, (odds / odds.sum()).round(3).tolist(), strict=True))
        best = max(chances, key=chances.__getitem__)
        if current is None or best == current:
            return Route(best, "classifier", chances[best])
        if chances[best] < _SWITCH_AT:
            return Route(current, "stayed: unsure", round(1 - chances[best], 3))
        if weight(text) <= _SHORT_TOKENS or is_pleasantry(text) or (weight(text) < 8 and is_follow_up(text)):
            return Route(current, "stayed: follow-up")
        return Route(best, "classifier", chances[best])
