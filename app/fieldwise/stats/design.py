"""What the statistics need to know about a questionnaire."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldwise.stats.arrays import Array, Groups


@dataclass(frozen=True, eq=False)
class Design:
    """An item is one mean to estimate: a question's value, or the share choosing one of its options."""

    options: Array  # the number of options of each item's question; 0 for a numeric one
    share: Array  # whether the item is one option's share
    question: Array
    unit: Array
    weight: Array
    cost: Array  # of each unit
    bounded: bool = True  # values lie in [0, 1]; false only in the paper's synthetic design
    section: Array | int = 0  # items lend each other strength only within one

    @classmethod
    def of(
        cls,
        options: ArrayLike,
        unit: ArrayLike | None = None,
        weight: ArrayLike = 1.0,
        cost: ArrayLike = 1.0,
        bounded: bool = True,
    ) -> Self:
        """A design with one item for each question."""
        counts = np.asarray(options, int)
        each = np.arange(len(counts))
        units = each if unit is None else np.asarray(unit, int)
        weights = np.broadcast_to(np.asarray(weight, float), counts.shape)
        costs = np.broadcast_to(np.asarray(cost, float), (units.max() + 1,))
        return cls(counts, np.zeros(len(counts), bool), each, units, weights, costs, bounded)

    @cached_property
    def numeric(self) -> Array:
        return np.asarray(self.options == 0)

    @cached_property
    def binary(self) -> Array:
        return np.asarray((self.options == 2) | self.share)

    @cached_property
    def questions(self) -> Groups:
        return Groups(self.question)

    @cached_property
    def units(self) -> Groups:
        return Groups(self.unit, len(self.cost))

    @cached_property
    def peers(self) -> Groups:
        """Items whose difficulties are pooled: those with the same number of options."""
        return self.within_sections(np.where(self.share, -self.options, self.options))

    @cached_property
    def sections(self) -> Groups:
        return self.within_sections(np.zeros_like(self.options))

    @cached_property
    def question_sections(self) -> Groups:
        """Of arrays that are by question."""
        first = np.unique(self.question, return_index=True)[1]
        return Groups(np.broadcast_to(self.section, self.question.shape)[first])

    def within_sections(self, labels: Array) -> Groups:
        return Groups(labels + self.section * (np.ptp(labels) + 1))

    @cached_property
    def prior(self) -> Array:
        """Three quarters of the variance of answers spread evenly over the options."""
        k = np.maximum(self.options, 2)
        even = np.where(self.share, (k - 1) / k**2, (k + 1) / (12 * (k - 1)))
        return np.asarray(0.75 * np.where(self.numeric, 1 / 12, even))
