"""Hand a question's rows to the engine: its answers, their weights, and its predictors."""

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.borrowing.model.predictor import borrowed_predictor
from fieldwise.estimation.blocks import Block, ClassedAnswers, Predictor
from fieldwise.questionnaire.conditions import Condition
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.measures import Measure, Unsure, by_option
from fieldwise.questionnaire.question import Question
from fieldwise.records import hindsight
from fieldwise.records.design_weights import Weighed, weighed
from fieldwise.records.frame import QuestionRows
from fieldwise.stats.arrays import Array

# Beyond this many options, summing by option saves nothing.
MOST_CLASSES = 20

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
    """Gather what the engine needs for some measures of one question.

    `with_unsure` puts "don't know" into the base, and `only` narrows the base to those for whom it holds. `borrows` and
    `predicts` allow the borrowed predictions and the LLM's.
    """
    frame = people.frame
    question = people.study.questions[number]
    rows = weighed(frame, number)
    column, weight = weighed_rows(people, number)
    answered = column.responded if with_unsure else column.answered
    if only:
        answered = answered & hindsight.saw(frame, only)[column.person]
    answers = _answers(question, column, measures)
    # A predictor would know the answer that made the cut for some people, and not for others.
    if people.are_a_subsample:
        return Block(column.person, weight, answered, answers)
    predictors = [
        borrowed_predictor(frame, people.weight, number, measures) if borrows and not only else None,
        _predicted(people, rows, measures) if predicts else None,
    ]
    spread_over = people.weight * rows.represented if (column.drawn & (column.probability < 1)).any() else None
    return Block(column.person, weight, answered, answers, list(filter(None, predictors)), spread_over)


def weighed_rows(people: People, number: int) -> tuple[QuestionRows, Array]:
    """Return the rows of the people who were asked a question, and each one's design weight times survey weight."""
    rows = weighed(people.frame, number)
    column = rows.column.where(rows.column.asked)
    weight = people.weight.take(column.person)
    if people.together:
        weight *= people.together.of(number).weight.take(column.person)
    else:
        weight *= rows.answers if column is rows.column else rows.answers[rows.column.asked]
    return column, weight


def _answers(question: Question, column: QuestionRows, measures: Measures) -> ClassedAnswers | Array:
    if isinstance(question, SingleQuestion):
        table = by_option(question.options, measures)
        chosen = np.maximum(column.choice, 0)
        return ClassedAnswers(chosen, table) if len(table) <= MOST_CLASSES else np.asarray(table.T.take(chosen, axis=1))
    missing = np.array([*(option.value for option in question.options), np.nan])[column.choice]
    rows = [missing == measure.value if isinstance(measure, Unsure) else measure.of(column.y) for measure in measures]
    return np.asarray(np.nan_to_num(np.array(rows, float), copy=False))


def _predicted(people: People, rows: Weighed, measures: Measures) -> Predictor | None:
    """Make the predictor from the LLM's predictions, or return None if the question has none."""
    is_predicted = ~np.isnan(rows.column.f)
    if not is_predicted.any():
        return None
    column = rows.column.where(is_predicted)
    size = len(people.weight)
    values = np.zeros((len(measures), size))
    is_known = np.zeros(size, bool)
    sample = np.zeros(size)
    pool = np.zeros(size)
    values[:, column.person] = [measure.on_unit_scale(column.f, column.distribution) for measure in measures]
    weight = people.weight[column.person] * rows.predictions[is_predicted]
    is_known[column.person] = column.asked | (weight > 0)
    sample[column.person] = weight * column.asked
    pool[column.person] = weight * ~column.asked
    return Predictor(values, np.ones(len(measures)), is_known, sample, pool, has_pool=True)
