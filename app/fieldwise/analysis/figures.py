"""A study's figures, on their own scales, each with its interval or the reason why it is withheld.

Estimates, differences, tables, trends, pages and reports are all views of what `estimated` gives.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from fieldwise.analysis import blocks, hidden, withholding
from fieldwise.analysis.coded import blocks as coded_blocks
from fieldwise.analysis.coded import figures as coded
from fieldwise.analysis.coded.samples import parts_of
from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import Family, Quantity
from fieldwise.analysis.schemas import FiguresRequest
from fieldwise.errors import TooLarge
from fieldwise.estimation import engine
from fieldwise.estimation.blocks import Block
from fieldwise.estimation.columns import Columns
from fieldwise.estimation.sums import BlockSums, combined, of_figures
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import ESTIMATORS, EstimatorName
from fieldwise.stats.intervals import Estimate
from fieldwise.studies.layout import Layout

# One request works out at most this many figures times columns, counting the questions that only lend strength.
MOST_WORKED_OUT = 1_000_000
# The engine takes this many of one question's figures at once, which bounds the memory that a long list takes.
FIGURES_AT_ONCE = 40


class Method(NamedTuple):
    """How figures are to be estimated. `predicts` says whether the LLM's predictions are read."""

    estimator: EstimatorName = "stable"
    borrows: bool = True
    confidence: float = 0.95
    anytime: bool = False
    predicts: bool = True

    @classmethod
    def of(cls, request: FiguresRequest) -> "Method":
        return cls(request.estimator, request.borrows, request.confidence, getattr(request, "anytime", False))

    @property
    def uses_codes(self) -> bool:
        """Whether a model's codes for open answers are read. Without them, the checks stand alone."""
        return self.estimator != "human"

    def of_answers_alone(self) -> "Method":
        return self._replace(estimator="human", borrows=False, predicts=False)


class Ends(NamedTuple):
    """Estimates, with their standard errors and the ends of their intervals."""

    value: Array
    std_error: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Cells:
    """All that is known of each figure. Arrays have a row for each column and a column for each quantity."""

    ends: Ends
    for_differences: Ends  # These take no credit for an even spread over the field.
    reason: Array  # This says why the figure is withheld, or is None.
    is_sound: Array  # This is true where an admin's key would be given the figure.
    n: Array
    base: Array  # This is Kish's effective base.
    is_even: Array  # This is true where the answers have equal weights.
    spread: Array  # This is the variance of the answers, on the scale from 0 to 1.
    n_checked: Array  # People have checked this many of a coded question's answers. It is −1 for any other.
    n_paired: Array
    n_pool: Array
    lam: Array
    beta: Array
    adjustment: Array  # This was added to keep the figure within its range, and to keep shares adding up.
    difficulty: Array
    effective_n: Array

    @property
    def is_shown(self) -> Array:
        return np.asarray(np.equal(self.reason, None))  # type: ignore[call-overload]


@dataclass(frozen=True)
class Figures:
    """The result of `estimated`. `places` gives each quantity's place in the arrays of `cells`."""

    families: list[Family]
    places: dict[Quantity, int]
    cells: Cells
    sums: BlockSums  # These are of the first run of columns only.
    # For each variable: its pairs of columns, as a row of the first and one of the second, and their correlations.
    pairs: list[tuple[Array, Array]]
    # For each column, this gives every person's influence on a quantity.
    influences: list[Callable[[int], Array]]

    def of(self, quantities: list[Quantity]) -> Cells:
        """Give the cells of some quantities, in this order."""
        return of_figures(self.cells, np.array([self.places[quantity] for quantity in quantities], int))

    def influence(self, column: int, quantity: Quantity) -> Array:
        """Return each person's influence, scaled so that the squares add up to 1.

        The sum of the products of two such arrays is the correlation of their figures.
        """
        influences = self.influences[column](self.places[quantity])
        return ratio(influences, np.linalg.norm(influences))


