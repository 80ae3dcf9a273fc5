"""Each person's borrowed predictions, from a fitted model and the answers that they have given by now."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fieldwise.borrowing import inputs, units
from fieldwise.borrowing.model import FOLDS, Model, fold_of
from fieldwise.questionnaire.measures import Measure
from fieldwise.records.design_weights import Reach
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.factors import Block, Factors, edges, inverses

PAIRS_AT_ONCE = 4000  # what fits in the processor's cache


class _Pairs(NamedTuple):
    """A row for each unit that each person drew, in order of unit."""

    person: Array
    unit: Array
    probability: Array


class Predicted(NamedTuple):
    """For everyone who had a chance of a question."""

    people: Array
    probability: Array  # 0 if they did not draw it
    g: Array  # on the unit scale, about 0


@dataclass
class _Unit:
    number: int
    columns: Array  # people by the unit's columns


class Predictions:
    def __init__(self, frame: Frame, model: Model) -> None:
        self._frame, self.model, size = frame, model, len(frame.counted)
        self._place = {number: place for place, axes in enumerate(model.axes) for number in axes.questions}
        self._edges = np.cumsum([0, *(len(axes.back) for axes in model.axes)])
        self._folds = [fold.factors for fold in model.folds]
        fold, x = fold_of(np.arange(size)), inputs.matrix(frame, model.inputs)
        self._members = [np.flatnonzero(fold == each) for each in range(FOLDS)]
        self._x = [x[people][:, own.inputs] for people, own in zip(self._members, self._folds, strict=True)]
        self._fold, self._last = fold, _Unit(-1, np.zeros(0))
        drawn = [units.draws(frame, unit) for unit in range(len(frame.study.units))]
        self._starts = np.cumsum([0, *(len(each.people) for each in drawn)])
        person, probability = (np.concatenate(each) for each in zip(*drawn, strict=True))
        self._pairs = _Pairs(person, np.repeat(np.arange(len(drawn)), np.diff(self._starts)), probability)
        most = max(each.loadings.shape[1] for each in self._folds)
        self._whole = np.zeros((size, most), np.float32)  # people's factors, beyond what x says of them
        self._without = np.zeros((len(person), most), np.float32)  # the same with one unit left out
        if model.other_answers:
            blocks = [self._usable(units.block(frame, axes), drawn[axes.unit].people) for axes in model.axes]
            for each in range(FOLDS):
                self._infer(each, blocks)
        # Someone who drew a unit has one fewer left to tell about it, so those who did not leave one out too.
        self._left_out = ratio(1 - probability, np.bincount(person, 1 - probability, size)[person])
        self._matched = self._whole + self._leaving_out(self._left_out)

    def _usable(self, block: Block, drew: Array) -> Block:
        """Which answers a leaver gave depends on where each unit came, and an import adds them for only some."""
        rows = np.isin(block.people, drew, kind="table") & ~self._frame.unfinished[block.people]
        return Block(block.people[rows], block.values[rows])

    def _infer(self, fold: int, blocks: list[Block]) -> None:
        factors, members, pairs = self._folds[fold], self._members[fold], self._pairs
        x = self._x[fold].toarray() - self.model.centre[factors.inputs].astype(np.float32)
        count, starts = factors.loadings.shape[1], edges(blocks)
        ours, row_of = np.flatnonzero(self._fold[pairs.person] == fold), np.cumsum(self._fold == fold) - 1
        evidence, block_of = np.zeros((len(ours), count), np.float32), np.full(len(ours), len(blocks))
        for place, (axes, block) in enumerate(zip(self.model.axes, blocks, strict=True)):
            columns, rows = slice(starts[place], starts[place + 1]), self._fold[block.people] == fold
            people, (first, last) = block.people[rows], self._starts[axes.unit : axes.unit + 2]
            left = block.values[rows] - factors.intercept[columns] - x[row_of[people]] @ factors.slopes[columns].T
            at = np.searchsorted(ours, first + np.searchsorted(pairs.person[first:last], people))
            evidence[at], block_of[at] = left @ (factors.loadings[columns] / factors.noise[columns, None]), place
        information = np.concatenate([factors.information, np.zeros((1, count, count))], dtype=np.float32)
        row, ones = row_of[pairs.person[ours]], np.ones(len(ours), np.float32)
        seen = sparse.csr_array((ones, (row, block_of)), (len(members), len(information)))
        precision = (seen @ information.reshape(len(information), -1)).reshape(-1, count, count)
        precision += np.eye(count, dtype=np.float32)
        total = sparse.csr_array((ones, (row, np.arange(len(ours)))), (len(members), len(ours))) @ evidence
        for start in range(0, len(members), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            self._whole[members[some], :count] = _solved(precision[some], total[some])
        for start in range(0, len(ours), PAIRS_AT_ONCE):
            some = slice(start, start + PAIRS_AT_ONCE)
            rest = precision[row[some]] - information[block_of[some]], total[row[some]] - evidence[some]
            self._without[ours[some], :count] = _solved(*rest)

    def _leaving_out(self, shares: Array) -> Array:
        """The change in each person's factors from leaving out these shares of their units."""
        person, size = self._pairs.person, len(self._whole)
        weights = sparse.csc_array((shares.astype(np.float32), person, np.arange(len(person) + 1)), (size, len(person)))
        return np.asarray(weights @ self._without - np.bincount(person, shares, size)[:, None] * self._whole)

    def _unmatched(self, unit: int, chance: Array) -> Array:
        """How much more of each unit to leave out for those who did not draw this one.

        Units of like length take each other's place, so the people who drew it have not seen the same mix.
        """
        (person, other, probability), count = self._pairs, len(self._starts) - 1
        ours, stands_for, unasked = other == unit, np.zeros(len(chance)), chance.copy()
        stands_for[person[ours]], unasked[person[ours]] = 1 / probability[ours] - 1, False
        asked_side = ratio(np.bincount(other, stands_for[person], count), stands_for.sum())
        have, kept = (np.bincount(other, unasked[person] * each, count) for each in (1, 1 - self._left_out))
        more = np.clip(ratio(kept - asked_side * unasked.sum(), have), -1, 1)
        return np.asarray(more[other] * (probability < 1))

    def _columns(self, place: int, chance: Array) -> Array:
        """The last unit's are kept, since its items are read one after another."""
        unit = self.model.axes[place].unit
        if self._last.number != unit:
            z, pairs = self._matched.copy(), slice(*self._starts[unit : unit + 2])
            if self.model.match_pairs:
                z += self._leaving_out(self._unmatched(unit, chance))
            z[self._pairs.person[pairs]] = self._without[pairs]
            own = slice(*self._edges[place : place + 2])
            found = np.zeros((len(z), own.stop - own.start))
            for people, x, factors in zip(self._members, self._x, self._folds, strict=True):
                found[people] = _expected(factors, own, x, self.model.centre, z[people])
            self._last = _Unit(unit, found)
        return self._last.columns

    def of(self, number: int, measure: Measure) -> Predicted | None:
        """None if the model has nothing to say of the question."""
        found = self.of_all(number, [measure])
        return found and found._replace(g=found.g[:, 0])

    def of_all(self, number: int, wanted: list[Measure]) -> Predicted | None:
        """With a column for each measure."""
        if number not in self._place:
            return None
        frame, place = self._frame, self._place[number]
        axes, column, measures = self.model.axes[place], frame.columns[number], frame.study.questions[number].measures
        respondents, probability = frame.counted & ~frame.uploaded, np.zeros(len(frame.counted))
        probability[column.person] = np.nan_to_num(column.probability)
        people = np.flatnonzero((respondents & (frame.reach_of(number) == Reach.CHANCE)) | (probability > 0))
        earlier = axes.questions[: axes.questions.index(number)]
        first = sum(len(frame.study.questions[each].measures) for each in earlier)
        slopes = np.array([[each == own for each in wanted] for own in measures], float)
        # A box, a net or a share of a scale follows the question's own measures, by its regression on them.
        if others := [each for each in wanted if each not in measures]:
            answers = column.y[column.answered]
            own, theirs = (np.column_stack([each.of(answers) for each in some]) for some in (measures, others))
            centred = own - own.sum(axis=0) / max(len(own), 1)
            slopes[:, ~slopes.any(axis=0)] = np.linalg.lstsq(centred, theirs, rcond=1e-9)[0]
        back = axes.back[:, first : first + len(measures)] @ slopes
        chance = respondents & (frame.reach_of(axes.questions[0]) == Reach.CHANCE)
        return Predicted(people, probability[people], (self._columns(place, chance) @ back)[people] * self.model.guard)


def _solved(precision: Array, evidence: Array) -> Array:
    return np.asarray(np.einsum("nij,nj->ni", inverses(precision), evidence))


def _expected(factors: Factors, columns: slice, x: sparse.csr_array, centre: Array, z: Array) -> Array:
    """Without the intercept, which is higher in a fold's model just when that fold's own answers are lower."""
    slopes, loadings = factors.slopes[columns].T, factors.loadings[columns].T
    return np.asarray(x @ slopes - centre[factors.inputs] @ slopes + z[:, : len(loadings)] @ loadings)


def predictions_of(frame: Frame) -> Predictions | None:
    """Worked out once for each state of the study."""
    text = frame.model
    return frame.derived.get(Predictions, lambda: Predictions(frame, Model.model_validate_json(text))) if text else None
