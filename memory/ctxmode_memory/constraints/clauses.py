"""Tells the independent rules of one sentence apart, so that a change of mind about one leaves the others."""

import re
from itertools import combinations, pairwise

from ctxmode_memory.constraints import signs
from ctxmode_memory.constraints.classifier import shipped
from ctxmode_memory.constraints.features import features
from ctxmode_memory.constraints.speech import folded
from ctxmode_memory.constraints.statement import CONFIDENT
from ctxmode_memory.constraints.subjects import LONGEST, Subject, subject

_OPENS = r"(?=(?:i|we|my|our|the|it|no|don['’]?t|do|never|always|only|use|keep|avoid|answer|reply|write|please)\b)"
_JOINT = re.compile(
    rf"((?:,? (?:and|but)|[,;])(?: also)? {_OPENS}|[，；,](?:而且|并且|另外|还有|同时)?(?=[\u4e00-\u9fff]))", re.I
)
_DEPENDS = re.compile(
    r"^(?:for|when\w*|while|in|at|on|if|unless|since|because|as|although)\b|\b(?:them|those|these|otherwise|instead)\b"
    r"|^(?:如果|要是|对于|关于|因为|所以|否则|不然|除非|但)|(?:的话|方面|时|时候)$"
)


def _stands_alone(clause: str) -> bool:
    plain, about = folded(clause), subject(clause)
    if _DEPENDS.search(plain) or not (about.words or about.named):
        return False
    shown = signs.shows("constraint", plain) or signs.shows("fact", plain)
    return shown and bool(about.named or 1 - shipped().by_wording(features(plain))[0] >= CONFIDENT)


def _are_halves(one: Subject, other: Subject) -> bool:
    """As in "no recursion, use a loop": one says what not to do, and the other what to do instead."""
    return not (one.named or other.named) and bool(one.denied) != bool(other.denied)


def rules(text: str) -> list[str]:
    """The sentence's clauses if each is a rule or fact on a subject of its own, or else the whole sentence."""
    pieces = _JOINT.split(text) if len(text) <= LONGEST else [text]
    clauses, joints = pieces[::2], pieces[1::2]
    if len(clauses) == 1 or not all(map(_stands_alone, clauses)):
        return [text]
    subjects = [subject(clause) for clause in clauses]
    if any(one.named & other.named or one.words & other.words for one, other in combinations(subjects, 2)):
        return [text]
    pairs = zip(joints, pairwise(subjects), strict=True)
    return [text] if any("and" not in joint and _are_halves(*pair) for joint, pair in pairs) else clauses
