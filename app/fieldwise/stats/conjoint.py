"""Allocation for conjoint tasks: by how much one more answer to a task cuts the variance of its partworths."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.models import criterion
from fieldwise.stats.moments import Moments
from fieldwise.stats.policies import WARM_UP, PooledUcb
from fieldwise.stats.trust import shrunk_slope

SMOOTHING = 1
"""Each alternative gets this many pseudo-choices, so that one that has not yet been chosen does not look impossible."""
PSEUDO_SQUARES = 4
"""This is added to both sums of squares in a ratio, so that a lucky fit of predictions to a few answers counts little.
"""


@dataclass(frozen=True)
class Task:
    """One question of a conjoint, in which a person chooses one of several alternatives."""

    items: slice
    """Where its alternatives' shares are among the design's items."""
    features: Array
    """It has a row for each alternative, and a column for each feature."""


def identified(tasks: list[Task]) -> list[Task]:
    """Cut the tasks' features down to the directions in which alternatives differ, since no choice tells of any other.

    The new features are the old ones, centred within each task, times their right singular vectors that have a
    singular value above 0. The list is empty if no alternatives differ at all.
    """
    centred = [task.features - task.features.mean(axis=0) for task in tasks]
    _, singular_values, directions = np.linalg.svd(np.concatenate(centred), full_matrices=False)
    basis = directions[singular_values > 1e-6 * singular_values[0]].T
    if not basis.size:
        return []
    return [Task(task.items, features @ basis) for task, features in zip(tasks, centred, strict=True)]


def information(features: Array, shares: Array) -> Array:
    """Work out what one choice tells about the partworths, given each alternative's share p and features x.

        Σ p·(x − x̄)(x − x̄)ᵀ, where x̄ = Σ p·x

    Source: the Fisher information of the multinomial logit (McFadden, 1974).
    """
    centred = features - (shares @ features)[..., None, :]
    return np.asarray(np.swapaxes(centred, -1, -2) @ (shares[..., None] * centred))


class ConjointUcb(PooledUcb):
    """The default policy, except that a conjoint's tasks are judged by what they tell about its partworths."""

    def __init__(self, models: list[list[Task]], kind: Literal["A", "D"]) -> None:
        """Each of `models` is a list of tasks that share their partworths. `kind` is the `criterion` to cut."""
        self._models = [tasks for tasks in map(identified, models) if tasks]
        self._kind = kind

    def difficulty(self, moments: Moments, design: Design) -> Array:
        """Give each task the difficulty at which the usual index, A / n², is the fall in its model's criterion.

            A = n² · (the fall in the criterion from one more answer to the task)

        Other questions keep their usual difficulty. The allocation paper's appendix A has the index for one model of
        one question. Sharing the partworths between tasks is ours.
        """
        difficulty = super().difficulty(moments, design)
        answers = moments.answers
        over_question = design.questions.total
        n = np.maximum(answers.n, WARM_UP)
        choices = answers.n * answers.mean + SMOOTHING
        shares = choices / over_question(choices)

        lam = shrunk_slope(moments, design) * moments.pool_factor
        rss = over_question(moments.rss(lam))
        share_unexplained = np.minimum((rss + PSEUDO_SQUARES) / (over_question(answers.ss) + PSEUDO_SQUARES), 1)

        for tasks in self._models:
            first_items = [task.items.start for task in tasks]
            hessians = np.stack([information(task.features, shares[..., task.items]) for task in tasks], axis=-3)
            variances = share_unexplained[..., first_items, None, None] * hessians
            falls = _falls(hessians, variances, n[..., first_items], self._kind)
            for place, task in enumerate(tasks):
                # The index sums over a question's items, so the task's difficulty is shared among its alternatives.
                of_task = falls[..., [place]] * n[..., task.items] ** 2
                difficulty[..., task.items] = ratio(of_task, len(task.features))
        return difficulty


def _falls(hessians: Array, variances: Array, n: Array, kind: Literal["A", "D"]) -> Array:
    """Work out how fast a model's criterion falls as each of its tasks gets more answers.

    One answer to task t has the Hessian Hₜ and the score variance Vₜ. With H = Σ nₜ·Hₜ and V = Σ nₜ·Vₜ, the d
    partworths have the sandwich covariance C = H⁻¹·V·H⁻¹ (White, 1982). Minus the derivative by nₜ is

        2·tr(C·H⁻¹·Hₜ) − tr(H⁻²·Vₜ)                    for A, the trace of C
        (2·tr(H⁻¹·Hₜ) − tr(V⁻¹·Vₜ)) · det(C)^(1/d) / d    for D, the d-th root of its determinant
    """

    def trace_with(matrix: Array, by_task: Array) -> Array:
        return np.asarray(np.einsum("...ij,...tji->...t", matrix, by_task))

    inverse_hessian = np.linalg.inv((n[..., None, None] * hessians).sum(axis=-3))
    score_variance = (n[..., None, None] * variances).sum(axis=-3)
    covariance = inverse_hessian @ score_variance @ inverse_hessian
    if kind == "A":
        falls = 2 * trace_with(covariance @ inverse_hessian, hessians)
        falls -= trace_with(inverse_hessian @ inverse_hessian, variances)
    else:
        falls = 2 * trace_with(inverse_hessian, hessians) - trace_with(np.linalg.inv(score_variance), variances)
        falls *= criterion(covariance, "D")[..., None] / hessians.shape[-1]
    return np.asarray(np.maximum(falls, 0))
