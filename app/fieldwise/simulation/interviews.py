"""Field a crowd, a whole person at a time, through the service's own sampler. The result is a frame to analyse."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from fieldwise.borrowing import measuring
from fieldwise.interview import order
from fieldwise.records import membership
from fieldwise.records.frame import Asked, ByPerson, Frame, QuestionRows, Reach, VariableValues
from fieldwise.sampling import samplers
from fieldwise.sampling.interface import Draw, Progress
from fieldwise.scheduling.priority import giving_way
from fieldwise.simulation.crowds import Crowd
from fieldwise.stats.arrays import Array
from fieldwise.stats.moments import Moments, Sums
from fieldwise.studies.commands import Command
from fieldwise.studies.study import Study
from fieldwise.values import to_millionths

FIRST_FIT = 100  # The first fit comes after this many people.


class Interviews:
    """Everyone answers at once, and everyone eligible has their prediction."""

    def __init__(self, study: Study, crowd: Crowd, rng: np.random.Generator, borrow: bool = False) -> None:
        """Set up a field.

        With `borrow`, a model is fitted each time that the field has grown fourfold, and at the end.
        """
        self.crowd = crowd
        self._rng = rng
        self.arrived = 0
        self._shuffler = rng.spawn(1)[0]  # It is apart, so that shuffling modules changes nobody's draws.
        self._next_fit = FIRST_FIT if borrow else math.inf
        self.unfinished = np.zeros(len(crowd), bool)
        self._unit_of = np.array([study.unit_of[number] for number in range(len(study.questions))])
        self.eligible = np.column_stack([crowd.eligible[:, unit.questions].any(axis=1) for unit in study.units])
        said = ~np.isnan(crowd.answers) & crowd.eligible
        self._answers = np.where(said, crowd.answers, np.nan)
        self._would_answer = np.column_stack([said[:, unit.questions].any(axis=1) for unit in study.units])
        self._y = np.column_stack([measure.of(self._numbers(number)) for number, measure in study.reported_items])
        self._f = np.column_stack(
            [measure.on_unit_scale(crowd.predictions[:, n]) for n, measure in study.reported_items]
        )
        # This and the next two have a row for each person and a column for each unit.
        self.asked = np.zeros(self.eligible.shape, bool)
        self._probability = np.full(self.asked.shape, np.nan)
        self._reach = np.where(self.eligible, Reach.UNDRAWN, Reach.INELIGIBLE)
        self._progress = Progress.empty(len(study.units))
        definition = study.definition
        self._progress.money = math.inf if definition.budget is None else to_millionths(definition.budget)
        self._progress.places = math.inf if definition.completes is None else definition.completes
        self._sums = np.zeros((17, len(study.design.unit)))
        self._summed = 0
        self._news = 0
        self._adopt(study)

    def _numbers(self, question: int) -> Array:
        answers = self._answers[:, question, None]
        return self.crowd.numbers[question] + 0 * answers if question in self.crowd.numbers else answers

    def _adopt(self, study: Study) -> None:
        self.study = study
        self._sampler = samplers.kind_of(study)(study, self._progress, self._rng)
        self._sampler.learn(self._moments())

    def run(self, changes: Mapping[int, Command] | None = None) -> Frame:
        """Field people until the study is full, or the crowd has gone.

        `changes` are an admin's, by how many people have come.
        """
        for person in giving_way(range(len(self.crowd))):
            if changes and person in changes:
                self._adopt(Study(changes[person].applied_to(self.study).definition))
            # A fit is skipped when few places are left, since it would steer too few people.
            if person >= self._next_fit and self._progress.places > person / 4:
                self._progress.gains = measuring.fit(self._frame()).gains
                self._next_fit = 4 * person
            if self._news >= self._sampler.refresh:
                self._sampler.learn(self._moments())
            if not self._interview(person):
                break
            self.arrived += 1
        return self._frame() if math.isinf(self._next_fit) else measuring.with_model(self._frame())

    def as_given(self, asked: Array) -> Frame:
        """Give people units that were chosen elsewhere. Their answers stand as they are, with no design weights."""
        self.asked = asked & self.eligible
        self.arrived = len(self.crowd)
        return self._frame()

    def _interview(self, person: int) -> bool:
        """Interview one person, or return False if the study is full."""
        study = self.study
        sampler = self._sampler
        progress = self._progress
        eligible = self.eligible[person]
        if progress.places < 1 or not sampler.accepting():
            return False
        ineligible = np.flatnonzero(~eligible).tolist()
        drawn = list[int]()
        if sampler.at_once:
            progress.money -= (core := sum(study.units[unit].cost for unit in study.core if eligible[unit]))
            draws, no_chance = sampler.draw(ineligible, drawn)
            progress.money += core
            draws += [Draw(unit, 1) for unit in study.core if eligible[unit]]
            self._break_off(person, draws)
            self._give(person, draws)
            self._reach[person, eligible] = Reach.CHANCE
            self._reach[person, list(no_chance)] = Reach.NO_CHANCE
            progress.people += 1
            progress.ineligible += ~eligible
        while not sampler.at_once and sampler.owed(study, drawn) and (draws := sampler.draw(ineligible, drawn).draws):
            drawn += [draw.unit for draw in draws]
            self._give(person, draws)
        if self.asked[person].any() and self._counts(person):
            progress.places -= 1
            progress.money -= to_millionths(study.definition.cost_per_complete)
        return True

    def _counts(self, person: int) -> bool:
        return membership.counted(self.study, False, True, bool(self.unfinished[person]))

    def _break_off(self, person: int, draws: list[Draw]) -> None:
        """Let a strained person break off, after which they would have answered nothing more."""
        strain = 0.0
        for unit, _ in () if self.crowd.strain is None else order.shown(self.study, draws, self._shuffler):
            questions = self.study.units[unit].questions
            if strain >= 1:
                self.unfinished[person] = True
                self._would_answer[person, unit] = False
                self._answers[person, questions] = np.nan
                self._y[person, self.study.design.unit == unit] = np.nan
            strain += self.crowd.strain[person, questions].sum()  # type: ignore[index]
        if not self._counts(person):
            self._would_answer[person] = False
            self._y[person] = np.nan
            self._f[person] = np.nan

    def _give(self, person: int, draws: list[Draw]) -> None:
        progress = self._progress
        for unit, probability in draws:
            progress.drawn[unit] += 1
            if not self.eligible[person, unit]:
                continue
            self.asked[person, unit] = True
            self._probability[person, unit] = probability
            progress.assigned[unit] += 1
            progress.money -= self.study.units[unit].cost
            if self._would_answer[person, unit]:
                progress.answered[unit] += 1
                progress.weights[unit] += 1 / (probability or 1)
                progress.squared_weights[unit] += 1 / (probability or 1) ** 2
        self._news += bool(draws)

    def _moments(self) -> Moments:
        people = slice(self._summed, self.arrived)
        unit = self.study.design.unit
        asked = self.asked[people][:, unit]
        eligible = self.eligible[people][:, unit]
        y = np.where(asked, self._y[people], np.nan)
        f = np.where(asked, self._f[people], np.nan)
        parts = y, y + 0 * f, f + 0 * y, f, np.where(eligible & ~asked, self._f[people], np.nan)
        self._sums += [*(total for part in parts for total in Sums.of(part)), np.nansum(y**3, 0), np.nansum(y * f, 0)]
        self._summed = self.arrived
        self._news = 0
        answers, paired_y, paired_f, predicted, pool = (
            Sums(*sums) for sums in self._sums[:15].reshape(5, 3, -1).copy()
        )
        cubes, products = self._sums[15:].copy()
        return Moments.from_sums(answers, cubes, paired_y, paired_f, products, predicted, pool)

    def _frame(self) -> Frame:
        """Make the frame of those who have come, who are numbered from 1."""
        size = self.arrived + 1
        crowd = self.crowd
        counted = np.array([False, *map(self._counts, range(self.arrived))])
        columns = {}
        reach = (self._reach[:, self._unit_of] * crowd.eligible)[: self.arrived]
        reach = np.vstack([np.zeros(len(self._unit_of), int), reach])
        for number, unit in enumerate(self._unit_of):
            asked = np.flatnonzero(self.asked[:, unit] & crowd.eligible[:, number])
            predicted = np.flatnonzero(~np.isnan(crowd.predictions[: self.arrived, number]))
            columns[number] = QuestionRows.of(
                self.study.questions[number],
                Asked(asked + 1, self._probability[asked, unit], np.zeros(len(asked), bool)),
                ByPerson(asked + 1, self._numbers(number)[asked]),
                ByPerson(asked[:0], np.zeros(0)),
                ByPerson(predicted + 1, crowd.predictions[predicted, number]),
                ByPerson(predicted[:0], np.zeros((0, 0))),
                counted,
                partial(np.take, reach[:, number]),
            )
        weight = np.full(size, np.nan) if crowd.weight is None else np.append(np.nan, crowd.weight[: self.arrived])
        attributes = {}
        for name, values in crowd.attributes.items():
            known = np.flatnonzero(values[: self.arrived] != "")
            attributes[name] = VariableValues.of(ByPerson(known + 1, values[known]), size)
        return Frame(
            self.study,
            counted=counted,
            uploaded=np.zeros(size, bool),
            weight=weight,
            unfinished=np.append(False, self.unfinished[: self.arrived]),
            columns=columns,
            stored=attributes,
            first=attributes,
            uploads_usable=np.ones(len(self.study.units), bool),
            standing=np.arange(size),
            reach=reach,
            file=np.full(size, -1),
            says_not_asked=np.zeros(size, bool),
            not_in_file=np.zeros(reach.shape, bool),
        )
