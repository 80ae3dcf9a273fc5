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
    """The sums are of the answers less their column's mean, so a column that lies far off loses no precision."""

    mean: Array
    sums: Sums
    cubes: Array
    count: Array
    is_even: Array  # whether the weights are all the same


@dataclass(frozen=True)
class PoolSums:
    """The sums of a predictor that has a pool. Its values are taken from their mean among the people asked."""

    origin: Array
    paired_answers: Sums  # of the answers that have a prediction
    paired_predictions: Sums
    products: Array  # of those two
    asked: Sums  # of the predictions for everyone asked, whether or not they answered
    pool: Sums
    unasked: Array  # the share of the population that the pool stands for
    pairs: Array  # this and the next are counts of people
    pooled: Array
    is_even: Array

    @classmethod
    def none(cls, zeros: Array) -> Self:
        nothing = Sums(zeros, zeros, zeros)
        return cls(zeros, nothing, nothing, zeros, nothing, nothing, zeros, zeros, zeros, zeros == 0)


@dataclass(frozen=True)
class FittedSums:
    """The sums of a predictor that is known for everyone. The last three are centred, and are over the answers."""

    gap: Array  # its mean in the population, less that in the sample
    share: Array  # of the asked people's weight that is in its sample; an imported answer is not
    squares: Array
    with_residuals: Array
    with_pooled: Array  # its products with the predictor that has a pool

    @classmethod
    def none(cls, zeros: Array) -> Self:
        return cls(zeros, zeros, zeros, zeros, zeros)


@dataclass(frozen=True)
class BlockSums:
    answers: AnswerSums
    pool: PoolSums  # beside the answers as they are
    residuals: Sums  # of the answers less the fitted predictors
    residual_pool: PoolSums  # beside those residuals, and less what the fitted predictors know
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
    """One object like the parts, in which each array is made from the arrays that have its place in them."""
    first: Any = parts[0]
    if isinstance(first, np.ndarray):
        return combine(list(parts))  # type: ignore[arg-type, return-value]
    members: list[Any] = [vars(part).values() for part in parts] if is_dataclass(first) else list(parts)
    found = [combined(each, combine) for each in zip(*members, strict=True)]
    return found if isinstance(first, list) else type(first)(*found)  # type: ignore[return-value]


def side_by_side(blocks: list[BlockSums]) -> BlockSums:
    """The sums of all the blocks' figures, in order."""
    most = max(len(block.fitted) for block in blocks)
    for block in blocks:
        block.fitted.extend([FittedSums.none(np.zeros_like(block.answers.mean))] * (most - len(block.fitted)))
    return combined(blocks, lambda arrays: np.concatenate(arrays, axis=1))


def of_figures(whole: T, figures: Array) -> T:
    return combined([whole], lambda arrays: arrays[0][:, figures])
