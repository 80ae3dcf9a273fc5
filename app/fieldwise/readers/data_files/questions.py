"""Make questions of a data file's variables."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from fieldwise.errors import Invalid, listed, quoted
from fieldwise.questionnaire.compound import MAX_COMPOUND_OPTIONS
from fieldwise.questionnaire.labels import folded
from fieldwise.readers import scales
from fieldwise.readers.data_files import batteries, codes
from fieldwise.readers.questionnaires import Fields
from fieldwise.spreadsheets.data_files import Variable
from fieldwise.spreadsheets.numbers import Unclear
from fieldwise.values import as_number, as_value

MOST_TYPED_OPTIONS = 30  # A column of text with more values than this, and no labels, is open text.
LONGEST_LABEL = 2000
MOST_ANCHORS = 5

_SCALES = (
    "strongly disagree|disagree|neither agree nor disagree/neutral/neither|agree|strongly agree",
    "strongly disagree|somewhat disagree|neither agree nor disagree/neutral/neither|somewhat agree|strongly agree",
    "strongly disagree|disagree|somewhat disagree/slightly disagree|neither agree nor disagree/neutral/neither"
    "|somewhat agree/slightly agree|agree|strongly agree",
    "strongly oppose|somewhat oppose/oppose|neither support nor oppose/neither oppose nor support/neutral"
    "|somewhat support/support|strongly support",
    "very dissatisfied/extremely dissatisfied|somewhat dissatisfied/fairly dissatisfied/dissatisfied"
    "|neither satisfied nor dissatisfied/neutral|somewhat satisfied/fairly satisfied/satisfied"
    "|very satisfied/extremely satisfied",
    "very unlikely/extremely unlikely|somewhat unlikely/fairly unlikely/unlikely|neither likely nor unlikely/neutral"
    "|somewhat likely/fairly likely/likely|very likely/extremely likely",
    "not at all important|slightly important|moderately important|very important|extremely important",
    "never|rarely/seldom|sometimes|often/frequently|always/very often",
    "poor|fair|good|very good|excellent",
    "very poor|poor|fair/average|good|very good/excellent",
)


def choice(variable: Variable, is_ordered: bool | None = None) -> Fields:
    meanings = codes.of(variable)
    values = _stated_values(variable, meanings.scored) or _values(variable, meanings.scored)
    is_known = values is not None
    if is_ordered and not (is_known or variable.labels or all(cell[0].isdigit() for cell in meanings.scored)):
        example = quoted(f"{variable.name}={'|'.join(meanings.scored[:3])}")
        raise Invalid(
            f"nothing says in which order the words of {quoted(variable.name)} go; list them as {example}", "values"
        )
    if values and is_ordered is not False:
        values |= _unchosen_points(variable, values)
    values = values or {cell: float(place) for place, cell in enumerate(meanings.scored, 1)}
    scored = sorted(values, key=values.__getitem__)
    for cell in meanings.missing:
        value = None if variable.is_text else as_value(cell)
        values[cell] = max([96, *values.values()]) + 1 if value is None or value in values.values() else value
    options = [
        {"value": values[cell], "label": variable.shown(cell)[:LONGEST_LABEL]}
        | ({"missing": True} if cell in meanings.missing else {})
        | ({"code": cell} if cell in variable.labels and as_number(cell) != values[cell] else {})
        for cell in (*scored, *meanings.missing)
    ]
    # Words that are numbered by the alphabet have no order, whatever they say.
    ordered = is_ordered if is_ordered is not None or is_known or variable.labels else False
    return _named(variable) | {"options": options, "ordered": True if variable.order and ordered is None else ordered}


def _stated_values(variable: Variable, cells: list[str]) -> dict[str, float] | None:
    if variable.order is None:
        return None
    if lacking := [quoted(cell) for cell in cells if cell not in variable.order]:
        raise Invalid(
            f"{quoted(variable.name)} also has {listed(lacking)}; list that too, or name it as missing", "values"
        )
    answers = (cell for cell in variable.order if cell not in codes.of(variable).no_answer)
    return {cell: float(place) for place, cell in enumerate(answers, 1)}


def _unchosen_points(variable: Variable, values: dict[str, float]) -> dict[str, float]:
    """Find the points of a numbered scale that nobody chose, and that have no label to show that they were offered."""
    low, high = variable.ends or (min(values.values()), max(values.values()))
    is_numbered = any(as_number(variable.shown(cell)) == value for cell, value in values.items())
    is_whole = all(float(value).is_integer() for value in (low, high, *values.values()))
    is_dense = len(values) >= codes.DENSE * (high - low + 1) or len(variable.labels.keys() & values.keys()) > 1
    if not (is_whole and high - low < codes.MOST_POINTS and (variable.ends or (is_numbered and is_dense))):
        return {}
    taken = {*values.values(), *map(as_number, codes.of(variable).no_answer)}
    return {str(point): float(point) for point in range(int(low), int(high) + 1) if point not in taken}


def _values(variable: Variable, cells: list[str]) -> dict[str, float] | None:
    """Find the value of each answer, or return None if nothing says what it is."""
    if not variable.is_text:
        return {cell: as_number(cell) or 0.0 for cell in cells}
    for scale in _SCALES if len(cells) > 2 and not variable.labels else ():
        points = {word: place for place, words in enumerate(scale.split("|"), 1) for word in words.split("/")}
        places = [points.get(folded(cell), 0) for cell in cells]
        # A scale must have been used from end to end, or another might fit as well.
        if min(places) == 1 and max(places) == max(points.values()) and len(set(places)) == len(cells):
            # It has a midpoint only if someone chose one, or else all the points beside it.
            is_even = len(cells) == max(places) - 1 and (max(places) + 1) // 2 not in places and "neutral" in points
            ranks = [sorted(places).index(place) + 1 for place in places] if is_even else places
            return dict(zip(cells, map(float, ranks), strict=True))
    with suppress(Unclear):
        in_order = sorted(cells, key=lambda cell: as_number(cell.split()[0].rstrip(".:)+")) or 0)
        if len(cells) > 1 and (numbers := scales.values_in(in_order)) and len(set(numbers)) == len(cells):
            return dict(zip(in_order, numbers, strict=True))
    return None


def number(variable: Variable) -> Fields:
    """Make a number. Unless its user has given its range, that is the answers', widened to round ends."""
    meanings = codes.of(variable)
    answers = [cell for cell in meanings.scored if cell in variable.counts]
    for cell in (cell for cell in answers if as_number(cell) is None):
        raise Invalid(f"{quoted(variable.name)} holds {quoted(cell)}, so it is no number; name that as missing")
    numbers = [as_number(cell) or 0.0 for cell in answers] or [0.0]
    low, high = min(numbers), max(numbers)
    step = 10 ** math.floor(math.log10(high - low or 1))
    is_whole = all(number.is_integer() for number in numbers)
    ends = variable.ends or (round(math.floor(low / step) * step, 12), round(math.ceil(high / step) * step, 12))
    fields = _named(variable) | {"min": min(ends[0], low), "max": max(ends[1], high), "whole": is_whole or None}
    # A number has no options, so the words at its ends go into its text.
    anchors = [f"{cell} = {variable.shown(cell)}" for cell in meanings.scored if variable.shown(cell) != cell]
    return fields | ({"text": f"{fields['text']} ({'; '.join(anchors)})"} if 0 < len(anchors) <= MOST_ANCHORS else {})


