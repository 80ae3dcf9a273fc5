"""Weighted quantiles, with Woodruff's intervals."""

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array


def at(values: Array, weight: Array, shares: Array) -> Array:
    """The least value that has at least each share of the weight at or below it."""
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weight[order]) / weight.sum(), shares - 1e-12)
    return np.asarray(values[order][np.minimum(places, len(values) - 1)])


def interval(
    values: Array, weight: Array, shares: Array, variance: Array, confidence: float, limits: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Standard errors, lows and highs. `variance` is that of the share at or below each quantile.

    Where the answers are too few to bound a side, it ends at the question's own limit.
    """
    t, base = -special.stdtrit(max(len(values) - 1, 1), (1 - confidence) / 2), weight.sum() ** 2 / (weight**2).sum()
    below = np.clip((values <= at(values, weight, shares)[:, None]) @ weight / weight.sum(), 0, 1)
    spread = below * (1 - below)
    effect = np.where(spread > 1e-9, variance / np.maximum(spread, 1e-9), 1 / base)
    # R's survey centres on the share at or below the quantile. With many ties that is far above the one asked for.
    centre = np.where((below - shares < 2 * weight.max() / weight.sum()) & (spread > 1e-9), below, shares)
    half = t * np.sqrt(effect * centre * (1 - centre))
    low = np.where(centre - half <= 0, limits[0], at(values, weight, centre - half))
    high = np.where(centre + half >= 1, limits[1], at(values, weight, centre + half))
    return (high - low) / (2 * t), low, high
