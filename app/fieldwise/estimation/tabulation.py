"""One block in all the columns: its sums, and each person's influence on its estimates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldwise.estimation.blocks import Block, ClassedAnswers, Predictor
from fieldwise.estimation.columns import Columns
from fieldwise.estimation.rows import Rows
from fieldwise.estimation.sums import AnswerSums, BlockSums, FittedSums, PoolSums
from fieldwise.estimation.values import RowValues, Weighted, squared
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.moments import Sums


class Slopes(NamedTuple):
    """The numbers that each predictor's term is multiplied by, for each column and figure."""

    fitted: list[Array]
    pooled: Array


class Influence(NamedTuple):
    """Each row's share of its column's error. Both are lists of parts that add up."""

    whole: list[RowValues]
    # This is the part that comes from who happened to be asked.
    from_sample: list[RowValues]


@dataclass(frozen=True)
class Term:
    """One predictor's values and weights, by row."""

    raw: RowValues
    # These are the raw values less what the predictors before this one know.
    values: RowValues
    # These are its slopes on each of those predictors.
    overlaps: list[Array]
    is_known: Array
    sample: Weighted
    population: Weighted


class Tabulation:
    """One block, laid out by row for all the columns at once."""

    def __init__(self, block: Block, columns: Columns) -> None:
        self.block = block
        is_asked = np.zeros(columns.people, bool)
        is_asked[block.asked] = True
        is_used = is_asked.copy()
        for predictor in block.predictors:
            is_used |= predictor.population > 0
        self.everyone = columns.rows.of_people(is_used)
        self.asked = self.everyone.of_people(is_asked) if block.predictors else self.everyone

        place_of = np.zeros(columns.people, np.intp)
        place_of[block.asked] = np.arange(len(block.asked))
        places = self.asked.take(place_of)
        self.weight = block.weight.take(places)
        weight_of_answer = self.weight if block.answered.all() else self.weight * block.answered.take(places)
        self.answers = Weighted(self.asked, weight_of_answer)
        self.values = _answer_values(block, self.asked, places)

        self._fitted: list[Term] = []
        self.pooled: Term | None = None
        for predictor in block.predictors:
            assert self.pooled is None, "only the last predictor may have a pool"
            if predictor.has_pool:
                self.pooled = self._term(predictor)
            else:
                self._fitted.append(self._term(predictor))

    @property
    def terms(self) -> list[Term]:
        return [*self._fitted, self.pooled] if self.pooled else self._fitted

    def _term(self, predictor: Predictor) -> Term:
        """Lay out a predictor, and take out of it what each earlier one knows.

            values = raw − Σ overlap · earlier,   where overlap = cov(raw, earlier) / var(earlier)

        This is Gram–Schmidt orthogonalisation. Without it, two predictors would both be credited for what they share.
        """
        rows = self.everyone
        is_known = rows.take(predictor.is_known)
        sample = Weighted(self.asked, self.asked.take(predictor.sample))
        population = Weighted(rows, rows.take(predictor.population))
        raw = RowValues(rows, rows.take(predictor.values), predictor.loadings[None, None, :])
        values = raw
        overlaps = []
        for earlier in self._fitted:
            both = Weighted(rows, 1.0 * (is_known & earlier.is_known))
            centred = both.centred(earlier.values)
            overlaps.append(ratio(both.mean(centred * values), both.mean(centred * centred) - 1e-15))
            values = RowValues(rows, values.in_full() - earlier.values.times_columns(overlaps[-1]).in_full())
        if not predictor.has_pool:  # Someone for whom it is not known then stands at its mean.
            values = population.centred(values)
            values = values if is_known.all() else values.times_rows(is_known)
        return Term(raw, values, overlaps, is_known, sample, population)

    # Sums

    def sums(self) -> BlockSums:
        """Take the sums of the first pass."""
        zeros = np.zeros((len(self.asked.counts), self.block.figures))
        answers = self.answers
        centred = answers.centred(self.values)
        answer_sums = AnswerSums(
            mean=answers.mean(self.values),
            sums=_sums(answers, [centred], zeros),
            cubes=answers.base * answers.mean(centred * centred * centred),
            count=answers.count + zeros,
            is_even=answers.is_even & (zeros == 0),
        )
        pool = self._pool_sums([centred], self.pooled.raw if self.pooled else None, zeros)
        if not self._fitted:
            return BlockSums(answer_sums, pool, answer_sums.sums, pool, [])
        predictions = [term.values.within(self.asked) for term in self._fitted]
        residuals = [centred, *(prediction.times_columns(zeros - 1) for prediction in predictions)]
        return BlockSums(
            answer_sums,
            pool,
            residuals=_sums(answers, residuals, zeros),
            residual_pool=self._pool_sums(residuals, self.pooled.values if self.pooled else None, zeros),
            fitted=[self._fitted_sums(*pair, residuals, zeros) for pair in zip(self._fitted, predictions, strict=True)],
        )

    def _asked_with(self, term: Term) -> Array:
        """Say which rows of the people asked have this predictor."""
        return np.asarray(term.is_known[self.asked.places_in(self.everyone)])

    def _pool_sums(self, answers: list[RowValues], predictions: RowValues | None, zeros: Array) -> PoolSums:
        if self.pooled is None or predictions is None:
            return PoolSums.none(zeros)
        sample = self.pooled.sample
        pool = self.pooled.population
        is_predicted = self._asked_with(self.pooled)
        pairs = Weighted(self.asked, self.answers.weight * is_predicted)
        predicted = Weighted(self.asked, self.weight * is_predicted)
        centred = sample.centred(predictions)
        of_asked = centred.within(self.asked)
        return PoolSums(
            origin=sample.mean(predictions),
            paired_answers=_sums(pairs, answers, zeros),
            paired_predictions=_sums(pairs, [of_asked], zeros),
            products=pairs.base * sum(pairs.mean(part * of_asked) for part in answers),
            # The sums are on the base of the answers beside them.
            asked=_sums(sample, [of_asked], zeros, predicted.base),
            pool=_sums(pool, [centred], zeros),
            unasked=ratio(sample.mass, predicted.mass) + zeros,
            pairs=pairs.count + zeros,
            pooled=pool.count + zeros,
            is_even=predicted.is_even & pool.is_even & (zeros == 0),
        )

    def _fitted_sums(self, term: Term, predictions: RowValues, residuals: list[RowValues], zeros: Array) -> FittedSums:
        answers = self.answers
        with_pooled = zeros
        centred = answers.centred(predictions)
        if self.pooled:
            is_predicted = self._asked_with(self.pooled)
            pooled = Weighted(self.asked, self.weight * is_predicted).centred(self.pooled.values.within(self.asked))
            with_pooled = answers.base * answers.mean(centred * pooled.times_rows(is_predicted))
        in_sample = self.asked.sum(self.weight * (term.sample.weight > 0))
        return FittedSums(
            gap=-term.sample.mean(predictions),  # Its mean in the population is 0.
            share=ratio(in_sample, self.asked.sum(self.weight)) + zeros,
            squares=answers.base * answers.mean(centred * centred),
            with_residuals=answers.base * sum(answers.mean(centred * part) for part in residuals),
            with_pooled=with_pooled,
        )

    # Influence

    def influence(self, slopes: Slopes) -> Influence:
        """Find each row's influence on the estimates, at these slopes.

        An estimate is a sum of weighted means, so a row's influence is the same sum of its influences on those means:

            u = u(answers) + Σ slope · (u(predictor in the population) − u(predictor in the sample))

        `Weighted.influence` gives each u, and `Columns.covariances` has the source.
        """
        of_answers = self.answers.influence(self.values)
        influence = Influence([of_answers], [of_answers])
        terms = list(zip(self._fitted, slopes.fitted, strict=False))  # Another block may have more predictors.
        terms += [(self.pooled, slopes.pooled)] if self.pooled else []
        for term, slope in terms:
            if not slope.any():
                continue
            of_sample = term.sample.influence(term.values)
            of_population = term.population.influence(term.values)
            assert of_population.numbers is not None and of_sample.numbers is not None
            of_population.numbers[:, self.asked.places_in(self.everyone)] -= of_sample.numbers
            influence.whole.append(of_population.times_columns(slope))
            influence.from_sample.append(of_sample.times_columns(-slope))
            influence.whole.extend(self._through_centring(term, slope))
        return influence

    def _through_centring(self, term: Term, slope: Array) -> list[RowValues]:
        """Find the influence that comes through the mean of an earlier predictor.

        The earlier predictor was centred before it was taken out of this one, and its mean has an error too. That error
        cancels between this predictor's two sides, unless one side lacks the earlier predictor, as an uploaded pool
        does.
        """
        parts = []
        for earlier, overlap in zip(self._fitted, term.overlaps, strict=False):
            has_it = RowValues(self.everyone, 1.0 * earlier.is_known[None, :])
            imbalance = term.population.mean(has_it) - term.sample.mean(has_it)
            if np.abs(imbalance).max() > 1e-12:
                parts.append(earlier.population.influence(earlier.values).times_columns(slope * overlap * imbalance))
        return parts


def _answer_values(block: Block, rows: Rows, places: Array) -> RowValues:
    if isinstance(block.answers, ClassedAnswers):
        return RowValues(rows, None, block.answers.figures[None], block.answers.chosen.take(places))
    return RowValues(rows, block.answers.take(places, axis=1))


def _sums(rows: Weighted, parts: list[RowValues], zeros: Array, base: Array | None = None) -> Sums:
    """Take the count, sum and sum of squares of the values that these parts add up to, on the effective base."""
    base = (rows.base if base is None else base) + zeros
    mean = sum(rows.mean(part) for part in parts)
    return Sums(base, base * mean, base * sum(times * rows.mean(product) for times, product in squared(parts)))
