"""Field a crowd, a whole person at a time, through the service's own sampler. The result is a frame to analyse."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fieldwise.records.frame import ByPerson, Column, Frame, Values
from fieldwise.sampling import samplers
from fieldwise.sampling.interface import Progress
from fieldwise.simulation.crowds import Crowd
from fieldwise.stats.arrays import Array
from fieldwise.stats.moments import Moments, Sums
from fieldwise.studies.commands import Command
from fieldwise.studies.study import Study
from fieldwise.values import as_text, to_millionths


class Interviews:
    """Everyone answers at once, and everyone eligible has their prediction."""

    def __init__(self, study: Study, crowd: Crowd, rng: np.random.Generator) -> None:
        self.crowd, self._rng, self.arrived = crowd, rng, 0
        self._unit_of = np.array([study.unit_of[number] for number in range(len(study.questions))])
        self._eligible = np.column_stack([crowd.eligible[:, unit.questions].any(axis=1) for unit in study.units])
        said = ~np.isnan(crowd.answers) & crowd.eligible
        self._answers = np.where(said, crowd.answers, np.nan)
        self._would_answer = np.column_stack([said[:, unit.questions].any(axis=1) for unit in study.units])
        self._y, self._f = (study.on_unit_scales(table) for table in (self._answers, crowd.predictions))
        self.asked = np.zeros(self._eligible.shape, bool)  # people by units
        self._progress = Progress.empty(len(study.units))
        self._progress.money = to_millionths(study.definition.budget)
        self._sums, self._summed, self._news = np.zeros((17, len(study.design.unit))), 0, 0
        self._adopt(study)

    def _adopt(self, study: Study) -> None:
        self.study, self._sampler = study, samplers.kind_of(study)(study, self._progress, self._rng)
        self._sampler.learn(self._moments())

    def run(self, changes: Mapping[int, Command] | None = None) -> Frame:
        """Until the study is full, or the crowd has gone. `changes` are an admin's, by how many people have come."""
        for person in range(len(self.crowd)):
            if changes and person in changes:
                self._adopt(Study(changes[person].applied_to(self.study).definition))
            if self._news >= self._sampler.refresh:
                self._sampler.learn(self._moments())
            if not self._interview(person):
                break
            self.arrived += 1
        return self._frame()

    def _interview(self, person: int) -> bool:
        """False if the study is full."""
        sampler, progress, drawn = self._sampler, self._progress, list[int]()
        ineligible = set(np.flatnonzero(~self._eligible[person]).tolist())
        while sampler.owed(drawn) and (draws := sampler.draw(ineligible, drawn)):
            for unit, _ in draws:
                drawn.append(unit)
                progress.drawn[unit] += 1
                if unit not in ineligible:
                    self.asked[person, unit] = True
                    progress.assigned[unit] += 1
                    progress.answered[unit] += self._would_answer[person, unit]
                    progress.money -= self.study.units[unit].cost
                    self._news += 1
        return bool(drawn)

    def _moments(self) -> Moments:
        people, unit = slice(self._summed, self.arrived), self.study.design.unit
        asked, eligible = self.asked[people][:, unit], self._eligible[people][:, unit]
        y, f = np.where(asked, self._y[people], np.nan), np.where(asked, self._f[people], np.nan)
        parts = y, y + 0 * f, f + 0 * y, f, np.where(eligible & ~asked, self._f[people], np.nan)
        self._sums += [*(each for part in parts for each in Sums.of(part)), np.nansum(y**3, 0), np.nansum(y * f, 0)]
        self._summed, self._news = self.arrived, 0
        answers, paired_y, paired_f, predicted, pool = (
            Sums(*each) for each in self._sums[:15].reshape(5, 3, -1).copy()
        )
        cubes, products = self._sums[15:].copy()
        return Moments.from_sums(answers, cubes, paired_y, paired_f, products, predicted, pool)

    def _frame(self) -> Frame:
        """People are numbered from 1."""
        size, crowd = self.arrived + 1, self.crowd
        counted, columns = np.arange(size) > 0, {}
        for number, unit in enumerate(self._unit_of):
            asked = np.flatnonzero(self.asked[:, unit] & crowd.eligible[:, number])
            predicted = np.flatnonzero(~np.isnan(crowd.predictions[: self.arrived, number]))
            columns[number] = Column.of(
                asked + 1,
                ByPerson(asked + 1, self._answers[asked, number, None]),
                ByPerson(predicted + 1, crowd.predictions[predicted, number]),
                ByPerson(predicted[:0], np.zeros((0, 0))),
                counted,
                partial(np.take, np.append(False, crowd.eligible[:, number])),
            )
        weight = np.full(size, np.nan) if crowd.weight is None else np.append(np.nan, crowd.weight[: self.arrived])
        values = {name: _as_values(each[: self.arrived]) for name, each in crowd.attributes.items()}
        everywhere = np.ones(len(self.study.units), bool)
        return Frame(self.study, counted, np.zeros(size, bool), weight, columns, values.__getitem__, everywhere)


def _as_values(values: Array) -> Values:
    levels, codes = np.unique(values, return_inverse=True)
    return Values({as_text(level): code for code, level in enumerate(levels.tolist())}, np.append(-1, codes))
