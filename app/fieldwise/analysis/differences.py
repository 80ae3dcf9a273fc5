"""The difference between two groups, or two questions, allowing for the people whom they share."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.means import items_for, wanted
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import Difference, DifferenceRequest, Differences
from fieldwise.auth.service import Key
from fieldwise.errors import Invalid, quoted
from fieldwise.priority import giving_way
from fieldwise.questionnaire.measures import Measure, Share
from fieldwise.records.frame import Frame
from fieldwise.stats import intervals
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.estimators import Fit
from fieldwise.studies.layout import Item, Layout


@dataclass
class _Side:
    question_id: str
    answerers: Array
    too_few: bool
    interval: tuple[float, float, float]
    error: float
    influence: sparse.csr_array


def _side(people: People, fit: Fit, items: list[Item], place: int) -> _Side:
    (number, measure), result, sample = items[place], fit.estimate.of_group(0), fit.sample
    influence = fit.influence(place)
    value, low, high = (
        measure.low + measure.span * float(each[place]) for each in (result.value, result.low, result.high)
    )
    return _Side(
        question_id=people.study.questions[number].id,
        answerers=influence.cases.person[~np.isnan(influence.cases.y)],
        too_few=too_few(sample.answers[0, place], people.least, sample.moments.answers.n[0, place]),
        interval=(value, low, high),
        error=float(measure.span * result.std_error[place]),
        influence=sample.by_person(influence, len(people.weight)),
    )


def differences(frame: Frame, request: DifferenceRequest, viewer: Key | None = None) -> Differences:
    """`where` less `versus`, which is everyone if it is left out; or `question` less `versus_question`."""
    if not (request.where or request.versus or request.versus_question):
        raise Invalid(
            "name two groups with where and versus, or two questions with question and versus_question", "versus"
        )
    if request.versus_question and not request.question:
        raise Invalid("name the question from which to take versus_question", "question")
    people, study = People(frame, request, viewer), frame.study
    questions = wanted(study, request)
    versus = {study.question_number(request.versus_question, "versus_question")} if request.versus_question else set()
    items = items_for(study, request.figure, questions | versus)
    other_filters = request.versus or (request.where if request.versus_question else [])
    ours, theirs = (
        (cut := people.cut_by(filters, field=field)).fit(items, cut.matching(filters, field) - 1, request)
        for filters, field in ((request.where, "where"), (other_filters, "versus"))
    )
    found = []
    for place, item in enumerate(giving_way(items)):
        if item.number in questions:
            partner = _partner(study, items, item, request.versus_question) if request.versus_question else place
            one, other = _side(people, ours, items, place), _side(people, theirs, items, partner)
            found.append(_difference(one, other, item.measure, ours))
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Differences(differences=found, weighting=people.weighting, **settings)


def _partner(study: Layout, items: list[Item], item: Item, name: str) -> int:
    number = study.question_number(name, "versus_question")
    for place, each in enumerate(items):
        if each.number == number and _meaning(each.measure) == _meaning(item.measure):
            return place
    cause = f"its options are not those of {quoted(study.questions[item.number].id)}, so they cannot be compared"
    raise Invalid(cause, "versus_question")


def _meaning(measure: Measure) -> object:
    """Any two top boxes can be compared, but the share of one option only with that of the same value."""
    if isinstance(measure, Share):
        return measure.chosen if measure.one_of_set else measure.option if measure.is_net else "box"
    return measure.key


def _difference(one: _Side, other: _Side, measure: Measure, fit: Fit) -> Difference:
    row = Difference(
        question_id=one.question_id,
        option=measure.key,
        label=measure.option,
        versus_question_id=other.question_id,
        n=len(one.answerers),
        versus_n=len(other.answerers),
        n_shared=len(np.intersect1d(one.answerers, other.answerers)),
    )
    if not row.n or not row.versus_n:
        row.reason = "no_answers"
        return row
    if one.too_few or other.too_few:
        row.reason = TOO_FEW
        return row
    (a, between), (_, b) = fit.sample.covariance(sparse.hstack([one.influence, other.influence], format="csr"))
    correlation = float(intervals.believed(ratio(between, np.sqrt(max(a * b, 0))), min(row.n, row.versus_n)))
    row.estimate, row.ci_low, row.ci_high = map(float, intervals.difference(one.interval, other.interval, correlation))
    row.std_error = float(np.sqrt(one.error**2 + other.error**2 - 2 * correlation * one.error * other.error))
    return row
