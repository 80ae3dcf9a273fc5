"""Allocation for conjoint tasks: by how much one more answer to a task cuts the variance of its partworths."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import shrunk_slope
from fieldwise.stats.models import criterion
from fieldwise.stats.moments import Moments
from fieldwise.stats.policies import WARM_UP, PooledUcb

SMOOTHING = 1  # a pseudo-choice of each alternative, so that one not yet chosen does not look impossible


@dataclass(frozen=True)
class Task:
    items: slice  # its alternatives' shares, among the design's items
    features: Array  # alternative × feature


def identified(tasks: list[Task]) -> list[Task]:
    """The same tasks, with features cut down to the directions in which their alternatives differ."""
    centred = [task.features - task.features.mean(axis=0) for task in tasks]
    _, sizes, axes = np.linalg.svd(np.concatenate(centred), full_matrices=False)
    basis = axes[sizes > 1e-6 * sizes[0]].T
    return [Task(task.items, each @ basis) for task, each in zip(tasks, centred, strict=True) if basis.size]


def information(features: Array, shares: Array) -> Array:
    """What one choice tells about the partworths: the covariance of the chosen alternative's features."""
    centred = features - (shares @ features)[..., None, :]
    return np.asarray(np.swapaxes(centred, -1, -2) @ (shares[..., None] * centred))


class ConjointUcb(PooledUcb):
    """Each of `models` is a list of tasks that share their partworths. Other questions keep their usual difficulty."""

    def __init__(self, models: list[list[Task]], kind: Literal["A", "D"]) -> None:
        self._models, self._kind = list(filter(None, map(identified, models))), kind

    def difficulty(self, moments: Moments, design: Design) -> Array:
        result, answers = super().difficulty(moments, design), moments.answers
        lam, total = shrunk_slope(moments, design) * moments.pool_factor, design.questions.total
        counts = answers.n * answers.mean + SMOOTHING
        shares, n = counts / total(counts), np.maximum(answers.n, WARM_UP)
        # The share of the variance that predictions leave; the 4s keep a lucky fit to few answers from counting.
        left = np.minimum((total(moments.rss(lam)) + 4) / (total(answers.ss) + 4), 1)
        for tasks in self._models:
            first = [task.items.start for task in tasks]
            each = np.stack([information(task.features, shares[..., task.items]) for task in tasks], axis=-3)
            falls = _falls(each, left[..., first, None, None] * each, n[..., first], self._kind)
            for place, task in enumerate(tasks):
                # The index divides by n², and sums over a question's items.
                result[..., task.items] = ratio(falls[..., [place]] * n[..., task.items] ** 2, len(task.features))
        return result


def _falls(hessians: Array, variances: Array, n: Array, kind: Literal["A", "D"]) -> Array:
    """Minus the derivative of the joint criterion by each task's n. For a task on its own it is A / n²."""

    def trace(left: Array, each: Array) -> Array:
        return np.asarray(np.einsum("...ij,...tji->...t", left, each))

    inverse = np.linalg.inv((n[..., None, None] * hessians).sum(axis=-3))
    meat = (n[..., None, None] * variances).sum(axis=-3)
    covariance = inverse @ meat @ inverse
    if kind == "A":
        falls = 2 * trace(covariance @ inverse, hessians) - trace(inverse @ inverse, variances)
    else:
        falls = 2 * trace(inverse, hessians) - trace(np.linalg.inv(meat), variances)
        falls *= criterion(covariance, "D")[..., None] / hessians.shape[-1]
    return np.asarray(np.maximum(falls, 0))
