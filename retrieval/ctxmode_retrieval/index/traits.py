"""What can be told of a message from its wording alone."""

import re

_READ_CHARACTERS = 600
_DETAILED = re.compile(r'\d|[a-z] [A-Z][a-z]|["“《「]')
_DATED = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|recently|ago|lately|just|(?:last|next|this|past) "
    r"(?:night|week|weekend|month|year|morning|summer|winter|spring|fall|autumn|\w+day|mon|tues?|wed|thurs?|fri|sat|sun))\b"
    r"|[昨今明前后][天晚年]|[上下这本]个?(?:周|月|星期|礼拜)|去年|最近|刚[刚才]?|[天周月年]前"
)
_CORRECTING = re.compile(
    r"\b(?:actually|correction|instead|no longer|any ?more|now|new|sorry|i meant?|scratch that|turns? out|wrong"
    r"|mistake|cancell?ed"
    r"|(?:chang|mov|switch|updat|reschedul|postpon|replac|renam|rais|lower|increas|reduc|upgrad|push)(?:e|ed)?)\b"
    r"|其实|更正|纠正|[说记写弄搞]错|不对|不再|现在|改|换|搬|调[整到]"
    r"|推迟|提前|取消|更新|变[成为更]|[提涨降]到|新的"
)
_RETRACTING = re.compile(
    r"\b(?:actually,|correction|i meant|scratch that|my (?:mistake|bad)|make (?:that|it)|that['’]s wrong"
    r"|no,? wait|wait,? no|oops|typo)|不对|更正|纠正|[说记写弄搞打]错|改[成为到]"
)

ASKS, DETAILED, DATED, CORRECTS, RETRACTS = range(5)


def traits(text: str) -> tuple[bool, ...]:
    """Whether it asks, gives a detail, tells when, may correct something, and retracts what was just said."""
    start = text[:_READ_CHARACTERS]
    asks, lower = "?" in text[-80:] or "？" in text[-40:], start.lower()
    cues = (pattern.search(lower) is not None for pattern in (_DATED, _CORRECTING, _RETRACTING))
    return asks, _DETAILED.search(start) is not None, *cues
