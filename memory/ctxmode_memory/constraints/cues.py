"""Wording that marks a sentence as worth judging, as a change of mind, or as limited in reach.

Every pattern is matched against `speech.folded` text.
"""

import re
from datetime import timedelta
from typing import Literal

REVOKES = re.compile(
    r"\b(?:forget|ignore|disregard|drop|scrap|scratch|remove|lift(?:ed)?|cancel|ditch|waive|withdraw|never ?mind"
    r"|no longer|any ?more|any longer|no need|no more|take back|gone|off the table|get rid of|again"
    r"|(?:doesn't|don't|does not|do not) (?:matter|apply|worry|bother|have to|need to))\b"
    r"|不用|不必|无需|取消|忘[了掉记]|作废|撤[销回]|去掉|删[掉除]|忽略|别管|不管|不限|无所谓|算了|当我没说|解除|不再|不算|放开"
    r"|[不没][^，。]{0,12}了|可以[^，。]{0,8}了"
)
CHANGES = re.compile(
    r"\b(?:actually|instead|now(?<!for now)|nowadays|these days|any ?more|no longer|after all|second thoughts?|correction"
    r"|switch\w*|chang\w+|mov(?:e|ed|ing)|rais\w+|lower\w*|bump\w*|increas\w+|decreas\w+|reduc\w+|cut|push\w*"
    r"|extend\w*|updat\w+|make (?:it|that)|scratch that|i meant?|(?:up|down) to|let's (?:say|do|go)|go with|new)\b"
    r"|改|换|还是|现在|其实|算了|不再|搬|推迟|提前|延[期长]|更正|说错|[提加降减涨调砍缩][高低整少]?[到至成为]|增加|放宽|压到"
)

_SESSION = re.compile(
    r"\b(?:(?:in|for|during|throughout|of) this (?:chat|conversation|session|thread|task)|for now|this time|for the moment)\b"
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


def scope(plain: str) -> Literal["user", "session"]:
    return "session" if _SESSION.search(plain) else "user"


def lasts(plain: str) -> timedelta | None:
    """How long the sentence says that it holds. Calendar periods count in full, so that none ends early."""
    if counted := _COUNTED.search(plain):
        count, unit = counted[1] or counted[3] or "1", counted[2] or counted[4]
        return timedelta(days=(_COUNTS.get(count) or int(count)) * _DAYS[unit])
    return next((timedelta(days=days) for period, days in _PERIODS.items() if re.search(period, plain)), None)
