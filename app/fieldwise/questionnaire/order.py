"""Whether a list of labels reads as a scale. A mean of anything else is only a mean of its codes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from fieldwise.questionnaire.labels import folded

_NUMBER = re.compile(r"(?:(?<![\w.,])[−-])?\d+(?:[.,]\d+)*")
_NAMED_BY_NUMBER = re.compile(
    r"(brand|option|choice|product|concept|offer|item|design|version|variant|ad|advert|logo|pack|package|plan|model"
    r"|store|shop|site|region|area|zone|district|channel|radio|line|route|group|team|party|candidate|company|firm"
    r"|provider|supplier|image|picture|name|statement|message|alternative|type|category|marke|marque|marca)\W*\d"
)
# Words of degree, and the words that rating scales are built on. A stem ends in \w*.
_DEGREES_BY_LANGUAGE = {
    "English": r"(dis)?agree\w*|(dis|un)?satisf\w*|(un)?likel\w*|(un)?important|(dis)?approve|(un)?favou?r\w*|oppose"
    r"|support|(dis)?like|(dis)?trust|(un)?happy|(un)?true|false|(un)?fair|positive|negative|love|hate"
    r"|strongly|somewhat|slightly|moderate\w*|extremely|very|fairly|quite|rather|completely|totally|mostly|mainly"
    r"|definitely|probably|possibly|maybe|might|at all|a little|a bit|a lot|great deal|not much|too|about right|tend to"
    r"|poor\w*|bad\w*|terrible|awful|average|ok|okay|good|great|excellent|outstanding|well|better|worse|best|worst"
    r"|same|much|more|less|fewer|some|few|many|most|all|none|little|low\w*|medium|mid|middle|high\w*|small|large"
    r"|easy|hard|difficult|increase\w*|decrease\w*|mild|severe|weak|strong|liberal|conservative"
    r"|never|rarely|seldom|occasionally|sometimes|often|frequently|usually|regularly|always|daily|weekly|monthly"
    r"|hardly|yearly|every|once|twice|times",
    "German": r"stimme|trifft|(un)?zufrieden|(un)?wichtig|(un)?wahrscheinlich|sehr|eher|ziemlich|etwas|völlig|überhaupt"
    r"|gut|schlecht|mittel\w*|nie|selten|manchmal|oft|häufig|immer",
    "French": r"d'accord|(in)?satisfait\w*|très|plutôt|assez|peu|du tout|tout à fait|mauvais\w*|moyen\w*|bon|bonne"
    r"|jamais|rarement|parfois|souvent|toujours",
    "Spanish and Portuguese": r"(des)?acuerdo|(con|dis)cordo|(in)?satisfe\w*|muy|muito|mucho|bastante|algo|poco|pouco"
    r"|nada|mal[oa]|ruim|regular|buen[oa]|bom|excelente|nunca|rara\w*|a veces|às vezes|a menudo|siempre|sempre",
    "Italian": r"d'accordo|disaccordo|(in)?soddisfatt\w*|molto|abbastanza|per (niente|nulla)|mai|a volte|spesso",
    "Dutch": r"(on)?eens|(on)?tevreden|zeer|slecht|goed|nooit|zelden|soms|vaak|altijd",
    "Nordic": r"instämmer|u?enig|mycket|ganska|meget|svært|aldri\w*|sällan|ibland|ofta|ofte|alltid|altid",
    "Polish": r"zgadzam|zdecydowanie|raczej|bardzo|nigdy|rzadko|czasami|często|zawsze",
    "Russian": r"соглас\w*|скорее|очень|полностью|никогда|редко|иногда|часто|всегда",
    "Turkish": r"katılı?mı?yorum|katılıyorum|kesinlikle|çok|asla|nadiren|bazen",
    "Arabic": r"أ?موافق|أوافق|بشدة|جدا|راض\w*|أبدا|نادرا|أحيانا|غالبا|دائما",
}
_DEGREE = re.compile(
    folded(rf"\b({'|'.join(_DEGREES_BY_LANGUAGE.values())})\b|同意|满意|滿意|満足|不満|非常|そう思|やや|매우|만족|그렇")
)
_MIDPOINT = re.compile(
    folded(r"\b(neutr\w*|neither|undecided|weder|teils|ni|né|nem|noch|varken|hverken|محايد)\b|どちらとも|一般|보통")
)
# Among the labels that have a word of degree, these mark one side of the scale, and those after them its middle.
_LOW_SIDE = re.compile(
    folded(
        r"\b(not|no|none|never|rarely|seldom|dis\w+|un\w+|oppose|false|negative|hate|poor\w*|bad\w*|terrible"
        r"|hardly|awful|wors\w+|less|fewer|low\w*|small|hard|difficult|decrease\w*|mild|weak|liberal|too (little|few)"
        r"|nicht|schlecht|nie|selten|pas|peu|insatisf\w+|mauvais\w*|jamais|rarement|desacuerdo|nada|poco|pouco"
        r"|mal[oa]|ruim|nunca|rara\w*|mai|niente|nulla|insodd\w+|oneens|ontevreden|slecht|nooit|zelden|inte|ikke"
        r"|uenig|aldri\w*|sällan|nigdy|rzadko|не|никогда|редко|katılmıyorum|asla|nadiren|لا|غير|أبدا|نادرا)\b"
        r"|n't\b|不|ない|않"
    )
)
_MIDDLE = re.compile(
    r"(about )?(average|fair|ok|okay|medium|mid|middle|(the )?same|right|sometimes|occasionally|once|twice)"
)
_OFF_THE_SCALE = re.compile(
    r"other\b|something else|none of (the above|these)|all of (the above|these)|(it )?depends|both|too (early|soon)"
    r"|(i would |i'd )?(rather|prefer) not"
)
# Words that say nothing of what a label is about.
_FILLER = re.compile(
    r"no|not|a|an|the|of|or|and|to|at|in|on|than|i|it|is|am|do|would|will|almost|nearly|about|just|far|really|enough"
    r"|several|per|(time|hour|day|week|month|year)s?|nicht|pas|de|en|non|niet|helemaal|inte|ikke|nie|не"
)
_SMALLEST = re.compile(r"(none|never|no|zero|nothing)\b(?! \w+ \w)")
_LARGEST = re.compile(r"(more|over|longer|older)\b")
_MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 10_080, "month": 43_800, "year": 525_600}
_SPAN = re.compile(rf"\d.*?\b({'|'.join(_MINUTES)})")


@lru_cache(maxsize=4096)
def reads_as_scale(labels: tuple[str, ...]) -> bool:
    """Whether labels read as a scale. They are in the order of their values, without "don't know" and the like."""
    texts = [folded(label) for label in labels]
    if any(_OFF_THE_SCALE.match(text) for text in texts):
        return False
    return _counts_one_way(texts) or _is_by_degree(texts)


def _counts_one_way(texts: list[str]) -> bool:
    """Only the two ends may lack a number, as in "None, 1 to 2, 3 to 5, More"."""
    matches = [_NUMBER.search(text) for text in texts]
    numbers = [_size(match[0]) for match in matches if match]
    if None in matches[1:-1] or len(numbers) < 2 or any(_NAMED_BY_NUMBER.match(text) for text in texts):
        return False
    spans = [_SPAN.search(text) for text, number in zip(texts, matches, strict=True) if number]
    if all(spans) and not _goes_one_way(numbers):
        numbers = [number * _MINUTES[span[1]] for number, span in zip(numbers, spans, strict=True) if span]
    low, high = (0, -1) if numbers[0] < numbers[-1] else (-1, 0)
    if not matches[low] and not (_SMALLEST.match(texts[low]) or _is_anchor(texts[low])):
        return False
    if not matches[high] and not (_LARGEST.match(texts[high]) or _is_anchor(texts[high])):
        return False
    return _goes_one_way(numbers)


def _is_anchor(text: str) -> bool:
    """Whether it could name the end of a numbered scale, as "Extremely likely" does and "Not used" does not."""
    return bool(_DEGREE.search(text)) and not _SMALLEST.match(text) and len(_subject(text)) < 2


def _size(number: str) -> float:
    whole, _, decimals = re.sub(r"[.,](?=\d{3}(?!\d))", "", number).replace(",", ".").replace("−", "-").partition(".")
    return float(f"{whole}.{decimals.replace('.', '')}0")


def _is_by_degree(texts: list[str]) -> bool:
    """The labels must go from one side to the other: "Agree, Disagree, Neither" has its values in the wrong order."""
    graded = [text for text in texts if _DEGREE.search(text) or _MIDPOINT.search(text)]
    if len(texts) < 3 or len(graded) < 0.6 * len(texts):
        return False
    # An end that speaks of something else, as "Never heard of them" does after "Poor", is not on the scale.
    subjects = [_subject(text) for text in texts]
    ends = (subjects[0], subjects[-1]), (subjects[-1], subjects[0])
    if any(end and end.isdisjoint(set().union(*subjects[1:-1], other)) for end, other in ends):
        return False
    return _goes_one_way([_position(text) for text in graded])


def _subject(text: str) -> set[str]:
    """Return the stems of a label's words that are neither words of degree nor filler."""
    for pattern in (_DEGREE, _MIDPOINT, _LOW_SIDE):
        text = re.sub(rf"\w*(?:{pattern.pattern})\w*", " ", text)
    return {word[:5] for word in re.findall(r"[^\W\d]{2,}", text) if not _FILLER.fullmatch(word)}


def _position(text: str) -> int:
    if _MIDPOINT.search(text) or _MIDDLE.fullmatch(text):
        return 0
    return (-1 if _LOW_SIDE.search(text) else 1) * (2 if "strongly" in text else 1)


def _goes_one_way(numbers: Sequence[float]) -> bool:
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    return any(steps) and (min(steps) >= 0 or max(steps) <= 0)
