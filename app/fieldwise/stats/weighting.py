"""Raking to population margins, and the variance that it removes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fieldwise.stats.arrays import Array, ratio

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
    def _squares(self) -> tuple[Array, Array]:
        weighted = self._dummies
        plain = sparse.diags_array(ratio(1, self.weight)) @ weighted
        return np.linalg.pinv((plain.T @ weighted).toarray(), hermitian=True), (weighted.T @ weighted).toarray()

    def explained(self, influences: sparse.csr_array) -> Array:
        """What to take off Σ u·uᵀ, for influences with a row for each person. It is Deville and Särndal's residual."""
        (inverse, squares), influences = self._squares, influences.copy()
        influences.resize(len(self.weight), influences.shape[1])  # its last people may have no row
        cross = (self._dummies.T @ influences).toarray()
        slopes = inverse @ (self._dummies.T @ (sparse.diags_array(ratio(1, self.weight)) @ influences)).toarray()
        explained = slopes.T @ cross + cross.T @ slopes - slopes.T @ squares @ slopes
        # Fitting the margins explains a little by chance, and takes as many degrees of freedom.
        fitted = round(float(np.trace(inverse @ np.linalg.pinv(inverse)))) - 1
        room = max(self.weight.sum() ** 2 / (self.weight**2).sum() - 1 - fitted, 1)
        left = (influences.T @ influences).toarray() - explained
        return np.asarray(explained - left * fitted / room)
