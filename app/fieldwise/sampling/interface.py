"""What a sampler must do, and what it may know."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fieldwise.stats import outlook, policies
from fieldwise.stats.arrays import Array
from fieldwise.stats.conjoint import ConjointUcb
from fieldwise.stats.estimators import estimate
from fieldwise.stats.moments import Moments
from fieldwise.studies.layout import Layout


@dataclass
class Progress:
    """The field so far. Its arrays are by unit, and whoever runs the field keeps them up to date."""

    answered: Array
    open: Array
    assigned: Array
    drawn: Array
    money: int = 0  # that can be spent

    @classmethod
    def empty(cls, units: int) -> Self:
        return cls(*np.zeros((4, units)))


class Draw(NamedTuple):
    unit: int
    probability: float | None = None  # None if it was not drawn at random, so that no weight can be given


class Sampler(ABC):
    """Made for one edition of a study. `learn` comes first, and again after every `refresh` answers.

    Then, for a person who is `owed` a draw, `draw` gives their units.
    """

    by_invitation = False  # if so, something else makes the draws, and nothing uninvited is taken

    def __init__(self, study: Layout, progress: Progress, rng: np.random.Generator) -> None:
        self.study, self.progress, self.rng = study, progress, rng
        definition, units = study.definition, study.units
        self.policy = policies.live_policy(definition.policy, definition.budget)
        if definition.target and definition.target.kind == "conjoint":
            self.policy = ConjointUcb([study.tasks(name)[1] for name in study.conjoints], definition.target.criterion)
        self.refresh = self.policy.refresh
        self.cost = np.array([unit.cost for unit in units])
        self.least = np.array([unit.min_answers for unit in units])
        self.most = np.array([np.inf if unit.max_answers is None else unit.max_answers for unit in units])
        self.weighted = self.imprecise = np.array([unit.weight > 0 for unit in units])

    def learn(self, moments: Moments, difficulty: Array | None = None) -> None:
        """`difficulty` is each item's, if something better than the policy's own is known."""
        design, margin = self.study.design, self.study.definition.target_margin
        self.need = (
            self.policy.need(moments, design) if difficulty is None else design.units.sum(design.weight * difficulty)
        )
        if margin:
            reached = outlook.reached(estimate(moments, design), moments.answers.n, margin)
            self.imprecise = design.units.sum(~reached & (design.weight > 0)) > 0

    def wanted(self) -> Array:
        """The units that should have more answers."""
        bought = self.progress.answered + self.progress.open
        return np.asarray(self.weighted & (self.imprecise | (bought < self.least)) & (bought < self.most))

    @abstractmethod
    def owed(self, drawn: Collection[int]) -> bool:
        """Whether someone who has drawn these units draws again."""

    @abstractmethod
    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> list[Draw]:
        """Nothing, if no unit is wanted or can be afforded. A draw on an ineligible unit is used up."""
