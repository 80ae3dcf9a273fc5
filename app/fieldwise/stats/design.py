"""What the statistics need to know about a questionnaire."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fieldwise.stats.arrays import Array, Groups


@dataclass(frozen=True, eq=False)
class Design:
    """The items of a questionnaire. Every array has an entry for each item, except `cost`."""

    options: Array
    """The number of options that the item's question has, or 0 if it is numeric."""
    is_share: Array
    """Whether the item is the share who choose one option, and not the mean of a scale or a number."""
    question: Array
    unit: Array
    importance: Array
    """How much the item's error counts. It is the `weight` that an admin gives a question."""
    cost: Array
    """What one answer to each unit costs."""
    bounded: bool = True
    """Whether values lie in [0, 1]. It is false only in the allocation paper's synthetic design."""
    section: Array | int = 0
    """A long questionnaire is cut into sections, and items are pooled only with others in their section."""

    @classmethod
    def of(
        cls,
        options: ArrayLike,
        unit: ArrayLike | None = None,
        importance: ArrayLike = 1.0,
        cost: ArrayLike = 1.0,
        bounded: bool = True,
    ) -> Self:
        """Make a design with one item for each question. By default each question is a unit of its own."""
        option_counts = np.asarray(options, int)
        questions = np.arange(len(option_counts))
        units = questions if unit is None else np.asarray(unit, int)
        return cls(
            options=option_counts,
            is_share=np.zeros(len(option_counts), bool),
            question=questions,
            unit=units,
            importance=np.broadcast_to(np.asarray(importance, float), option_counts.shape),
            cost=np.broadcast_to(np.asarray(cost, float), (units.max() + 1,)),
            bounded=bounded,
        )

    @cached_property
    def numeric(self) -> Array:
        """Whether each item is a number that people type, such as an age."""
        return np.asarray(self.options == 0)

    @cached_property
    def binary(self) -> Array:
        """Whether each item can only be 0 or 1 for a person."""
        return np.asarray((self.options == 2) | self.is_share)

    @cached_property
    def questions(self) -> Groups:
        """The items, grouped by their question."""
        return Groups(self.question)

    @cached_property
    def units(self) -> Groups:
        """The items, grouped by their unit."""
        return Groups(self.unit, len(self.cost))

    @cached_property
    def peers(self) -> Groups:
        """The items whose difficulties are pooled: scales with as many options, or shares with as many options."""
        return self.within_sections(np.where(self.is_share, -self.options, self.options))

    @cached_property
    def sections(self) -> Groups:
        """The items, grouped by their section."""
        return self.within_sections(np.zeros_like(self.options))

    @cached_property
    def question_sections(self) -> Groups:
        """The questions, grouped by their section. It is for arrays that have an entry for each question."""
        first_item = np.unique(self.question, return_index=True)[1]
        return Groups(np.broadcast_to(self.section, self.question.shape)[first_item])

    def within_sections(self, labels: Array) -> Groups:
        """Group the items that have both the same label and the same section."""
        return Groups(labels + self.section * (np.ptp(labels) + 1))

    @cached_property
    def items_per_question(self) -> Array:
        return self.questions.sum(np.ones(len(self.options)))

    @cached_property
    def prior_variance(self) -> Array:
        """Guess each item's variance before it has any answers.

        The guess is three quarters of the variance of answers spread evenly over the k options, which is

            (k + 1) / (12·(k − 1)) for a scale,    (k − 1) / k² for a share,    1 / 12 for a number.

        Those are the variances of the discrete uniform, Bernoulli and uniform distributions. The fraction is ours.
        """
        k = np.maximum(self.options, 2)
        if_spread_evenly = np.where(self.is_share, (k - 1) / k**2, (k + 1) / (12 * (k - 1)))
        return np.asarray(0.75 * np.where(self.numeric, 1 / 12, if_spread_evenly))
