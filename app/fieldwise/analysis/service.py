"""Means and shares: overall, in subgroups and weighted; and the differences between them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fieldwise.analysis.disclosure import TOO_FEW, min_base, too_few
from fieldwise.analysis.people import People
from fieldwise.analysis.rows import Item, design_of, items_for, rows_of
from fieldwise.analysis.schemas import (
    Difference,
    DifferenceRequest,
    Differences,
    EstimateRow,
    Estimates,
    EstimatesRequest,
    MeansRequest,
)
from fieldwise.auth.service import Key
from fieldwise.errors import Invalid, TooLarge, quoted
from fieldwise.records import snapshot
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import Summary
from fieldwise.stats import cases
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import Estimate, estimate
from fieldwise.studies.study import Study

MOST_ROWS = 100_000


def estimates(store: Store, study_id: str, request: EstimatesRequest, viewer: Key | None) -> Estimates:
    reply = Estimates(estimates=[], **request.model_dump(include={"estimator", "confidence", "anytime"}))
    boxed = _wants_shares(request)
    if boxed or request.where or request.by or request.weights or request.margin or request.trim:
        with snapshot.reading(store, study_id, boxed) as (reader, rows):
            people = People(reader, rows, request, viewer)
            keep = people.matching(request.where)
            names, group = (
                people.attributes.groups(request.by, keep, "by", people.least) if request.by else ([None], keep - 1)
            )
            reply.estimates, reply.weighting = (
                _Table(people, request, list(names), group).rows(bool(request.by)),
                people.weighting,
            )
    else:
        with store.read(study_id) as reader:
            reply.estimates = from_tallies(reader, request, viewer)
    wanted = _wanted(reader.study, request)
    reply.estimates = [row for row in reply.estimates if row.question_id in wanted]
    return reply


def _wants_shares(request: MeansRequest) -> bool:
    return bool(request.shares or request.top or request.bottom)


def _wanted(study: Study, request: MeansRequest) -> set[str]:
    numbers = [study.question_number(name, "question") for name in request.question] or study.items
    return {study.questions[number].id for number in numbers}


def from_tallies(reader: StudyReader, request: EstimatesRequest, viewer: Key | None) -> list[EstimateRow]:
    """These never scan the answers."""
    study = reader.study
    moments, _ = Summary(study, reader.tallies).moments()
    result, human = (
        estimate(moments, study.design, name, request.confidence, request.anytime)
        for name in (request.estimator, "human")
    )
    counts = np.array([moments.answers.n, moments.paired_y.n, moments.pool.n])
    return rows_of(items_for(study, request), counts, result, human, min_base(study, viewer))


class _Table:
    """Estimates with a row for each group and a column for each item. Each group's pool is its own members."""

    def __init__(self, people: People, request: MeansRequest, names: list[str | None], group: Array) -> None:
        self._people, self._request, self._names, self._group = people, request, names, group
        self._keep, self.items = group >= 0, items_for(people.reader.study, request)
        if len(names) * len(self.items) > MOST_ROWS:
            raise TooLarge(f"by: the table would have over {MOST_ROWS:,} rows; narrow it with where")
        self._moments, self.counts = cases.moments_of(map(self.cases, self.items), max(len(names), 1))
        self._design = design_of(self.items)

    def too_few(self, place: int) -> bool:
        """Of the first group."""
        return too_few(self.counts[0, 0, place], self._people.least, self._moments.answers.n[0, place])

    def cases(self, item: Item) -> cases.Cases:
        return self._people.cases(item, self._group, self._keep)

    def influence(self, place: int, result: Estimate) -> sparse.csr_array:
        """With a row for each person and a column for each group."""
        rows, moments = self.cases(self.items[place]), self._moments
        slope = np.nan_to_num(result.lam[:, place]) * ratio(moments.paired_y.n[:, place], moments.answers.n[:, place])
        return sparse.csr_array(
            (cases.influence(rows, slope), (rows.person, rows.group)), (len(self._group), len(slope))
        )

    def covariance(self, influence: sparse.csr_array) -> Array:
        calibration = self._people.calibration
        return np.asarray(
            (influence.T @ influence).toarray() - (calibration.explained(influence) if calibration else 0)
        )

    def estimate(self, human: bool = False) -> Estimate:
        request = self._request
        name = "human" if human else request.estimator
        result = estimate(self._moments, self._design, name, request.confidence, request.anytime)
        if not self._people.weighting:
            return result
        variances = [np.diag(self.covariance(self.influence(place, result))) for place in range(len(self.items))]
        return cases.with_variance(result, self._moments, self._design, np.column_stack(variances))

    def rows(self, grouped: bool) -> list[EstimateRow]:
        results, rows = (self.estimate(), self.estimate(human=True)), []
        for place, name in enumerate(self._names):
            ours, human = (Estimate(*(values[place] for values in vars(each).values())) for each in results)
            base = self._moments.answers.n[place] if self._people.weighting else None
            least = np.inf if grouped and name is None else self._people.least  # the people with rare values
            rows += rows_of(self.items, self.counts[:, place], ours, human, least, name, base)
        order = self._people.reader.study.question_numbers
        return sorted(rows, key=lambda row: order[row.question_id])


