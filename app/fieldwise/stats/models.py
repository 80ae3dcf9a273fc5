"""Fit linear, logistic and multinomial-logit models to answers, with the help of predictions (PPI++).

`model_loss` has the loss that is minimised. This module chooses λ and makes the covariance. See docs/method.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.model_data import ModelData, Unfit
from fieldwise.stats.model_loss import Influences, Loss

PAIRS_FOR_HALF_TRUST = 10
"""The default λ starts at 0, and reaches half of the best one at this many pairs."""

LambdaRule = float | Literal["stable", "ppi++"]
"""Either λ itself, or the name of the estimator that chooses it."""
Explained = Callable[[sparse.csr_array], Array]
"""Gives the covariance that raking removes, from influences that have a row for each person."""


@dataclass(frozen=True)
class Fit:
    coefficients: Array
    covariance: Array
    dof: Array
    """The degrees of freedom for each coefficient's t interval."""
    lam: float


def fit(data: ModelData, rule: LambdaRule = "stable", explained: Explained | None = None) -> Fit:
    """Fit a model, first to the answers alone and then with λ times the predictions' correction, or raise `Unfit`.

        linear:  θ = θ of the answers + λ·(θ of the pool's predictions − θ of the predictions for those asked)
        others:  θ minimises the loss in `model_loss`

    `rule` is either λ itself, where 0 leaves the predictions out, or the name of a way to choose it. `explained` gives
    the part of the covariance that raking removes. The fit is made on whitened terms, which `to_terms` turns back.

    Source: PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
    """
    loss = Loss(data)
    # The answers come first, since predictions cannot rescue a model that they do not identify.
    theta, inverse_hessian = loss.minimum(0)
    influences = loss.influences(theta, inverse_hessian)
    lam = 0.0

    if rule and loss.uses_predictions:
        if data.family == "linear":
            correction, through_predictions = loss.linear_correction()
            influences = influences._replace(through_predictions=through_predictions)
            lam = _lambda(rule, loss, influences)
            theta = theta + lam * correction
        else:
            lam = _lambda(rule, loss, influences)
            try:
                theta, inverse_hessian = loss.minimum(lam)
                influences = loss.influences(theta, inverse_hessian)
            except Unfit:
                # A λ that was chosen here can be given up. One that was asked for cannot.
                if not isinstance(rule, str):
                    raise
                lam = 0.0

    covariance, dof = _covariance(influences, lam, data.person, explained)
    return Fit(loss.to_terms @ theta, covariance, dof, float(lam))


def _lambda(rule: LambdaRule, loss: Loss, influences: Influences) -> float:
    """Choose the λ that gives the coefficients the least total variance, each measured against its own at λ = 0.

        λ = −Σⱼ (Σ u·v / Σ u²) / Σⱼ (Σ v² / Σ u²), held between 0 and M / (M + K)

    u and v are the rows' influences on coefficient j, through answers and through predictions. Source: the power
    tuning of PPI++ (Angelopoulos, Duchi and Zrnic, 2023). Two things are ours: the division by Σ u², so that units
    cannot matter, and the factor m / (m + 10) by which `stable` distrusts a few pairs.
    """
    if not isinstance(rule, str):
        return rule
    u = influences.through_answers
    v = influences.through_predictions
    precision = ratio(1, (u**2).sum(axis=0))
    fall = -(u * v).sum(axis=0) @ precision
    rise = (v**2).sum(axis=0) @ precision
    best = min(float(np.clip(ratio(fall, rise - 1e-12), 0, 1)), loss.pool_factor)
    if rule == "stable":
        return best * (loss.pairs / (loss.pairs + PAIRS_FOR_HALF_TRUST))
    return best


def _covariance(influences: Influences, lam: float, person: Array, explained: Explained | None) -> tuple[Array, Array]:
    """Return the coefficients' sandwich covariance, clustered by person, and each one's degrees of freedom.

        covariance = Σ over people of U·Uᵀ, where U sums a person's rows' influences (Liang and Zeger, 1986)
        dof        = (Σ e)² / Σ e² − 1, where e is the U² that the model expects of a person (Satterthwaite, 1946)

    A coefficient that rests on a few people has few degrees of freedom, and those people may agree by luck. So if
    its variance is below Σ e, we raise it by 2 / (dof + 2) of the gap.
    """
    rows = np.arange(len(person))
    rows_of_person = sparse.csr_array((np.ones(len(rows)), (person, rows)))
    by_person = rows_of_person @ sparse.csr_array(influences.through_answers + lam * influences.through_predictions)
    covariance = (by_person.T @ by_person).toarray()
    if explained:
        covariance = covariance - explained(by_person)
    covariance += influences.through_dissent.T @ influences.through_dissent

    expected = np.stack([np.bincount(person, term) for term in influences.expected_squares.T], axis=1)
    expected_variance = expected.sum(axis=0)
    dof = np.maximum(ratio(expected_variance**2, (expected**2).sum(axis=0)) - 1, 1)
    shortfall = np.maximum(expected_variance - np.diag(covariance), 0)
    return covariance + np.diag(shortfall * 2 / (dof + 2)), dof


def criterion(covariance: Array, kind: Literal["A", "D"]) -> Array:
    """Sum up the covariance of d coefficients as one number, which is smaller for a better design.

        A: its trace        D: the d-th root of its determinant

    Source: the A and D criteria of optimal design, as in appendix A of the allocation paper.
    """
    if kind == "A":
        return np.asarray(np.trace(covariance, axis1=-2, axis2=-1))
    return np.asarray(np.exp(np.linalg.slogdet(covariance)[1] / covariance.shape[-1]))
