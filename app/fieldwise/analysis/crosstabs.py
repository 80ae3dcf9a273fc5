"""Estimate many figures in many overlapping columns, with the correlations between the columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import FiguresRequest
from fieldwise.borrowing.predictions import predictions_of
from fieldwise.questionnaire.measures import Measure, Unsure
from fieldwise.stats import crosstabs, intervals, quantiles
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.borrowing import Terms
from fieldwise.stats.cases import moments_of
from fieldwise.stats.crosstabs import Block, Columns, Crosstab, Slopes, Sums
from fieldwise.stats.estimators import ESTIMATORS, with_variance
from fieldwise.studies.layout import Item

Key = tuple[int, bool]  # a question, and whether its don't-knows are in the base


class Cut(NamedTuple):
    """A column. It is compared with the others of its `variable`."""

    people: People
    member: Array
    variable: str | None = None


class Family(NamedTuple):
    """The items that one read of estimates would give. They lend each other strength."""

    items: list[Item]
    with_unsure: bool = False
    adds_up: bool = False  # if so, it takes the first family's slopes, so that a box is the sum of its options


@dataclass
class Result:
    """One item. Arrays are by column, and figures are on the question's own scale."""

    ends: Array  # the estimates, lows and highs
    error: Array
    n: Array
    base: Array
    correlation: dict[str | None, Array]  # among each variable's columns
    influence: Array  # on the first column, of the people asked for, scaled so that everyone's squares add up to 1


