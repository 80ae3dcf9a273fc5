"""Hand a question's borrowed predictions to the estimation engine."""

import numpy as np

from fieldwise.borrowing.model.predictions import predictions_of
from fieldwise.estimation.blocks import Predictor
from fieldwise.questionnaire.measures import Measure, by_option
from fieldwise.questionnaire.question import Question
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame, QuestionRows
from fieldwise.stats.arrays import Array


def borrowed_predictor(
    frame: Frame, survey_weight: Array, number: int, measures: tuple[Measure, ...]
) -> Predictor | None:
    """Make the predictor for some measures of a question, or return None if the question borrows nothing.

    Its sample is the people who drew the question, and its population is everyone who could have drawn it.
    """
    predictions = predictions_of(frame)
    values = predictions.of(number) if predictions else None
    if values is None:
        return None
    rows = weighed(frame, number)
    column = rows.column
    is_drawn = column.asked & rows.could_draw.take(column.person)
    sample = np.zeros(len(survey_weight))
    sample[column.person[is_drawn]] = survey_weight.take(column.person[is_drawn]) * rows.answers[is_drawn]
    loadings = _loadings(frame.study.questions[number], column, measures)
    if len(values) > 1:
        values = loadings.T @ values
        loadings = np.ones((1, len(measures)))
    return Predictor(values * rows.could_draw, loadings[0], rows.could_draw, sample, survey_weight * rows.could_draw)


def _loadings(question: Question, column: QuestionRows, measures: tuple[Measure, ...]) -> Array:
    """Say how these measures follow from the question's usual ones, which are all that the model predicts.

    The result has a row for each usual measure, and a column for each of these. A usual measure follows itself. A box,
    a net or a share of a scale follows by its least-squares regression on the usual measures, over the answers.
    """
    usual = tuple(question.measures)
    loadings = np.array([[measure == one for measure in measures] for one in usual], float)
    others = tuple(measure for measure in measures if measure not in usual)
    if not others:
        return loadings
    if question.is_single_choice:
        x = by_option(question.options, usual)
        y = by_option(question.options, others)
        counts = np.bincount(column.choice[column.answered], minlength=len(question.options))
    else:
        answers = column.y[column.answered]
        x = np.column_stack([measure.of(answers) for measure in usual])
        y = np.column_stack([measure.of(answers) for measure in others])
        counts = np.ones(len(answers), int)
    centred = x - counts @ x / max(counts.sum(), 1)
    root = np.sqrt(counts)[:, None]
    loadings[:, ~loadings.any(axis=0)] = np.linalg.lstsq(root * centred, root * y, rcond=1e-9)[0]
    return loadings
