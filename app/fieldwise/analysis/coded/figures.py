"""Finish a coded question's figures: their bases, their intervals, and what is given before there are enough checks."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.coded.blocks import answer_weights
from fieldwise.analysis.coded.samples import LEAST_IN_COLUMN, Part, by_person, parts_of
from fieldwise.analysis.people import People
from fieldwise.analysis.quantities import Quantity
from fieldwise.analysis.withholding import MODEL_ALONE, NOT_CODED
from fieldwise.estimation.columns import Columns
from fieldwise.estimation.engine import EngineOptions, EngineResult
from fieldwise.estimation.sums import combined
from fieldwise.estimation.values import RowValues, Weighted
from fieldwise.questionnaire.measures import Measure
from fieldwise.stats import checking
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.intervals import sequence_tail

# The model's own share is given only if it has coded this much of a column. The checks must stand for as much.
LEAST_SHARE = 0.5


class CodedCells(NamedTuple):
    """Arrays have a row for each column, and a column for each measure."""

    value: Array
    unbounded: Array
    std_error: Array
    low: Array
    high: Array
    effective_n: Array
    lam: Array
    n_checked: Array
    rests_on: Array  # This is the effective base of the answers whose codes make the figure.
    reason: Array


class Marks(NamedTuple):
    """What the coded questions add to the engine's result. Arrays have a column for each quantity."""

    reason: Array
    n_checked: Array  # This is −1 for a closed question.
    rests_on: Array


def into(
    result: EngineResult,
    people: People,
    columns: Columns,
    quantities: list[Quantity],
    options: EngineOptions,
    uses_model: bool,
) -> Marks:
    """Put the coded questions' figures into the engine's result, which has so far counted only their checks."""
    sums = result.sums.answers
    marks = Marks(np.full(sums.mean.shape, None, object), np.full(sums.mean.shape, -1), sums.sums.n.copy())
    for number, run in groupby(range(len(quantities)), lambda place: quantities[place].number):
        figures = {quantities[place].measure: place for place in run}
        places = list(figures.values())
        if number in people.checked_for:
            marks.n_checked[:, places] = sums.count[:, places]
        elif number in people.study.coded:
            weight = answer_weights(people, number)
            rows = columns.rows.of_people(weight > 0)
            answers = Weighted(rows, rows.take(weight))
            parts = parts_of(people.frame, number)
            answer_of = rows.take(by_person(people.frame, number, np.arange(len(people.frame.coded[number]))))
            by_part = [PartInColumns(part, answers, answer_of, uses_model) for part in parts.all]
            cells = _finished(by_part, figures, result, options)
            places = [figures[measure] for part in parts.all for measure in part.measures]
            for estimate in (result.estimate, result.for_differences):
                for name in ("value", "std_error", "low", "high", "effective_n", "lam"):
                    getattr(estimate, name)[:, places] = getattr(cells, name)
                estimate.beta[:, places] = 0 * cells.lam
                estimate.difficulty[:, places] = np.nan_to_num(estimate.difficulty[:, places])
            result.unbounded[:, places] = cells.unbounded
            sums.count[:, places] = answers.count
            sums.sums.n[:, places] = answers.base
            sums.is_even[:, places] = answers.is_even
            for name, array in marks._asdict().items():
                array[:, places] = getattr(cells, name)
    return marks


def _finished(
    by_part: "list[PartInColumns]", figures: dict[Measure, int], result: EngineResult, options: EngineOptions
) -> CodedCells:
    """Finish one question's measures, in the order of its parts. `figures` has their places in the engine's result."""
    places = [[figures[measure] for measure in one.part.measures] for one in by_part]
    unbounded = [one.estimates(result.unbounded[:, some]) for one, some in zip(by_part, places, strict=True)]
    value = _nets_within_codes([measure for one in by_part for measure in one.part.measures], np.hstack(unbounded))
    values = np.split(value, np.cumsum([len(some) for some in places])[:-1], axis=1)
    cells = [
        one.cells(values[place], unbounded[place], places[place], result, options) for place, one in enumerate(by_part)
    ]
    return combined(cells, np.hstack)


def _nets_within_codes(measures: list[Measure], unbounded: Array) -> Array:
    """Hold each share between 0 and 1, and each net between the largest of its codes' shares and their sum.

    Each is corrected by itself, so it may not be. A share that is not corrected is NaN.
    """
    value = np.clip(unbounded, 0, 1)
    place_of = {measure.value: place for place, measure in enumerate(measures) if not measure.is_net}
    for place, net in enumerate(measures):
        if net.is_net:
            codes = value[:, [place_of[code] for code in set(net.option_values)]]
            held = np.clip(value[:, place], codes.max(axis=1), codes.sum(axis=1))
            value[:, place] = np.where(np.isnan(held), value[:, place], held)
    return np.asarray(value)


