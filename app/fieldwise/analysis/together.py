"""Weights for figures that are cut by a rotating question, and so rest on the people who were asked both.

The chance of both is not the product of the two chances: someone who draws one unit has a place fewer for the rest,
and units of like length take each other's place. Only the probabilities of the units that a person did draw are
stored, so the others are worked out from the people who came at about the same time, and the draw is then simulated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.records.sources import sources_of
from fieldwise.sampling import pacing
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, combinations, ratio

# The units' rates are taken as steady over this many people in a row.
STRETCH = 150
MOST_STRETCHES = 12
FITTING_ROUNDS = 20
# The simulation has at most this many blocks times units, over all kinds of people.
SIMULATED_CELLS = 10_000_000
FEWEST_BLOCKS = 200
MOST_BLOCKS = 10_000
# People "never" or "hardly" get both if their chance is under this share of what independent draws would give.
NEVER = 0.02
HARDLY = 0.2
# At most this share of a column may be people who could hardly get both.
MOST_MISSED = 0.02
# If this many such people are expected to have both, their weights can speak for the rest.
ENOUGH = 5
# Someone is heavy if their weight is this many times the column's median.
HEAVY = 4
# At most this share of a column may be heavy, unless ENOUGH_HEAVY of those people get both questions.
MOST_ON_FEW = 0.05
ENOUGH_HEAVY = 15
# A column that should have this many heavy people has none one time in twenty.
MISSED_BY_LUCK = 3
# The weights' total may be off by this share, or else by CONVINCING standard errors.
MOST_OFF = 0.15
CONVINCING = 4

# This is the source of those whom we drew. A file has its own number, and those whom an arg-max fielded have −1.
DRAWN = -2
CERTAIN = 1 - 1e-9


@dataclass(frozen=True)
class Joint:
    """One question's weights under a cut. Arrays are indexed by person."""

    weight: Array  # This takes the place of the question's design weight.
    stands_for: Array  # This is the weight by the cut alone, for those whom the question's answers stand for.
    chance: Array  # This is the chance of the question, for someone who has the cut.
    dependence: Array  # This is that chance as a share of the question's usual one.
    # The next two are known also for those who did not draw the cut. They are 0 for anyone who is not stood for.
    would_stand_for: Array  # This is `stands_for`, had they drawn the cut.
    would_weigh: Array  # This is `weight`, had they drawn both, with the two draws taken as independent.

    def is_lacking(self, members: Array, peers: Array) -> bool:
        """Whether the members of a column who were asked both cannot stand for the rest."""
        stands_for = self.stands_for[members]
        chance = self.chance[members]
        for least in (NEVER, HARDLY):
            is_missed = (self.dependence[members] < least) & (stands_for > 0)
            if stands_for[is_missed].sum() > MOST_MISSED * stands_for.sum() and chance[is_missed].sum() < ENOUGH:
                return True
        if self._rests_on_few(members, peers):
            return True
        gap = abs(self.weight[members].sum() - stands_for.sum())
        variance = stands_for**2 @ (1 / np.maximum(chance, 0.001) - 1)
        return bool(gap > MOST_OFF * stands_for.sum() and gap > CONVINCING * np.sqrt(variance) > 0)

    def _rests_on_few(self, members: Array, peers: Array) -> bool:
        """Whether too much of a column rests on a few heavy people.

        A sample that happens to have few of the heaviest people has a narrow interval, about the wrong figure.
        """
        answered = members[self.weight[members] > 0]
        total = self.stands_for[members].sum()
        if not len(answered):
            return False

        def is_too_much(on_heavy: float, heavy: Array) -> bool:
            return bool(on_heavy > MOST_ON_FEW * total and self.chance[heavy].sum() < ENOUGH_HEAVY)

        heavy = members[self.stands_for[members] > HEAVY * np.median(self.weight[answered]) * self.chance[members]]
        if is_too_much(self.stands_for[heavy].sum(), heavy):
            return True
        # It may lack them by luck. Its peers show how heavy they would be, and what share of it to expect.
        is_heavy = self.would_weigh > HEAVY * np.median(self.would_weigh[answered])
        heavy = np.union1d(heavy, members[is_heavy[members]])
        heavy_peers = peers[is_heavy[peers]]
        if not len(heavy_peers):
            return False
        by_luck = self.stands_for[heavy].sum() + MISSED_BY_LUCK * self.would_stand_for[heavy_peers].mean()
        like_peers = total * len(heavy_peers) / np.count_nonzero(self.would_weigh[peers])
        return is_too_much(min(by_luck, like_peers), heavy)


