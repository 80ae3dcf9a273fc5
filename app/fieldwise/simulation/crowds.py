"""Whole people, in their order of arrival."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fieldwise.stats.arrays import Array


@dataclass(frozen=True)
class Crowd:
    """Tables have a row for each person and a column for each question."""

    answers: Array  # NaN where they would skip it
    eligible: Array
    predictions: Array  # NaN where there is none
    attributes: dict[str, Array] = field(default_factory=dict)
    weight: Array | None = None
    # This holds the numbers given to questions that take several.
    numbers: dict[int, Array] = field(default_factory=dict)
    strain: Array | None = None  # They break off once the strain of the questions that they have answered adds up to 1.

    @classmethod
    def recorded(cls, answers: Array, predictions: Array | None = None, **attributes: Array) -> Self:
        """Make a crowd from a finished survey, in which a blank means not eligible."""
        return cls(answers, ~np.isnan(answers), answers * np.nan if predictions is None else predictions, attributes)

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, people: Array) -> Self:
        attributes = {name: values[people] for name, values in self.attributes.items()}
        weight, strain = (None if array is None else array[people] for array in (self.weight, self.strain))
        tables = self.answers[people], self.eligible[people], self.predictions[people]
        return type(self)(
            *tables, attributes, weight, {n: number[people] for n, number in self.numbers.items()}, strain
        )

    def with_questions(self, kept: list[int]) -> Self:
        """Keep some of the questions, which are numbered afresh."""
        return replace(
            self,
            answers=self.answers[:, kept],
            eligible=self.eligible[:, kept],
            predictions=self.predictions[:, kept],
            numbers={place: self.numbers[number] for place, number in enumerate(kept) if number in self.numbers},
            strain=None if self.strain is None else self.strain[:, kept],
        )

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Sample people with replacement, so that the crowd's own figures are the truth."""
        return self[rng.integers(len(self), size=size)]

    def drifting(self, lateness: Array, rng: np.random.Generator, noise: float = 1) -> Self:
        """Order people so that they tend to arrive by `lateness`. `noise` is in its standard deviations."""
        return self[np.argsort(lateness + noise * np.std(lateness) * rng.normal(size=len(self)))]

    def in_runs(self, kind: Array, length: int, rng: np.random.Generator) -> Self:
        """Order people so that people of one kind arrive together, as when sample sources deliver in batches."""
        order = np.argsort(kind, kind="stable")
        runs = np.array_split(order, max(len(self) // length, 1))
        return self[np.concatenate([runs[place] for place in rng.permutation(len(runs))])]
