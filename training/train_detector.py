"""Trains the constraint classifier on the examples beside this script, and writes its weights into the package.

    python training/train_detector.py [--cache FOLDER]

An example file has one sentence a line under `[label]` headings. A line with `{slot}` is a frame, filled several times
from the lines under `[{slot}]`. The same fillers serve every label, so that a topic says nothing of the label.
"""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from ctxmode.evaluation.vector_cache import CachedEmbedder
from ctxmode_memory.constraints.classifier import LABELS, WEIGHTS, feature_value
from ctxmode_memory.constraints.features import features
from ctxmode_memory.constraints.signs import shows
from ctxmode_memory.constraints.speech import folded
from ctxmode_retrieval.embedding.default import DefaultEmbedder

EXAMPLES = Path(__file__).with_name("examples")
FILLS = 5
VECTOR_SCALE = 3.0
INVERSE_PENALTY = 5.0
# Most of what people say sets no rule, far more than the share of such examples here.
NONE_WEIGHT = 2.8
# What shows no sign of a wish is vetoed anyway, and at full weight would teach that its nouns rule one out.
VETOED_WEIGHT = 0.5
SPEAKERS = ["Ann", "Tom", "Priya", "Diego", "小王", "李娜", "Sam", "Olga"]


def sections(language: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for path in sorted(language.glob("*.txt")):
        for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("["):
                heading = line.strip("[]")
            else:
                found[heading].append(line)
    return found


def examples() -> Iterator[tuple[str, int, float]]:
    """Each sentence, its label and its weight. The uses of a line share its weight."""
    for language in sorted(EXAMPLES.iterdir()):
        lines = sections(language)
        for label, name in enumerate(LABELS):
            for line in lines[name]:
                fills = FILLS if "{" in line else 2
                share = (2 if "{" in line else 1.5) / fills
                for fill in range(fills):
                    text = filled(varied(line, name, fill), lines, random.Random(f"{line}{fill}"))
                    yield text, label, share * importance(text, name)


def importance(text: str, label: str) -> float:
    if label != "none":
        return 1.0
    return NONE_WEIGHT if shows("constraint", folded(text)) else VETOED_WEIGHT


def varied(line: str, label: str, fill: int) -> str:
    """Every other use of a line opens with words that change nothing, or with words that stress a rule."""
    if fill % 2 == 0:
        return line
    stressed = label == "constraint" and random.Random(f"{fill}{line}").random() < 0.5
    return f"{{{'stress' if stressed else 'opening'}}}{' ' * line.isascii()}{line}"


def filled(frame: str, lines: dict[str, list[str]], chance: random.Random) -> str:
    text = re.sub(r"\{\w+\}", lambda slot: chance.choice(lines[slot.group()]), frame)
    text = text[0].upper() + text[1:]
    # The vector shifts with a final stop, which people add or leave out at will.
    return text + ("." if text.isascii() else "。") if text[-1].isalnum() and chance.random() < 0.6 else text


def as_embedded(text: str) -> str:
    chance = random.Random(text)
    return f"{chance.choice(SPEAKERS)}: {text}" if chance.random() < 0.15 else text


def wording(texts: tuple[str, ...]) -> tuple[list[str], sparse.csr_matrix]:
    """The n-grams seen, and a row of their values for each text."""
    rows = [features(folded(text)) for text in texts]
    vectorizer = DictVectorizer()
    values = vectorizer.fit_transform(dict.fromkeys(sorted(row), feature_value(len(row))) for row in rows)
    return vectorizer.feature_names_, values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cache", type=Path, default=Path("results/vectors"), help="where to keep vectors between runs"
    )
    embedder = CachedEmbedder(DefaultEmbedder(), parser.parse_args().cache)
    texts, labels, weights = zip(*examples(), strict=True)
    vectors = embedder.embed([as_embedded(text) for text in texts])
    embedder.flush()
    centre = vectors.mean(axis=0)
    grams, words = wording(texts)
    both = sparse.hstack([words, (vectors - centre) * VECTOR_SCALE], format="csr")
    plain, joint = (
        LogisticRegression(C=INVERSE_PENALTY, max_iter=500, tol=1e-5).fit(inputs, labels, sample_weight=weights)
        for inputs in (words, both)
    )
    joint_vector = joint.coef_.T[len(grams) :] * VECTOR_SCALE
    np.savez_compressed(
        WEIGHTS,
        model=embedder.name,
        grams=np.frombuffer("\n".join(grams).encode(), np.uint8),
        wording=plain.coef_.T.astype(np.float16, order="C"),
        wording_bias=plain.intercept_,
        joint=joint.coef_.T[: len(grams)].astype(np.float16, order="C"),
        joint_vector=joint_vector,
        joint_bias=joint.intercept_ - centre @ joint_vector,
    )
    print(f"Trained on {len(texts)} sentences: {dict(zip(LABELS, np.bincount(labels).tolist(), strict=True))}")


if __name__ == "__main__":
    main()