class Tabulator:
    def __init__(self, people: People, cuts: list[Cut], request: FiguresRequest, anytime: bool = False) -> None:
        self._people, self._cuts, self._request, self._anytime = people, cuts, request, anytime
        self._frame, self._study, calibration = people.frame, people.study, people.calibration
        self._predictions = predictions_of(people.frame) if request.borrows else None
        has_unsure = any(option.missing for question in self._study.questions for option in question.options)
        self._unsure = people.frame.unsure() if has_unsure else {}
        self._member, self._rows = (
            np.array([cut.member for cut in cuts], float),
            [np.flatnonzero(c.member) for c in cuts],
        )
        self._sides = [calibration.sides[:, rows].tocsc() for rows in self._rows] if calibration else []
        self._variables: dict[str | None, list[int]] = {}
        for place, cut in enumerate(cuts):
            self._variables.setdefault(cut.variable, []).append(place)
        self._overlapping = {name for name, own in self._variables.items() if self._member[own].sum(axis=0).max() > 1}

    def _columns(self, number: int) -> Columns:
        assisted, member = np.array([not cut.people.drawn for cut in self._cuts]), self._member
        if not assisted.all():
            member = np.array([cut.member * cut.people.further_weight(number) for cut in self._cuts], float)
        return Columns(member, assisted)

    def _block(self, key: Key, measures: list[Measure]) -> Block:
        (number, with_unsure), own = key, self._people.weight
        (column, weights), size = self._frame.column(number), len(own)
        weight, f_weight, g_weight, drawn = np.zeros((4, size))
        (y, f, g), answered = np.zeros((3, len(measures), size)), np.zeros(size, bool)
        weight[column.person] = own[column.person] * weights.answers * column.asked
        said, predicted = column.where(column.answered), ~np.isnan(column.f)
        answered[said.person], y[:, said.person] = True, [each.of(said.y) for each in measures]
        if predicted.any():
            theirs = column.where(predicted)
            f_weight[theirs.person] = own[theirs.person] * weights.predictions[predicted]
            f[:, theirs.person] = [each.on_unit_scale(theirs.f, theirs.distribution) for each in measures]
        if with_unsure:
            chosen, (people, values) = np.full(size, np.nan), self._unsure[number]
            chosen[people] = values
            answered |= ~np.isnan(chosen)
            y += [(chosen == each.value) & isinstance(each, Unsure) for each in measures]
        if self._predictions and (found := self._predictions.of_all(number, measures)):
            g_weight[found.people], g[:, found.people] = own[found.people], found.g.T
            drawn[found.people] = ratio(own[found.people], found.probability)
        return Block(weight, f_weight, g_weight, drawn, answered & (weight > 0), y, f, g)

    def _covariances(self, by_column: list[Array]) -> dict[str | None, Array]:
        """From each column's influences: for each variable, a matrix for each measure."""
        found, calibration = {}, self._people.calibration
        for name, own in self._variables.items():
            products = np.zeros((len(by_column[0]), len(own), len(own)))
            for place, column in enumerate(own):
                ours = by_column[column]
                products[:, place, place] = np.einsum("mp,mp->m", ours, ours)
                if name in self._overlapping:
                    spread = np.zeros((len(ours), self._member.shape[1]))
                    spread[:, self._rows[column]] = ours
                    for earlier, other in enumerate(own[:place]):
                        shared = np.einsum("mp,mp->m", spread[:, self._rows[other]], by_column[other])
                        products[:, place, earlier] = products[:, earlier, place] = shared
            if calibration:
                by_level = np.array([self._sides[column] @ by_column[column].T for column in own]).T
                products = calibration.left(products, by_level)
            found[name] = products
        return found

    def _variances(self, covariances: dict[str | None, Array]) -> Array:
        """By measure and column."""
        order = np.argsort([column for own in self._variables.values() for column in own])
        return np.hstack([np.einsum("mcc->mc", each) for each in covariances.values()]).take(order, axis=1).clip(0)

    def results(
        self, families: list[Family], wanted: list[set[Item]], followed: Array | None = None
    ) -> list[dict[Item, Result]]:
        """Of each family's wanted items. `followed` are people whose influences another wave will need."""
        places: dict[Key, dict[Measure, int]] = {}
        keys = [[(n, each.with_unsure and n in self._unsure) for n, _ in each.items] for each in families]
        for family, theirs in zip(families, keys, strict=True):
            for key, item in zip(theirs, family.items, strict=True):
                measures = places.setdefault(key, {})
                measures.setdefault(item.measure, len(measures))
        summed = {key: self._summed(key, list(measures)) for key, measures in sorted(places.items())}
        fits, uses = list[_Fit](), dict[Key, list[tuple[int, int]]]()
        for number, (family, theirs) in enumerate(zip(families, keys, strict=True)):
            parts = [(summed[key], places[key][item.measure]) for key, item in zip(theirs, family.items, strict=True)]
            fits.append(
                _Fit(
                    self._people, family.items, parts, self._request, self._anytime, fits[0] if family.adds_up else None
                )
            )
            for place, (key, item) in enumerate(zip(theirs, family.items, strict=True)):
                if item in wanted[number]:
                    uses.setdefault(key, []).append((number, place))
        for key in sorted(uses):
            block = self._block(key, [fits[n].items[at].measure for n, at in uses[key]])
            self._add_errors(key[0], block, [(fits[n], at) for n, at in uses[key]], followed)
        return [fit.results() for fit in fits]

    def _summed(self, key: Key, measures: list[Measure]) -> "_Summed":
        block = self._block(key, measures)
        crosstab = Crosstab(block, self._columns(key[0]))
        plain, borrows = crosstab.sums(), bool(block.g_weight.any())
        if not borrows:
            zeros = np.zeros((5, *plain["cubes"].shape))
            return _Summed(plain, plain | {"borrowed": zeros}, False, zeros[0], zeros[0])
        return _Summed(plain, crosstab.borrowed_sums(), True, crosstab.centre, crosstab.overlap)

    def _add_errors(self, number: int, block: Block, uses: "list[tuple[_Fit, int]]", followed: Array | None) -> None:
        member, slopes = self._columns(number).member, np.array([fit.slopes[:, :, at] for fit, at in uses]).T
        by_column = [
            crosstabs.influences(block, rows, member[column, rows], Slopes(*slopes[column]))
            for column, rows in enumerate(self._rows)
        ]
        covariances, kept = self._covariances(by_column), np.zeros((0, len(uses)))
        if followed is not None and len(followed):
            whole = np.zeros((member.shape[1], len(uses)))
            whole[self._rows[0]] = by_column[0].T
            whole = self._people.calibration.residuals(whole) if self._people.calibration else whole
            kept = ratio(whole[followed], np.linalg.norm(whole, axis=0)).astype(np.float32)
        for place, ((fit, at), variance) in enumerate(zip(uses, self._variances(covariances), strict=True)):
            fit.variance[:, at], correlation = variance, {}
            for name, own in self._variables.items():
                n, scale = fit.n[own, at], np.sqrt(variance[own])
                correlation[name] = intervals.believed(
                    ratio(covariances[name][place], np.outer(scale, scale)), np.minimum.outer(n, n)
                ).astype(np.float32)  # every row of a book has one
            fit.errors[at] = correlation, kept[:, place]

    def quantiles(self, item: Item, shares: Array) -> Array:
        """From the answers alone: estimates, standard errors, lows and highs, by share and column."""
        column, (number, measure) = self._frame.column(item.number)[0], item
        block, member = self._block((number, False), [measure]), self._columns(number).member
        values = np.zeros(member.shape[1])
        values[column.person] = column.y[:, 0]
        found, by_column, answers = np.full((4, len(shares), len(self._rows)), np.nan), [], []
        for place, rows in enumerate(self._rows):
            weight = (block.weight * block.answered * member[place])[rows]
            answers.append((values[rows][weight > 0], weight[weight > 0]))
            if weight.any():
                found[0, :, place] = quantiles.at(*answers[-1], shares)
            by_column.append(crosstabs.deviations(weight, values[rows] <= found[0, :, place, None]))
        limits = measure.low, measure.low + measure.span
        for place, variance in enumerate(self._variances(self._covariances(by_column)).T):
            if len(answers[place][0]):
                found[1:, :, place] = quantiles.interval(
                    *answers[place], shares, variance, self._request.confidence, limits
                )
        return found


