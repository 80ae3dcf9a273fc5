"""Estimate figures in columns. Arrays have a row for each column and a column for each figure.

There are two passes over the people. The first takes sums, from which the slopes and the estimates follow. The second
takes each person's influence at those slopes, which gives the variances. Blocks are fetched again for it, since all of
them together could fill the memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fieldwise.estimation import evenness, slopes
from fieldwise.estimation.blocks import Block
from fieldwise.estimation.columns import Columns
from fieldwise.estimation.slopes import Trust
from fieldwise.estimation.sums import BlockSums, combined, of_figures, side_by_side
from fieldwise.estimation.tabulation import Influence, Slopes, Tabulation
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats import intervals
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimator
from fieldwise.stats.intervals import Estimate, with_variance
from fieldwise.stats.moments import Sample


@dataclass(frozen=True)
class FigureFamily:
    """Figures whose λ and intervals are fitted together, so that each lends strength to the others.

    Figures are numbered in the order of their blocks.
    """

    figures: Array
    design: Design
    # A figure that is not reported only lends strength here. No figure is reported by two families.
    is_reported: Array
    # A box must be the sum of its options, so it takes their slopes. This gives the place of their family in the list,
    # and for each box one of their figures.
    follows: "tuple[int, Array] | None" = None


@dataclass(frozen=True)
class EngineOptions:
    estimator: Estimator
    confidence: float = 0.95
    anytime: bool = False
    # A simulator that keeps no rows for its pools passes their moments here.
    pool: Sample | None = None
    # If this is false, no interval is narrower than it would be at the effective base.
    may_narrow: bool = True


@dataclass(frozen=True)
class EngineResult:
    """The estimates, with a row for each column and a column for each figure. An unreported figure is NaN."""

    estimate: Estimate
    # These lack the credit for an even spread over the field, which is not known between two figures.
    for_differences: Estimate
    # These are the estimates before they were held within their range.
    unbounded: Array
    # These are their variances by linearisation. Each is NaN where the sums alone gave the interval.
    variance: Array
    sums: BlockSums
    # This has a row for each pair of columns that are compared.
    correlation: Array
    # Given a column and a figure, this returns each person's influence, less what raking explains.
    influence: Callable[[int, int], Array]


def estimate(
    blocks: Sequence[Callable[[], Block]], families: list[FigureFamily], columns: Columns, method: EngineOptions
) -> EngineResult:
    """Estimate every figure in every column.

        estimate = mean of the answers + Σ slope · (predictor's mean in the population − its mean in the sample)

    This is the difference estimator of Särndal, Swensson and Wretman (1992), chapter 6, with fitted slopes. With one
    predictor that has a pool it is PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
    """
    by_block = [Tabulation(block(), columns).sums() for block in giving_way(blocks)]
    edges = np.cumsum([0, *(block_sums.answers.mean.shape[1] for block_sums in by_block)])
    sums = side_by_side(by_block)
    fits: list[_FamilyFit] = []
    for family in families:
        fits.append(_FamilyFit(family, of_figures(sums, family.figures), method, fits))

    def gathered(arrays: list[Array], otherwise: float = np.nan) -> Array:
        """Put each family's reported figures into one array for all the figures."""
        whole = np.full(sums.answers.mean.shape, otherwise, float)
        for family, array in zip(families, arrays, strict=True):
            whole[:, family.figures[family.is_reported]] = array[:, family.is_reported]
        return whole

    all_slopes = combined([fit.slopes for fit in fits], lambda arrays: gathered(arrays, 0))

    def influence_on(block: int) -> tuple[Tabulation, Influence]:
        tabulation = Tabulation(blocks[block](), columns)
        return tabulation, tabulation.influence(of_figures(all_slopes, np.arange(*edges[block : block + 2])))

    # With equal weights and nothing fitted, the sums alone give the variance.
    needs_rows = gathered([fit.needs_rows | bool(columns.calibration) for fit in fits], 0) > 0
    is_visited = np.asarray(needs_rows.any(axis=0))
    if columns.are_related:
        for family in families:
            is_visited[family.figures[family.is_reported]] = True
    variance = np.full(needs_rows.shape, np.nan)
    credit = np.zeros(needs_rows.shape)
    correlation = np.zeros((columns.pairs.shape[1], needs_rows.shape[1]), np.float32)
    for block in giving_way(range(len(blocks))):
        figures = slice(*edges[block : block + 2])
        if is_visited[figures].any():
            tabulation, influence = influence_on(block)
            variance[:, figures], between = columns.covariances(influence.whole)
            correlation[:, figures] = _correlation(
                between, variance[:, figures], sums.answers.count[:, figures], columns.pairs
            )
            credit[:, figures] = evenness.credit(tabulation, influence, columns)

    def with_variances(variances: Array) -> Estimate:
        variances = np.where(needs_rows, variances, np.nan)
        return combined([fit.with_variance(variances[:, fit.family.figures]) for fit in fits], gathered)

    @lru_cache(maxsize=2)  # A difference reads two blocks in turn.
    def by_person(column: int, block: int) -> Array:
        return columns.by_person(columns.by_row(influence_on(block)[1].whole), column)

    def influence_of(column: int, figure: int) -> Array:
        block = int(np.searchsorted(edges, figure, side="right")) - 1
        return by_person(column, block)[:, figure - edges[block]]

    uncredited = with_variances(variance)
    return EngineResult(
        estimate=with_variances(variance - credit) if credit.any() else uncredited,
        for_differences=uncredited,
        unbounded=gathered([fit.unbounded for fit in fits]),
        variance=variance,
        sums=sums,
        correlation=correlation,
        influence=influence_of,
    )


def _correlation(covariance: Array, variance: Array, count: Array, pairs: Array) -> Array:
    """Turn the pairs' covariances into correlations, which are shrunk to 0 where they rest on few answers."""
    if not covariance.any():
        return covariance
    first, second = pairs
    correlation = ratio(covariance, np.sqrt(variance[first] * variance[second]))
    return intervals.shrunk_correlation(correlation, np.minimum(count[first], count[second]))


class _FamilyFit:
    """One family's slopes and estimates, which are known after the first pass.

    Its intervals are first worked out as if the weights only cut the base to Kish's effective base. `with_variance`
    then puts in the variances of the second pass. An interval keeps the shape that it would have had without the fitted
    predictors, at the new value and variance.
    """

    def __init__(
        self, family: FigureFamily, sums: BlockSums, method: EngineOptions, earlier: "list[_FamilyFit]"
    ) -> None:
        self.family = family
        self._method = method
        estimator = method.estimator
        design = family.design
        moments = sums.moments()
        if method.pool is not None:
            moments = replace(moments, pool=method.pool)
        residuals = sums.residual_moments() if sums.fitted else moments
        if family.follows:
            leader, figures = family.follows
            self.trust: Trust = of_figures(earlier[leader].trust, figures)
        else:
            self.trust = slopes.chosen(estimator, design, sums, moments, residuals)
        lam = self.trust.lam
        answers = moments.answers
        self.slopes = Slopes(self.trust.betas, lam * ratio(moments.paired_y.n, answers.n))

        correction = slopes.correction(self.trust, sums, residuals)
        self.unbounded = answers.mean + correction
        shift = correction - moments.correction(estimator.lam(moments, design))
        self._moments = moments
        self._residuals = residuals
        self._at_effective_base = estimator.estimate(moments, design, method.confidence, method.anytime, shift)
        is_even = sums.answers.is_even & sums.pool.is_even
        self.needs_rows = ~is_even | slopes.is_fitted(sums) | (lam != np.nan_to_num(self._at_effective_base.lam))

    def with_variance(self, variance: Array) -> Estimate:
        """Finish the estimates with their true variances. Where one is NaN, that of the effective base stands."""
        lam = self.trust.lam
        answers = self._moments.answers
        if self._method.pool is not None:
            variance = variance + self._moments.pool_variance(lam)
        blank = np.where(answers.n > 0, 0, np.nan)
        return replace(
            with_variance(
                self._at_effective_base, self._moments, self.family.design, variance, self._method.may_narrow
            ),
            lam=lam + blank,
            beta=self.trust.betas[0] + blank if self.trust.betas else blank,
            difficulty=ratio(self._residuals.rss(lam), answers.n - 1, otherwise=np.nan),
        )
