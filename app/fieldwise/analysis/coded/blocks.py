"""Hand a coded question to the engine. Its answers are people's checks, and the model's codes are their predictor."""

import numpy as np

from fieldwise.analysis.blocks import Measures, weighed_rows
from fieldwise.analysis.coded.samples import by_person, parts_of
from fieldwise.analysis.people import People
from fieldwise.estimation.blocks import Block, Predictor
from fieldwise.stats.arrays import Array


def answer_weights(people: People, number: int) -> Array:
    """Give each person the weight of their answer to a coded question, or 0 if they have none."""
    column, weight = weighed_rows(people, number)
    weights = np.zeros(len(people.weight))
    weights[column.person] = weight * column.answered
    return weights


def block(people: People, number: int, measures: Measures, uses_model: bool) -> Block:
    """Gather what the engine needs for some measures that are of one part of a question."""
    frame = people.frame
    answers = frame.coded[number]
    part = parts_of(frame, number).of[measures[0]]
    places = [part.measures.index(measure) for measure in measures]
    weight = answer_weights(people, number)
    if number in people.checked_for:  # They are the checked answers already, and are weighted as such.
        checked = np.flatnonzero(weight)
        ticks = part.by_people.is_ticked[np.searchsorted(answers.person, checked)][:, places]
        return Block(checked, weight[checked], np.ones(len(checked), bool), 1.0 * ticks.T)
    checked = answers.person[part.checked.rows]
    sample = weight * by_person(frame, number, part.sample.weight)
    values = np.zeros((len(measures), len(weight)))
    values[:, answers.person] = part.prediction(uses_model).values[:, places].T
    predictor = Predictor(values, np.ones(len(measures)), weight > 0, sample, weight)
    return Block(checked, sample[checked], sample[checked] > 0, part.checked.ticks[:, places].T, [predictor])
