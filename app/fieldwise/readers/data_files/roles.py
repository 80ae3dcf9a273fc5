"""Guess which of a data file's columns are not questions: the id, the weight, attributes and the platform's own."""

import re
from collections import Counter
from collections.abc import Iterable

from fieldwise.questionnaire.labels import folded
from fieldwise.readers.data_files import codes
from fieldwise.spreadsheets.data_files import DataFile, Variable
from fieldwise.spreadsheets.reading import key
from fieldwise.values import as_number

MOST_LEVELS = 120  # An attribute with more values than this, other than a number, is no use as a banner.
SOUND = 0.9
SPARSEST = 20  # Serial numbers have gaps where people were screened out, but at least one in so many is there.

# The surest names come first.
_IDS = (
    r"respondentid|personid|responseid|prolificpid|workerid",
    r"id|idno|respid|caseid|uuid|record|serial|qkey|psraid|respno|respondent(no|number|serial)?|case(no|num|number)?",
    r"\w{0,12}id",
)
_WEIGHTS = (
    r"finalweight|finalwg?t|weightfinal|w(ei)?g?h?t|anweight|pspwght|wtssps|wtssall|gewicht|poids|peso|ponderador",
    r"\w*(weight|wght|wgt|gewicht|poids|ponder|pondér)\w*|wt(ss\w*|fin\w*|w?\d+)|\w*wt\d*",
)
_WEIGHT_LABEL = re.compile(r"\b(weight(ing)?|gewicht\w*|ponder\w+)\b")
_OF_A_BODY = re.compile(r"\b(kg|kilo\w*|lbs?|pounds|stones?|body|birth|your|ideal|gain|loss|lose)\b|\?")
_ABOUT_PEOPLE = re.compile(
    r"age|agea|birth (year|cohort)|year of birth|generation|gender|gndr|sex|c?region|census region|state|province"
    r"|country|cntry|location|urban\w*|educ\w*|edlevel|(household |family |hh )?income|race|ethnicity|race ethnicity"
    r"|racethn|marital( status)?|relig(ion)?|religious attendance|(employment|work)( status)?|social (grade|class)"
    r"|party( id| identification)?|ideo(logy)?|political views|alter|geschlecht|bundesland|sexe|edad|sexo"
)
# These words in a name or a label do not change what it is about.
_AFFIXES = re.compile(
    r"\b([a-z]{1,2}\d+[a-z]?|[fpdr]|s|dem|demo|profile|respondents?|of|final|cat\w*|groups?|bands?|recoded?|rec|level"
    r"|highest|\d+)\b|(?<=[a-z]{3})(cat|group|grp|band)\d*\b"
)
_ASKS_ABOUT_THEM = re.compile(r"(\S+ )?(how old are you|what is your (age|gender|sex)|are you male or female)\W*")
_PLATFORMS_OWN = re.compile(
    r"startdate|enddate|recordeddate|ipaddress|progress|duration\W*(inseconds)?\W*|qtotalduration|recipient\w+"
    r"|externalreference|location(latitude|longitude)|userlanguage|collectorid|e?mail(address)?|(first|last)name"
    r"|phone(number)?|timestamp|useragent|q(recaptcha|relevantid|ballotbox)\w*|filter\$|studyid|sessionid"
    r"|\w*(firstclick|lastclick|pagesubmit|clickcount)|unnamed:\d+"
)
_DISPLAY_ORDER = re.compile(r".*_DO(_.*)?")
_ENDINGS = ("finished", "qterminateflag", "submitdate")
_ENDINGS_IN_QUALTRICS = ("status", "distributionchannel")


def id_column(data: DataFile) -> str | None:
    """Find a column that is named like an id, and that is different in every row."""
    for pattern in _IDS:
        for variable in data.variables.values():
            if re.fullmatch(pattern, key(variable.name)) and len(variable.counts) == len(data.rows):
                return variable.name
    return None


def is_named_like_an_id(variable: Variable) -> bool:
    is_named = any(re.fullmatch(pattern, key(variable.name)) for pattern in _IDS)
    return is_named and not variable.labels and len(variable.counts) > sum(variable.counts.values()) / 2


def is_serial(variable: Variable) -> bool:
    """Whether ids only number the rows, so that another file would give the same ones to other people."""
    numbers = [int(cell) for cell in variable.counts if cell.isdecimal() and len(cell) < 16]
    return len(numbers) == len(variable.counts) and max(numbers) - min(numbers) < SPARSEST * len(numbers)


