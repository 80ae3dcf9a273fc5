"""Centred moments of answers (y) and predictions (f), for each item."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fieldwise.stats.arrays import Array, ratio


class Sums(NamedTuple):
    """Of values taken from some origin. With weights, they are scaled so that `n` is the effective number."""

    n: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        """From values with people on the first axis, and NaN for those who have none."""
        return cls(np.sum(~np.isnan(values), axis=0) * 1.0, np.nansum(values, axis=0), np.nansum(values**2, axis=0))


@dataclass(frozen=True)
class Sample:
    n: Array
    mean: Array
    ss: Array  # the sum of squares about the mean

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls.from_sums(Sums.of(values))

    @classmethod
    def from_sums(cls, sums: Sums, origin: Array | float = 0) -> Self:
        mean = ratio(sums.total, sums.n)
        ss = sums.squares - sums.total * mean
        # Equal values must give exactly 0, not rounding error to divide by.
        return cls(sums.n, mean + origin * (sums.n > 0), np.where(ss > 1e-12 * sums.squares, ss, 0.0))

    @property
    def variance(self) -> Array:
        return ratio(self.ss, self.n - 1)

    def merged(self, other: "Sample") -> "Sample":
        n = self.n + other.n
        gap, part = other.mean - self.mean, ratio(other.n, n)
        return Sample(n, self.mean + gap * part, self.ss + other.ss + gap**2 * self.n * part)

    def only(self, keep: Array) -> "Sample":
        return Sample(self.n * keep, self.mean * keep, self.ss * keep)


@dataclass(frozen=True)
class Moments:
    answers: Sample
    cubes: Array  # the sum of cubes of the answers about their mean
    paired_y: Sample  # answers that have a prediction
    paired_f: Sample  # and those predictions
    cross: Array  # their centred sum of products
    asked: Sample  # predictions for everyone asked, whether or not they answered
    pool: Sample  # predictions for eligible people who were not asked
    unasked: Array | float = 1  # the share of the population that the pool stands for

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
        """`origins` are those of the answers and of the predictions."""
        (y, f), mean = origins, ratio(answers.total, answers.n)
        return cls(
            answers=Sample.from_sums(answers, y),
            cubes=cubes - mean * (3 * answers.squares - 2 * mean * answers.total),
            paired_y=Sample.from_sums(paired_y, y),
            paired_f=Sample.from_sums(paired_f, f),
            cross=products - ratio(paired_y.total * paired_f.total, paired_y.n),
            asked=Sample.from_sums(asked, f),
            pool=Sample.from_sums(pool, f),
        )

    @classmethod
    def of(cls, y: Array, f: Array, pool: Array) -> Self:
        """From the people asked (first axis): y is NaN for a skip, and f for a missing prediction."""
        origin = Sample.of(y).mean
        y = y - origin
        paired_y, paired_f = (Sums.of(np.where(np.isnan(y + f), np.nan, each)) for each in (y, f))
        cubes, products = np.nansum(y**3, axis=0), np.nansum(y * f, axis=0)
        return cls.from_sums(Sums.of(y), cubes, paired_y, paired_f, products, Sums.of(f), Sums.of(pool), (origin, 0))

    def of_group(self, group: int) -> Self:
        """From moments that have a row for each group."""

        def row(part: Any) -> Any:
            return Sample(*map(row, vars(part).values())) if isinstance(part, Sample) else part[group]

        return type(self)(*map(row, vars(self).values()))

    def rss(self, lam: Array) -> Array:
        """The sum of squared residuals, over everyone asked, of the estimate that uses this λ.

        The residual is (y − ȳ if answered, else 0) − λ·(m/K)·(f − f̄ if predicted, else 0), for m pairs and
        K people asked with a prediction. With no skips m = K, and this is the usual SS(y − λf).
        """
        m = self.paired_y.n
        slope = lam * ratio(m, self.asked.n)
        cross = self.cross + m * (self.paired_y.mean - self.answers.mean) * (self.paired_f.mean - self.asked.mean)
        rss = self.answers.ss - 2 * slope * cross + slope**2 * self.asked.ss
        return np.asarray(np.where(rss > 1e-12 * self.answers.ss, rss, 0.0))

    def correction(self, lam: Array) -> Array:
        """What the predictions add to the human mean."""
        return np.asarray(ratio(self.paired_y.n, self.answers.n) * lam * (self.pool.mean - self.asked.mean))

    def pool_variance(self, lam: Array) -> Array:
        """What a finite pool adds to the estimate's variance."""
        paired = ratio(self.paired_y.n, self.answers.n)
        return ratio((paired * lam) ** 2 * self.predictions.variance, self.pool.n)

    @property
    def skew(self) -> Array:
        return ratio(self.cubes * np.sqrt(self.answers.n), self.answers.ss * np.sqrt(self.answers.ss))

    @property
    def predictions(self) -> Sample:
        return self.asked.merged(self.pool)

    @property
    def pool_factor(self) -> Array:
        """M / (M + K): a small pool is itself noisy, so it is trusted less."""
        return np.minimum(ratio(self.pool.n, self.pool.n + self.asked.n), self.unasked)
