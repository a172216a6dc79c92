"""The settings that hold one value at a time, and the words that say nothing of a statement's subject.

Patterns are matched against `speech.folded` text, and what they match is taken out of it.
"""


def _options(names: str) -> list[str]:
    """One pattern for each option. `|` joins the spellings of one option, and `_` stands for a space."""
    return [rf"(?<![a-z])(?:{option.replace('_', ' ')})(?![a-z+#])" for option in names.split()]


OPTIONS = {
    "programming language": _options(
        r"python(?:_?[\d.]+)? golang|(?<!to_)go(?!_(?:to|with|for|out|on|over|above|back|by|[a-z]+ing))"
        r"|(?<=ch_to_)go rust "
        r"javascript|js typescript|ts java c\+\+|cpp c# ruby php kotlin (?<!taylor_)swift scala perl haskell elixir "
        r"lua matlab julia dart (?<=in_)c|(?<=use_)c|c_?语言 (?<=in_)r|(?<=use_)r|r_?语言"
    ),
    "database": _options(r"postgres(?:ql)? mysql sqlite mongo(?:db)? mariadb oracle sql_server dynamodb cassandra"),
    "front end": _options("react vue angular svelte"),
    "web framework": _options("django flask fastapi rails spring(?:_boot) laravel"),
    "test framework": _options("pytest unittest jest vitest mocha"),
    "package manager": _options("npm yarn pnpm"),
    "python packaging": _options("pip poetry conda uv"),
    "learning framework": _options("pytorch tensorflow jax"),
    "cloud": _options("aws azure gcp|google_cloud 阿里云 腾讯云 华为云"),
    "system": _options("(?<!with_)(?<!large_)windows linux macos|mac ubuntu debian centos fedora"),
    "phone": _options("iphone|ios|苹果手机 android|安卓"),
    "editor": _options("(?:neo)?vim emacs vs_?code pycharm intellij"),
    "indentation": _options("tabs?|制表符 (?<!ed_)(?<!open_)spaces|空格"),
    "naming": _options("camel.?case|驼峰 snake.?case|下划线 kebab.case"),
    "quotes": _options("single_quotes|单引号 double_quotes|双引号"),
    "format": _options("json yaml xml csv markdown plain_text|纯文本 pdf excel html"),
    "layout": _options("bullet(?:_point|ed_list)?s?|要点|列表 tables|表格 paragraphs|prose|段落"),
    "measures": _options("metric|公制 imperial|英制"),
    "temperature": _options("celsius|摄氏度? fahrenheit|华氏度?"),
    "citations": _options("apa mla chicago_style harvard_style ieee"),
    "spelling": _options("british(?:_english|_spelling)|英式 american(?:_english|_spelling)|美式(?:英语|拼写)"),
    "language": [
        rf"(?:(?<=\bin )|(?<=\bto )|(?<=\buse )|(?<=\bspeak )){english}\b(?! (?:food|cuisine|restaurant))|{chinese}"
        for english, chinese in [
            ("english", "英[文语]"),
            ("(?:chinese|mandarin)", "中文|汉语"),
            ("spanish", "西班牙语"),
            ("french", "法[文语]"),
            ("german", "德[文语]"),
            ("japanese", "日[文语]"),
            ("korean", "韩[文语]"),
            ("italian", "意大利语"),
            ("portuguese", "葡萄牙语"),
            ("russian", "俄[文语]"),
        ]
    ],
    "detail": _options(
        "short(?:er)?|brief|concise|terse|简短|简洁|简单点|短一?点|精简 detailed|in.depth|thorough"
        "|(?<!no_)(?<!any_)longer|详细|详尽"
    ),
    "tone": _options("formal|professional|正式|严肃 casual|informal|playful|随意|轻松|口语化?"),
    "diet": _options(
        r"(?:(?<='m_)|(?<=am_)|(?<=m_a_)|(?<=not_)|(?<=went_)|(?<=go_)|(?<=gone_)|(?<=going_)|(?<=now_)"
        r"|(?<=ly_)|(?<=became_))vegan|vegan(?=_diet|_now|[.!]$)|纯素 "
        r"vegetarian(?!_(?:option|dish|restaurant))|吃素|素食(?:主义)?者? pescatarian"
    ),
    "seat": _options("window(?=_seat)|靠窗 aisle|靠?过道"),
    "cabin": _options("economy(?:_class)?|经济舱 business_class|商务舱 first_class|头等舱"),
    "theme": _options("dark_(?:mode|theme)|深色(?:模式|主题) light_(?:mode|theme)|浅色(?:模式|主题)"),
    "days": _options("weekends?|周末 weekdays?|工作日"),
    "gearbox": _options("automatic|自动挡 manual|手动挡"),
    "transport": _options("by_train|take_the_train|[坐乘](?:高铁|火车) by_plane|by_air|[坐乘]飞机 by_car|自驾 by_bus"),
}

