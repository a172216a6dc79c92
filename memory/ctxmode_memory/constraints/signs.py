"""What a sentence must show before the classifier's verdict on it is believed.

A linear classifier has a verdict on everything, and on text unlike its examples it follows stray words: the "under" of
"the key is under the mat". These patterns are generous, since they only veto. They read `speech.folded` text.
"""

import re

_CLAUSE_START = r"(?:^|[,;:(–—]|\s-|\b(?:and|but|so|then|just|actually|also|now|ok|okay)\b)\W{0,4}"
_PAST = r"(?:\w{2,}[^e\W]ed|was|were|had|did|didn't|left|put|got|paid|took|went|kept|sold|bought|lent|sent|ran|saw|met)"
_SPEAKER = (
    rf"\bi\b(?! (?:just |only |already )?{_PAST}\b)|\b(?:im|me|myself|for us)\b"
    r"|\bwe(?:'re| are|'d| do| will| all)? (?:\w+ly )?(?:only|never|always|not|don't|can't|cannot|won't|use|need|keep"
    r"|follow|eat|buy|can|like|love|stick)\b"
    r"|\b(?:i|we)(?:'ve| have|'re| are)? (?:\w+ ){0,2}(?:switch\w+|quit|gave up|stopped|moving|moved to"
    r"|(?:decided|agreed) (?:to (?:use|go with|build|write|run|host|stick)|against))\b"
)
_ATTITUDE = (
    r"\b(?:prefer\w*|rather|ideally|favou?r\w*|priorit\w+|wants?|wish|insist\w*|dislikes?|hates?|detest|loathe|despise"
    r"|avers\w+|avoid\w*|refuses?|(?:un)?interested|not a fan|my thing|deal.?breaker|no-go|allerg\w+|intoleran\w+"
    r"|vegan|vegetarian|pescatarian|kosher|halal|diet\w*|diabet\w+|c(?:o)?eliac|asthma|wheelchair|\w*phobi\w+"
    r"|(?:can't|cannot|doesn't|don't|won't) (?:eat|drink|have|stand|like|use|tolerate))\b"
)
_OBLIGATION = (
    r"\b(?:must\w*|should\w*|shall|ought|ha(?:s|ve) (?:got )?to|needs? to|require\w*|mandatory|essential|crucial"
    r"|important|matters|forbidden|banned|prohibited|allowed|(?:un)?acceptable|off.limits|not an option|please|let's"
    r"|from now on|going forward|instead|(?:can|can't|cannot|may)(?: not| only| now)? (?:be|go|run|last|cost|take"
    r"|exceed|weigh|spend)|(?:it|code|answers?|repl(?:y|ies)|function) needs?)\b"
)
_LIMIT = (
    r"\b(?:budget|deadline|due|limits?|cap(?:ped)?|ceiling|max|maximum|minimum|at (?:most|least)|tops|afford|timeout"
    r"|(?:no|not) (?:more|less|later|longer) than|or (?:less|fewer|more))\b|\bonly\W*(?:$|,)|\bis (?:fine|ok|okay)\b"
)
_COMMAND = _CLAUSE_START + (
    r"(?:always|never|only|no|not|nothing|don'?t|do|use|using|keep|stick|stay|stop|skip|omit|exclude|include|leave|be"
    r"|answer|reply|respond|write|speak|talk|explain|format|indent|assume|address|call|give|show|list|cite|put|add|ask"
    r"|make|switch|change|set|go|run|deploy|target|follow|choose|pick|book|send|treat|start|end|raise|lower|bump|push"
    r"|move|increase|reduce|cut|extend|drop|scratch|spend|steer|focus|ensure|remember|without"
    r"|under|below|within|up to)\b"
)
_CHINESE = (
    r"我.{0,10}[不没只怕晕恐病伤]|对我|[给跟和叫]我"
    r"|喜欢|讨厌|偏[好爱]|倾向|优先|反感|排斥|避[免开]|拒绝|过敏|不耐|宁[愿可]|愿意|希望|想要|习惯|看重|在乎|最[烦爱怕]"
    r"|[忌戒]|能不|[吃纯]素|素食|清真|怀孕|兴趣|受不了|不[吃喝碰考接适行]|免了"
    r"|必须|务必|一定|千万|[禁勿请]|不[要许准得能可用]|(?<![特告区识分级类性个差])别(?![人墅])|只(?![有是剩])"
    r"|一律|统一|尽量|最好|[以今]后|(?<![主重将快就摘纪])要(?![\d一两二三四五六七八九十半]+个?[天周月年小分星])"
    r"|(?<![觉记获取值显懂晓])得(?![很挺真多太])|应[该当]|就[好行]|即可|少[说用放吃]|每[次条个].{0,8}[都附加]"
    r"|预算|经费|[上下期]限|封顶|截止|最[多少晚迟高低]|至少|起码|以[内下上]|之内|不(?:超|[高低少多大小晚]于)|控制|放宽"
    r"|可以.{0,2}到"
    r"|(?<![备费作信通应有没专家民常实耐公采租雇占])用(?![户品途量了时过掉完的电水])|[改换](?![了过])|还是.*吧"
    r"|回[答复]|语气|格式|写成|保留|先.{1,10}再|(?:一[点些]|点儿?)\W*$"
)
_WISH = re.compile("|".join([_SPEAKER, _ATTITUDE, _OBLIGATION, _LIMIT, _COMMAND, _CHINESE]))
_CORRECTION = re.compile(
    r"\b(?:actually|sorry|meant?|correction|second thoughts?|wait)\b|说错|不对|更正|吧|好了|也行"
    r"|(?:^|[，,])(?:那就?|就|再)?(?:[提加降减涨调砍缩压延][高低整少长]?[到至成为]|推迟|提前|增加)"
)
_SELF = re.compile(
    r"\b(?:i|im|me|we)\b|\b(?:my|our) (?:\w+ ){0,2}(?:name|favou?rite|hobb(?:y|ies)|birthday|age|job|profession|major"
    r"|home\w*|address|e-?mail|phone number|time ?zone|language|pronouns|wife|husband|partner|sons?|daughters?|kids"
    r"|children|dogs?|cats?)\b|我|本人|老家|定居|跳槽|转行|搬[到家去来]|退休|今年.{1,4}岁"
)


def shows(kind: str, plain: str) -> bool:
    """Whether the sentence has the form of its kind: a wish, rule, limit or order, or for a fact, words on oneself."""
    if kind == "fact":
        return bool(_SELF.search(plain))
    if kind == "revision" and _CORRECTION.search(plain):
        return True
    return kind == "revocation" or bool(_WISH.search(plain))
