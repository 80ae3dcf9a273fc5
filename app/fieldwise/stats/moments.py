"""Centred moments of answers (y) and predictions (f), for each item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fieldwise.stats.arrays import Array, ratio


@dataclass(frozen=True)
class Sample:
    n: Array
    mean: Array
    ss: Array  # the sum of squares about the mean

    @classmethod
    def of(cls, values: Array) -> Self:
        """From values with people on the first axis, and NaN for those who have none."""
        n = np.sum(~np.isnan(values), axis=0).astype(float)
        mean = ratio(np.nansum(values, axis=0), n)
        return cls(n, mean, np.nansum((values - mean) ** 2, axis=0))

    @classmethod
    def from_sums(cls, n: Array, total: Array, squares: Array) -> Self:
        mean = ratio(total, n)
        ss = squares - total * mean
        # Equal values must give exactly 0, not rounding error to divide by.
        return cls(n, mean, np.where(ss > 1e-12 * squares, ss, 0.0))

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

    @classmethod
    def of(cls, y: Array, f: Array, pool: Array) -> Self:
        """From the people asked (first axis): y is NaN for a skip, and f for a missing prediction."""
        both = ~np.isnan(y + f)
        answers = Sample.of(y)
        paired_y, paired_f = Sample.of(np.where(both, y, np.nan)), Sample.of(np.where(both, f, np.nan))
        cross = np.nansum((y - paired_y.mean) * (f - paired_f.mean), axis=0)
        cubes = np.nansum((y - answers.mean) ** 3, axis=0)
        return cls(answers, cubes, paired_y, paired_f, cross, Sample.of(f), Sample.of(pool))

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
        return ratio(self.pool.n, self.pool.n + self.asked.n)
