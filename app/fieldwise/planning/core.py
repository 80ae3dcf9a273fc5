"""Choose the few units that best predict the rest, to be asked of everyone."""

from collections.abc import Collection

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.study import Study

MOST_UNITS = 5
LEAST_GAIN = 0.01  # After the first, a unit joins only if it explains this share of the others' variance.
MOST_LEVELS = 20  # An attribute with more values than this is not allowed for.
RIDGE = 1e-3


class Covariances:
    """What is left of the figures' correlations, once the attributes and some units are known.

    A blank counts as its figure's mean, so a question that few people answered explains little.
    """

    def __init__(self, study: Study, values: Array, attributes: Collection[Array]) -> None:
        self._study = study
        known = ~np.isnan(values)
        centred = np.where(known, values - ratio(np.nansum(values, axis=0), known.sum(axis=0)), 0)
        z = ratio(centred, centred.std(axis=0))
        levels = [np.unique(attribute, return_inverse=True)[1] for attribute in attributes]
        dummies = [np.eye(codes.max() + 1)[codes] for codes in levels if codes.max() < MOST_LEVELS]
        if dummies and 5 * sum(dummy.shape[1] for dummy in dummies) < len(z):
            x = np.hstack(dummies)
            z = z - x @ np.linalg.lstsq(x, z, rcond=None)[0]
        self._left = z.T @ z / len(z)
        self._start = np.diag(self._left).copy()
        design = study.design
        # Each question counts once, however many figures it has.
        self._weight = study.rotating[design.unit] * design.importance / np.bincount(design.question)[design.question]
        self.units: list[int] = []

    def _through(self, unit: int) -> tuple[Array, Array]:
        """Return every figure's covariances with a unit's figures, and its slopes on them."""
        own = np.flatnonzero(self._study.design.unit == unit)
        with_unit = self._left[own]
        return with_unit, np.linalg.solve(with_unit[:, own] + RIDGE * np.eye(len(own)), with_unit)

    def _others(self, *units: int) -> Array:
        return np.asarray(self._weight * ~np.isin(self._study.design.unit, [*self.units, *units]))

    def gain(self, unit: int) -> float:
        """Find the further share of the other figures' variance that a unit would explain."""
        with_unit, slopes = self._through(unit)
        weight = self._others(unit)
        return float(ratio((with_unit * slopes).sum(axis=0) @ weight, self._start @ weight))

    def add(self, unit: int) -> None:
        with_unit, slopes = self._through(unit)
        self._left = self._left - with_unit.T @ slopes
        self.units.append(unit)

    @property
    def explained(self) -> float:
        weight = self._others()
        return float(ratio((self._start - np.diag(self._left)) @ weight, self._start @ weight))


def choose(covariances: Covariances, candidates: Collection[int], seconds: Array, most_seconds: float) -> None:
    """Add units by forward selection: each time, the one that explains most for the time that it takes."""
    for place in range(MOST_UNITS):
        left = most_seconds - seconds[covariances.units].sum()
        fitting = [unit for unit in candidates if unit not in covariances.units and seconds[unit] <= left]
        gains = {unit: covariances.gain(unit) for unit in fitting}
        worthwhile = [unit for unit in fitting if gains[unit] >= (LEAST_GAIN if place else 1e-9)]
        if not worthwhile:
            return
        covariances.add(max(worthwhile, key=lambda unit: gains[unit] / seconds[unit]))
