"""Rotating units' answers and draws, as the model reads them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from fieldwise.borrowing.model.factors import UnitAnswers
from fieldwise.borrowing.model.parameters import Axes
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio

# All units together, and one unit alone, have at most this many axes. The smallest axes beyond are not predicted.
MOST_COLUMNS = 2000
MOST_IN_UNIT = 16
# One unit has at most this many people times measures.
MOST_CELLS = 20_000_000
LEAST_ANSWERS = 3
# This keeps an axis with little variance from being blown up to the size of the others.
RIDGE = 0.2
# Answers are clipped at this many standard deviations, so that a wild one moves nobody's prediction far.
LARGEST = 4


class Draws(NamedTuple):
    people: Array
    probability: Array


def draws(frame: Frame, unit: int) -> Draws:
    """List the people who count and drew a unit, with their probabilities of drawing it. Nobody draws a core unit."""
    questions = frame.study.units[unit].questions if frame.study.rotating[unit] else []
    columns = [frame.columns[number] for number in questions if number in frame.columns]
    nobody = np.zeros(0, int)
    person = np.concatenate([nobody, *(column.person[column.drawn] for column in columns)])
    probability = np.concatenate([nobody, *(column.probability[column.drawn] for column in columns)])
    people, first = np.unique(person, return_index=True)
    return Draws(people, probability[first])


def _measured(frame: Frame, questions: list[int]) -> UnitAnswers:
    """Gather the answers of those who answered any of the questions, with a column for each measure. NaN is none."""
    columns = [frame.columns[number].where(frame.columns[number].answered) for number in questions]
    people = np.unique(np.concatenate([column.person for column in columns]))
    parts = []
    for number, column in zip(questions, columns, strict=True):
        measures = frame.study.questions[number].measures
        parts.append(np.full((len(people), len(measures)), np.nan))
        values = [measure.of(column.y) for measure in measures]
        parts[-1][np.searchsorted(people, column.person)] = np.column_stack(values)
    return UnitAnswers(people, np.hstack(parts))


def learn(frame: Frame, unit: int) -> Axes | None:
    """Find the axes that turn a unit's measures into uncorrelated columns, or None if it has too few answers.

        column = (measures − centre) / scale · eigenvector / √((eigenvalue + RIDGE) / (1 + RIDGE))

    This is whitening by principal components (Kessy, Lewin and Strimmer, 2018), with a ridge.
    """
    study = frame.study
    questions = list[int]()
    widths = list[int]()
    answers = {n: int(frame.columns[n].answered.sum()) for n in study.units[unit].questions if n in frame.columns}
    for number, count in answers.items():
        width = len(study.questions[number].measures)
        if count >= LEAST_ANSWERS and sum([*widths, width]) <= min(MOST_CELLS / max(answers.values()), MOST_COLUMNS):
            questions.append(number)
            widths.append(width)
    if not questions:
        return None
    values = _measured(frame, questions).values
    question = np.repeat(np.arange(len(widths)), widths)
    centre = np.nanmean(values, axis=0)
    answered = (~np.isnan(values)).mean(axis=0)
    # A question's measures share a scale, so that predictions of its shares still add up.
    variance = np.nanvar(values, axis=0)
    scale = np.sqrt(ratio(np.bincount(question, variance**2), np.bincount(question, variance) - 1e-18))[question]
    standard = np.nan_to_num(values - centre) * ratio(1, scale)
    sizes, axes = linalg.eigh(standard.T @ standard / len(standard))
    most = min(MOST_IN_UNIT, max(MOST_COLUMNS // int(study.rotating.sum()), 1))
    kept = np.flatnonzero(sizes > 1e-6)[::-1][:most]
    if not len(kept):
        return None
    axes = axes[:, kept]
    length = np.sqrt((sizes[kept] + RIDGE) / (1 + RIDGE))
    forward = axes / length * ratio(1, scale)[:, None]
    # A skip was read as the mean, which weakened its question by the share of skips.
    back = (axes * length).T * scale / np.maximum(answered, 0.25)
    return Axes(unit=unit, questions=questions, centre=centre, forward=forward, back=back)


def block(frame: Frame, axes: Axes) -> UnitAnswers:
    """Put a unit's answers on its axes."""
    people, values = _measured(frame, axes.questions)
    columns = np.nan_to_num(values - axes.centre) @ axes.forward
    return UnitAnswers(people, np.clip(columns, -LARGEST, LARGEST).astype(np.float32))