def text(variable: Variable) -> Fields:
    return _named(variable) | {"kind": "text"}


def _named(variable: Variable) -> Fields:
    return {"id": variable.name, "text": batteries.wording(variable) or variable.name}


def has_few_values(variable: Variable) -> bool:
    """Whether a column of text holds a choice, since few things are said in it and most are said more than once."""
    counts = variable.counts
    is_repeated = 2 * len(counts) <= sum(counts.values())
    return bool(variable.labels or variable.order) or (len(counts) <= MOST_TYPED_OPTIONS and is_repeated)


def listed_ticks(variable: Variable, is_known_to_be: bool = False) -> Fields | None:
    """Make a multi-select of a column that lists each person's options, or return None if it does not."""
    cells = [cell for cell in variable.counts if cell not in codes.of(variable).no_answer] if variable.is_text else []
    for mark in (mark for mark in "|;," if any(mark in cell for cell in cells)):
        lists = [[part.strip() for part in cell.split(mark)] for cell in cells]
        lists = _rejoined(lists) if mark == "," else lists
        parts = Counter(part for ticked in lists for part in ticked)
        # In real lists each option turns up in several, where a label with a comma in it has parts of its own.
        recur = sum(count > 1 for count in parts.values()) >= 0.8 * len(parts) and len(parts) < len(cells)
        # "Portland, OR" and its like all have two parts, each of which keeps its place.
        moves = len({pair for ticked in lists for pair in enumerate(ticked)}) > len(parts)
        recur &= moves or len(set(map(len, lists))) > 1
        is_list = all(len(set(ticked)) == len(ticked) for ticked in lists) and "" not in parts
        if is_list and (len(parts) <= MAX_COMPOUND_OPTIONS if is_known_to_be else recur and len(parts) <= 30):
            values = {part: as_value(part) for part in parts}
            if None in values.values():
                values = {part: place for place, part in enumerate(sorted(parts, key=str.casefold), 1)}
            options = [{"value": values[part], "label": part} for part in sorted(parts, key=lambda p: values[p] or 0)]
            return _named(variable) | {"kind": "multi", "options": options}
    return None


