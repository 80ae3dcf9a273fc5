"""People's own rows: by group, with weights, and with each person's influence on a mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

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


class Influence(NamedTuple):
    """Each person's share of their group's error in one item. The squares add up to the variance."""

    cases: Cases
    own: Array  # for the rows of `cases`, the part that comes from what they were asked or predicted
    person: Array
    group: Array
    whole: Array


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
        self._calibration, self.sums, unequal = calibration, [], []
        for rows in map(cases, range(len(design.options))):
            self.sums.append(sums_of(rows, groups))
            unequal.append(weighted or rows.has_unequal_weights)
        self.weighted = np.array(unequal)  # for each item
        self.wanted = np.ones(len(unequal), bool)  # the others only lend strength, and get no exact variance
        self.answers, self.pairs, self.pooled = np.stack([each["counts"] for each in self.sums], axis=-1).astype(int)
        self.moments = moments_of(self.sums)
        self.credit: Callable[[int, Cases, Array], Array | float] = lambda *_: 0  # variance that the design removes
        self.pool_has_rows = pool is None
        if pool is not None:
            self.moments = replace(self.moments, pool=pool)

    def by_person(self, influence: Influence, people: int) -> sparse.csr_array:
        """With a row for each person and a column for each group."""
        return sparse.csr_array((influence.whole, (influence.person, influence.group)), (people, self.groups))

    def covariance(self, influences: sparse.csr_array) -> Array:
        explained = self._calibration.explained(influences) if self._calibration else 0
        return np.asarray((influences.T @ influences).toarray() - explained)

    def variance(self, item: int, influence: Influence) -> Array:
        """For each group."""
        if self._calibration is None:
            credit = self.credit(item, influence.cases, influence.own)
            return np.bincount(influence.group, influence.whole**2, self.groups) - credit
        return np.diag(self.covariance(self.by_person(influence, len(self._calibration.weight))))


class Part:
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


def sums_of(cases: Cases, groups: int) -> dict[str, Array]:
    """Taken from each group's own means, so that a far-off group costs no precision."""
    answered, asked, pooled = cases.parts
    answers, pairs = (Part(cases, rows, cases.weight, groups) for rows in (answered, answered & asked))
    pool, everyone = Part(cases, pooled, cases.f_weight, groups), Part(cases, asked, cases.weight, groups)
    predicted = Part(cases, asked, cases.f_weight, groups, everyone.base)  # on the base of the answers beside them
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


def moments_of(by_item: list[dict[str, Array]]) -> Moments:
    """From each item's `sums_of`. Their n is Kish's."""
    stacked = {name: np.stack([each[name] for each in by_item], axis=-1) for name in by_item[0]}
    parts = {name: Sums(*stacked[name]) for name in ("answers", "paired_y", "paired_f", "asked", "pool")}
    origins = tuple(stacked["origins"])
    moments = Moments.from_sums(**parts, cubes=stacked["cubes"], products=stacked["products"], origins=origins)
    return replace(moments, unasked=stacked["unasked"])


def deviations(group: Array, weight: Array, values: Array, groups: int) -> Array:
    """Each row's influence on its group's weighted mean."""
    share = ratio(weight, np.bincount(group, weight, groups)[group])
    centred = values - np.bincount(group, share * values, groups)[group]
    # People pull the mean towards themselves, and heavy ones most, which hides part of their own deviation.
    return np.asarray(share * ratio(centred, np.sqrt(np.maximum(1 - share, 0))))


def influence(cases: Cases, slope: Array) -> Array:
    """Each row's share of its group's error, where `slope` is the group's λ·m/n. Their squares sum to the variance."""
    result, groups = np.zeros(len(cases.y)), len(slope)
    weights, factors = (cases.weight, cases.f_weight, cases.f_weight), (np.ones(groups), -slope, slope)
    for rows, values, each, factor in zip(cases.parts, (cases.y, cases.f, cases.f), weights, factors, strict=True):
        group = cases.group[rows]
        result[rows] += factor[group] * deviations(group, each[rows], values[rows], groups)
    return result
