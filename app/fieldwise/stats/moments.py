"""The means and centred sums of answers (y) and predictions (f), from which every estimate of a mean is made."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fieldwise.stats.arrays import Array, ratio

ROUNDING = 1e-12
"""A sum of squares below this share of what it was worked out from is rounding error, and is taken as 0."""


class Sums(NamedTuple):
    """The count, sum and sum of squares of some values. With weights, `n` is Kish's effective base."""

    n: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        """Sum values that have people on the first axis, and NaN for those who have no value."""
        return cls(
            n=np.sum(~np.isnan(values), axis=0) * 1.0,
            total=np.nansum(values, axis=0),
            squares=np.nansum(values**2, axis=0),
        )


@dataclass(frozen=True)
class Sample:
    """The size, mean and spread of some values."""

    n: Array
    mean: Array
    ss: Array
    """The sum of squares about the mean."""

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls.from_sums(Sums.of(values))

    @classmethod
    def from_sums(cls, sums: Sums, origin: Array | float = 0) -> Self:
        """Centre the sums of values x from which `origin` has been subtracted, which keeps their precision.

        mean = origin + Σx / n,    SS = Σx² − (Σx)² / n
        """
        mean = ratio(sums.total, sums.n)
        ss = sums.squares - sums.total * mean
        # Equal values must give exactly 0, since later formulas divide by SS.
        ss = np.where(ss > ROUNDING * sums.squares, ss, 0.0)
        return cls(sums.n, mean + origin * (sums.n > 0), ss)

    @property
    def variance(self) -> Array:
        """The sample variance, SS / (n − 1), or 0 with fewer than two values."""
        return ratio(self.ss, self.n - 1)

    def merged(self, other: "Sample") -> "Sample":
        """Combine two samples into the one that holds the values of both.

            SS = SS₁ + SS₂ + (mean₂ − mean₁)² · n₁·n₂ / (n₁ + n₂)

        Source: Chan, Golub and LeVeque (1979), the pairwise update.
        """
        n = self.n + other.n
        gap = other.mean - self.mean
        others_share = ratio(other.n, n)
        return Sample(n, self.mean + gap * others_share, self.ss + other.ss + gap**2 * self.n * others_share)

    def only(self, keep: Array) -> "Sample":
        """Empty the sample for every item that is not marked in `keep`."""
        return Sample(self.n * keep, self.mean * keep, self.ss * keep)