def _rejoined(lists: list[list[str]]) -> list[list[str]]:
    """Put together the parts of each label that has commas of its own.

    Such a part always comes after the same one. Either that never comes without it, or it is all in small letters.
    """
    before: dict[str, set[str | None]] = {}
    after: dict[str, set[str | None]] = {}
    for parts in lists:
        for earlier, part, later in zip([None, *parts], parts, [*parts[1:], None], strict=False):
            before.setdefault(part, set()).add(earlier)
            after.setdefault(part, set()).add(later)

    def goes_on(parts: list[str], place: int) -> bool:
        earlier, part = parts[place - 1 : place + 1]
        is_lower = part.islower() and parts[0][:1].isupper()
        return before[part] == {earlier} and (after[earlier] == {part} or is_lower) and as_number(part) is None

    joined = []
    for parts in lists:
        starts = [place for place in range(len(parts)) if not (place and goes_on(parts, place))]
        joined.append([", ".join(parts[start:end]) for start, end in pairwise([*starts, len(parts)])])
    return joined


def ticks(name: str, label: str, variables: Sequence[Variable], marks: Sequence[str]) -> Fields:
    """Make a multi-select that has a variable for each option. An option's code is its variable's name."""
    heading, rows = batteries.heading_and_rows(variables, with_ends=True)
    own = [variable.shown(tick) for variable, tick in zip(variables, marks, strict=True)]
    if len(set(own)) == len(own) and not any(as_number(text) is not None for text in own):
        rows = own  # Each tick is labelled with its option.
        heading = heading or (variables[0].label if len({variable.label for variable in variables}) == 1 else "")
    options = [
        {"value": place, "label": row, "code": variable.name}
        for place, (variable, row) in enumerate(zip(variables, rows, strict=True), 1)
    ]
    return {"id": name, "text": _joined(label, heading) or name, "kind": "multi", "options": options}


def _joined(label: str, heading: str) -> str:
    """Join a set's own label to the words that its variables share, unless it says those already."""
    said = set(re.findall(r"\w+", folded(label)))
    return label if said.issuperset(re.findall(r"\w+", folded(heading))) else " ".join(filter(None, (label, heading)))


def mentions(name: str, label: str, variables: Sequence[Variable]) -> Fields:
    """Make a multi-select whose variables hold a first mention, a second and so on."""
    labels = {cell: variable.shown(cell) for variable in variables[::-1] for cell in codes.of(variable).scored}
    values = {cell: as_value(cell) for cell in labels}
    if None in values.values():
        values = {cell: place for place, cell in enumerate(sorted(labels, key=str.casefold), 1)}
    options = [{"value": values[cell], "label": labels[cell]} for cell in sorted(labels, key=lambda c: values[c] or 0)]
    heading = label or batteries.heading_and_rows(variables, with_ends=True)[0] or name
    return {"id": name, "text": heading, "kind": "multi", "options": options}