def estimated(cuts: list[Cut], families: list[Family], method: Method) -> Figures:
    """Estimate the families' quantities in every column.

    The columns of one variable must be next to each other in `cuts`, and are compared with each other.
    """
    study = cuts[0].people.study
    places = _in_blocks(cuts[0].people.frame, families)
    if len(cuts) * len(places) > MOST_WORKED_OUT:
        raise TooLarge("these questions and groups make too many figures; use fewer groups, or name questions")
    numbered = [_numbered(study, family, families, places) for family in families]
    parts = []
    sums = []
    pairs = list[tuple[Array, Array]]()
    influences = list[Callable[[int], Array]]()
    for run in runs_of(cuts):
        columns = columns_of(run)
        people = run[0].people
        # A subsample can have a few very heavy answers, and if they agree by luck the variance looks too small.
        may_narrow = not people.are_a_subsample
        how = engine.EngineOptions(
            ESTIMATORS[method.estimator], method.confidence, method.anytime, may_narrow=may_narrow
        )
        result = engine.estimate(list(_blocks(people, list(places), method)), numbered, columns, how)
        marks = coded.into(result, people, columns, list(places), how, method.uses_codes)
        parts.append(_cells(run, list(places), result, marks, families))
        sums.append(result.sums)
        variable_of = np.array([cut.variable for cut in run], object)[columns.pairs[0]]
        for variable in dict.fromkeys(variable_of):
            is_of_variable = variable_of == variable
            pairs.append((columns.pairs[:, is_of_variable] + len(influences), result.correlation[is_of_variable]))
        influences += [partial(result.influence, column) for column in range(len(run))]
    return Figures(families, places, combined(parts, np.concatenate), sums[0], pairs, influences)


def uncompared(cuts: list[Cut]) -> list[Cut]:
    """Return the same columns with no variable, which spares `estimated` the work of comparing them."""
    return [cut._replace(variable=None) for cut in cuts]


def runs_of(cuts: list[Cut]) -> list[list[Cut]]:
    """Split the columns into runs that share their weights. A cut by a rotating or coded question has its own."""
    return [list(run) for _, run in groupby(cuts, lambda cut: (cut.people.together, cut.people.checked_for))]


def columns_of(cuts: list[Cut]) -> Columns:
    people = cuts[0].people
    compared = [
        list(places) for variable, places in groupby(range(len(cuts)), lambda at: cuts[at].variable) if variable
    ]
    return Columns([cut.members for cut in cuts], len(people.weight), compared, people.calibration)


def _base_of(frame: Frame, quantity: Quantity) -> tuple[int, bool, str | int]:
    """Return a key that is the same for quantities that rest on the same people."""
    number, measure, with_unsure = quantity
    if number in frame.coded:
        parts = parts_of(frame, number)
        return number, with_unsure, parts.all.index(parts.of[measure])
    return number, with_unsure, hidden.own_base_text(frame.study, number, measure)


def _in_blocks(frame: Frame, families: list[Family]) -> dict[Quantity, int]:
    """Number the quantities so that those which rest on the same people are together."""
    quantities = dict.fromkeys(quantity for family in families for quantity in family.quantities)
    return {quantity: place for place, quantity in enumerate(sorted(quantities, key=partial(_base_of, frame)))}


def _numbered(
    study: Layout, family: Family, families: list[Family], places: dict[Quantity, int]
) -> engine.FigureFamily:
    """Describe a family to the engine, which knows its figures only by number."""
    follows = None
    if family.follows is not None:
        option_of = {quantity.number: place for place, quantity in enumerate(families[family.follows].quantities)}
        follows = family.follows, np.array([option_of[quantity.number] for quantity in family.quantities])
    figures = np.array([places[quantity] for quantity in family.quantities])
    return engine.FigureFamily(figures, study.design_of(family.items), np.array(family.reported), follows)


def _blocks(people: People, quantities: list[Quantity], method: Method) -> Iterator[Callable[[], Block]]:
    for (number, with_unsure, _), run in groupby(quantities, partial(_base_of, people.frame)):
        measures = tuple(quantity.measure for quantity in run)
        only = hidden.own_base(people.study, number, measures[0])
        for start in range(0, len(measures), FIGURES_AT_ONCE):
            some = measures[start : start + FIGURES_AT_ONCE]
            if number in people.study.coded:
                yield partial(coded_blocks.block, people, number, some, method.uses_codes)
            else:
                yield partial(blocks.block, people, number, some, with_unsure, only, method.borrows, method.predicts)


