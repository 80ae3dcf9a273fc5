"""Keep a study's sampler in step with its tallies, from one transaction to the next."""

import numpy as np

from fieldwise.fielding import leases
from fieldwise.records.summary import Summary
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.sampling.interface import Progress, Sampler
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

STALE_SECONDS = 1.0  # a slow study still sees its latest answers


class _Following:
    def __init__(self, tx: StudyTransaction) -> None:
        study = self.study = tx.study
        self.sampler = samplers.kind_of(study)(study, Progress.empty(len(study.units)), np.random.default_rng())
        self._summary = Summary(study, tx.tallies)
        tx.tallies.take_changes()
        for unit in range(len(study.units)):
            self._count(tx, unit)
        self._learn(tx)

    def catch_up(self, tx: StudyTransaction) -> None:
        changes = tx.tallies.take_changes()
        for unit in changes.units:
            self._count(tx, unit)
        self._stale.update(changes.answered, changes.predicted)
        self._news += len(changes.answered)
        overdue = tx.now - self._learnt > STALE_SECONDS and (self._stale or tx.row.targets)
        if self._news >= self.sampler.refresh or overdue:
            self._summary.update(self._stale)
            self._learn(tx)
        self.study, self.sampler.progress.money = tx.study, leases.spendable(tx)

    def _count(self, tx: StudyTransaction, unit: int) -> None:
        sums, progress = tx.tallies.unit(unit), self.sampler.progress
        progress.answered[unit], progress.open[unit] = sums.answered, sums.open
        progress.assigned[unit], progress.drawn[unit] = sums.assigned, sums.drawn

    def _learn(self, tx: StudyTransaction) -> None:
        self.sampler.learn(self._summary.moments()[0], _fitted_difficulty(tx))
        self._stale: set[int] = set()
        self._news, self._learnt = 0, tx.now


def _fitted_difficulty(tx: StudyTransaction) -> Array | None:
    """A regression's, which a worker keeps up to date."""
    fitted, target = tx.row.targets, tx.study.definition.target
    if (
        fitted
        and target
        and fitted["target"] == target.model_dump()
        and len(fitted["difficulty"]) == len(tx.study.design.unit)
    ):
        return np.array(fitted["difficulty"])
    return None


def _basis(study: Study) -> tuple[object, ...]:
    return study.edition, study.version, study.predictors.active


def sampler_of(tx: StudyTransaction) -> Sampler:
    """As of now. Ask again after any change."""
    features = tx.cache.features
    following = features.get(_Following, lambda: _Following(tx))
    if following.study is not tx.study and _basis(following.study) != _basis(tx.study):
        features.drop(_Following)
        return sampler_of(tx)
    following.catch_up(tx)
    return following.sampler
