"""What a variable's values mean: which are answers, which say "don't know", and which that it was not asked."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from fieldwise.questionnaire.labels import NUMBER, folded, says_no_answer
from fieldwise.questionnaire.order import reads_as_scale
from fieldwise.questionnaire.placeholders import MISSING_CODES
from fieldwise.readers import scales
from fieldwise.spreadsheets.data_files import Variable
from fieldwise.values import as_number

MOST_POINTS = 11  # With more values than this, and few labels, a variable is a number.
RARE = 0.02  # Unlabelled values beyond a labelled scale are slips, if together they are rarer than this.
FAR = 1.25  # A code such as 999 is a number's missing value if it is this many times the largest answer.
LEAST_AT_THE_END = 5

_NOT_ASKED = re.compile(
    r"(question |item )?not (asked|shown|displayed|in universe)( ?[^\w ].*| (in|on|this|due)\b.*)?"
    r"|(inap+|iap|inapplicable|niu)\b.*"
    r"|(legitimate|valid|logical|appropriate) skip|system ?missing|sysmis|filtered( out)?|nicht (erhoben|gefragt)"
)
_NO_ANSWER = re.compile(
    r"refus(al|ed)( to (answer|say|respond))?( ?[^\w ].*| (or|on web|vol)\b.*)?"
    r"|missing( data| value)?|not (available|answered|ascertained|stated|given)|(web )?blank"
    r"|do ?n.?t know\b.*|no data|unknown|invalid|skipped( on web)?"
)
_HIGH_CODE = re.compile(r"9+[6-9]|77+|88+")
_TOP_CODE = re.compile(r"\d ?\+|\b(or|and) (more|over|older|above|higher)\b|\b(more than|over) \W?\d")


@dataclass(frozen=True)
class Codes:
    """A variable's cells, whether someone has them or they only have a label. Each list is in order of value."""

    scored: list[str]
    missing: list[str]
    not_asked: list[str]  # These are read as blanks.
    is_number: bool  # Its answers are amounts, and not choices.

    @cached_property
    def no_answer(self) -> set[str]:
        return {*self.missing, *self.not_asked}


_known = WeakKeyDictionary[Variable, Codes]()


def of(variable: Variable) -> Codes:
    """Say what a variable's cells mean. This is worked out once, so settle its missing values first."""
    if variable not in _known:
        _known[variable] = _read(variable)
    return _known[variable]


def _read(variable: Variable) -> Codes:
    cells = _in_order(variable)
    not_asked = [cell for cell in cells if _says_not_asked(variable, cell)]
    cells = [cell for cell in cells if cell not in not_asked] if not_asked else cells
    missing = set(variable.missing)
    if not variable.is_missing_settled:
        missing |= _by_words(variable, [cell for cell in cells if cell not in missing])
    rest = [cell for cell in cells if cell not in missing]
    is_number = _is_number(variable, rest)
    if not (variable.is_missing_settled or variable.is_text):
        apart = _far_from_the_rest(variable, rest) if is_number else _off_the_scale(variable, rest)
        apart |= _after_a_gap(variable, [cell for cell in rest if cell not in apart])
        missing |= {cell for cell in apart if not variable.is_within_ends(cell)}
    scored = [cell for cell in cells if cell not in missing]
    return Codes(scored, [cell for cell in cells if cell in missing], not_asked, _is_number(variable, scored))


def _in_order(variable: Variable) -> list[str]:
    cells = list({**variable.labels, **variable.counts})
    if variable.is_text:
        return cells if variable.labels else sorted(cells, key=_naturally)
    return sorted(cells, key=lambda cell: (as_number(cell) is None, as_number(cell) or 0.0, cell))


def _naturally(cell: str) -> tuple[float, str]:
    """Sort words by the number that they start with, if any, so that 3-5 comes before 10+."""
    match = re.match(r"\W?(\d+(\.\d+)?)", cell)
    number = as_number(cell)
    return number if number is not None else float(match[1]) if match else math.inf, cell.casefold()


def _words(label: str) -> str:
    """Reduce a label to its words. Archives often start it with its code."""
    return folded(re.sub(rf"^{NUMBER.pattern}\W*", "", label)).replace("_", " ").strip(" .")


def _says_not_asked(variable: Variable, cell: str) -> bool:
    """Whether a cell marks people who were not asked. "Not applicable" does so only where the file calls it missing."""
    is_missing = cell in variable.missing
    if cell not in variable.labels or (variable.is_missing_settled and not is_missing):
        return False
    words = _words(variable.labels[cell])
    return bool(_NOT_ASKED.fullmatch(words)) or (is_missing and words == "not applicable")