class _Simulated(NamedTuple):
    """The result of simulating the draw, with a row for each kind of person."""

    kind: Array  # This is each person's row. The first row is for those whose cut was not left to chance.
    among_cut: Array  # This is the chance of all the cut's units, over the product of their chances.
    chance: Array  # This and the next have a column for each unit.
    dependence: Array


class Together:
    def __init__(self, frame: Frame, cut: dict[int, int]) -> None:
        """Gather the cut's design weights. `cut` has the units that it rests on, each with one of its questions."""
        self._frame = frame
        self._weights: dict[int, Array] = {}
        self._represented: dict[int, Array] = {}
        for unit, number in cut.items():
            rows = weighed(frame, number)
            asked = rows.column.asked
            self._weights[unit] = 1.0 * (frame.respondent & ~rows.eligible)  # It is known that they have no answer.
            self._weights[unit][rows.column.person[asked]] = rows.answers[asked]
            self._represented[unit] = rows.represented
        self.is_known = np.all([*self._weights.values()], axis=0)
        could_be_known = [self._represented[unit] | (self._weights[unit] > 0) for unit in cut]
        self.could_be_asked = np.all(could_be_known, axis=0) & np.any([*self._represented.values()], axis=0)
        self.is_unclear = any(weighed(frame, number).is_unclear for number in cut.values())

    def of(self, question: int) -> Joint:
        """Weight a question's answers under the cut.

            weight = 1 / P(cut and question) = design weight of the cut · design weight of the question / dependence

        The dependence is P(question | cut) / P(question), which comes from the simulated draw. This is the weight of
        Horvitz and Thompson (1952), with a joint probability of inclusion.
        """
        rows = weighed(self._frame, question)
        unit = self._frame.study.unit_of[question]
        simulated = self._simulated
        design_weight = np.zeros(len(self.is_known))
        design_weight[rows.column.person] = rows.answers * rows.column.asked
        by_cut = np.prod([*self._weights.values()], axis=0) / simulated.among_cut[simulated.kind]
        would_stand_for = self._would_stand_for * rows.represented
        if unit in self._weights:
            weight = by_cut * ratio(design_weight, self._weights[unit])
            return Joint(
                weight,
                weight,
                np.ones(len(design_weight)),
                np.ones(len(design_weight)),
                would_stand_for,
                would_stand_for,
            )
        chance = simulated.chance[simulated.kind, unit]
        dependence = simulated.dependence[simulated.kind, unit]
        if not rows.is_sampled:
            chance = np.ones(len(design_weight))
            dependence = np.ones(len(design_weight))
        weight = by_cut * design_weight / np.where(design_weight * CERTAIN > 1, np.maximum(dependence, NEVER), 1)
        # Where nothing was simulated, the question's own weights tell its usual chance.
        usual = ratio(np.count_nonzero(design_weight), design_weight.sum(), otherwise=1)
        chance = np.where(simulated.kind > 0, chance, np.minimum(usual, 1))
        stands_for = by_cut * rows.represented
        # We do not know how others chose what to ask, so each of those sources is brought to its own total.
        for source in np.unique(self._source[(stands_for > 0) & (self._source != DRAWN)]) if rows.is_sampled else ():
            is_of_source = self._source == source
            stands_for[is_of_source] *= design_weight[is_of_source].sum() / rows.represented[is_of_source].sum()
            if weight[is_of_source].any():
                weight[is_of_source] *= stands_for[is_of_source].sum() / weight[is_of_source].sum()
            else:
                chance[is_of_source] = 0
                dependence[is_of_source] = 0
        would_weigh = would_stand_for * (self._for_everyone(design_weight, unit) if rows.is_sampled else 1)
        return Joint(weight, stands_for, chance, dependence, would_stand_for, would_weigh)

    @cached_property
    def _would_stand_for(self) -> Array:
        return np.asarray(np.prod([self._for_everyone(weight, unit) for unit, weight in self._weights.items()], axis=0))

    def _for_everyone(self, weight: Array, unit: int) -> Array:
        """Fill out a unit's design weights with those that the other people would have had if they had drawn it."""
        chance = self._draws.chance_of(unit) if self._frame.study.rotating[unit] else 1
        return np.where(weight > 0, weight, 1 / chance)

    @cached_property
    def _source(self) -> Array:
        sources = sources_of(self._frame)
        return np.where(sources.has_drawn, DRAWN, sources.source)

    @cached_property
    def _is_left_to_chance(self) -> dict[int, Array]:
        return {unit: weight * CERTAIN > 1 for unit, weight in self._weights.items()}

    @cached_property
    def _draws(self) -> "_FittedDraws":
        """The draws of the people who got some of the cut by chance."""
        people = np.flatnonzero(self.is_known & np.any([*self._is_left_to_chance.values()], axis=0))
        return _FittedDraws(self._frame, self._source, people)

    @cached_property
    def _simulated(self) -> _Simulated:
        """The draw is simulated once for each kind of person, since people who stood alike had the same chances."""
        study = self._frame.study
        fitted = self._draws
        is_left_to_chance = self._is_left_to_chance
        people = fitted.people
        # This has a column for each of the cut's units, and says whether the person got it by chance.
        drew = np.column_stack(
            [by_chance[people] & fitted.is_open[:, unit] for unit, by_chance in is_left_to_chance.items()]
        )
        kinds = fitted.kinds(drew)
        examples = np.unique(kinds, return_index=True)[1]
        # An interview's length is the same for people who stood alike, and their mean tells it best.
        lengths = np.bincount(kinds, fitted.length) / np.bincount(kinds)

        rows = len(examples) + 1
        simulated = _Simulated(
            kind=np.zeros(len(self.is_known), int),
            among_cut=np.ones(rows),
            chance=np.ones((rows, len(study.units))),
            dependence=np.ones((rows, len(study.units))),
        )
        simulated.kind[people] = kinds + 1
        blocks = int(np.clip(SIMULATED_CELLS / max(fitted.is_open[examples].sum(), 1), FEWEST_BLOCKS, MOST_BLOCKS))
        rng = np.random.default_rng(0)  # The seed is fixed, so that the same rows always give the same figures.
        for kind, example in enumerate(giving_way(examples)):
            cut_units = np.array([*self._weights])[drew[example]]
            if not len(cut_units):
                continue
            units = np.flatnonzero(fitted.is_open[example])
            places = np.searchsorted(units, cut_units)
            sizes = pacing.sizes_of(study)[units] if fitted.is_timed[example] else np.ones(len(units))
            alone = draws.probabilities(fitted.rates[fitted.stretch[example], units], sizes, lengths[kind])
            of_cut, beside_cut = draws.together(alone, sizes, places, blocks, rng)
            simulated.among_cut[kind + 1] = max(of_cut / alone[places].prod(), NEVER)
            simulated.chance[kind + 1, units] = beside_cut
            simulated.dependence[kind + 1, units] = beside_cut / alone
        return simulated