class PartInColumns:
    """One part of a coded question, in each column. Results have a row for each column."""

    def __init__(self, part: Part, answers: Weighted, answer_of: Array, uses_model: bool) -> None:
        """`answers` are the weighted rows of those who answered, and `answer_of` is each one's place in the part."""
        self.part = part
        self._answers = answers
        self._answer_of = answer_of
        self._uses_model = uses_model
        sample = part.sample
        self._n_checked = answers.rows.sum(sample.is_checked[answer_of])
        self._is_whole = self._n_checked == answers.count
        self._excess = ratio(answers.rows.sum(answers.weight**2 * sample.excess[answer_of]), answers.mass**2)
        self._reach = checking.Reach(answers.base, self._excess * ~self._is_whole, self._share(sample.is_late))
        is_reached = (self._reach.worth >= LEAST_IN_COLUMN) & (self._share(sample.weight) >= LEAST_SHARE)
        self._is_corrected = self._is_whole | (part.has_enough & is_reached)

    def _share(self, by_answer: Array) -> Array:
        """Take weighted means of an array that has a row for each answer."""
        return self._answers.mean(RowValues(self._answers.rows, np.atleast_2d(by_answer[self._answer_of].T)))

    @cached_property
    def _is_plain(self) -> Array:
        """Whether every answer is checked and stands for itself, so that the engine had a tick-all like any other."""
        return np.asarray(self._is_whole & (self._excess == 0))

    def estimates(self, of_engine: Array) -> Array:
        """Keep the engine's estimates where the checks are enough. A column that is wholly checked needs none."""
        if (self._is_whole & ~self._is_plain).any():
            of_engine = np.where(self._is_whole, self._share(self.part.by_people.is_ticked), of_engine)
        return np.where(self._is_corrected, of_engine, np.nan)

    def cells(
        self, value: Array, unbounded: Array, figures: list[int], result: EngineResult, options: EngineOptions
    ) -> CodedCells:
        """Give the estimates their intervals, and the model's own shares where there are none."""
        prediction = self.part.prediction(self._uses_model)
        tail = sequence_tail(self._n_checked, options.confidence) if options.anytime else (1 - options.confidence) / 2
        variance = np.where(self._is_whole, 0, result.variance[:, figures])
        cubes = self._cubes(prediction.values) * ~self._is_whole
        widened = checking.interval(value, variance, cubes, self._reach, prediction.errors, np.asarray(tail))
        plain = checking.Interval(*(getattr(result.estimate, name)[:, figures] for name in checking.Interval._fields))
        zeros = np.zeros(value.shape)
        cells = CodedCells(
            value=value,
            unbounded=unbounded,
            **checking.Interval(*np.where(self._is_plain, plain, widened))._asdict(),
            lam=prediction.slope + 0 * value,
            n_checked=self._n_checked + zeros,
            rests_on=self._answers.base + zeros,
            reason=np.full(value.shape, None, object),
        )
        if self._is_corrected.all():
            return cells
        return combined([cells, self._uncorrected(cells)], lambda pair: np.where(self._is_corrected, *pair))

    def _cubes(self, predicted: Array) -> Array:
        """Estimate the third cumulant of the checking's error, from checks with the weight a and the residual e.

        Σ w³ · a · (a − 1) · (a − 2) · (e − mean e)³ / (Σ w·a)³, where w is the answer's own weight
        """
        stands_for = self.part.sample.weight[self._answer_of]
        rows = self._answers.rows.where(stands_for > 0)
        kept = rows.places_in(self._answers.rows)
        answer_of = self._answer_of[kept]
        a = stands_for[kept]
        checks = Weighted(rows, self._answers.weight[kept] * a)
        centred = checks.centred(RowValues(rows, (self.part.by_people.is_ticked[answer_of] - predicted[answer_of]).T))
        cubes = (centred * centred * centred).times_rows(checks.weight**3 * (a - 1) * (a - 2) / a**2)
        return ratio(cubes.total(), checks.mass**3)

    def _uncorrected(self, cells: CodedCells) -> CodedCells:
        """Give the model's own shares, among the answers that have codes. A checked one has the person's."""
        best_known = self.part.by_people.or_else(self.part.by_model)
        coded = self._share(best_known.is_known)
        has_model = self._uses_model & (self._share(self.part.by_model.is_known) >= LEAST_SHARE)
        blank = np.full(coded.shape, np.nan)
        share = np.where(has_model, ratio(self._share(best_known.is_ticked), coded), blank)
        return cells._replace(
            **dict.fromkeys(("value", "unbounded"), share),
            rests_on=self._answers.base * np.where(has_model, coded, 1),
            reason=np.where(has_model, MODEL_ALONE, NOT_CODED).astype(object),
        )