def _by_words(variable: Variable, cells: list[str]) -> set[str]:
    """Find "don't know" and the like. A "not sure" in the middle of a scale is one of its points."""
    named = [cell for cell in cells if variable.is_text or cell in variable.labels]
    by_archive = {cell for cell in named if _NO_ANSWER.fullmatch(_words(variable.shown(cell)))}
    if variable.is_text:
        by_archive.update(cell for cell in named if cell == "-99")
    unsure = {cell for cell in named if cell not in by_archive and says_no_answer(variable.shown(cell))}
    rest = [cell for cell in cells if cell not in by_archive]
    if unsure and not variable.is_text and len(rest) - len(unsure) >= 2 and not _is_number(variable, rest):
        unsure &= _outside(variable, rest)
    return by_archive | unsure


def _outside(variable: Variable, cells: list[str]) -> set[str]:
    options = [{"cell": cell, "value": as_number(cell) or 0.0, "label": variable.shown(cell)} for cell in cells]
    return {option["cell"] for option in scales.outside(options)}


def _is_number(variable: Variable, cells: list[str]) -> bool:
    observed = [cell for cell in cells if cell in variable.counts]
    unlabelled = [cell for cell in observed if cell not in variable.labels]
    if variable.is_text or not unlabelled:
        return False
    labelled = len(cells) - len(unlabelled)
    if labelled > 1 and _share(variable, unlabelled, observed) < RARE:
        return False
    numbers = [*(as_number(cell) or 0.0 for cell in unlabelled), *(variable.ends or ())]
    is_whole = all(number.is_integer() for number in numbers)
    if labelled > 1:
        return not is_whole or len(cells) > max(MOST_POINTS, 2 * labelled)
    return not is_whole or len(cells) < 2 or max(numbers) - min(numbers) >= MOST_POINTS or max(numbers) >= 100


def _share(variable: Variable, cells: list[str], among: list[str]) -> float:
    return sum(variable.counts.get(cell, 0) for cell in cells) / sum(variable.counts.get(cell, 0) for cell in among)


def _off_the_scale(variable: Variable, cells: list[str]) -> set[str]:
    """Find codes that would count as the far end of a scale. In a list with no order, an "other" of 9 is an answer."""
    labelled = [cell for cell in cells if cell in variable.labels]
    if reads_as_scale(tuple(map(variable.shown, labelled))):
        beyond = cells[: cells.index(labelled[0])] + cells[cells.index(labelled[-1]) + 1 :]
        slips = set(beyond) if beyond and _share(variable, beyond, cells) < RARE else set()
    else:
        slips = set()
    cells = [cell for cell in cells if cell not in slips]
    outside = _outside(variable, cells) if len(cells) <= 3 * MOST_POINTS else set()
    is_scale = reads_as_scale(tuple(variable.shown(cell) for cell in cells if cell not in outside))
    return slips | {cell for cell in outside if is_scale or cell not in variable.labels}


def _after_a_gap(variable: Variable, cells: list[str]) -> set[str]:
    """Find an unlabelled 7, 8 or 9 beyond a short scale. So many chose the scale's end that the gap is no chance."""
    scale = [cell for place, cell in enumerate(cells, cells[:1] != ["0"]) if cell == str(place)]
    beyond = set(cells[len(scale) :])
    has_an_end = len(scale) > 1 and variable.counts.get(scale[-1], 0) >= LEAST_AT_THE_END
    are_codes = "9" in beyond and beyond <= {"7", "8", "9"} and beyond.isdisjoint(variable.labels)
    return beyond if has_an_end and are_codes else set()


def _far_from_the_rest(variable: Variable, cells: list[str]) -> set[str]:
    """Find a number's codes: -9 and the like where no other value is below 0, and 999 where none comes near it."""
    numbers = {cell: as_number(cell) or 0.0 for cell in cells}
    negative = {cell for cell, number in numbers.items() if number < 0}
    # A few small negative numbers with no gap above them may be the foot of a scale, as in -1, 0, 1.
    is_foot = negative == {"-1"} and "0" in numbers and max(numbers.values()) <= 1
    are_codes = all(numbers[cell] in MISSING_CODES or cell in variable.labels for cell in negative) and not is_foot
    codes = negative if are_codes else set()
    suspect = {cell for cell in cells if _HIGH_CODE.fullmatch(cell) and not _TOP_CODE.search(variable.shown(cell))}
    answers = [number for cell, number in numbers.items() if cell not in suspect and cell not in codes]
    high = {cell for cell in suspect if numbers[cell] > max(answers, default=1e12)}
    if high and min(map(numbers.__getitem__, high)) >= FAR * max(answers):
        return codes | high
    return codes | {cell for cell in high if numbers[cell] >= 10 * max(answers) / FAR}