_REST = r"[^,，;；。!！]*?(?=[,，;；。!！]| and | but |$)"
# Each takes its value with it, since any word can be a name, a town or a job.
PERSONAL = {
    "name": rf"(?:\bmy name(?: is|'s)|\bcall me(?! (?:at|after|before|on|when)\b)|\bi go by|\baddress me as"
    rf"|我的?名字[是叫]|我叫(?![了过个车他她你]|外卖|一[个辆份])|叫我(?![起去们]|一[声下])|现在叫|改名了?|称呼我){_REST}",
    "home": (
        r"(?:\b(?:i|we)(?:'m|'ve|'re| am| have)? (?:\w+ )?(?:live in|living in|based in|(?:moved"
        rf"|relocated)(?: \w+){{0,3}} to)\b"
        r"|我们?家?(?:现在|目前|已经|最近|刚刚?|上个?[月周]|[^，。的]月|[去今]年)*(?:住在?|(?<=家)在"
        r"|搬家?[到去来]|定居)(?!酒店|宾馆"
        rf"|民宿)){_REST}"
    ),
    "job": rf"(?:\bi(?:'m| am)? (?:\w+ )?work(?:ing)? as|\bmy (?:new )?job is|\bi(?:'m| am) (?:now )?an? (?:\w+ )?"
    r"(?:teacher|nurse|doctor|engineer|developer|designer|lawyer|student|manager|accountant|chef|analyst|scientist"
    r"|paramedic|pharmacist|architect|programmer|writer|consultant|researcher|professor|electrician|dentist)"
    rf"|我的(?:职业|工作)是|转行|我(?:现在)?是(?:一?[名个位])?\S{{0,4}}(?:师|医生|护士|程序员|学生|经理|会计)){_REST}",
    "employer": rf"(?:\bi(?:'m| am)? (?:\w+ )?(?:work(?:ing)? (?:at|for)|(?:a )?(?:new )?job at)\b|跳槽|入职"
    rf"|我(?:现在|目前)?在[^，。]{{1,12}}(?:工作|上班)){_REST}",
    "age": (
        r"\bi(?:'m| am| just turned| turned) (?:now )?\d\d(?: years old|(?= ?[.,!]|$| now))|我(?:今年|已经"
        r"|现在)* ?[\d一二三四五六七八九十]+ ?岁"
    ),
    "favourite ": (
        rf"\bmy (?:new )?favou?rite (\w+(?: \w+)?) is{_REST}"
        rf"|我(?:现在)?最[喜爱][欢爱]?的([^，。]{{1,5}})是{_REST}"
    ),
    "detail of ": (
        rf"\bmy (?:new )?(birthday|phone number|address|major) is{_REST}|我的?新?(生日|手机号|电话|地址"
        rf"|专业){_REST}"
    ),
    "car": rf"(?:\bi (?:now )?drive an?\b|我(?:现在)?开的是){_REST}",
    "time zone": rf"(?:\btime ?zone|时区){_REST}",
    "email": r"[\w.+-]{1,64}@[\w.-]+",
    "marriage": (
        r"\bi(?:'m| am| got| just got) (?:now )?(?:single|married|engaged|divorced)\b|我(?:现在|已经"
        r"|还是)?(?:单身|结婚|离婚|订婚)"
    ),
}

