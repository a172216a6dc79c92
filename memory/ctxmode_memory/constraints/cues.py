"""Wording that marks a sentence as worth judging, as a change of mind, or as limited in reach.

Every pattern is matched against `speech.folded` text.
"""

import re
from datetime import timedelta
from typing import Literal

# A sentence with none of these takes no stance and states no fact, and is not worth classifying.
_STANCE_WORDS = frozenset(
    """
    not no never cannot cant dont wont nothing none without zero only always exclusively solely strict strictly every
    everything must should shall need needs require requires required mandatory essential crucial important matters
    want insist expect demand prefer prefers preference preferences preferably preferred ideally rather favor favour
    favorite favourite prioritize prioritise priority value choose opt lean gravitate partial drawn committed like
    love enjoy adore fan interested passionate enthusiast best better thrive follow adhere practice practise observe
    dislike dislikes hate detest loathe despise abhor aversion averse distaste disdain avoid avoiding refuse unwilling
    unable oppose opposed objection against uninterested disinterested reject boycott shun steer stay struggle find
    tired sick bore bores bored annoy annoys bother bothers trouble difficulty afraid scared terrified fear phobia
    anxiety anxious uncomfortable wary skeptical sceptical claustrophobic headache headaches migraines nauseous
    seasick allergic allergy allergies intolerant intolerance sensitive sensitivity diabetic diabetes celiac coeliac
    asthma injury condition pregnant wheelchair blind deaf dyslexic vegan vegetarian pescatarian kosher halal keto
    diet sober use using stick keep skip stop exclude omit leave limit limited cap capped max maximum minimum least
    most under below within budget afford deadline due answer answers reply replies respond responses write speak
    explain format indent be sure assume address switch switching go banned forbidden quit gave name named called call
    live living based moved relocated from grew born work working job study studying major retired married single
    engaged divorced old turned birthday zone email hobby hobbies native drive play own wife husband partner son
    daughter kids children dog dogs cat cats forget ignore disregard drop scrap scratch remove lift lifted cancel
    ditch waive withdraw anymore again gone actually instead now make change changed raise raised lower bump increase
    reduce cut push pushed move moving extend longer switched set can give decided extended
    fine ok okay allowed acceptable job meant please
    """.split()  # noqa: SIM905
)
_STANCE_PHRASES = re.compile(
    r"n't\b|\bi(?:'m| am) (?:an? |\d|\w+[.!]?$|\w+-)|\bi have (?:an?|two|three|\w+ (?:skin|hair)) |\b(?:has"
    r"|have) to\b|\btake back"
    r"|deal.?breaker|\blet's say"
    r"|(?<![特告区识])别(?!人)|没[有空法兴时]|愿意|少[说用放吃]|在读"
    r"|[不勿禁只仅必须得要需用忌怕戒叫住搬改换岁]|喜欢|讨厌|偏[好爱]|倾向|优先|最[好多少爱高低晚迟]|反感"
    r"|避[免开]|拒绝|过敏|宁[愿可]|涨到|说错|又能"
    r"|预算|以[内下上后]|至少|控制|截止|上限|一律|统一|每[次个]|尽量|回[答复]|语气|格式|希望|习惯|[吃纯]素"
    r"|素食|清真|恐|晕|病|怀孕|先"
    r"|我.{0,3}[是有在养]|名字|老家|职业|生日|爱好|退休|结婚|定居|转行|跳槽|取消|忘|作废|撤|[去删]掉|忽略"
    r"|无所谓|解除|可以|还是|[提降加]到|推迟|提前|放宽|现在|就[好行]|写成"
)
_WORD = re.compile("[a-z]+")

