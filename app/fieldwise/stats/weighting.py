"""Raking to population margins, and the variance that it removes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fieldwise.stats.arrays import Array, combinations, ratio

ROUNDS = 500
CLOSE_ENOUGH = 1e-8


def trimmed(weights: Array, most: float | None) -> Array:
    """With a mean of 1 and none above `most`. The weight that is cut off is shared out in proportion."""
    weights = weights / weights.mean()
    if most is None or weights.max() <= most:
        return np.asarray(weights)
    heaviest = np.sort(weights)[::-1]
    # With the k heaviest held at the cap, this is what the rest must be multiplied by.
    factor = (len(weights) - most * np.arange(len(weights))) / np.cumsum(heaviest[::-1])[::-1]
    return np.asarray(np.minimum(weights * factor[np.argmax(heaviest * factor <= most * (1 + 1e-12))], most))


def rake(levels: list[Array], targets: list[Array], most: float | None, start: Array) -> tuple[Array, float]:
    """Weights under which each attribute's levels have their target shares, and the largest share still missed."""
    raw = weights = start / start.mean()

    def shares(level: Array, target: Array) -> Array:
        return np.bincount(level, weights, len(target)) / len(weights)

    for _ in range(ROUNDS):
        for level, target in zip(levels, targets, strict=True):
            raw = np.clip(raw * ratio(target, shares(level, target))[level], 1e-9, 1e9)
            weights = trimmed(raw, most)
        gap = max(np.abs(shares(level, target) - target).max() for level, target in zip(levels, targets, strict=True))
        if gap < CLOSE_ENOUGH:
            break
    return weights, float(gap)


@dataclass(frozen=True)
class Calibration:
    """Raking fixes the margins, so the part of an estimate's error that they explain cannot occur.

    Arrays are indexed by person. Those who were not raked have a weight of 0.
    """

    weight: Array
    levels: list[Array]

    @cached_property
    def _dummies(self) -> sparse.csr_array:
        people = np.arange(len(self.weight))
        return sparse.hstack([sparse.csr_array((self.weight, (people, each))) for each in self.levels], format="csr")

    @cached_property
    def sides(self) -> sparse.csr_array:
        """A row for each level with people's weights, and then the same without."""
        return sparse.hstack([self._dummies, sparse.diags_array(ratio(1, self.weight)) @ self._dummies]).T.tocsr()

    @cached_property
    def profile(self) -> Array:
        """People with the same number here have the same levels and the same weight."""
        return combinations([np.unique(self.weight, return_inverse=True)[1], *self.levels])

    @cached_property
    def _squares(self) -> tuple[Array, Array, float]:
        squares, plain = np.split((self.sides @ self._dummies).toarray(), 2)
        # Fitting the margins explains a little by chance, and takes as many degrees of freedom.
        fitted = np.linalg.matrix_rank(plain, hermitian=True) - 1
        room = max(self.weight.sum() ** 2 / (self.weight**2).sum() - 1 - fitted, 1)
        return np.linalg.pinv(plain, hermitian=True), squares, fitted / room

    def left(self, products: Array, by_level: Array) -> Array:
        """Σ u·uᵀ of Deville and Särndal's residuals, from that of the influences and from `sides` @ them.

        Both may be stacked.
        """
        (inverse, squares, chance), (cross, plain) = self._squares, np.split(by_level, 2, axis=-2)
        slopes = inverse @ plain
        return np.asarray(
            (products - slopes.mT @ cross - cross.mT @ slopes + slopes.mT @ squares @ slopes) * (1 + chance)
        )

    def explained(self, influences: sparse.csr_array) -> Array:
        """What to take off Σ u·uᵀ, for influences with a row for each person."""
        influences = influences.copy()
        influences.resize(len(self.weight), influences.shape[1])  # its last people may have no row
        products = (influences.T @ influences).toarray()
        return np.asarray(products - self.left(products, (self.sides @ influences).toarray()))

    def residuals(self, influences: Array) -> Array:
        """Of influences with a row for each person."""
        return np.asarray(influences - self._dummies @ (self._squares[0] @ np.split(self.sides @ influences, 2)[1]))
