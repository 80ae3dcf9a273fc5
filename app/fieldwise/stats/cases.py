"""Estimates from people's own rows: by group, with survey weights, and with each person's influence on the result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimate
from fieldwise.stats.moments import Moments, Sample

TRUST_IN_KISH = 15  # answers; a few people's weights say little about how weights and answers go together


@dataclass(frozen=True)
class Cases:
    """One item's rows: everyone asked, and the pool. `y` and `f` are NaN where there is none."""

    person: Array
    group: Array
    weight: Array
    asked: Array
    y: Array
    f: Array

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        """Who answered, who was asked and predicted, and who is in the pool."""
        predicted = ~np.isnan(self.f)
        return ~np.isnan(self.y), predicted & self.asked, predicted & ~self.asked


def moments_of(items: Iterable[Cases], groups: int) -> tuple[Moments, Array]:
    """Moments by group and item, with Kish's effective base for n; and the plain counts of answers, pairs and pool."""
    table = np.stack([_figures(cases, groups) for cases in items], axis=-1)
    answers, paired_y, paired_f, asked, pool = (Sample(*table[start : start + 3]) for start in range(0, 15, 3))
    return Moments(answers, table[15], paired_y, paired_f, table[16], asked, pool), table[17:]


def _figures(cases: Cases, groups: int) -> Array:
    answered, asked, pooled = cases.parts
    paired = answered & asked

    def sample(values: Array, rows: Array) -> tuple[list[Array], Array, Array]:
        group, weight, values = cases.group[rows], cases.weight[rows], values[rows]
        total = np.bincount(group, weight, groups)
        base, mean = ratio(total**2, np.bincount(group, weight**2, groups)), np.bincount(group, weight * values, groups)
        mean = ratio(mean, total)
        centred, scaled = values - mean[group], weight * ratio(base, total)[group]
        centred[np.abs(centred) < 1e-12] = 0  # equal values must give exactly 0, not rounding error to divide by
        return [base, mean, np.bincount(group, scaled * centred**2, groups)], centred, scaled

    (answers, y, scaled), (paired_y, y_paired, scaled_paired) = sample(cases.y, answered), sample(cases.y, paired)
    paired_f, f_paired, _ = sample(cases.f, paired)
    return np.array(
        [
            *answers,
            *paired_y,
            *paired_f,
            *sample(cases.f, asked)[0],
            *sample(cases.f, pooled)[0],
            np.bincount(cases.group[answered], scaled * y * y * y, groups),
            np.bincount(cases.group[paired], scaled_paired * y_paired * f_paired, groups),
            *(np.bincount(cases.group[rows], minlength=groups) for rows in (answered, paired, pooled)),
        ]
    )


def influence(cases: Cases, slope: Array) -> Array:
    """Each row's share of its group's error, where `slope` is the group's λ·m/n. Their squares sum to the variance."""
    result, groups = np.zeros(len(cases.y)), len(slope)
    for rows, values, factor in zip(
        cases.parts, (cases.y, cases.f, cases.f), (np.ones(groups), -slope, slope), strict=True
    ):
        group, weight = cases.group[rows], cases.weight[rows]
        share = weight / np.bincount(group, weight, groups)[group]
        centred = values[rows] - np.bincount(group, share * values[rows], groups)[group]
        # People pull the mean towards themselves, and heavy ones most, which hides part of their own deviation.
        result[rows] += factor[group] * share * ratio(centred, np.sqrt(np.maximum(1 - share, 0)))
    return result


def with_variance(result: Estimate, moments: Moments, design: Design, variance: Array) -> Estimate:
    """Rescale intervals made at Kish's base to the true variance, which allows for weights that go with the answers."""
    n, lam = moments.answers.n, np.nan_to_num(result.lam)
    kish = ratio(moments.rss(lam), n * (n - 1)) + moments.pool_variance(lam)
    effect = ratio(variance, kish, otherwise=1)
    effect = np.maximum(effect, (n * effect + TRUST_IN_KISH) / (n + TRUST_IN_KISH))
    low, high = (result.value + (end - result.value) * np.sqrt(effect) for end in (result.low, result.high))
    return replace(
        result,
        std_error=result.std_error * np.sqrt(effect),
        low=np.clip(low, 0, 1) if design.bounded else low,
        high=np.clip(high, 0, 1) if design.bounded else high,
        effective_n=result.effective_n / effect,
    )


def difference(
    one: tuple[float, float, float], other: tuple[float, float, float], correlation: float
) -> tuple[float, float, float]:
    """From two estimates, each with its interval's ends: Zou and Donner's interval, which keeps their lopsidedness."""

    def reach(a: float, b: float) -> float:
        return float(np.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0)))

    (a, a_low, a_high), (b, b_low, b_high) = one, other
    return a - b, a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)
