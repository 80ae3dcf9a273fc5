"""Rotating units' answers and draws, as the model reads them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from fieldwise.borrowing.model.factors import Block
from fieldwise.borrowing.model.parameters import Axes
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio

# the smallest axes of a larger unit are not predicted
MOST_COLUMNS = 2000
MOST_IN_UNIT = 16
MOST_CELLS = 20_000_000  # people by measures, in one unit
LEAST_ANSWERS = 3
RIDGE = 0.2  # keeps an axis with little variance from being blown up to the size of the others
LARGEST = 4  # standard deviations, so that one wild answer moves nobody's prediction far


class Draws(NamedTuple):
    people: Array
    probability: Array


def draws(frame: Frame, unit: int) -> Draws:
    """Of the people who count. Nobody draws a core unit."""
    questions = frame.study.units[unit].questions if frame.study.rotating[unit] else []
    columns = [frame.columns[number] for number in questions if number in frame.columns]
    person, probability = (
        np.concatenate([np.zeros(0, int), *(getattr(each, name)[each.drawn] for each in columns)])
        for name in ("person", "probability")
    )
    people, first = np.unique(person, return_index=True)
    return Draws(people, probability[first])


def _measured(frame: Frame, questions: list[int]) -> Block:
    """For those who answered any of the questions, with a column for each measure. NaN is no answer."""
    columns = [frame.columns[number].where(frame.columns[number].answered) for number in questions]
    people = np.unique(np.concatenate([column.person for column in columns]))
    parts = []
    for number, column in zip(questions, columns, strict=True):
        measures = frame.study.questions[number].measures
        parts.append(np.full((len(people), len(measures)), np.nan))
        values = [measure.of(column.y) for measure in measures]
        parts[-1][np.searchsorted(people, column.person)] = np.column_stack(values)
    return Block(people, np.hstack(parts))


def learn(frame: Frame, unit: int) -> Axes | None:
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


def block(frame: Frame, axes: Axes) -> Block:
    people, values = _measured(frame, axes.questions)
    columns = np.nan_to_num(values - axes.centre) @ axes.forward
    return Block(people, np.clip(columns, -LARGEST, LARGEST).astype(np.float32))
