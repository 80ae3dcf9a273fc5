"""How far to trust each predictor, and the estimates that follow. See docs/method.md and docs/borrowing.md."""

from dataclasses import dataclass

import numpy as np

from fieldwise.estimation.sums import BlockSums, FittedSums
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import Estimator
from fieldwise.stats.moments import Moments

# This is the prior standard deviation of a fitted predictor's slope, between questions and between groups.
SLOPE_SPREAD = 0.25
STEEPEST = 1.5


@dataclass(frozen=True)
class Trust:
    """The slopes that are given to the predictors: λ for the one that has a pool, and a β for each fitted one."""

    lam: Array
    betas: list[Array]


def is_fitted(sums: BlockSums) -> Array:
    """Say, for each column and figure, whether any of the people asked have a fitted predictor."""
    return np.asarray(sum((fitted.share for fitted in sums.fitted), np.zeros(sums.answers.mean.shape)) > 0)


def chosen(estimator: Estimator, design: Design, sums: BlockSums, moments: Moments, residuals: Moments) -> Trust:
    """Choose the slopes. λ is fitted to what the fitted predictors leave, and each β to what λ then leaves."""
    lam = estimator.lam(moments, design)
    if sums.fitted:
        lam = np.where(is_fitted(sums), estimator.lam(residuals, design), lam)
    return Trust(lam, [_beta(fitted, residuals, design, lam) for fitted in sums.fitted])


def _beta(fitted: FittedSums, residuals: Moments, design: Design, lam: Array) -> Array:
    """Find a question's slope on a fitted predictor g in each column, shrunk towards 1.

    With r = answer − g − λ·f, and sums over the answers,

        β = 1 + Σ g·r / (Σ g² + σ² / SLOPE_SPREAD²)

    where σ² is the variance that the slope leaves unexplained. This is the posterior mean under a normal prior, which
    is ridge regression (Hoerl and Kennard, 1970) about 1. A question's shares get one slope, so that they still add up.
    """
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
    """Find what all the predictors add to the mean of the answers.

        correction = Σ β · gap of each fitted predictor + λ · gap of the pooled one

    A gap is a predictor's mean in the population less its mean in the sample. `engine.estimate` has the source.
    """
    fitted = (beta * sums_of_one.gap for beta, sums_of_one in zip(trust.betas, sums.fitted, strict=True))
    return np.asarray(sum(fitted, residuals.correction(trust.lam)))
