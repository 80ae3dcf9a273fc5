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
from fieldwise.spreadsheets.data_files import CODE, Variable
from fieldwise.values import as_number

MOST_POINTS = 11  # With more values than this, and few labels, a variable is a number.
RARE = 0.02  # Unlabelled values beyond a labelled scale are slips, if together they are rarer than this.
FAR = 1.25  # A code such as 999 is a number's missing value if it is this many times the largest answer.
LEAST_AT_THE_END = 5
DENSE = 0.8  # Numbers with no labels are a scale if at least this share of those between its ends were chosen.

# What follows such words must not make them part of a real answer, as in "Refused the vaccine".
_REMARK = r"( ?[/,;:=–—-].*| ?\((vol|spont|do not read).*| (in|on) (this|web|wave|\d).*| due to .*| vol)?"
_NOT_ASKED = re.compile(
    rf"(question |item )?not (asked|shown|displayed|in universe){_REMARK}|(inap+|iap|inapplicable|niu)\b.*"
    r"|(legitimate|valid|logical|appropriate) skip|system ?missing|sysmis|filtered( out)?|nicht (erhoben|gefragt)"
)
_NO_ANSWER = re.compile(
    rf"(refus(al|ed)( to (answer|say|respond))?|do ?n.?t know){_REMARK}|missing( data| value)?|(web )?blank"
    r"|not (answered|ascertained|stated|given|available in this .*)|no data|unknown|invalid|skipped( on web)?"
)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_HIGH_CODE = re.compile(r"9+[6-9]|77+|88+")
_TOP_CODE = re.compile(r"(?i)\d ?(\+|plus)|\b(or|and) (more|over|older|above|higher)\b|(than|over|least) \W?\d")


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
        missing |= _beyond_ten(variable, [cell for cell in cells if cell not in missing])
    rest = [cell for cell in cells if cell not in missing]
    is_number = _is_number(variable, rest)
    if not variable.is_missing_settled and (is_number or not variable.is_text):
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
    if variable.is_text and any(CODE.fullmatch(cell) for cell in cells if cell not in ("NA", "DK")):
        named = [cell for cell in named if cell != "NA"]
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
    if (variable.is_text and not _is_numbers_but_for_missing(variable, observed)) or not unlabelled:
        return False
    labelled = len(cells) - len(unlabelled)
    if labelled > 1 and _share(variable, unlabelled, observed) < RARE:
        return False
    numbers = [*(as_number(cell) or 0.0 for cell in unlabelled), *(variable.ends or ())]
    is_whole = all(number.is_integer() for number in numbers)
    if labelled > 1:
        return not is_whole or len(cells) > max(MOST_POINTS, 2 * labelled)
    return not is_whole or len(cells) < 2 or max(numbers) - min(numbers) >= MOST_POINTS or max(numbers) >= 100


def _is_numbers_but_for_missing(variable: Variable, answers: list[str]) -> bool:
    """Whether a column is text only because of "don't know" and the like. Codes such as 007 are no numbers."""
    return len(answers) < len(variable.counts) and all(map(_PLAIN_NUMBER.fullmatch, answers))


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
    """Find an unlabelled 7, 8 or 9 beyond a short scale, where so many are beside the gap that it is no chance."""
    if not all(cell.isdecimal() and len(cell) == 1 for cell in cells):
        return set()
    for place in (place for place in range(2, len(cells)) if int(cells[place]) >= 7):
        low, top, code = (int(cells[at]) for at in (0, place - 1, place))
        at_the_top, at_the_code = (variable.counts.get(str(point), 0) for point in (top, code))
        is_wide = code - top > 2 and at_the_top >= LEAST_AT_THE_END
        is_narrow = code - top == 2 and min(at_the_top, at_the_code) >= 2 * LEAST_AT_THE_END
        if (is_wide or is_narrow) and place >= DENSE * (top - low + 1):
            return set() if variable.labels.keys() & cells[place:] else set(cells[place:])
    return set()


def _beyond_ten(variable: Variable, cells: list[str]) -> set[str]:
    """Find an 11 or a 12 with words of its own, after a scale to 10 that has words only at its ends."""
    beyond = {"11", "12"}.intersection(cells)
    has_ends = bool(cells) and cells[0] in ("0", "1") and {cells[0], "10", *beyond} <= variable.labels.keys()
    is_bare = variable.shown("9") == "9" and set(cells) - beyond <= set(map(str, range(11)))
    return beyond if has_ends and is_bare else set()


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