_DIGITS = (
    r"(?:\d[\d,.]*+|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|twenty|thirty|forty|fifty)\b)"
    r"(?: ?(?:k|w|m|thousand|hundred|million)\b| ?[万千百])?"
)
_NUMBER = rf"(?:{_DIGITS}|[一二两三四五六七八九十百千万]++)"
_MONTH = r"(?:january|february|march|april|june|july|august|september|october|november|december|may(?= \d))"
UNITS = {
    "date": (
        rf"\b{_MONTH}(?: \d+(?:st|nd|rd|th)?)?|\b\d+(?:st|nd|rd|th)\b|\b(?:mon|tues|wednes|thurs|fri|satur"
        r"|sun)day\b"
        rf"|{_NUMBER} ?月(?: ?{_NUMBER} ?[日号]|[底初])?|{_NUMBER} ?号|下?(?:周|星期)[一二三四五六日天]"
        r"|下?个?月底|\btomorrow\b|明天"
    ),
    "clock": rf"\d+(?::\d\d)? ?[ap]m\b|\d+:\d\d|\bnoon\b|(?:[上下]午|[早晚]上)?(?!一点){_NUMBER} ?点半?",
    "money": rf"[$€£¥￥] ?{_NUMBER}|{_NUMBER} ?(?:dollars?|euros?|pounds|bucks|usd|eur|yuan|rmb|grand|块钱?|[美欧]?元)",
    "length": rf"{_NUMBER} ?(?:words?|characters|sentences?|pages?|个?字|句话?|页)",
    "duration": (
        rf"{_NUMBER}[ -]?(?:minutes?|mins?|hours?|days?|weeks?|months?|nights|seconds?|ms\b|分钟|个?小时|天|周"
        r"|个月|毫?秒)"
    ),
    "people": rf"{_NUMBER} ?(?:people|persons|guests|个?人|位)",
    "number": (
        rf"{_DIGITS}|[一二两三四五六七八九十]+[十百千万][一二两三四五六七八九十百千万]*"
        r"|[二两三四五六七八九十](?=[个条种星层次])"
    ),
}
# The settings whose value is a number, and what it counts.
MEASURED_IN = {"budget": "money", "detail": "length"}
SETTING_NAMES = {
    "budget": (
        r"\b(?:budget|spend(?:ing)?|price[sd]?|costs?|afford|pay|money)\b|预算|价格|价位|花费|费用|经费|花(?= )"
        r"|钱"
    ),
    "deadline": r"\b(?:deadline|due(?! to)|delivered|finished|done|ready)\b|截止(?:日期|时间)?|期限|交付|完成",
    "detail": r"\b(?:word (?:limit|count)|length)\b|字数|篇幅|长度",
    "tone": r"\btone\b|语气",
    "format": r"\bformat\b|格式",
    "diet": r"\bdiet(?:ary)?\b|饮食",
    "database": r"\b(?:database|db)\b|数据库",
    "indentation": r"\bindent\w*|缩进",
    "language": r"\blanguage\b|(?<![cr] )(?<![cr])语言",
}
BOUNDS = {
    "ceiling": (
        r"\b(?:under|below|at most|max(?:imum)?|within|up to|exceed|less than|(?:no|not) more than)\b|超过"
        r"|以[内下]|最多|上限|不高于"
    ),
    "floor": r"\b(?:at least|minimum|or (?:more|higher|above))\b|至少|以上|不[低少]于|最[低少]|下限",
}
GROUNDS = {
    "health": r"allerg|intoleran|过敏|不耐",
    "ownership": (
        r"\b(?:have|own) (?:an?|two|three|\d) (?!\w* ?(?:aversion|preference|dislike|budget|limit|allerg))|养"
        r"|我家?有"
    ),
}
LIMITING = (
    r"\b(?:no|not) (?:more|less|later|longer) than\b|\b(?:not|never|don't) (?:exceed|go over)\b"
    r"|[不别][能要得]?(?:超过?|[高低少多晚]于)"
)
NEGATIVE = (
    r"\b(?:no|not|never|cannot|avoid|without|stop|hate|dislike|allergic|instead of|rather than|over|quit"
    r"|gave up)\b|n't\b"
    r"|[不别没]|禁止|避免|讨厌|过敏|而非|戒"
)

