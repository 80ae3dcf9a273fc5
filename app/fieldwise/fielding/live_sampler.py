"""Keep a study's sampler in step with its tallies, from one transaction to the next."""

import numpy as np

from fieldwise.borrowing import stored
from fieldwise.fielding import leases
from fieldwise.records import remaining
from fieldwise.records.summary import TallyMoments
from fieldwise.records.tallies import WEIGHT_STEPS, Tallies
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.sampling.interface import Progress, Sampler
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

# The sampler learns at least this often, so that a slow study still sees its latest answers.
STALE_SECONDS = 1.0
# The sampler looks for a new fit for borrowing this often.
FIT_SECONDS = 2.0


def count_unit(progress: Progress, tallies: Tallies, unit: int) -> None:
    sums = tallies.unit(unit)
    progress.answered[unit] = sums.answered
    progress.open[unit] = sums.open + sums.waiting
    progress.assigned[unit] = sums.assigned
    progress.drawn[unit] = sums.drawn
    progress.weights[unit] = sums.weights / WEIGHT_STEPS
    progress.squared_weights[unit] = sums.squared_weights / WEIGHT_STEPS**2


def _count_people(progress: Progress, tallies: Tallies) -> None:
    sums = tallies.interviews
    progress.people = sum(sums.offered.values())
    progress.ineligible[:] = 0
    progress.ineligible[list(sums.ineligible)] = list(sums.ineligible.values())


def progress_of(source: remaining.OpenStudy) -> Progress:
    progress = Progress.empty(len(source.study.units))
    for unit in range(len(source.study.units)):
        count_unit(progress, source.tallies, unit)
    _count_people(progress, source.tallies)
    progress.money = remaining.free_money(source)
    progress.places = remaining.free_places(source)
    progress.quotas_unmet = bool(remaining.unmet_quotas(source))
    progress.gains = stored.gains(source)
    return progress


class _Following:
    """A study's sampler, with the changes to the tallies that it has yet to learn from."""

    def __init__(self, tx: StudyTransaction) -> None:
        study = tx.study
        self.study = study
        self.sampler = samplers.kind_of(study)(study, progress_of(tx), tx.rng)
        self.sampler.before_planning = self._bring_up_to_date
        self._summary = TallyMoments(study, tx.tallies)
        self._tallies = tx.tallies
        self._uncounted: set[int] = set()
        self._seen = 0.0
        self._looked = tx.now
        tx.tallies.take_changes()
        self._learn(tx)

    def catch_up(self, tx: StudyTransaction) -> None:
        progress = self.sampler.progress
        self.study = tx.study
        progress.money = leases.spendable(tx)
        progress.places = remaining.free_places(tx)
        if tx.study.definition.target_margin:
            progress.quotas_unmet = bool(remaining.unmet_quotas(tx))
        if self._seen == tx.now and not self.sampler.counts_each_draw:  # Once in a transaction is enough.
            return
        self._seen = tx.now
        changes = tx.tallies.take_changes()
        self._uncounted.update(changes.units)
        if self.sampler.counts_each_draw:
            self._count_units()
        self._stale.update(changes.answered, changes.predicted)
        self._news += len(changes.answered)
        overdue = tx.now - self._learnt > STALE_SECONDS and (self._stale or tx.row.targets)
        if self._news >= self.sampler.refresh or overdue:
            self._summary.update(self._stale)
            self._learn(tx)

    def _count_units(self) -> None:
        while self._uncounted:
            count_unit(self.sampler.progress, self._tallies, self._uncounted.pop())

    def _bring_up_to_date(self) -> None:
        self._count_units()
        _count_people(self.sampler.progress, self._tallies)

    def _learn(self, tx: StudyTransaction) -> None:
        self._count_units()
        if tx.now - self._looked > FIT_SECONDS:
            self.sampler.progress.gains = stored.gains(tx)
            self._looked = tx.now
        self.sampler.learn(self._summary.moments()[0], _fitted_difficulty(tx))
        self._stale: set[int] = set()
        self._news = 0
        self._learnt = tx.now


def _fitted_difficulty(tx: StudyTransaction) -> Array | None:
    """Return the difficulties for the study's regression target, if a worker has fitted them for this definition."""
    fitted = tx.row.targets
    target = tx.study.definition.target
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


def sampler_of(tx: StudyTransaction, less: int = 0) -> Sampler:
    """Return the study's sampler as of now, with `less` money to spend. Ask again after any change."""
    features = tx.cache.features
    following = features.get(_Following, lambda: _Following(tx))
    if following.study is not tx.study and _basis(following.study) != _basis(tx.study):
        features.drop(_Following)
        return sampler_of(tx, less)
    following.catch_up(tx)
    following.sampler.progress.money -= less
    return following.sampler
