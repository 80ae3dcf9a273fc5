"""Each person's borrowed predictions, from a fitted model and the answers that they have given by now."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from scipy import sparse

from fieldwise.borrowing.model import inputs, units
from fieldwise.borrowing.model.factors import Factors, UnitAnswers, edges, inverses
from fieldwise.borrowing.model.parameters import FOLDS, BorrowingModel, fold_of
from fieldwise.records.frame import Frame, Reach
from fieldwise.stats.arrays import Array, ratio

# This many small systems of equations fit in the processor's cache.
PAIRS_AT_ONCE = 4000
# Units' predictions are kept until they take this many bytes.
KEPT_BYTES = 50_000_000


class _Pairs(NamedTuple):
    """A row for each unit that each person drew, in order of unit."""

    person: Array
    unit: Array
    probability: Array


class BorrowedPredictions:
    """Predicts every person's answers to every rotating unit.

    No prediction uses the person's own answers to that unit, and none comes from a model that was fitted to that
    person. This is cross-fitting (Chernozhukov and others, 2018), and is what keeps the estimates unbiased.
    """

    def __init__(self, frame: Frame, model: BorrowingModel) -> None:
        self._frame = frame
        self.model = model
        size = len(frame.counted)
        self._place = {number: place for place, axes in enumerate(model.axes) for number in axes.questions}
        self._edges = np.cumsum([0, *(len(axes.back) for axes in model.axes)])
        self._folds = [fold.factors for fold in model.folds]
        fold = fold_of(np.arange(size))
        x = inputs.matrix(frame, model.inputs)
        self._members = [np.flatnonzero(fold == number) for number in range(FOLDS)]
        self._x = [x[people][:, factors.inputs] for people, factors in zip(self._members, self._folds, strict=True)]
        self._fold = fold
        self._kept: LRUCache[int, Array] = LRUCache(KEPT_BYTES, lambda columns: min(columns.nbytes, KEPT_BYTES))
        drawn = [units.draws(frame, unit) for unit in range(len(frame.study.units))]
        self._starts = np.cumsum([0, *(len(draws.people) for draws in drawn)])
        person, probability = (np.concatenate(arrays) for arrays in zip(*drawn, strict=True))
        self._pairs = _Pairs(person, np.repeat(np.arange(len(drawn)), np.diff(self._starts)), probability)
        most = max(factors.loadings.shape[1] for factors in self._folds)
        # These are people's factors, beyond what x says of them.
        self._whole = np.zeros((size, most), np.float32)
        # These are the same for each pair of a person and a unit, with that unit's answers left out.
        self._without = np.zeros((len(person), most), np.float32)
        if model.other_answers:
            blocks = [self._usable(units.block(frame, axes), drawn[axes.unit].people) for axes in model.axes]
            for number in range(FOLDS):
                self._infer(number, blocks)
        # Someone who drew a unit has one fewer left to tell about it, so those who did not leave one out too.
        self._left_out = ratio(1 - probability, np.bincount(person, 1 - probability, size)[person])
        self._matched = self._whole + self._leaving_out(self._left_out)

    def _usable(self, block: UnitAnswers, drew: Array) -> UnitAnswers:
        """Keep the answers of the people who drew the unit and finished.

        Which answers a leaver gave depends on where each unit came, and an import adds answers for only some people.
        """
        rows = np.isin(block.people, drew, kind="table") & ~self._frame.unfinished[block.people]
        return UnitAnswers(block.people[rows], block.values[rows])

    def _infer(self, fold: int, blocks: list[UnitAnswers]) -> None:
        """Infer the factors of one fold's people, from all their units and with each unit left out in turn.

            factors = (I + Σ information)⁻¹ · Σ evidence,   where evidence = loadings · residual / noise

        The sums are over a person's units. This is the regression score of factor analysis (Thomson, 1939).
        """
        factors = self._folds[fold]
        members = self._members[fold]
        pairs = self._pairs
        x = self._x[fold].toarray() - self.model.centre[factors.inputs].astype(np.float32)
        count = factors.loadings.shape[1]
        starts = edges(blocks)
        fold_pairs = np.flatnonzero(self._fold[pairs.person] == fold)
        row_of = np.cumsum(self._fold == fold) - 1
        evidence = np.zeros((len(fold_pairs), count), np.float32)
        block_of = np.full(len(fold_pairs), len(blocks))
        for place, (axes, block) in enumerate(zip(self.model.axes, blocks, strict=True)):
            columns = slice(starts[place], starts[place + 1])
            rows = self._fold[block.people] == fold
            people = block.people[rows]
            first, last = self._starts[axes.unit : axes.unit + 2]
            left = block.values[rows] - factors.intercept[columns] - x[row_of[people]] @ factors.slopes[columns].T
            at = np.searchsorted(fold_pairs, first + np.searchsorted(pairs.person[first:last], people))
            evidence[at] = left @ (factors.loadings[columns] / factors.noise[columns, None])
            block_of[at] = place
        information = np.concatenate([factors.information, np.zeros((1, count, count))], dtype=np.float32)
        row = row_of[pairs.person[fold_pairs]]
        ones = np.ones(len(fold_pairs), np.float32)
        seen = sparse.csr_array((ones, (row, block_of)), (len(members), len(information)))
        precision = (seen @ information.reshape(len(information), -1)).reshape(-1, count, count)
        precision += np.eye(count, dtype=np.float32)
        total = sparse.csr_array((ones, (row, np.arange(len(fold_pairs)))), (len(members), len(fold_pairs))) @ evidence
        for start in range(0, len(members), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            self._whole[members[some], :count] = _solved(precision[some], total[some])
        for start in range(0, len(fold_pairs), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            rest = precision[row[some]] - information[block_of[some]], total[row[some]] - evidence[some]
            self._without[fold_pairs[some], :count] = _solved(*rest)

    def _leaving_out(self, shares: Array) -> Array:
        """Find the change in each person's factors from leaving out these shares of their units."""
        person = self._pairs.person
        size = len(self._whole)
        weights = sparse.csc_array((shares.astype(np.float32), person, np.arange(len(person) + 1)), (size, len(person)))
        return np.asarray(weights @ self._without - np.bincount(person, shares, size)[:, None] * self._whole)

    def _unmatched(self, unit: int, chance: Array) -> Array:
        """Find how much more of each unit to leave out for the people who did not draw this one.

        Units of like length take each other's place, so the people who drew it have not seen the same mix of other
        units.
        """
        person, other, probability = self._pairs
        count = len(self._starts) - 1
        is_this_unit = other == unit
        stands_for = np.zeros(len(chance))
        unasked = chance.copy()
        stands_for[person[is_this_unit]] = 1 / probability[is_this_unit] - 1
        unasked[person[is_this_unit]] = False
        asked_side = ratio(np.bincount(other, stands_for[person], count), stands_for.sum())
        have, kept = (np.bincount(other, unasked[person] * share, count) for share in (1, 1 - self._left_out))
        more = np.clip(ratio(kept - asked_side * unasked.sum(), have), -1, 1)
        return np.asarray(more[other] * (probability < 1))

    def _columns(self, place: int) -> Array:
        """Predict a unit, with a row for each of its axes and a column for each person."""
        axes = self.model.axes[place]
        frame = self._frame
        z = self._matched.copy()
        pairs = slice(*self._starts[axes.unit : axes.unit + 2])
        if self.model.match_pairs:
            chance = frame.respondent & (frame.reach_of(axes.questions[0]) == Reach.CHANCE)
            z += self._leaving_out(self._unmatched(axes.unit, chance))
        z[self._pairs.person[pairs]] = self._without[pairs]
        columns = slice(*self._edges[place : place + 2])
        predicted = np.zeros((columns.stop - columns.start, len(z)))
        for people, x, factors in zip(self._members, self._x, self._folds, strict=True):
            predicted[:, people] = _expected(factors, columns, x, self.model.centre, z.take(people, axis=0)).T
        return predicted

    def of(self, number: int) -> Array | None:
        """Predict a question, as distances from the typical answer, or return None if the model lacks it.

        The result has a row for each of the question's own measures and a column for each person.
        """
        if number not in self._place:
            return None
        place = self._place[number]
        questions = self._frame.study.questions
        if place not in self._kept:
            self._kept[place] = self._columns(place)
        axes = self.model.axes[place]
        first = sum(len(questions[earlier].measures) for earlier in axes.questions[: axes.questions.index(number)])
        back = axes.back[:, first : first + len(questions[number].measures)]
        return np.asarray((self.model.shrinkage * back.T) @ self._kept[place])


def _solved(precision: Array, evidence: Array) -> Array:
    return np.asarray(np.einsum("nij,nj->ni", inverses(precision), evidence))


def _expected(factors: Factors, columns: slice, x: sparse.csr_array, centre: Array, z: Array) -> Array:
    """Predict answers as (x − centre)·slopes + z·loadings.

    The intercept is left out, because it is higher in a fold's model just when that fold's own answers are lower.
    """
    slopes = factors.slopes[columns].T
    loadings = factors.loadings[columns].T
    return np.asarray(x @ slopes - centre[factors.inputs] @ slopes + z[:, : len(loadings)] @ loadings)


def predictions_of(frame: Frame) -> BorrowedPredictions | None:
    """Return the frame's predictions, or None if it has no model.

    They are worked out once for each state of a study.
    """
    stored = frame.model
    if not stored:
        return None
    return frame.worked_out(
        BorrowedPredictions, lambda current: BorrowedPredictions(current, BorrowingModel.model_validate_json(stored))
    )