def _cells(
    cuts: list[Cut], quantities: list[Quantity], result: engine.EngineResult, marks: coded.Marks, families: list[Family]
) -> Cells:
    """Put the engine's results on each question's own scale, and say which are withheld."""
    low, span = np.array([(quantity.measure.low, quantity.measure.span) for quantity in quantities]).T
    answers = result.sums.answers
    estimate = result.estimate
    n = answers.count.astype(int)
    base = answers.sums.n
    reported = {quantity for family in families for quantity in compress(family.quantities, family.reported)}
    reason = withholding.reasons(cuts, [quantity if quantity in reported else None for quantity in quantities], n)
    reason = np.where(np.equal(reason, None), marks.reason, reason)  # type: ignore[call-overload]
    # An option that nobody was shown is given no share by a predictor, which the others would then lack.
    value = np.where(reason == withholding.NOT_SHOWN, answers.mean, estimate.value)
    value = _adding_up(cuts[0].people.study, quantities, value, answers.mean)

    def on_own_scale(unit: Array) -> Array:
        """Rescale, and round to 15 digits, so that a mean of equal answers is that answer."""
        figures = low + span * unit
        scale = 10 ** (14 - np.floor(np.log10(np.maximum(np.abs(figures), 1e-8))))
        return np.asarray(np.round(figures * scale) / scale)

    def ends_of(fitted: Estimate) -> Ends:
        lowest = on_own_scale(np.minimum(fitted.low, value))
        highest = on_own_scale(np.maximum(fitted.high, value))
        return Ends(on_own_scale(value), span * fitted.std_error, lowest, highest)

    adjustment = span * (value - result.unbounded)
    return Cells(
        ends=ends_of(estimate),
        for_differences=ends_of(result.for_differences),
        reason=np.where(too_few(n, cuts[0].people.least, marks.rests_on), TOO_FEW, reason),
        is_sound=np.equal(reason, None),  # type: ignore[call-overload]
        n=n,
        base=base,
        is_even=answers.is_even & result.sums.pool.is_even,
        spread=ratio(answers.sums.squares, base - 1),
        n_checked=marks.n_checked,
        n_paired=result.sums.pool.pairs.astype(int),
        n_pool=result.sums.pool.pooled.astype(int),
        lam=estimate.lam,
        beta=estimate.beta,
        adjustment=np.where(np.abs(adjustment) > 1e-12 * span, adjustment, 0),
        difficulty=estimate.difficulty,
        effective_n=estimate.effective_n,
    )


def _adding_up(study: Layout, quantities: list[Quantity], value: Array, plain: Array) -> Array:
    """Scale a question's shares so that they add up again.

    Predictors can push a rare option below 0. Once it is held at 0, the others add up to too much. `plain` are the
    means of the answers alone, which have the right total. Boxes and nets are then summed again from their options.
    """
    value = value.copy()
    for (number, _), run in groupby(enumerate(quantities), lambda entry: (entry[1].number, entry[1].with_unsure)):
        measures = {place: quantity.measure for place, quantity in run}
        has_total = study.questions[number].has_fixed_total
        parts = [place for place, measure in measures.items() if measure.one_of_set or has_total]
        total = value[:, parts].sum(axis=1)
        wanted = plain[:, parts].sum(axis=1)
        is_off = np.abs(total - wanted) > 1e-9
        if not is_off.any():
            continue
        value[:, parts] = np.minimum(value[:, parts] * np.where(is_off, ratio(wanted, total), 1)[:, None], 1)
        place_of = {measures[place].option_values[0]: place for place in parts}
        for place in measures.keys() - parts:
            options = [place_of[option] for option in measures[place].option_values if option in place_of]
            if options:
                value[is_off, place] = value[is_off][:, options].sum(axis=1)
    return value