_REVOKES = re.compile(
    r"\b(?:forget|ignore|disregard|drop|scrap|scratch|remove|lift(?:ed)?|cancel|ditch|waive|withdraw|never ?mind"
    r"|no longer|any ?more|any longer|no need|no more|take back|off the table|get rid of|again"
    r"|(?:is|are|'s) (?:\w+ )?(?:fine|ok|okay|allowed|acceptable)(?: \w+){0,2} (?:now|after all)"
    r"|(?:can|may) \w+ .{0,40}now|(?:limit|cap|rule|restriction|requirement|deadline|allergy)\b.{0,40}gone"
    r"|(?:doesn't|don't|does not|do not) (?:matter|apply|worry|bother|have to|need to))\b"
    r"|不用|不必|无需|取消|忘[了掉记]|作废|撤[销回]|去掉|删[掉除]|忽略|别管|不管|不限|无所谓|算了|当我没说"
    r"|解除|不再|不算|放开|也(?:可以|行|没关系|没问题)\W*$"
    r"|[不没][^，。]{0,12}了|(?:可以|(?<![可功性只])能)[^，。]{0,8}了"
)
_LIFT = r"(?:forget|ignor|disregard|drop|scrap|scratch|remov|lift|cancel|ditch|waiv|withdraw)"
_CHINESE_LIFT = r"(?:取消|忘|作废|撤|去掉|删|忽略|解除|放开)"
# The lifting is denied, made to depend on something, or only told of.
_NOT_MEANT = re.compile(
    rf"(?:n'?t|\bnot|\bnever|\bcannot|\b(?:i|we) (?:always|often|sometimes|usually|keep|tend)) "
    rf"(?:(?:ever|you|to|be|been|dare|just|want) )*{_LIFT}|\b(?:if|unless|once|in case) (?!you (?:like|want|need))"
    rf"|(?:别|不[要能许准得会想]|不可以?|没有?|总是?|老是?|经常|容易)再?(?:把[^，。]{{1,12}})?{_CHINESE_LIFT}"
    r"|如果|要是|万一|除非|的话[，,](?!当我)"
)
_NAMES_A_RULE = (
    r"\b(?:rules?|limits?|caps?|requirements?|restrictions?|constraints?|preferences?|what i said)\b"
    r"|要求|条件|限制|规定|规则|约束|那条|上限"
)
_HEEDS = r"\b(?:avoid|worry|consider|care|mind|bother|skip|stay|leave out|exclude)|管|考虑|避|忌|担心|在意|介意|顾"
_RELEASES = re.compile(
    rf"{_NAMES_A_RULE}|{_HEEDS}|\b(?:{_LIFT}|need|matter|apply|ha(?:ve|s)\b|require|hate|dislike|follow|keep|insist)"
    rf"|{_CHINESE_LIFT}|吃素|素食|过敏|讨厌|怕|要紧"
)
_CEASES = re.compile(
    r"\b(?:can'?t|cannot|mustn't|shouldn't|won't|don'?t|(?:do|must|should|will|can) not|never|(?:i|we|can) no longer)"
    r" (?!be\b)\w|(?:别|不[要能许准得想再]|不可以)[^了，。]|不[吃喝坐穿买碰抽]|不喜欢"
)
_PERMITS = re.compile(r"\b(?:fine|ok|okay|allowed|acceptable|can|may)\b(?!'t)|可以|也行|能")
_NEEDLESS = re.compile(r"\b(?:need|ha(?:ve|s) to)\b|不用|不必|无需|不需要")
CHANGES = re.compile(
    r"\b(?:actually|instead|now(?<!for now)|nowadays|these days|any ?more|no longer|after all"
    r"|second thoughts?|correction"
    r"|switch\w*|chang\w+|mov(?:e|ed|ing)|rais\w+|lower\w*|bump\w*|increas\w+|decreas\w+|reduc\w+|cut|push\w*"
    r"|extend\w*|updat\w+|make (?:it|that)|scratch that|i meant?|(?:up|down) to|let's (?:say|do|go)|go with|new)\b"
    r"|改|换|还是|现在|其实|算了|不再|搬|推迟|提前|延[期长]|更正|说错"
    r"|[提加降减涨调砍缩][高低整少]?[到至成为]|增加|放宽|压到"
)