@dataclass(frozen=True)
class Moments:
    """All that an estimator needs to know about each item's answers and predictions."""

    answers: Sample
    """The n answers."""
    cubes: Array
    """The sum of the cubes of the answers about their mean."""
    paired_y: Sample
    """The m answers that have a prediction."""
    paired_f: Sample
    """The predictions of those m answers."""
    cross: Array
    """The sum of (y − mean y)·(f − mean f) over the m pairs."""
    asked: Sample
    """The predictions for the K people who were asked, whether or not they answered."""
    pool: Sample
    """The predictions for the M eligible people who were not asked."""
    unasked: Array | float = 1
    """The share of the population that the pool stands for."""

    @classmethod
    def from_sums(
        cls,
        answers: Sums,
        cubes: Array,
        paired_y: Sums,
        paired_f: Sums,
        products: Array,
        asked: Sums,
        pool: Sums,
        origins: tuple[Array | float, Array | float] = (0, 0),
    ) -> Self:
        """Centre raw sums. `origins` are what was subtracted from the answers and from the predictions beforehand.

        Σ(y − ȳ)³ = Σy³ − 3·ȳ·Σy² + 2·ȳ²·Σy,    Σ(y − ȳ)(f − f̄) = Σyf − Σy·Σf / m
        """
        answer_origin, prediction_origin = origins
        mean = ratio(answers.total, answers.n)
        return cls(
            answers=Sample.from_sums(answers, answer_origin),
            cubes=cubes - mean * (3 * answers.squares - 2 * mean * answers.total),
            paired_y=Sample.from_sums(paired_y, answer_origin),
            paired_f=Sample.from_sums(paired_f, prediction_origin),
            cross=products - ratio(paired_y.total * paired_f.total, paired_y.n),
            asked=Sample.from_sums(asked, prediction_origin),
            pool=Sample.from_sums(pool, prediction_origin),
        )

    @classmethod
    def of(cls, y: Array, f: Array, pool: Array) -> Self:
        """Take the moments of arrays that have people on the first axis. NaN is a skip, or a missing prediction."""
        origin = Sample.of(y).mean
        y = y - origin
        is_unpaired = np.isnan(y + f)
        return cls.from_sums(
            answers=Sums.of(y),
            cubes=np.nansum(y**3, axis=0),
            paired_y=Sums.of(np.where(is_unpaired, np.nan, y)),
            paired_f=Sums.of(np.where(is_unpaired, np.nan, f)),
            products=np.nansum(y * f, axis=0),
            asked=Sums.of(f),
            pool=Sums.of(pool),
            origins=(origin, 0),
        )

    def of_group(self, group: int) -> Self:
        """Pick one group's moments from moments that have a row for each group."""

        def row(part: Any) -> Any:
            if isinstance(part, Sample):
                return Sample(part.n[group], part.mean[group], part.ss[group])
            return part[group]

        return type(self)(*map(row, vars(self).values()))

    def correction(self, lam: Array) -> Array:
        """Work out what the predictions add to the mean of the answers.

            (m / n) · λ · (mean f in the pool − mean f among those asked)

        Here f is the prediction, n counts the answers, and m counts those of them that have a prediction.
        Both means of f stand for the same people, so this adds no bias. It is the difference estimator of survey
        sampling, or PPI++ (Angelopoulos, Duchi and Zrnic, 2023). The factor m / n, for answers with no prediction,
        is ours.
        """
        return np.asarray(ratio(self.paired_y.n, self.answers.n) * lam * (self.pool.mean - self.asked.mean))

    def rss(self, lam: Array) -> Array:
        """Sum the squared residuals, over everyone asked, of the estimate that uses this λ.

            residual = (y − mean y, or 0 for a skip) − λ·(m / K)·(f − mean f among those asked, or 0 without an f)

        With no skips m = K, and the sum is that of y − λ·f about its mean, as in the allocation paper. The
        allowance for skips is ours: a residual is a person's part in the error of the estimate, to first order.
        """
        pairs = self.paired_y.n
        slope = lam * ratio(pairs, self.asked.n)
        # `cross` is centred on the pairs' own means, and the residuals on those of all answers and of all asked.
        recentring = pairs * (self.paired_y.mean - self.answers.mean) * (self.paired_f.mean - self.asked.mean)
        rss = self.answers.ss - 2 * slope * (self.cross + recentring) + slope**2 * self.asked.ss
        return np.asarray(np.where(rss > ROUNDING * self.answers.ss, rss, 0.0))

    def pool_variance(self, lam: Array) -> Array:
        """Work out the variance that the estimate has because its pool is a sample too.

            (m / n)² · λ² · Var(f) / M

        It is the variance of the pool's term in `correction`, as in PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
        """
        share_paired = ratio(self.paired_y.n, self.answers.n)
        return ratio((share_paired * lam) ** 2 * self.predictions.variance, self.pool.n)

    def variance(self, lam: Array) -> Array:
        """Work out the plug-in variance of the estimate that uses this λ, from the people asked and from the pool.

            RSS / (n·(n − 1)) + `pool_variance`

        Source: PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
        """
        n = self.answers.n
        return np.asarray(ratio(self.rss(lam), n * (n - 1)) + self.pool_variance(lam))

    @property
    def skew(self) -> Array:
        """The skewness of the answers, √n · Σ(y − ȳ)³ / SS^1.5. It is the usual moment coefficient, g₁."""
        return ratio(self.cubes * np.sqrt(self.answers.n), self.answers.ss * np.sqrt(self.answers.ss))

    @property
    def predictions(self) -> Sample:
        """All the predictions, for the people asked and for the pool."""
        return self.asked.merged(self.pool)

    @property
    def pool_factor(self) -> Array:
        """The factor by which λ is cut because a small pool is itself noisy.

            M / (M + K), and at most the share of the population that the pool stands for

        Source: the variance-minimising λ of PPI++ (Angelopoulos, Duchi and Zrnic, 2023). The upper limit is ours.
        """
        return np.minimum(ratio(self.pool.n, self.pool.n + self.asked.n), self.unasked)