class _FittedDraws:
    """What some people's draws were made from. Arrays have a row for each of them, apart from `rates`.

    A probability that is under 1 is the person's own factor times the unit's rate. Both are fitted to the stored
    probabilities, on the log scale. A unit that was certain does not bear on the others, and is left out.
    """

    def __init__(self, frame: Frame, source: Array, people: Array) -> None:
        study = frame.study
        size = len(source)
        self.people = people
        self.is_open = np.zeros((len(people), len(study.units)), bool)  # This marks the units that were left to chance.
        observed = []
        for unit in np.flatnonzero(study.rotating):
            rows = weighed(frame, next(number for number in study.units[unit].questions if number in frame.columns))
            column = rows.column
            probability = np.where(column.drawn, column.probability, 1 / rows.answers)
            is_open = rows.represented.copy()
            is_recovered = ~column.drawn & rows.could_draw[column.person]
            was_certain = column.asked & (probability >= CERTAIN) & ~is_recovered
            is_open[column.person[was_certain]] = False
            self.is_open[:, unit] = is_open[people]
            kept = column.asked & (probability < CERTAIN)
            observed.append((column.person[kept], np.full(kept.sum(), unit), np.log(probability[kept])))
        person, units, logs = map(np.concatenate, zip(*observed, strict=True))

        place_in_field = np.cumsum(source == DRAWN)
        length = max(STRETCH, place_in_field[-1] / MOST_STRETCHES)
        count = max(int(place_in_field[-1] / length), 1)
        part_of_field = (place_in_field - 1) * count // max(place_in_field[-1], 1)
        stretch = combinations([source, np.where(source == DRAWN, part_of_field, 0)])
        cell = stretch[person] * len(study.units) + units
        cells = (stretch.max() + 1) * len(study.units)
        drew = np.bincount(person, minlength=size)
        seen = np.bincount(cell, minlength=cells)
        factor = np.zeros(size)
        for _ in range(FITTING_ROUNDS):
            rate = ratio(np.bincount(cell, logs - factor[person], cells), seen)
            factor = ratio(np.bincount(person, logs - rate[cell], size), drew)
        rate = rate.reshape(-1, len(study.units))
        is_seen = seen.reshape(-1, len(study.units)) > 0
        typical = ratio(rate.sum(axis=1), is_seen.sum(axis=1))
        self.rates = np.exp(np.where(is_seen, rate, typical[:, None]))  # There is a row for each stretch.
        self._stretch_by_person = stretch
        self._factor_by_person = np.exp(factor)
        self.stretch = stretch[people]
        self._factor = self._factor_by_person[people]
        self.is_timed = (source[people] == DRAWN) & bool(study.definition.interview_seconds)
        # A correction, or a skip in a file, can hide a unit that someone was given.
        given = np.maximum(drew[people], np.floor(self._filled(np.ones(len(study.units))) + 0.25))
        # The part of the interview that was left to chance is in seconds if it is timed, and otherwise in units.
        self.length = np.where(self.is_timed, self._filled(pacing.sizes_of(study)), given)

    def chance_of(self, unit: int) -> Array:
        """Give everyone in the study the chance of a unit that their other draws imply, if they were eligible."""
        return np.asarray(np.minimum(self._factor_by_person * self.rates[self._stretch_by_person, unit], 1))

    def kinds(self, marks: Array) -> Array:
        """Number the people, so that those who stood alike in the draw and have the same `marks` share a number."""
        if not len(marks):
            return np.zeros(0, int)
        packed = np.packbits(np.hstack([self.is_open, marks]), axis=1)
        count = np.where(self.is_timed, 0, self.length)
        return combinations([column.astype(int) for column in (self.stretch, count, *packed.T)])

    def _filled(self, sizes: Array) -> Array:
        """Find how much of each person's interview their open units were expected to take up."""
        return np.asarray((np.minimum(self._factor[:, None] * self.rates[self.stretch], 1) * self.is_open) @ sizes)