@dataclass
class _Side:
    table: _Table
    result: Estimate
    place: int = 0

    @property
    def item(self) -> Item:
        return self.table.items[self.place]

    @property
    def answerers(self) -> Array:
        rows = self.table.cases(self.item)
        return np.asarray(rows.person[~np.isnan(rows.y)])

    @property
    def interval(self) -> tuple[float, float, float]:
        (low, span), result = self.item.scale, self.result
        value, bottom, top = (
            low + span * float(each[0, self.place]) for each in (result.value, result.low, result.high)
        )
        return value, bottom, top

    @property
    def error(self) -> float:
        return float(self.item.scale[1] * self.result.std_error[0, self.place])


def differences(store: Store, study_id: str, request: DifferenceRequest, viewer: Key | None) -> Differences:
    """`where` less `versus`, which is everyone if it is left out; or `question` less `versus_question`."""
    if not (request.where or request.versus or request.versus_question):
        raise Invalid(
            "versus: name two groups with where and versus, or two questions with question and versus_question"
        )
    if request.versus_question and not request.question:
        raise Invalid("question: name the question from which to take versus_question")
    with snapshot.reading(store, study_id, _wants_shares(request)) as (reader, rows):
        people, wanted = People(reader, rows, request, viewer), _wanted(reader.study, request)
        other_filters = request.versus or (request.where if request.versus_question else [])
        one, other = (
            _Side(table := _Table(people, request, [None], people.matching(filters, field) - 1), table.estimate())
            for filters, field in ((request.where, "where"), (other_filters, "versus"))
        )
        found = [
            _difference(
                replace(one, place=place), replace(other, place=_partner(reader.study, one.table.items, place, request))
            )
            for place, item in enumerate(one.table.items)
            if item.question.id in wanted
        ]
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Differences(differences=found, weighting=people.weighting, **settings)


def _partner(study: Study, items: list[Item], place: int, request: DifferenceRequest) -> int:
    if not request.versus_question:
        return place
    number, item = study.question_number(request.versus_question, "versus_question"), items[place]
    for other, each in enumerate(items):
        if each.number == number and (each.values == item.values or (each.box and item.box)):
            return other
    raise Invalid(
        f"versus_question: its options are not those of {quoted(item.question.id)}, so they cannot be compared"
    )


def _difference(one: _Side, other: _Side) -> Difference:
    ours, theirs = one.answerers, other.answerers
    row = Difference(
        question_id=one.item.question.id,
        option=one.item.option,
        versus_question_id=other.item.question.id,
        n=len(ours),
        versus_n=len(theirs),
        n_shared=len(np.intersect1d(ours, theirs)),
    )
    if not row.n or not row.versus_n:
        row.reason = "no_answers"
        return row
    if one.table.too_few(one.place) or other.table.too_few(other.place):
        row.reason = TOO_FEW
        return row
    both = sparse.hstack([side.table.influence(side.place, side.result) for side in (one, other)], format="csr")
    (a, between), (_, b) = one.table.covariance(both)
    correlation = float(np.clip(ratio(between, np.sqrt(max(a * b, 0))), -1, 1))
    # A few people who happen to give both the same answer have not shown that everyone would.
    fewest = min(row.n, row.versus_n)
    correlation = min(correlation, correlation * fewest / (fewest + 3 * correlation**2))
    row.estimate, row.ci_low, row.ci_high = cases.difference(one.interval, other.interval, correlation)
    row.std_error = float(np.sqrt(one.error**2 + other.error**2 - 2 * correlation * one.error * other.error))
    return row
