"""What a sampler must do, and what it may know."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fieldwise.borrowing.gains import Gains
from fieldwise.sampling import projection
from fieldwise.stats import policies
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.conjoint import ConjointUcb
from fieldwise.stats.estimators import estimate
from fieldwise.stats.moments import Moments
from fieldwise.studies.layout import Layout

EARLIER_WORTH = 50  # The difficulty that a question had in the last wave is worth this many answers.


@dataclass
class Progress:
    """The field so far. Its arrays are by unit, and whoever runs the field keeps them up to date."""

    answered: Array  # These are the usable answers of people who count.
    open: Array  # Open ones include those answered by people who will count if they finish.
    assigned: Array
    drawn: Array
    ineligible: Array  # These are counted among `people`.
    weights: Array  # This sums the answers' design weights, and the next field sums their squares.
    squared_weights: Array
    people: int = 0  # This many people have had a whole set drawn.
    money: float = 0  # This much can still be spent.
    places: float = math.inf  # This many completes are still to be started.
    quotas_unmet: bool = False
    gains: Gains | None = None  # The gains are from borrowing.

    @classmethod
    def empty(cls, units: int) -> Self:
        return cls(*(np.zeros(units) for _ in range(7)))  # type: ignore[arg-type]

    @property
    def incidence(self) -> Array:
        """The share who are eligible. The 2s here and below are a hopeful start."""
        return np.asarray((self.people - self.ineligible + 2) / (self.people + 2))

    @property
    def yields(self) -> Array:
        """The number of usable answers that each unit gets for one assignment."""
        return np.asarray((self.answered + 2) / (self.assigned - self.open + 2))

    @property
    def design_effect(self) -> Array:
        """The factor by which unequal probabilities raise the variance: n·Σw² / (Σw)², as in Kish (1965)."""
        return np.maximum(ratio(self.answered * self.squared_weights, self.weights**2), 1)


class Draw(NamedTuple):
    unit: int
    probability: float | None = None  # None if it was not drawn at random, so that no weight can be given


class Drawn(NamedTuple):
    draws: list[Draw]
    no_chance: Sequence[int] = ()  # The person was eligible for these units, and could not have drawn them.


class Sampler(ABC):
    """Made for one edition of a study. `learn` comes first, and again after every `refresh` answers.

    Then, for a person who is `owed` a draw, `draw` gives their units.
    """

    at_once = False  # If this is set, a person has one draw, which gives their whole set.
    by_invitation = False  # If this is set, something else makes the draws, and nothing uninvited is taken.

    def __init__(self, study: Layout, progress: Progress, rng: np.random.Generator) -> None:
        self.study = study
        self.progress = progress
        self.rng = rng
        definition = study.definition
        units = study.units
        self.policy = policies.live_policy(definition.policy, definition.budget or 0)
        if definition.target and definition.target.kind == "conjoint":
            self.policy = ConjointUcb([study.tasks(name)[1] for name in study.conjoints], definition.target.criterion)
        self.refresh = (
            min(self.policy.refresh, policies.PooledUcb.refresh) if definition.target_margin else self.policy.refresh
        )
        self.before_planning: Callable[[], None] = lambda: None  # This is called to bring `progress` up to date.
        self.cost = np.array([unit.cost for unit in units])
        self.least = np.array([unit.min_answers for unit in units])
        self.most = np.array([np.inf if unit.max_answers is None else unit.max_answers for unit in units])
        self._weight = np.array([unit.weight for unit in units])
        self._estimated = np.isin(range(len(units)), study.design.unit)
        self.weighted = self.imprecise = self._weight > 0

    def learn(self, moments: Moments, difficulty: Array | None = None) -> None:
        """Learn from the answers so far.

        `difficulty` is each item's, if something better than the policy's own is known.
        """
        design = self.study.design
        margin = self.study.definition.target_margin
        if difficulty is None and self.progress.gains and not self.study.definition.target:
            difficulty = self.policy.difficulty(moments, design) * self.progress.gains.difficulty
        if self.study.definition.difficulties and not self.study.definition.target:
            estimated = self.policy.difficulty(moments, design) if difficulty is None else difficulty
            difficulty = self.with_last_wave(estimated, moments)
        self.need = (
            self.policy.need(moments, design)
            if difficulty is None
            else design.units.sum(design.importance * difficulty)
        )
        # A unit with nothing to estimate, such as open text, is taken to be as hard as the typical question.
        typical = ratio(self.need.sum(), sum(self.study.questions[number].weight for number in self.study.items))
        self.need = np.where(self._estimated, self.need, typical * self._weight)
        if margin:
            reached = projection.reached(estimate(moments, design), moments.answers.n, self.margins(margin))
            self.imprecise = design.units.sum(~reached & (design.importance > 0)) > 0

    def with_last_wave(self, difficulty: Array, moments: Moments) -> Array:
        """Draw each item's difficulty towards the last wave's, by less and less as its own answers come in."""
        earlier = self.study.earlier_difficulty
        trust = EARLIER_WORTH / (EARLIER_WORTH + moments.answers.n)
        return np.where(np.isnan(earlier), difficulty, trust * earlier + (1 - trust) * difficulty)

    @property
    def counts_each_draw(self) -> bool:
        """Whether `progress` must be up to date at every draw.

        If not, it need be so only when the sampler learns or plans, apart from money and places.
        """
        return True

    def margins(self, margin: float) -> Array:
        """Find, for each item, what the tallies' interval must reach for the reported one to be within `margin`."""
        unweighted = projection.unweighted_margin(margin, self.progress.design_effect[self.study.design.unit])
        return np.asarray(unweighted / self.progress.gains.margin) if self.progress.gains else unweighted

    def accepting(self) -> bool:
        """Whether someone new could draw anything."""
        return bool((self.wanted() & (self.cost <= self.progress.money)).any())

    def wanted(self) -> Array:
        """Say which units should have more answers."""
        bought = self.progress.answered + self.progress.open
        is_short = self.imprecise | (bought < self.least) | (not self.stops_at_margin)
        return np.asarray(self.weighted & is_short & (bought < self.most))

    @property
    def stops_at_margin(self) -> bool:
        """Whether reaching the target margin would end the field.

        Those who come first differ from the rest, so a margin never ends a field with completes or quotas unmet.
        """
        definition = self.study.definition
        return bool(definition.target_margin) and definition.completes is None and not self.progress.quotas_unmet

    def has_reached_margin(self) -> bool:
        """Whether `target_margin` has stopped the field."""
        return self.stops_at_margin and not (self.weighted & self.imprecise).any() and not Sampler.wanted(self).any()

    @staticmethod
    @abstractmethod
    def owed(study: Layout, drawn: Collection[int]) -> bool:
        """Whether someone who has drawn these units draws again."""

    @abstractmethod
    def draw(self, ineligible: Collection[int], drawn: Collection[int]) -> Drawn:
        """Draw a person's units, or none if no unit is wanted or can be afforded.

        A draw on an ineligible unit is used up.
        """
