"""What is known of everyone, whatever they drew: their attributes and core answers, as columns of numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from fieldwise.records.frame import ByPerson, Frame, VariableValues
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number

# A value needs this many holders to have a column.
LEAST_HOLDERS = 5
MOST_VALUES = 60
MOST_STEPS = 12  # A number with more values than this is cut into bands.
BANDS = 5
QUANTILES = 25
# This span gives a rank the variance of an even yes or no.
RANK_SPAN = 1.7


class KnownVariable(NamedTuple):
    """An attribute, an arm or one number of a core answer."""

    name: str
    values: VariableValues
    ordered: bool  # Its values have an order, if they are numbers.
    late: bool  # It is asked after the draw.


class Input(BaseModel):
    """How one variable becomes columns of x.

    Each of `values` has a column. A number has a column for its rank and, if it has no `values`, one for each band.
    """

    name: str
    values: list[str] = []
    quantiles: list[float] = []

    @property
    def width(self) -> int:
        return (len(self.values) or BANDS) + bool(self.quantiles)

    def table(self, levels: dict[str, int]) -> sparse.csr_array:
        """Make the columns, with a row for each level of the variable and a last row for having no value."""
        table = np.zeros((len(levels) + 1, self.width), np.float32)
        for column, value in enumerate(self.values):
            if value in levels:
                table[levels[value], column] = 1
        if self.quantiles:
            numbers = _numbers(levels)
            known = np.flatnonzero(~np.isnan(numbers))
            below, up_to = (np.searchsorted(self.quantiles, numbers[known], side) for side in ("left", "right"))
            rank = (below + up_to) / (2 * QUANTILES)
            table[known, -1] = (rank - 0.5) * RANK_SPAN
            if not self.values:
                table[known, np.minimum(rank * BANDS, BANDS - 1).astype(int)] = 1
        return sparse.csr_array(table)


def _numbers(levels: dict[str, int]) -> Array:
    return np.array([as_number(level) for level in levels], float)


def sources(frame: Frame) -> Iterator[KnownVariable]:
    """List the variables. Attributes are as at first contact, since the draw may have led to a later value."""
    study = frame.study
    for name in study.definition.attributes:
        yield KnownVariable(f"attribute {name}", frame.first[name].without_placeholders(), True, False)
    for experiment in study.definition.experiments:
        if experiment.pick == 1:
            yield KnownVariable(f"arm {experiment.id}", frame.values(study.variables[experiment.id]), False, False)
    for number in sorted(study.core_questions & frame.columns.keys()):
        column = frame.columns[number]
        question = study.questions[number]
        late = study.unit_of[number] not in study.opening
        ordered = not question.measures[0].one_of_set
        for place, numbers in enumerate(column.y[column.answered].T):
            values = VariableValues.of(ByPerson(column.person[column.answered], numbers), len(frame.counted))
            yield KnownVariable(f"answer {number}.{place}", values, ordered, late)


def learn(source: KnownVariable, people: Array) -> Input | None:
    """Choose a variable's columns from the people who are fitted, or return None if it cannot tell them apart.

    The result does not depend on the order in which values were first met.
    """
    levels = source.values.levels
    codes = source.values.codes[people]
    holders = np.bincount(codes[codes >= 0], minlength=len(levels))
    held = sorted(
        (level for level in levels if holders[levels[level]]), key=lambda value: (-holders[levels[value]], value)
    )
    learnt = Input(
        name=source.name, values=[value for value in held[:MOST_VALUES] if holders[levels[value]] >= LEAST_HOLDERS]
    )
    numbers = np.append(_numbers(levels), np.nan)[codes]
    numbers = numbers[~np.isnan(numbers)]
    if source.ordered and len(held) > 2 and len(numbers) > max(0.8 * holders.sum(), LEAST_HOLDERS * BANDS):
        inner = (np.arange(QUANTILES) + 0.5) / QUANTILES
        learnt.quantiles = np.quantile(numbers, inner, method="inverted_cdf").tolist()
        learnt.values = learnt.values if len(held) <= MOST_STEPS else []
    return learnt if learnt.quantiles or (learnt.values and holders.max() < len(codes)) else None


def matrix(frame: Frame, inputs: list[Input]) -> sparse.csr_array:
    """Make x, with a row for each person. Someone who has not finished is taken as having given no late answers."""
    known = {source.name: source for source in sources(frame)}
    parts = [sparse.csr_array((len(frame.counted), 0))]
    for learnt in inputs:
        source = known[learnt.name]
        codes = np.where(frame.unfinished, -1, source.values.codes) if source.late else source.values.codes
        parts.append(learnt.table(source.values.levels)[codes])
    return sparse.hstack(parts, format="csr", dtype=np.float32)
