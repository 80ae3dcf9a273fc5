"""Hand a question's rows to the engine: its answers, their weights, and its predictors."""

from functools import lru_cache

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.borrowing.model.predictions import predictions_of
from fieldwise.estimation.blocks import Block, Choices, Predictor
from fieldwise.questionnaire.conditions import Condition
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.measures import Measure, Unsure
from fieldwise.questionnaire.question import Question
from fieldwise.records import hindsight
from fieldwise.records.design_weights import Weighed, weighed
from fieldwise.records.frame import Column
from fieldwise.stats.arrays import Array

MOST_CLASSES = 20  # options, beyond which summing by option saves nothing

Measures = tuple[Measure, ...]


def block(
    people: People,
    number: int,
    measures: Measures,
    with_unsure: bool = False,
    only: Condition | None = None,
    borrows: bool = False,
    predicts: bool = False,
) -> Block:
    """`only` narrows the base. `borrows` and `predicts` allow the borrowed predictions and the LLM's."""
    frame = people.frame
    question = people.study.questions[number]
    found = weighed(people.frame, number)
    column = found.column.where(found.column.asked)
    weight = people.weight.take(column.person)
    if people.together:
        weight *= people.together.of(number).weight.take(column.person)
    else:
        weight *= found.answers if column is found.column else found.answers[found.column.asked]
    answered = column.responded if with_unsure else column.answered
    if only:
        answered = answered & hindsight.saw(frame, only)[column.person]
    answers = _answers(question, column, measures)
    if people.together:  # a predictor would know the answer that made the cut for some people, and not for others
        return Block(column.person, weight, answered, answers)
    predictors = [
        _borrowed(people, number, found, measures) if borrows and not only else None,
        _predicted(people, found, measures) if predicts else None,
    ]
    spread_over = people.weight * found.represented if (column.drawn & (column.probability < 1)).any() else None
    return Block(column.person, weight, answered, answers, list(filter(None, predictors)), spread_over)


def _answers(question: Question, column: Column, measures: Measures) -> Choices | Array:
    if isinstance(question, SingleQuestion):
        table = _by_option(tuple((option.value, option.missing) for option in question.options), measures)
        chosen = np.maximum(column.choice, 0)
        return Choices(chosen, table) if len(table) <= MOST_CLASSES else np.asarray(table.T.take(chosen, axis=1))
    missing = np.array([*(option.value for option in question.options), np.nan])[column.choice]
    rows = [missing == each.value if isinstance(each, Unsure) else each.of(column.y) for each in measures]
    return np.asarray(np.nan_to_num(np.array(rows, float), copy=False))


@lru_cache(maxsize=256)
def _by_option(options: tuple[tuple[float, bool], ...], measures: Measures) -> Array:
    """What each option of a single choice counts as. They are given by their value, and whether they are missing."""
    values, is_missing = map(np.array, zip(*options, strict=True))
    return np.column_stack(
        [
            values == each.value if isinstance(each, Unsure) else each.of(values[:, None]) * ~is_missing
            for each in measures
        ]
    ).astype(float)


def _borrowed(people: People, number: int, found: Weighed, measures: Measures) -> Predictor | None:
    predictions = predictions_of(people.frame)
    values = predictions.of(number) if predictions else None
    if values is None:
        return None
    column = found.column
    sample = np.zeros(len(people.weight))
    rows = column.asked & found.could_draw.take(column.person)
    sample[column.person[rows]] = people.weight.take(column.person[rows]) * found.answers[rows]
    loadings = _loadings(people.study.questions[number], column, measures)
    if len(values) > 1:
        values = loadings.T @ values
        loadings = np.ones((1, len(measures)))
    return Predictor(values * found.could_draw, loadings[0], found.could_draw, sample, people.weight * found.could_draw)


def _loadings(question: Question, column: Column, measures: Measures) -> Array:
    """A box, a net or a share of a scale follows the question's own measures, by its regression on them.

    This has a row for each of the question's own measures, and a column for each of these.
    """
    own = tuple(question.measures)
    loadings = np.array([[each == one for each in measures] for one in own], float)
    if others := tuple(each for each in measures if each not in own):
        if isinstance(question, SingleQuestion):
            options = tuple((option.value, option.missing) for option in question.options)
            x = _by_option(options, own)
            y = _by_option(options, others)
            counts = np.bincount(column.choice[column.answered], minlength=len(options))
        else:
            answers = column.y[column.answered]
            x, y = (np.column_stack([each.of(answers) for each in some]) for some in (own, others))
            counts = np.ones(len(answers), int)
        centred = x - counts @ x / max(counts.sum(), 1)
        root = np.sqrt(counts)[:, None]
        loadings[:, ~loadings.any(axis=0)] = np.linalg.lstsq(root * centred, root * y, rcond=1e-9)[0]
    return loadings


def _predicted(people: People, found: Weighed, measures: Measures) -> Predictor | None:
    is_predicted = ~np.isnan(found.column.f)
    if not is_predicted.any():
        return None
    column = found.column.where(is_predicted)
    size = len(people.weight)
    values = np.zeros((len(measures), size))
    is_known = np.zeros(size, bool)
    sample, pool = np.zeros((2, size))
    values[:, column.person] = [measure.on_unit_scale(column.f, column.distribution) for measure in measures]
    weight = people.weight[column.person] * found.predictions[is_predicted]
    is_known[column.person] = column.asked | (weight > 0)
    sample[column.person] = weight * column.asked
    pool[column.person] = weight * ~column.asked
    return Predictor(values, np.ones(len(measures)), is_known, sample, pool, has_pool=True)
