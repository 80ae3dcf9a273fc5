"""Weighted quantiles, with Woodruff's intervals."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.estimation.blocks import Block
from fieldwise.estimation.columns import Columns
from fieldwise.estimation.tabulation import Tabulation
from fieldwise.estimation.values import RowValues
from fieldwise.stats.arrays import Array


class Quantiles(NamedTuple):
    """Each array has a row for each column and a column for each share. It is NaN where nobody has answered."""

    value: Array
    std_error: Array
    low: Array
    high: Array


def estimate(
    block: Block, columns: Columns, shares: Array, confidence: float, limits: tuple[float, float]
) -> Quantiles:
    """Estimate quantiles from the answers alone. The block has one figure, whose scale has `limits` as its ends."""
    tabulation = Tabulation(block, columns)
    rows = tabulation.asked
    weight = tabulation.answers.weight
    answers = tabulation.values.in_full()[0]
    quantiles = Quantiles(*np.full((4, len(columns), len(shares)), np.nan))
    by_column = {}
    for column, (start, stop) in enumerate(pairwise(rows.edges)):
        if len(answered := start + np.flatnonzero(weight[start:stop])):
            by_column[column] = answers[answered], weight[answered]
            quantiles.value[column] = _at(*by_column[column], shares)
    is_below = RowValues(rows, 1.0 * (answers <= rows.spread(quantiles.value)))
    variance, _ = columns.covariances([tabulation.answers.influence(is_below)])
    for column, (values, weights) in by_column.items():
        std_error, low, high = _interval(values, weights, shares, variance[column], confidence, limits)
        quantiles.std_error[column] = std_error
        quantiles.low[column] = low
        quantiles.high[column] = high
    return quantiles


def _at(values: Array, weight: Array, shares: Array) -> Array:
    """Return the least value that has at least each share of the weight at or below it."""
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weight[order]) / weight.sum(), shares - 1e-12)
    return np.asarray(values[order][np.minimum(places, len(values) - 1)])


def _interval(
    values: Array, weight: Array, shares: Array, variance: Array, confidence: float, limits: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Return the standard errors, lows and highs of quantiles.

    An interval for the share p at or below a quantile is mapped back through the quantile function Q (Woodruff, 1952):

        low, high = Q(p − t·se), Q(p + t·se)        standard error = (high − low) / 2t

    `variance` is that of the share. Where the answers are too few to bound a side, it ends at the question's limit.
    """
    t = -special.stdtrit(max(len(values) - 1, 1), (1 - confidence) / 2)
    base = weight.sum() ** 2 / (weight**2).sum()
    below = np.clip((values <= _at(values, weight, shares)[:, None]) @ weight / weight.sum(), 0, 1)
    spread = below * (1 - below)
    effect = np.where(spread > 1e-9, variance / np.maximum(spread, 1e-9), 1 / base)
    # R's survey centres on the share at or below the quantile. With many ties that is far above the one asked for.
    centre = np.where((below - shares < 2 * weight.max() / weight.sum()) & (spread > 1e-9), below, shares)
    half = t * np.sqrt(effect * centre * (1 - centre))
    low = np.where(centre - half <= 0, limits[0], _at(values, weight, centre - half))
    high = np.where(centre + half >= 1, limits[1], _at(values, weight, centre + half))
    return (high - low) / (2 * t), low, high