def weight_columns(data: DataFile) -> list[str]:
    """List the columns that look like survey weights, with the likeliest first."""
    ranks = {}
    for name, variable in data.variables.items():
        by_name = [place for place, pattern in enumerate(_WEIGHTS) if re.fullmatch(pattern, key(name))]
        if is_about_the_draw(variable, data):
            continue
        is_named = by_name or (_WEIGHT_LABEL.search(folded(variable.label)) and len(variable.label.split()) < 10)
        if name == data.weight or name == "respondent_weight" or (is_named and _could_be_weights(variable)):
            has_gaps = sum(variable.counts.values()) < len(data.rows)
            is_flat = len(variable.counts) < 2
            ranks[name] = (name != data.weight, is_flat, has_gaps, min(by_name, default=len(_WEIGHTS)))
    return sorted((name for name in ranks if data.variables[name].counts), key=ranks.__getitem__)


def likeliest_weight(data: DataFile, candidates: list[str]) -> str | None:
    """Choose among the candidates. A weight that most people lack is for one part of the sample, and not for all."""
    usable = (name for name in candidates if 2 * sum(data.variables[name].counts.values()) > len(data.rows))
    return next(usable, None)


def _could_be_weights(variable: Variable) -> bool:
    """Weights are not below 0, and have decimals. They average about 1, or else stand for many people each."""
    numbers = Counter[float | None]()
    for cell in variable.counts.keys() - variable.missing:
        numbers[as_number(cell)] += variable.counts[cell]
    values = {number: count for number, count in numbers.items() if number is not None and number >= 0}
    # A few damaged cells do not make it a question. They are named when the weights are read.
    is_sound = sum(values.values()) >= SOUND * sum(numbers.values()) and len(numbers.keys() - {None}) == len(values)
    if not (values and is_sound) or set(variable.labels) - variable.missing:
        return False
    mean = sum(number * count for number, count in values.items()) / sum(values.values())
    words = folded(f"{variable.name} {variable.label}").replace("_", " ")
    has_decimals = any(not number.is_integer() for number in values)
    is_said_to_be = bool(re.search(r"\b(sampl|survey|design|final|popul|post.?strat|rak)", words))
    return not _OF_A_BODY.search(words) and (is_said_to_be or (has_decimals and (0.5 < mean < 2 or mean > 500)))


def is_attribute(variable: Variable) -> bool:
    """Whether a column says who someone is, as a sample supplier would."""
    names = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text) for text in (variable.name, variable.label))
    subjects = (" ".join(_AFFIXES.sub(" ", re.sub(r"[\W_]+", " ", folded(text))).split()) for text in names)
    is_about_people = any(map(_ABOUT_PEOPLE.fullmatch, subjects)) or _ASKS_ABOUT_THEM.fullmatch(folded(variable.label))
    return bool(is_about_people) and (len(variable.counts) <= MOST_LEVELS or codes.of(variable).is_number)


def is_about_the_draw(variable: Variable, data: DataFile) -> bool:
    """Whether it is a unit's probability or weight, in one of our own exports."""
    return "respondent_weight" in data.variables and bool(re.match(r"(probability|weight)[._]", variable.name))


def is_platforms_own(variable: Variable) -> bool:
    if _is_asked(variable):
        return False
    return bool(_PLATFORMS_OWN.fullmatch(key(variable.name)) or _DISPLAY_ORDER.fullmatch(variable.name))


def _is_asked(variable: Variable) -> bool:
    """Whether a column that has a platform's name for it is shown by its label to be a question."""
    is_about_the_interview = re.search(
        r"survey|interview|questionnaire|respon|\(\w+ se[ckg]", variable.label.casefold()
    )
    is_ambiguous = key(variable.name) in ("finished", "duration", "progress")
    return is_ambiguous and len(variable.label.split()) > 1 and not is_about_the_interview


def ending_columns(variables: Iterable[Variable]) -> list[str]:
    """List the columns that say who finished, and which rows are previews. The import reads these as it always does."""
    keys = {key(variable.name): variable.name for variable in variables if not _is_asked(variable)}
    wanted = _ENDINGS + (_ENDINGS_IN_QUALTRICS if "startdate" in keys and "responseid" in keys else ())
    return [keys[name] for name in wanted if name in keys]
