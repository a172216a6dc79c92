"""The wording of a sentence as n-grams. A change here needs the classifier trained again."""

import re
from itertools import pairwise

_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|\d+|[\u4e00-\u9fff!$%]")
# Words of one family share features, so that a wording no example used still counts.
_FAMILIES = {
    "DISLIKE": "dislike dislikes hate detest loathe despise abhor aversion averse distaste disdain avoid avoiding "
    "refuse unwilling opposed uninterested reject boycott shun intolerant allergic allergy allergies intolerance "
    "phobia afraid terrified uncomfortable sensitive sensitivity 厌 忌 拒 怕 敏 避 烦",
    "PREFER": "prefer prefers preference preferences preferably favor favour prioritize prioritise rather insist "
    "partial opt gravitate 偏 倾 宁 优",
    "ONLY": "only exclusively strictly solely strict always 只 仅",
    "NOT": "not don't dont can't cant cannot won't never no doesn't unable without nothing 不 别 没 勿 禁",
    "MUST": "must require requires required need needs should mandatory 必 须 得",
    "LIKE": "like love enjoy adore fan interested keen fond passionate appreciate 喜 爱",
    "LIMIT": "budget limit maximum max minimum under below within exceed cap deadline least",
    "BAD": "boring annoying tedious unappealing unpleasant overwhelming distracting stressful frustrating unbearable "
    "repetitive dull disgusting ineffective unhelpful irritating overrated draining nauseous anxious pointless",
    "GREAT": "great awesome amazing cool wonderful fantastic nice lovely beautiful glad happy excited stoked proud "
    "inspiring grateful thankful thrilled gorgeous cute incredible",
    "WILL": "i'll we'll gonna planning thinking considering looking hoping trying wondering",
    "THAT": "it that this those these them it's that's you your",
    "PAST": "was were had went did didn't got took saw made felt yesterday last ago recently",
    "VERY": "really strongly absolutely very extremely strong severe severely deeply highly totally completely",
}
_FAMILY = {word: family for family, words in _FAMILIES.items() for word in words.split()}
_KEPT = {"i", "i'm", "i'd", "my", "me", "我"}


def features(plain: str) -> set[str]:
    """The n-grams of a sentence in `speech.folded` form."""
    words = ["0" if word.isdigit() else word for word in _TOKEN.findall(plain)]
    marked = ["^", *words, "."]
    outline = ["^", *(_FAMILY.get(word, word) for word in words if word in _FAMILY or word in _KEPT), "."]
    general = [family for word in marked if (family := _FAMILY.get(word, word)) != "VERY"]
    return {
        *words,
        *outline,
        *map(" ".join, pairwise(marked)),
        *map(" ".join, pairwise(general)),
        *map("~".join, pairwise(outline)),
        "~".join(outline[:3]),
        " ".join(general[:3]),
        " ".join(general[:4]),
    }
