"""The sums that estimates are made from. Every array has a row for each column and a column for each figure.

Weights are scaled to add up to Kish's effective base, so each sum reads as if it were over that many plain answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from fieldwise.stats.arrays import Array
from fieldwise.stats.moments import Moments, Sums

T = TypeVar("T")


@dataclass(frozen=True)
class AnswerSums:
    """The sums of the answers. They are taken about each column's mean, so that no precision is lost."""

    mean: Array
    sums: Sums
    cubes: Array
    count: Array
    is_even: Array  # This is true where the weights are all the same.


@dataclass(frozen=True)
class PoolSums:
    """The sums of a predictor that has a pool. Its values are taken from their mean among the people asked."""

    origin: Array
    paired_answers: Sums  # These are the answers that have a prediction.
    paired_predictions: Sums
    products: Array  # This is the sum of each such answer times its prediction.
    asked: Sums  # These are the predictions for everyone asked, whether or not they answered.
    pool: Sums
    unasked: Array  # The pool stands for this share of the population.
    pairs: Array  # This and the next are plain counts of people.
    pooled: Array
    is_even: Array

    @classmethod
    def none(cls, zeros: Array) -> Self:
        nothing = Sums(zeros, zeros, zeros)
        return cls(zeros, nothing, nothing, zeros, nothing, nothing, zeros, zeros, zeros, zeros == 0)


@dataclass(frozen=True)
class FittedSums:
    """The sums of a predictor that is known for everyone. The last three are centred, and are over the answers."""

    gap: Array  # This is its mean in the population, less its mean in the sample.
    share: Array  # This share of the asked people's weight is in its sample. An imported answer is not.
    squares: Array
    with_residuals: Array  # This is the sum of its products with the residuals.
    with_pooled: Array  # This is the sum of its products with the predictor that has a pool.

    @classmethod
    def none(cls, zeros: Array) -> Self:
        return cls(zeros, zeros, zeros, zeros, zeros)


@dataclass(frozen=True)
class BlockSums:
    """All the sums of a block. A residual is an answer less its fitted predictors.

    `pool` pairs the pooled predictor with the answers as they are. `residual_pool` pairs it with the residuals, after
    taking out of it whatever the fitted predictors know.
    """

    answers: AnswerSums
    pool: PoolSums
    residuals: Sums
    residual_pool: PoolSums
    fitted: list[FittedSums]

    def moments(self) -> Moments:
        return self._moments(self.answers.sums, self.pool)

    def residual_moments(self) -> Moments:
        return self._moments(self.residuals, self.residual_pool)

    def _moments(self, answers: Sums, pool: PoolSums) -> Moments:
        moments = Moments.from_sums(
            answers,
            self.answers.cubes,
            pool.paired_answers,
            pool.paired_predictions,
            pool.products,
            pool.asked,
            pool.pool,
            origins=(self.answers.mean, pool.origin),
        )
        return replace(moments, unasked=pool.unasked)


def combined(parts: Sequence[T], combine: Callable[[list[Array]], Array]) -> T:
    """Make one object like the parts, in which each array is combined from the arrays that have its place in them."""
    first: Any = parts[0]
    if isinstance(first, np.ndarray):
        return combine(list(parts))  # type: ignore[arg-type, return-value]
    members: list[Any] = [vars(part).values() for part in parts] if is_dataclass(first) else list(parts)
    fields = [combined(member, combine) for member in zip(*members, strict=True)]
    return fields if isinstance(first, list) else type(first)(*fields)  # type: ignore[return-value]


def side_by_side(blocks: list[BlockSums]) -> BlockSums:
    """Join the blocks' sums into those of all their figures, in order."""
    most = max(len(block.fitted) for block in blocks)
    for block in blocks:
        block.fitted.extend([FittedSums.none(np.zeros_like(block.answers.mean))] * (most - len(block.fitted)))
    return combined(blocks, lambda arrays: np.concatenate(arrays, axis=1))


def of_figures(whole: T, figures: Array) -> T:
    """Keep only some figures of every array in an object."""
    return combined([whole], lambda arrays: arrays[0][:, figures])
