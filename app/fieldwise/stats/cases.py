"""People's own rows: by group, with weights, and with each person's influence on a mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments, Sample, Sums
from fieldwise.stats.weighting import Calibration


@dataclass(frozen=True)
class Cases:
    """One item's rows: everyone asked, and the pool. `y` and `f` are NaN where there is none."""

    person: Array
    group: Array
    weight: Array
    asked: Array
    y: Array
    f: Array
    f_weight: Array  # in comparing the predictions of the people asked with the pool's

    @property
    def has_unequal_weights(self) -> bool:
        sides = self.weight[self.asked], self.f_weight[~self.asked]
        return any(len(side) and np.ptp(side) > 1e-9 for side in sides)

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        """Who answered, who was asked and predicted, and who is in the pool."""
        predicted = ~np.isnan(self.f)
        return ~np.isnan(self.y), predicted & self.asked, predicted & ~self.asked


class Sampled:
    """Every item's rows. They are fetched an item at a time, since all of them together could fill the memory."""

    def __init__(
        self,
        cases: Callable[[int], Cases],
        design: Design,
        groups: int,
        weighted: bool,
        calibration: Calibration | None = None,
        pool: Sample | None = None,
    ) -> None:
        """`pool` is for a simulator that keeps no rows for its pools."""
        self.cases, self.design, self.groups = cases, design, groups
        self._calibration, by_item, unequal = calibration, [], []
        for rows in map(cases, range(len(design.options))):
            by_item.append(_sums(rows, groups))
            unequal.append(weighted or rows.has_unequal_weights)
        self.weighted = np.array(unequal)  # for each item
        stacked = {name: np.stack([each[name] for each in by_item], axis=-1) for name in by_item[0]}
        self.answers, self.pairs, self.pooled = stacked.pop("counts").astype(int)
        origins, cubes, products = tuple(stacked.pop("origins")), stacked.pop("cubes"), stacked.pop("products")
        unasked = stacked.pop("unasked")
        parts = {name: Sums(*values) for name, values in stacked.items()}
        moments = Moments.from_sums(**parts, cubes=cubes, products=products, origins=origins)  # n is Kish's
        self.moments = replace(moments, unasked=unasked)
        self.credit: Callable[[int, Cases, Array], Array | float] = lambda *_: 0  # variance that the design removes
        self.pool_has_rows = pool is None
        if pool is not None:
            self.moments = replace(self.moments, pool=pool)

    def by_person(self, cases: Cases, influences: Array, people: int) -> sparse.csr_array:
        """With a row for each person and a column for each group."""
        return sparse.csr_array((influences, (cases.person, cases.group)), (people, self.groups))

    def covariance(self, influences: sparse.csr_array) -> Array:
        explained = self._calibration.explained(influences) if self._calibration else 0
        return np.asarray((influences.T @ influences).toarray() - explained)

    def variance(self, item: int, cases: Cases, influences: Array) -> Array:
        """For each group."""
        if self._calibration is None:
            return np.bincount(cases.group, influences**2, self.groups) - self.credit(item, cases, influences)
        return np.diag(self.covariance(self.by_person(cases, influences, len(self._calibration.weight))))


class _Part:
    """Some of an item's rows, with weights that add up to Kish's effective base in each group."""

    def __init__(self, cases: Cases, rows: Array, weights: Array, groups: int, base: Array | None = None) -> None:
        self._rows, self._group, self._groups, weight = rows, cases.group[rows], groups, weights[rows]
        self.mass = np.bincount(self._group, weight, groups)
        self.count = np.bincount(self._group, minlength=groups)
        self.base = ratio(self.mass**2, np.bincount(self._group, weight**2, groups)) if base is None else base
        self._weight = weight * ratio(self.base, self.mass)[self._group]

    def total(self, values: Array) -> Array:
        return np.bincount(self._group, self._weight * values[self._rows], self._groups)

    def sums(self, values: Array) -> Array:
        return np.array([self.base, self.total(values), self.total(values * values)])


def _sums(cases: Cases, groups: int) -> dict[str, Array]:
    """Taken from each group's own means, so that a far-off group costs no precision."""
    answered, asked, pooled = cases.parts
    answers, pairs = (_Part(cases, rows, cases.weight, groups) for rows in (answered, answered & asked))
    pool, everyone = _Part(cases, pooled, cases.f_weight, groups), _Part(cases, asked, cases.weight, groups)
    predicted = _Part(cases, asked, cases.f_weight, groups, everyone.base)  # on the base of the answers beside them
    origins = np.array([ratio(answers.total(cases.y), answers.base), ratio(predicted.total(cases.f), predicted.base)])
    y, f = cases.y - origins[0, cases.group], cases.f - origins[1, cases.group]
    return {
        "answers": answers.sums(y),
        "cubes": answers.total(y * y * y),
        "paired_y": pairs.sums(y),
        "paired_f": pairs.sums(f),
        "products": pairs.total(y * f),
        "asked": predicted.sums(f),
        "pool": pool.sums(f),
        "origins": origins,
        "unasked": ratio(predicted.mass, everyone.mass),
        "counts": np.array([answers.count, pairs.count, pool.count]),
    }


def influence(cases: Cases, slope: Array) -> Array:
    """Each row's share of its group's error, where `slope` is the group's λ·m/n. Their squares sum to the variance."""
    result, groups = np.zeros(len(cases.y)), len(slope)
    weights, factors = (cases.weight, cases.f_weight, cases.f_weight), (np.ones(groups), -slope, slope)
    for rows, values, each, factor in zip(cases.parts, (cases.y, cases.f, cases.f), weights, factors, strict=True):
        group, weight = cases.group[rows], each[rows]
        share = ratio(weight, np.bincount(group, weight, groups)[group])
        centred = values[rows] - np.bincount(group, share * values[rows], groups)[group]
        # People pull the mean towards themselves, and heavy ones most, which hides part of their own deviation.
        result[rows] += factor[group] * share * ratio(centred, np.sqrt(np.maximum(1 - share, 0)))
    return result
