"""Means and shares: overall, in subgroups and weighted."""

import math
from collections.abc import Collection
from functools import partial

import numpy as np

from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import EstimateRow, Estimates, EstimatesRequest, FiguresRequest
from fieldwise.auth.service import Key
from fieldwise.errors import TooLarge
from fieldwise.priority import giving_way
from fieldwise.questionnaire.measures import Figure
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array
from fieldwise.stats.estimators import ESTIMATORS
from fieldwise.stats.intervals import Estimate
from fieldwise.studies.layout import Item, Layout

MOST_ROWS = 100_000
MOST_WORKED_OUT = 500_000  # with the peers; one section by the most groups is within it


def items_for(study: Layout, figure: Figure, questions: Collection[int]) -> list[Item]:
    """And their peers', so that a question's figures are the same whatever is asked for with it."""
    items = []
    for number in study.with_peers(questions):
        measures = study.questions[number].measures_for(figure)
        nets = study.questions[number].net_measures if measures[0].option is not None and figure.size == 0 else []
        items += [Item(number, measure) for measure in (*measures, *nets)]
    return items


def wanted(study: Layout, request: FiguresRequest) -> set[int]:
    return {study.question_number(name, "question") for name in request.question} or set(study.items)


def estimates(frame: Frame, request: EstimatesRequest, viewer: Key | None = None) -> Estimates:
    people = People(frame, request, viewer).cut_by(request.where, request.by)
    questions, groupings = wanted(frame.study, request), people.groupings(request)
    items = items_for(frame.study, request.figure, questions)
    shown, groups = sum(item.number in questions for item in items), sum(len(names) for names, _ in groupings)
    if groups * shown > MOST_ROWS or groups * len(items) > MOST_WORKED_OUT:
        raise TooLarge(f"the table would have over {MOST_ROWS:,} rows; narrow it with question or where", "by")
    rows = [row for names, group in groupings for row in _rows(people, request, items, names, group)]
    rows.sort(key=lambda row: frame.study.question_numbers[row.question_id])
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Estimates(estimates=rows, weighting=people.weighting, **settings)


def _rows(
    people: People, request: EstimatesRequest, items: list[Item], names: list[str | None], group: Array
) -> list[EstimateRow]:
    study, questions = people.study, wanted(people.study, request)
    sample = people.sample(items, group, max(len(names), 1))
    sample.wanted = np.array([item.number in questions for item in items])
    if not people.drawn:
        sample.credit = partial(people.evenness_credit, items, group, sample.groups)
    ours = people.fit(items, group, request, sample).estimate
    human = ESTIMATORS["human"].fit(sample, request.confidence, request.anytime).estimate
    rows, shares = [], {number: people.field_shares(number, group, sample.groups) for number in sorted(questions)}
    for place, name in enumerate(names):
        least = np.inf if request.by and name is None else people.least  # the people with rare values
        results = ours.of_group(place), human.of_group(place)
        for column, item in enumerate(giving_way(items)):
            if item.number not in questions:
                continue
            cell = place, column
            row = EstimateRow(question_id=study.questions[item.number].id, group=name, option=item.measure.key)
            row.label = item.measure.option
            row.n, row.n_paired, row.n_pool = (
                int(each[cell]) for each in (sample.answers, sample.pairs, sample.pooled)
            )
            base = float(sample.moments.answers.n[cell]) if sample.weighted[column] else None
            if not row.n:
                row.reason = "no_answers"
            elif too_few(row.n, least, base):
                row.reason = TOO_FEW
            else:
                row.effective_base, row.field_share = base, float(shares[item.number][place])
                _fill(row, item, column, *results)
            rows.append(row)
    return rows


def _fill(row: EstimateRow, item: Item, place: int, result: Estimate, human: Estimate) -> None:
    """On the question's own scale."""
    low, span = item.measure.low, item.measure.span
    row.estimate, row.ci_low, row.ci_high, row.human_mean, row.human_ci_low, row.human_ci_high = (
        float(f"{low + span * figure[place]:.15g}")
        for each in (result, human)
        for figure in (each.value, each.low, each.high)
    )
    row.std_error, row.lam = float(span * result.std_error[place]), float(result.lam[place])
    row.effective_n, row.beta = float(result.effective_n[place]), float(result.beta[place])
    if math.isnan(result.difficulty[place]):
        row.reason = "one_answer"
    else:
        row.difficulty = float(result.difficulty[place])