class _Summed(NamedTuple):
    plain: Sums
    borrowed: Sums
    borrows: bool
    centre: Array
    overlap: Array


class _Fit:
    """A family's estimates, which wait for their variances. Arrays have a row for each column."""

    def __init__(
        self,
        people: People,
        items: list[Item],
        parts: list[tuple[_Summed, int]],
        request: FiguresRequest,
        anytime: bool,
        like: "_Fit | None",
    ) -> None:
        plain = [{name: sums[..., at] for name, sums in each.plain.items()} for each, at in parts]
        left = [{name: sums[..., at] for name, sums in each.borrowed.items()} for each, at in parts]
        self.items, self._design, self._moments = items, people.study.design_of(items), moments_of(plain)
        terms = Terms(self._design, left, [each.borrows for each, _ in parts])
        estimator, answers = ESTIMATORS[request.estimator], self._moments.answers
        given = None
        if like:
            first = {item.number: place for place, item in reversed(list(enumerate(like.items)))}
            given = like.trust[:, :, [first[item.number] for item in items]]
        self._result, changes = estimator.at_kish(
            self._moments, self._design, request.confidence, anytime, terms, given
        )
        self.trust: Array = np.array([np.nan_to_num(changes["lam"]), changes["beta"]])
        llm = np.nan_to_num(changes["lam"]) * ratio(self._moments.paired_y.n, answers.n)
        others = (np.array([getattr(each, name)[:, at] for each, at in parts]).T for name in ("centre", "overlap"))
        self.slopes, self.variance = np.array([llm, changes["beta"], *others]), np.full(llm.shape, np.nan)
        self.n = np.array([each["counts"][0] for each in plain], int).T
        self.errors: dict[int, tuple[dict[str | None, Array], Array]] = {}

    def results(self) -> dict[Item, Result]:
        result, found = with_variance(self._result, self._moments, self._design, self.variance), {}
        ends, base = np.array([result.value, result.low, result.high]), self._moments.answers.n
        for at, errors in self.errors.items():
            low, span = self.items[at].measure.low, self.items[at].measure.span
            figures = low + span * ends[:, :, at], span * result.std_error[:, at], self.n[:, at], base[:, at]
            found[self.items[at]] = Result(*figures, *errors)
        return found