FILLER = frozenset(
    """
    a able about above absolute absolutely accept actually adore afraid after afterwards again ahead all allergic
    allergy allowed alright also always am an and answer answers any anymore anything anyway apologies applies apply
    are aren't around as ask asked at aversion avoid avoiding away back be because become becomes been before below
    best better bit both bother bring bump bumped but by came can can't cancel cannot cap capped care ceiling change
    changed changing chat choice choose code come completely concern consider constraint constraints consume
    conversation correction could couldn't current currently cut days decided decrease despise detest did dislike
    disregard ditch do does doesn't doing don't down drink drinking drop dropped each earlier eat eating either else
    ends enjoy entirely ever every everything exceed exclusively expect extend extended fan favor favour feel find
    fine fit follow for forget forward free from full further gave get give go going gone got grow had happy hard has
    hate have henceforth higher hmm i i'd i'll i'm i've idea if ignore in include increase increased instead
    interested into is isn't issue it it'll it's its just keen keep kept last lately later least less let let's lift
    lifted like likes limit limited limits lines little longer lot love lower lowered make matter max maximum may me
    mean meant mentioned mind minimum more most move moved much must my need needed needn't needs never nevermind new
    next no not nothing now nowadays of off oh ok okay on one only onwards or our out output over overall per plain
    plan plans please possible possibly prefer preference preferred previous problem project push pushed put quit
    quite raise raised rather really recently recommend reduce reduced remove replies reply request required
    requirement respond response responses restriction restrictions revise revised rid right rule rules run said say
    scrap scratch second set severe shall shorter should shouldn't shrink shrunk so some something sorry stand start
    started stay stick still stop stopped stretch strict strictly strong strongly stuff suggest suggestions sure
    switch switched switching take talk than thanks that that'll that's the them then there there's these thing things
    think this those thought thoughts time to today told too tops total try turned turns twice under up update updated
    us use used using very wait want was we we'll we're we've well went were what whatever whenever whole will wish
    with withdraw within without won't work works worry would write writing written yes you you're your
    """.split()  # noqa: SIM905
)
CHINESE_FILLER = (
    r"[改换][成为用到]|从现在[开起]始?|从今[以往]后|当我没说|无所谓|不好意思|受不了|感兴趣|没问题|没关系"
    r"|可以|现在|以后|今后|之前|刚才|前面|其实|还是"
    r"|算了|已经|不再|不用|不要|不能|不必|没有|必须|一定|务必|尽量|全部|所有|一律|统一|使用|采用|喜欢|讨厌"
    r"|偏好|过敏|希望|需要|要求"
    r"|限制|规定|规则|条件|约束|取消|忘[了掉记]|作废|撤[销回]|去掉|删掉|忽略|解除|考虑|回答|回复|输出|代码"
    r"|编写|项目|控制|保持|最多|至少"
    r"|以[内下上]|之内|左右|上限|推荐|我们|那[个条]|这[个条次]|[一点]点|一[下些]|时候|东西|开始|决定|改主意"
    r"|说错|更正|推迟|提前|放宽|增加|交流"
    r"|[提加降减涨调砍缩压延][高低整少长]?[到至成为]|不限|非得|的事|事情|问题|只能|只有|不许|不准|不得|不了"
    r"|最好|最晚|最迟|好了|就[行好]|即可|麻烦|记得|改天|实在|真的|觉得|想想|干脆|直接|继续|实现|开发|程序"
    r"|说话|说的|提到|追加|调整|缩减|压缩|大概|那么|但是|不过(?!敏)|目前|最近|比起|比较|特别|非常|禁止|避免"
)
# The segmenter joins these to their object, as in 吃辣.
GLUED_VERBS = "不别用要爱吃喝坐加带"
PARTICLES = (
    "又回我你的了吧啊呀哦呢是在对把给请用写要不别没能再也还都就很只更最想爱吃喝管说"
    "总得和来改换就按以做走让去个有到为成先前下上过多少太放坐选加带"
)
