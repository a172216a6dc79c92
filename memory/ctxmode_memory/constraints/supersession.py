"""Which held statements a new one takes the place of.

Dropping a rule that still binds is worse than keeping one too many, so each test asks for positive evidence.
"""

import re
from collections.abc import Sequence

from ctxmode_memory.constraints import cues
from ctxmode_memory.constraints.classifier import shipped
from ctxmode_memory.constraints.speech import folded
from ctxmode_memory.constraints.statement import Statement
from ctxmode_memory.constraints.subjects import Subject, subject
from ctxmode_memory.protocols import Floats

_ADDS = re.compile(r"\b(?:also|too[.!]?$|as well|in addition|additionally|another)|也|另外|还[要得有]|此外|同时")
# Cosines under the default model.
_RELATED = 0.8


def replaced(statement: Statement, vector: Floats, held: Sequence[tuple[str, Floats]], model: str) -> list[int]:
    """Indexes of the held (text, unit vector) pairs, oldest first, that the statement supersedes, restates or revokes."""
    new = subject(statement.text)
    olds = [subject(text) for text, _ in held]
    plain = folded(statement.text[:600])
    if statement.kind == "revocation":
        return [index for index, old in enumerate(olds) if _revokes(new, old)]
    changes = statement.kind == "revision" or bool(cues.CHANGES.search(plain))
    adds = bool(_ADDS.search(plain))
    found = [
        index
        for index, old in enumerate(olds)
        if held[index][0] == statement.text or _same_subject(new, old, adds=adds) or _contradicts(new, old)
    ]
    if found or adds or not changes:
        return found
    calibrated = model == shipped().model
    return [
        index
        for index, old in enumerate(olds)
        if _amends(new, old) or (_overlaps(new, old) and calibrated and vector @ held[index][1] > _RELATED)
    ][-1:]


def _alike(one: frozenset[int], other: frozenset[int]) -> bool:
    return one == other or len(one & other) > 0.6 * len(one | other)


def _same_subject(new: Subject, old: Subject, *, adds: bool) -> bool:
    """Both set the same things for the same purpose, or both say something of the same things."""
    if not _alike(new.words, old.words) or (new.bounds and old.bounds and new.bounds != old.bounds):
        return False
    if old.settings:
        return old.settings <= new.settings and not adds
    if old.refused:
        return old.refused <= new.refused | new.chosen
    return bool(old.words or old.named) and old.named == new.named and old.units == new.units


def _contradicts(new: Subject, old: Subject) -> bool:
    """One rules out just what the other asks for."""
    if old.chosen & new.refused or (old.refused and old.refused <= new.chosen):
        return not new.words or not old.words or bool(new.words & old.words)
    wanted = old.words - old.denied
    return bool((wanted and wanted == new.denied) or (old.denied and old.denied == new.words - new.denied))


def _amends(new: Subject, old: Subject) -> bool:
    """A change of mind need not repeat what the setting was for."""
    if new.settings & old.settings or (new.units & old.units and new.named <= old.named):
        return new.words <= old.words
    return not new.words and not new.named and hash("number") in new.units and bool(old.units)


def _overlaps(new: Subject, old: Subject) -> bool:
    return len(new.words & old.words) >= max(len(old.words) / 2, 1) and new.settings == old.settings


def _revokes(new: Subject, old: Subject) -> bool:
    options = new.chosen | new.refused
    if options:
        return bool(options & (old.chosen | old.refused))
    return bool(new.words or new.named) and new.words <= old.words and new.named <= old.named
