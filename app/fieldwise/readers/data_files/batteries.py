"""Find the variables that belong together: the options of a multi-select, and the rows of a grid."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

import numpy as np

from fieldwise.questionnaire.ticks import MARKS, as_mark
from fieldwise.readers.data_files import codes
from fieldwise.spreadsheets.data_files import Variable
from fieldwise.stats.arrays import Array

# A name's stem is what is left without its last number or letter, and without a wave's suffix such as _W26.
_STEM = re.compile(r"(.{2,}?)(?:[_.# ]r?\d+|(?<=\d)r\d+|(?<=[a-z])\d+|[_.][a-z]|(?<=\d)[a-z])(?:_w\d+)?", re.IGNORECASE)
_HEADING = re.compile(r"(.{6,}(?:[:?…]|\.\.\.| -| –)) +\S.*|(.{6,}) \[.*\]")
_SEPARATORS = " :-–—[]()"


def wording(variable: Variable) -> str:
    """Return a variable's label, without the copy of its name with which many start."""
    code, _, rest = variable.label.partition(" ")
    stem = code.rstrip(".:").casefold()
    is_code = stem != code.casefold() or any(map(str.isdigit, stem))
    return rest if rest and is_code and variable.name.casefold().startswith(stem) else variable.label


def stem_of(variable: Variable) -> str | None:
    match = _STEM.fullmatch(variable.name)
    return match[1] if match else None


def runs(variables: Sequence[Variable]) -> Iterator[list[Variable]]:
    """Split variables into runs that share the stem of their names, or else the start of their labels."""

    def family(variable: Variable) -> object:
        heading = _HEADING.fullmatch(wording(variable))
        return stem_of(variable) or (heading and (heading[1] or heading[2])) or [variable.name]

    return (list(run) for _, run in groupby(variables, family))


def heading_and_rows(variables: Sequence[Variable], with_ends: bool) -> tuple[str, list[str]]:
    """Split labels into the words that all share, and the rest of each. Only `with_ends` may they share their ends."""
    labels = [wording(variable).split() for variable in variables]
    shortest = min(map(len, labels))
    start = min(_shared_words(labels), max(shortest - 1, 0))
    # Rows often start alike, as "A patriot" and "A supporter" do, so a heading ends at its last punctuation mark.
    marks = [place for place in range(start) if labels[0][place][-1] in ":?…-–.]"]
    start = marks[-1] + 1 if marks else start if start > 2 else 0
    end = _shared_words([label[:start:-1] for label in labels]) if with_ends else 0
    marks = [place for place in range(1, end + 1) if labels[0][-place][0] in "(-–:["]
    end = marks[-1] if marks else 0
    rows = [" ".join(label[start : len(label) - end]) for label in labels]
    if len(set(rows)) < len(rows) or not all(rows):
        return "", [variable.name for variable in variables]
    heading = " ".join(labels[0][:start] + labels[0][len(labels[0]) - end :])
    return heading.strip(_SEPARATORS), [row.strip("[]") for row in rows] if with_ends else rows


def _shared_words(labels: list[list[str]]) -> int:
    """Count the words with which all these labels start."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*labels, strict=False))))


def tick_of(variable: Variable, is_known_to_be_one: bool = False) -> str | None:
    """Find the cell that is a tick, or return None if the variable is no option of a multi-select.

    Yes and No with the codes 1 and 2 are usually a question each, so they count only if it is known to be one.
    """
    scored = codes.of(variable).scored
    observed = [cell for cell in scored if cell in variable.counts]
    marks = {cell: MARKS.get(as_mark(variable.shown(cell))) for cell in scored}
    ticks = [cell for cell in scored if marks[cell]]
    are_marks = len(scored) <= 2 and None not in marks.values() and len(ticks) < 2
    if set(scored) <= {"0", "1"} and (are_marks or "0" not in variable.labels or _says_not(variable)):
        return "1" if not ticks or ticks == ["1"] else ticks[0]
    is_yes_or_no = ticks and as_mark(variable.shown(ticks[0])) in ("yes", "y", "true", "ja", "oui", "si")
    if are_marks and ticks and (is_known_to_be_one or not is_yes_or_no):
        return ticks[0]
    # The column holds the option's own label or code, or else a blank.
    return observed[0] if len(observed) == len(scored) == 1 and "" in variable.cells else None


def _says_not(variable: Variable) -> bool:
    """Whether the label of 0 denies that of 1, as in "NO TO: Coke", or says that nothing was marked."""
    return bool(re.match(r"(no to|not|un\w+ed)\b", variable.shown("0").casefold()))


def answered(variable: Variable) -> Array:
    no_answer = codes.of(variable).no_answer
    return variable.by_row(lambda cell: bool(cell) and cell not in no_answer, bool)


def have_one_base(variables: Sequence[Variable], ticks: Sequence[str]) -> bool:
    """Whether the same people had every option. Where only ticks are written, nothing can show that they did not."""
    if not marks_unticked(variables, ticks):
        return True
    first, *others = map(answered, variables)
    return all(np.array_equal(first, other) for other in others)


def marks_unticked(variables: Sequence[Variable], ticks: Sequence[str]) -> bool:
    pairs = zip(variables, ticks, strict=True)
    return any(variable.counts.keys() - codes.of(variable).no_answer - {tick} for variable, tick in pairs)


def are_mentions(variables: Sequence[Variable]) -> bool:
    """Whether nobody has the same answer in two of them, as in a first, a second and a third mention."""
    numbers = {cell: place for place, cell in enumerate({cell for variable in variables for cell in variable.cells})}
    said = [np.where(answered(variable), variable.by_row(numbers.get, int), -1) for variable in variables]
    in_order = np.sort(np.column_stack(said), axis=1)
    is_repeat = (in_order[:, 1:] == in_order[:, :-1]) & (in_order[:, 1:] >= 0)
    is_ranking = (in_order[:, 0] >= 0).any() and len(numbers.keys() - {""}) <= len(variables)
    return not is_repeat.any() and not is_ranking
