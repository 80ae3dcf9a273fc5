"""The live index: the policy's view of a study, kept in step with its tallies."""

from collections.abc import Collection

import numpy as np

from fieldwise.records.summary import Summary
from fieldwise.records.transaction import StudyTransaction
from fieldwise.stats import outlook, policies
from fieldwise.stats.conjoint import ConjointUcb
from fieldwise.stats.estimators import estimate
from fieldwise.studies.study import Study
from fieldwise.values import MILLIONTHS

STALE_SECONDS = 1.0  # a slow study still sees its latest answers


class Allocator:
    def __init__(self, tx: StudyTransaction) -> None:
        self.study: Study = tx.study
        units = self.study.units
        self._policy = policies.live_policy(self.study.definition.policy, tx.row.budget / MILLIONTHS)
        target = self.study.definition.target
        if target and target.kind == "conjoint":
            self._policy = ConjointUcb([self.study.tasks(name)[1] for name in self.study.conjoints], target.criterion)
        self._summary = Summary(self.study, tx.tallies)
        self._rng = np.random.default_rng()
        self._cost = np.array([unit.cost for unit in units])
        self._least = np.array([max(unit.min_answers, policies.WARM_UP) for unit in units])
        self._weighted = np.array([unit.weight > 0 for unit in units])
        self._n, self._room = np.zeros(len(units)), np.ones(len(units), bool)
        for unit in range(len(units)):
            self._count(tx, unit)
        self._refresh(tx)

    @staticmethod
    def of(tx: StudyTransaction) -> "Allocator":
        allocator: Allocator | None = tx.cache.allocator
        if allocator is None or (allocator.study is not tx.study and _basis(allocator.study) != _basis(tx.study)):
            allocator = tx.cache.allocator = Allocator(tx)
        else:
            allocator.study = tx.study
            allocator._catch_up(tx)
        tx.tallies.changed.clear()
        return allocator

    def _catch_up(self, tx: StudyTransaction) -> None:
        for name in tx.tallies.changed:
            kind, number, *_ = name.split(":")
            if kind == "unit":
                self._count(tx, int(number))
            elif kind in ("answers", "predicted"):
                self._stale.add(int(number))
                self._news += kind == "answers"
        overdue = tx.now - self._refreshed > STALE_SECONDS and (self._stale or tx.row.targets)
        if self._news >= self._policy.refresh or overdue:
            self._summary.update(self._stale)
            self._refresh(tx)

    def _count(self, tx: StudyTransaction, unit: int) -> None:
        sums, most = tx.tallies[f"unit:{unit}"], self.study.units[unit].max_answers
        self._n[unit] = policies.effective_count(sums["answered"], sums["open"], sums["assigned"], sums["drawn"])
        self._room[unit] = most is None or sums["answered"] + sums["open"] < most

    def _refresh(self, tx: StudyTransaction) -> None:
        design, definition = self.study.design, self.study.definition
        moments, _ = self._summary.moments()
        self._need = self._policy.need(moments, design)
        fitted = tx.row.targets  # a regression's difficulties, which a worker keeps up to date
        if fitted and definition.target and fitted["target"] == definition.target.model_dump():
            each = np.array(fitted["difficulty"])
            if len(each) == len(design.unit):
                self._need = design.units.sum(design.weight * each)
        self._wanted = self._weighted
        if definition.target_margin:
            reached = outlook.reached(estimate(moments, design), moments.answers.n, definition.target_margin)
            self._wanted = (design.units.sum(~reached & (design.weight > 0)) > 0) | (
                self._weighted & (self._n < self._least)
            )
        self._stale: set[int] = set()
        self._news, self._refreshed = 0, tx.now

    def wants(self, unit: int) -> bool:
        return bool(self._wanted[unit] and self._room[unit])

    def wants_any(self, drawn: Collection[int]) -> bool:
        wanted = self._wanted & self._room
        wanted[list(drawn)] = False
        return bool(wanted.any())

    def draw(self, drawn: Collection[int], money: int) -> int | None:
        """The next unit. It knows what this person has drawn already, and nothing else about them."""
        available = self._wanted & self._room
        if money < self.study.dearest:
            available &= self._cost <= money
        if drawn:
            available[list(drawn)] = False
        unit = int(self._policy.choose(self._need, self._n, available, self.study.design, self._rng, self._least))
        return unit if unit >= 0 else None


def _basis(study: Study) -> tuple[object, ...]:
    return study.edition, study.version, study.predictors.active
