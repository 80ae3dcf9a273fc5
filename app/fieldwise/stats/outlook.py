"""What adapting and the predictions have saved so far, and how many more answers a margin needs."""

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import log_pooled, peer_prior, pooled
from fieldwise.stats.estimators import Estimate, choose_lambda
from fieldwise.stats.moments import Moments

LEAST_FOR_MARGIN = 30  # answers before a unit may stop at its target margin


def savings(moments: Moments, design: Design) -> tuple[Array, Array]:
    """The further budget, as a share of that spent, that equal numbers of answers or no predictions would need.

    The allocation followed each question's luck, so its own variance would flatter it. A pooled one does not.
    """
    n = np.maximum(moments.answers.n, 1)
    lam = choose_lambda(moments, design, "stable")
    rss = moments.rss(lam) + n * (n - 1) * moments.pool_variance(lam)
    # Fitting λ explains some variance by chance: about one answer's worth, times how far it was trusted.
    rss = np.minimum(rss * (1 + (lam > 0) / (n + 20)), np.maximum(rss, moments.answers.ss))

    def difficulty(squares: Array) -> Array:
        by_scale = pooled(squares, n, *peer_prior(squares, n, design, design.peers))
        numeric = log_pooled(squares, n, design.numeric)[0] if design.numeric.sum() > 3 else ratio(squares, n - 1)
        return np.asarray(design.weight * np.where(design.numeric, numeric, by_scale))

    ours, items = difficulty(rss), design.units.sum(np.ones(len(design.unit)))
    cost = design.cost * (design.units.sum(design.weight) > 0)
    equal = ratio((cost * design.units.sum(n) / items).sum(axis=-1), cost.sum())
    error = (ours / n).sum(axis=-1)
    with_human = (difficulty(moments.answers.ss) / n).sum(axis=-1)
    return ratio(ours.sum(axis=-1), equal * error, otherwise=1) - 1, ratio(with_human, error, otherwise=1) - 1


def reached(result: Estimate, n: Array, margin: float) -> Array:
    return np.asarray((result.high - result.low <= 2 * margin) & (n >= LEAST_FOR_MARGIN))


def answers_needed(result: Estimate, n: Array, design: Design, margin: float) -> Array:
    """For each item, the further answers after which its 95% interval should reach the margin."""
    difficulty = np.where(n > 1, np.nan_to_num(result.std_error) ** 2 * n, design.prior)
    needed = np.maximum(np.ceil(difficulty * (special.ndtri(0.975) / margin) ** 2), LEAST_FOR_MARGIN)
    return np.where(reached(result, n, margin) | (design.weight == 0), 0, np.maximum(needed - n, 1))
