"""The priority of a message whose caller gave none."""

import re

from ctxmode_memory.records import Priority

_PLEASANTRY = re.compile(
    r"(?:\b(?:hi|hello|hey|there|good (?:morning|afternoon|evening|night)|thanks|thank you|thx|cheers|many|a lot"
    r"|so much|very much|again|ok|okay|got it|great|cool|nice|perfect|bye|goodbye|see you|later|you['’]re welcome"
    r"|(?:sounds|looks) (?:good|great|fine)|makes sense|no problem|my pleasure|how are you|lol|haha)\b"
    r"|你好|您好|嗨|哈喽|早上好|早安|下午好|晚上好|晚安|非常|谢谢|多谢|感谢|不客气|不用谢|辛苦|好的|收到|明白|再见|拜拜"
    r"|[嗯哈你您啦了啊呀哦]|\W)++",
    re.IGNORECASE,
)


def is_pleasantry(text: str) -> bool:
    """Whether the text is only a greeting, thanks or an acknowledgement."""
    return len(text) < 60 and _PLEASANTRY.fullmatch(text) is not None


def infer_priority(text: str, *, requires: bool) -> Priority:
    return "critical" if requires else "low" if is_pleasantry(text) else "normal"
