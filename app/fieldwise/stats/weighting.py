"""Survey weights: raking them to population margins, and the variance that raking removes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fieldwise.stats.arrays import Array, combinations, ratio

ROUNDS = 500
CLOSE_ENOUGH = 1e-8


def trimmed(weights: Array, most: float | None) -> Array:
    """Scale weights to a mean of 1, with none above `most`. What is cut off is shared among the rest in proportion.

        weight = min(factor·weight, most),    factor = (N − k·most) / (the sum of all but the k heaviest)

    k is the fewest of the N people who must be held at the cap for the next to stay within it. This is where
    repeated trimming and redistribution ends (Potter, 1990), found in one step.
    """
    weights = weights / weights.mean()
    if most is None or weights.max() <= most:
        return np.asarray(weights)
    heaviest_first = np.sort(weights)[::-1]
    sum_of_rest = np.cumsum(heaviest_first[::-1])[::-1]
    factor_by_k = (len(weights) - most * np.arange(len(weights))) / sum_of_rest
    k = np.argmax(heaviest_first * factor_by_k <= most * (1 + 1e-12))
    return np.asarray(np.minimum(weights * factor_by_k[k], most))


def rake(levels: list[Array], targets: list[Array], most: float | None, start: Array) -> tuple[Array, float]:
    """Find weights under which each variable's levels have their target shares, and the largest share still missed.

        for each variable in turn: weight ← weight · target share / present share of the person's level

    `levels` has each person's level on each variable, and `start` their weights before raking. Weights are trimmed to
    `most` after each step. Source: iterative proportional fitting (Deming and Stephan, 1940).
    """
    weights = start / start.mean()
    untrimmed = weights

    def shares(level: Array, target: Array) -> Array:
        return np.bincount(level, weights, len(target)) / len(weights)

    for _ in range(ROUNDS):
        for level, target in zip(levels, targets, strict=True):
            # Margins that cannot all be met would drive some weights to 0 or to infinity.
            untrimmed = np.clip(untrimmed * ratio(target, shares(level, target))[level], 1e-9, 1e9)
            weights = trimmed(untrimmed, most)
        gap = max(np.abs(shares(level, target) - target).max() for level, target in zip(levels, targets, strict=True))
        if gap < CLOSE_ENOUGH:
            break
    return weights, float(gap)


class _OnLevels(NamedTuple):
    """The parts of a regression on the margins' levels that are the same for every estimate."""

    inverse: Array
    """The pseudo-inverse of XᵀWX, which is singular since every variable's levels add up to the same."""
    with_squared_weights: Array
    """The matrix XᵀW²X."""
    dof_factor: float


@dataclass(frozen=True)
class Calibration:
    """Raking fixes the margins, so the part of an estimate's error that they explain cannot occur.

    A person's *influence*, u, is their part in an estimate's error, so that its variance is Σ u². After raking, u is
    replaced by its residual from a regression on the margins' levels. With X the table of 0 and 1 that has a row for
    each person and a column for each level, and W the survey weights on a diagonal,

        B = (XᵀWX)⁻¹·Xᵀu,    residual = u − W·X·B

    Source: Deville and Särndal (1992).
    """

    weight: Array
    """Each person's survey weight, or 0 if they were not raked."""
    levels: list[Array]
    """For each variable that was raked, each person's level."""

    @cached_property
    def _weighted_levels(self) -> sparse.csr_array:
        """The matrix W·X."""
        people = np.arange(len(self.weight))
        by_variable = [sparse.csr_array((self.weight, (people, level))) for level in self.levels]
        return sparse.hstack(by_variable, format="csr")

    @cached_property
    def to_level_sums(self) -> sparse.csr_array:
        """The matrix XᵀW above Xᵀ. Times the influences, it gives their weighted and their plain sums by level."""
        plain_levels = sparse.diags_array(ratio(1, self.weight)) @ self._weighted_levels
        return sparse.hstack([self._weighted_levels, plain_levels]).T.tocsr()

    @cached_property
    def profile(self) -> Array:
        """A number for each person, which is the same for people who have the same levels and the same weight."""
        return combinations([np.unique(self.weight, return_inverse=True)[1], *self.levels])

    @cached_property
    def _regression(self) -> _OnLevels:
        with_squared_weights, with_weights = np.split((self.to_level_sums @ self._weighted_levels).toarray(), 2)
        fitted_levels = np.linalg.matrix_rank(with_weights, hermitian=True) - 1
        effective_base = self.weight.sum() ** 2 / (self.weight**2).sum()
        dof = max(effective_base - 1 - fitted_levels, 1)
        return _OnLevels(np.linalg.pinv(with_weights, hermitian=True), with_squared_weights, 1 + fitted_levels / dof)

    def residual_products(self, products: Array, level_sums: Array) -> Array:
        """Work out the covariance of some estimates after raking, without going over the people again.

            Σ residual·residualᵀ = uᵀu − Bᵀ·XᵀWu − uᵀWX·B + Bᵀ·XᵀW²X·B

        `products` is uᵀu, and `level_sums` is `to_level_sums` times u. Both may be stacks of such matrices. The result
        is raised by the degrees of freedom that the levels took, since they explain a little by chance.
        """
        regression = self._regression
        weighted_sums, plain_sums = np.split(level_sums, 2, axis=-2)
        slopes = regression.inverse @ plain_sums
        fitted_products = slopes.mT @ regression.with_squared_weights @ slopes
        residual = products - slopes.mT @ weighted_sums - weighted_sums.mT @ slopes + fitted_products
        return np.asarray(residual * regression.dof_factor)

    def explained(self, influences: sparse.csr_array) -> Array:
        """Work out the covariance that raking removes, uᵀu − `residual_products`, from a row for each person."""
        influences = influences.copy()
        # The last people may have no row, if they have no influence.
        influences.resize(len(self.weight), influences.shape[1])
        products = (influences.T @ influences).toarray()
        return np.asarray(products - self.residual_products(products, (self.to_level_sums @ influences).toarray()))

    def residuals(self, influences: Array) -> Array:
        """Take from each person's influences the part that the margins explain, which leaves u − W·X·B."""
        _, plain_sums = np.split(self.to_level_sums @ influences, 2)
        return np.asarray(influences - self._weighted_levels @ (self._regression.inverse @ plain_sums))