_SESSION = re.compile(
    r"\b(?:(?:in|for|during|throughout|of) this (?:chat|conversation|session|thread|task)|for now|this time"
    r"|for the moment)\b"
    r"|这次|本次|这回|这一?轮|本轮|暂时|(?:这个|这段|当前)(?:对话|会话|聊天)"
)
_PERIODS = {
    r"(?<!from )(?<!starting )(?<!as of )\b(?:today|tonight)\b|(?<!从)今[天晚日](?!起|开始)": 1,
    r"\buntil tomorrow\b|这两天": 2,
    r"\bthis week(?:end)?\b|[这本]个?(?:周|星期|礼拜)|这几天": 7,
    r"\bthis month\b|[这本]个?月": 31,
}
_COUNTED = re.compile(
    r"\bfor the next (?:(\d{1,3}|two|three|four|five|six|ten|few) )?(day|week|month)"
    r"|(?:接下来|未来|今后)的?(\d{1,3}|[一两三四五六十几])个?(天|周|星期|月)"
)
_COUNTS = {
    **dict(zip(["two", "three", "four", "five", "six", "ten", "few"], [2, 3, 4, 5, 6, 10, 5], strict=True)),
    **dict(zip("一两三四五六十几", [1, 2, 3, 4, 5, 6, 10, 5], strict=True)),
}
_DAYS = {"day": 1, "天": 1, "week": 7, "周": 7, "星期": 7, "month": 31, "月": 31}
_CLAUSE_END = re.compile(r"[,;，；]|\b(?:so|that|because)\b")
# "I found out today that…" and "…, so book a table for tonight" say when something happens, not how long a rule holds.
_INCIDENTAL = re.compile(
    r"\b(?:found out|learn(?:ed|t)|reali[sz]ed|discovered|diagnosed|told|said|decided|started|stopped|quit|gave up"
    r"|moved|became|turned|got)\b|^\W*(?:(?:and|please|just) )*(?:find|book|plan|order|help me)\b"
    r"|说了|发现|查出|确诊|知道|得知|决定|搬|戒了|[帮给]我(?:推荐|找|订|点|安排|规划)"
)
# An order for the next answer alone, or a report of being stuck.
_ONE_OFF = re.compile(
    r"\b(?:this (?:one|once)|for this (?:answer|reply|message|question)|(?:say|write|explain) (?:it|that|this) again)\b"
    r"|^(?:please )?(?:(?:write|make|give|show) (?:me )?an? |(?:use|put|add) [^,]* here\b)"
    r"|\bi (?:still )?(?:can'?t|cannot) (?:seem to |get \S+(?: \S+)? to |figure|reproduce"
    r"|log ?in|connect|open|find (?:my|the))"
    r"|^(?!我|记|注意)[^，,]*一[下遍]吧?\W*$"
)
_LASTING = re.compile(
    r"\b(?:always|never|every|each|whenever|from now|going forward|in future)\b|以后|今后|每[次个]|一律|都"
)
_LIFELONG = re.compile(r"allerg|intoleran|diabet|co?eliac|asthma|过敏|不耐|糖尿病|哮喘")


def takes_stance(plain: str) -> bool:
    return not _STANCE_WORDS.isdisjoint(_WORD.findall(plain)) or bool(_STANCE_PHRASES.search(plain))


def is_one_off(plain: str) -> bool:
    return bool(_ONE_OFF.search(plain)) and not _LASTING.search(plain)


def is_lifelong(plain: str) -> bool:
    """Whether it is about an allergy or a lasting illness."""
    return bool(_LIFELONG.search(plain))


def forbids(plain: str) -> bool:
    """Whether it rules something out, as "I can't eat nuts anymore" does with the words of a revocation."""
    return bool(_CEASES.search(plain)) and not _RELEASES.search(plain)


def revokes(plain: str) -> bool:
    return bool(_REVOKES.search(plain)) and not _NOT_MEANT.search(plain) and not forbids(plain)


def waives(plain: str) -> bool:
    """Whether it is like "no need for nuts", which lifts a demand for nuts and never a ban on them."""
    return bool(_NEEDLESS.search(plain)) and not re.search(f"{_NAMES_A_RULE}|{_HEEDS}", plain)


def permits(plain: str) -> bool:
    """Whether it is like "Go is fine now", which lifts a ban on Go and never a demand for it."""
    return bool(_PERMITS.search(plain)) and not _RELEASES.search(plain) and not _NEEDLESS.search(plain)


def _on_reach(plain: str) -> str:
    """The clauses that may say where and how long the sentence holds."""
    if is_lifelong(plain):
        return ""
    return ",".join(clause for clause in _CLAUSE_END.split(plain) if not _INCIDENTAL.search(clause))


def scope(plain: str) -> Literal["user", "session"]:
    return "session" if _SESSION.search(_on_reach(plain)) else "user"


def lasts(plain: str) -> timedelta | None:
    """How long the sentence says that it holds. Calendar periods count in full, so that none ends early."""
    if not is_lifelong(plain) and (counted := _COUNTED.search(plain)):
        count, unit = counted[1] or counted[3] or "1", counted[2] or counted[4]
        return timedelta(days=(_COUNTS.get(count) or int(count)) * _DAYS[unit])
    said = _on_reach(plain)
    return next((timedelta(days=days) for period, days in _PERIODS.items() if re.search(period, said)), None)
