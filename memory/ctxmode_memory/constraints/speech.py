"""Which parts of a message are the user's own assertions, as opposed to questions, code and quotations."""

import re
from collections.abc import Iterator

from ctxmode_memory.text import sentences

# People put their own words before or after what they paste, so the middle of a huge message is not read.
_EDGE = 3000
_LONGEST_SENTENCE = 500

_FENCE = re.compile(r"```|~~~|\"\"\"")
_NOT_PROSE = re.compile(
    r"^(?: {4}|\t|\s*+(?:>|#|//|/\*|--\s|\$ |[<{}]|\[\d|(?:def|class|import|return|const|SELECT)\s))"
    r"|[{}]\s*+$|\)\s*+;|\w = \S|==|=>|\s(?:#|//)\s"
)
_HANDOVER = re.compile(
    r"\b(?:translate|proofread|rewrite|rephrase|paraphrase|summari[sz]e|correct|edit|polish|review|reply to|classify"
    r"|wrote|writes|said|says|reads|sent me|e-?mail|transcript|excerpt|passage|lyrics|article|essay|letter|text)\b"
    r"[^:\n.!?]{0,60}:(?!\d|//)"
    r"|(?:翻译|润色|改写|校对|总结|概括|邮件|原文|文章|这段|这句|歌词|写道|写着|[^\n我来]说|留言"
    r"|评论)[^：:\n。！？]{0,20}[：:](?!\d|//)",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r'"[^"]{0,1500}"|“[^“”]{0,1500}”|「[^「」]{0,1500}」|(?<!\w)[\'‘][^\n‘]{0,300}?[\'’](?!\w)')
_QUOTED_SPEECH = re.compile(r"\b(?:I|[Mm]y|[Yy]ou|[Dd]on.t|[Nn]ever|[Aa]lways)\b|[我你。！]|不要|[.!]\s")
_REPORTED = re.compile(
    r"\b(?:he|she|they|someone|people|(?:my|the|our|his|her|a) (?!doctor|dentist|vet|physio)\w+) "
    r"(?:\w+ )?(?:said|says|wrote|writes|told (?:me|us)|claims?|asked)\b|^according to\b"
    r"|^(?:(?:what )?if i (?:were|was|had)|suppose|imagine|pretend|let's say)\b"
    r"|(?:他们?|她们?|有人|朋友|同事|同学|室友|老板|领导|老师|客户"
    r"|网上|书上|别人|妈妈?|爸爸?)(?:[跟对和]我|总是?|常|都|曾经?)?(?:说"
    r"|告诉我)|^(?:据说|听说|假如|假设)"
)
_ASKS = (
    r"(?:(?:so|and|but) )?(?:(?:what|which|where|when|who|why|how)(?:'s| (?:\w+ ){0,2}?"
    r"(?:is|are|was|do|does|did|can|could|should|would|will|to|about))\b"
    r"|(?:can|could|would|will|should|shall|must|may|might|do|did|are|have) (?:you|i|we)\b"
    r"|(?:is|are|does) (?:it|there|this|that)\b)"
)
_QUESTION = re.compile(
    rf"[?？][!！\"”)）\s]*+$|^(?!不要|别).*[吗么呢][。！]?$|^(?:哪[些个里种]|为什么|怎[么样]|如何|是不是)"
    rf"|^(?!when i|what i){_ASKS}|^(?:what|where|which|why|how|who|is"
    r"|are|does|am)\b(?! (?:i|matters)\b)"
)
_QUESTION_CLAUSE = re.compile(
    rf"(?:[,;]| [-–—]) ?(?:{_ASKS}|any\b)|[，,][^，,]*?(?:[吗么呢哪几]|多少|能不能|能否|有没有|可不可以|请问)",
    re.IGNORECASE,
)


def folded(text: str) -> str:
    """The form that patterns are matched against."""
    return text.lower().replace("’", "'")


def assertions(message: str) -> Iterator[str]:
    """The sentences that the user asserts, verbatim. Of a question, only the clauses that lead up to it count."""
    for passage in _own_passages(message):
        for sentence in sentences(passage):
            if len(sentence) > _LONGEST_SENTENCE or "\0" in sentence:
                continue
            plain = folded(sentence)
            if _REPORTED.search(plain):
                continue
            if not _QUESTION.search(plain):
                yield sentence
            elif clause := _QUESTION_CLAUSE.search(sentence):
                lead = sentence[: clause.start()].strip()
                if lead and not _QUESTION.search(folded(lead)):
                    yield lead


def _own_passages(message: str) -> Iterator[str]:
    prose = "\n".join(_FENCE.split(message)[::2])
    if handover := _HANDOVER.search(prose, 0, _EDGE):
        prose = prose[: handover.start()] + "\0"
    if len(prose) > 2 * _EDGE:
        prose = prose[:_EDGE] + "\0\n\0" + prose[-_EDGE:]
    # NUL marks a sentence as cut or as quoting someone. A quoted name or title is left as it is.
    prose = _QUOTATION.sub(_unless_speech, prose)
    return (line for line in prose.split("\n") if not _NOT_PROSE.search(line))


def _unless_speech(quotation: re.Match[str]) -> str:
    text = quotation.group()
    whole_line = quotation.string[quotation.start() - 1 : quotation.start()] in ("", "\n")
    if not whole_line and not (len(text) > (14 if text.isascii() else 6) and _QUOTED_SPEECH.search(text)):
        return text
    return "\0\n" if text[-2] in ".!?。！？" else "\0"
