"""How far to trust each predictor, and the estimates that follow. See docs/method.md and docs/borrowing.md."""

from dataclasses import dataclass

import numpy as np

from fieldwise.estimation.sums import BlockSums, FittedSums
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimator
from fieldwise.stats.moments import Moments

SLOPE_SPREAD = 0.25  # of the true slopes on a fitted predictor, between questions and between groups
STEEPEST = 1.5


@dataclass(frozen=True)
class Trust:
    lam: Array  # in the predictor that has a pool
    betas: list[Array]  # in each of the fitted ones


def is_fitted(sums: BlockSums) -> Array:
    """For each column and figure, whether any of the people asked have a fitted predictor."""
    return np.asarray(sum((each.share for each in sums.fitted), np.zeros(sums.answers.mean.shape)) > 0)


def chosen(estimator: Estimator, design: Design, sums: BlockSums, moments: Moments, residuals: Moments) -> Trust:
    """λ is the slope on what the fitted predictors leave, and each β is the slope on what λ then leaves."""
    lam = estimator.lam(moments, design)
    if sums.fitted:
        lam = np.where(is_fitted(sums), estimator.lam(residuals, design), lam)
    return Trust(lam, [_beta(fitted, residuals, design, lam) for fitted in sums.fitted])


def _beta(fitted: FittedSums, residuals: Moments, design: Design, lam: Array) -> Array:
    """A question's own slope in each column, shrunk to 1. Its shares get one slope, so that they still add up."""
    total = design.questions.total
    squares = total(fitted.squares)
    products = total(fitted.with_residuals - lam * fitted.with_pooled)
    unexplained = np.maximum(total(residuals.rss(lam)) - ratio(products**2, squares), 0)
    # Two pseudo-answers keep a few that agree from passing for a perfect fit.
    typical = total(np.where(design.numeric, residuals.answers.variance, design.prior_variance))
    noise = (unexplained + 2 * typical) / np.maximum(residuals.answers.n, 1)
    slope = np.clip(1 + ratio(products, squares + noise / SLOPE_SPREAD**2), 0, STEEPEST)
    return np.asarray(slope * fitted.share)


def correction(trust: Trust, sums: BlockSums, residuals: Moments) -> Array:
    """What all the predictors add to the mean of the answers."""
    fitted = (beta * each.gap for beta, each in zip(trust.betas, sums.fitted, strict=True))
    return np.asarray(sum(fitted, residuals.correction(trust.lam)))
