"""Which held statements a new one takes the place of.

Dropping a rule that still binds is worse than keeping one too many, so each test asks for positive evidence.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ctxmode_memory.constraints import cues
from ctxmode_memory.constraints.classifier import shipped
from ctxmode_memory.constraints.clauses import rules
from ctxmode_memory.constraints.speech import folded
from ctxmode_memory.constraints.statement import Statement
from ctxmode_memory.constraints.subjects import LONGEST, Subject, subject
from ctxmode_memory.protocols import Floats

_ADDS = re.compile(r"\b(?:also|too[.!]?$|as well|in addition|additionally|another)|也|另外|还[要得有]|此外|同时")
_SWAPS = re.compile(r"\b(?:instead|switch\w*)\b|改[成用为]|换成")
# The cosine under the default model above which a change of mind may concern a held statement.
_RELATED = 0.8
_BARE_NUMBER = frozenset({hash("number")})
_TIMES = frozenset({hash("date"), hash("clock")})


def replaced(statement: Statement, vector: Floats, held: Sequence[tuple[str, Floats]], model: str) -> list[int]:
    """Indexes of the held (text, unit vector) pairs, oldest first, that it supersedes, restates or revokes."""
    return list(remains(statement, vector, held, model))


def remains(
    statement: Statement, vector: Floats, held: Sequence[tuple[str, Floats]], model: str
) -> dict[int, list[str]]:
    """From the index of each replaced pair, to those of its clauses that are on other subjects and still hold."""
    parts = [(index, rule) for index, (text, _) in enumerate(held) for rule in rules(text)]
    olds = [(rule, held[index][1]) for index, rule in parts]
    news = rules(statement.text) if statement.kind in ("constraint", "fact") else [statement.text]
    gone = {place for rule in news for place in _replaced(replace(statement, text=rule), vector, olds, model)}
    return {
        index: [rule for place, (own, rule) in enumerate(parts) if own == index and place not in gone]
        for index in sorted({parts[place][0] for place in gone})
    }


def referent(text: str, recent: Sequence[str]) -> int | None:
    """For a change that names no subject: the index of the first of the recent messages whose figure it may mean."""
    new = subject(text)
    return next((index for index, other in enumerate(recent) if _amends(new, subject(other))), None)


def _replaced(statement: Statement, vector: Floats, held: Sequence[tuple[str, Floats]], model: str) -> list[int]:
    new = subject(statement.text)
    olds = [subject(text) for text, _ in held]
    plain = folded(statement.text[:LONGEST])
    if statement.kind == "revocation":
        return _revoked(new, olds, waives=cues.waives(plain), permits=cues.permits(plain))
    changes = statement.kind == "revision" or bool(cues.CHANGES.search(plain))
    # "Also use Go" and "I like Go" leave "use Python" standing.
    adds = bool(_ADDS.search(plain) or (statement.kind == "fact" and new.chosen and not changes))
    found = [
        index
        for index, old in enumerate(olds)
        if held[index][0] == statement.text or _same_subject(new, old, adds=adds) or _contradicts(new, old)
    ]
    if found or adds or not changes:
        return found
    swaps = bool(_SWAPS.search(plain))
    amended = [
        index
        for index, old in enumerate(olds)
        if _amends(new, old) or (swaps and new.words & old.words and _rivals(new, old, swaps=True))
    ]
    if amended or model != shipped().model:
        return amended[-1:]
    rivals = {index: float(vector @ held[index][1]) for index, old in enumerate(olds) if _rivals(new, old, swaps=swaps)}
    return [index for index in sorted(rivals, key=rivals.__getitem__)[-1:] if rivals[index] > _RELATED]


def _shared(words: frozenset[int], others: frozenset[int]) -> float:
    return len(words & others) / len(words) if words else 0.0


def _comparable(new: Subject, old: Subject) -> bool:
    """A floor leaves a ceiling standing, and a taste an allergy."""
    return new.grounds == old.grounds and not (new.bounds and old.bounds and new.bounds != old.bounds)


def _same_subject(new: Subject, old: Subject, *, adds: bool) -> bool:
    """Both set the same things for the same purpose, or both say something of the same things."""
    if (
        old.words not in (new.words, new.focus)
        or not _comparable(new, old)
        or (new.codes and not old.codes <= new.codes)
    ):
        return False
    if old.settings:
        return old.settings <= new.settings and (not adds or bool(old.chosen and old.chosen <= new.chosen))
    if old.refused:
        return old.refused <= new.refused | new.chosen
    # Days, ports and hosts that are ruled out add up, whereas a later hour or limit replaces the earlier.
    is_listed = hash("date") in old.units or (old.units and not old.bounds and not old.units & _TIMES)
    if old.denied and is_listed and not old.named:
        return False
    return bool(old.words or old.named) and old.named == new.named and old.units == new.units


def _contradicts(new: Subject, old: Subject) -> bool:
    """One rules out just what the other asks for."""
    if (old.chosen and old.chosen <= new.refused) or (old.refused and old.refused <= new.chosen):
        return new.focus <= old.words and (old.words <= new.words or (not new.words and len(old.words) == 1))
    if old.named or old.units or not _comparable(new, old):
        return False
    wanted = old.words - old.denied
    return bool((wanted and wanted == new.denied) or (old.denied and old.denied == new.words - new.denied))


def _amends(new: Subject, old: Subject) -> bool:
    """A change of mind need not repeat all of what the setting was for."""
    if not old.settings <= new.settings and (new.settings or new.named or len(old.settings) > 1):
        return False
    if not _comparable(new, old) or not (new.focus <= old.words or _shared(new.focus, old.words) > 0.5):
        return False
    # With nothing else to go by, "make it 3" is not about a budget of 50,000.
    if new.units == _BARE_NUMBER and not (new.focus or new.named):
        return bool(old.units - _TIMES) and abs(new.digits - old.digits) <= 1
    if new.settings:
        return bool(old.settings) or (old.units == _BARE_NUMBER and bool(new.units) and bool(new.focus))
    if new.named:
        return bool(new.units and old.units) and (new.named <= old.named or bool(new.focus))
    return bool(new.units & old.units) or (new.units == _BARE_NUMBER and bool(old.units - _TIMES))


def _rivals(new: Subject, old: Subject, *, swaps: bool) -> bool:
    """Two wishes for one kind of thing, or one word swapped for another. Dislikes only add up."""
    if old.named or new.named or old.denied or new.denied or old.grounds or new.grounds or old.units != new.units:
        return False
    return bool(new.head and new.head == old.head) or (
        swaps and len(new.words - old.words) == len(old.words - new.words) == 1
    )


def _revoked(new: Subject, olds: Sequence[Subject], *, waives: bool, permits: bool) -> list[int]:
    """Those that the revocation names exactly, or else the latest of those that it fits best."""
    options = new.chosen | new.refused
    fits: dict[int, float] = {}
    for index, old in enumerate(olds):
        if waives and (options & old.refused or (new.words and new.words <= old.denied)):
            continue
        if permits and options & old.chosen and not options & old.refused:
            continue
        if options & (old.chosen | old.refused) or (new.named and new.named <= old.named and not options):
            if not new.focus or new.focus & old.words:
                fits[index] = 2 if new.focus == old.words else 1
        elif not new.named and (share := _shared(new.words, old.words)) > 0.5:
            fits[index] = 2 if new.words == old.words else share
    best = [index for index, fit in fits.items() if fit == max(fits.values())]
    return best if 2 in fits.values() else best[-1:]
