"""A small generated survey, on which the model is good at some questions and useless at others."""

import numpy as np

from fieldwise.questionnaire.kinds.number import NumberQuestion
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Scalar
from fieldwise.simulation.replay import Recording
from fieldwise.stats.arrays import Array

AGREE = ("Strongly disagree", "Disagree", "Neither", "Agree", "Strongly agree")
YES_NO = ("No", "Yes")
PEOPLE = 3000

# id, text, labels, centre, spread, and the correlation between the model and the person
QUESTIONS = (
    ("fares", "Bus fares are too high.", AGREE, 0.6, 0.30, 0.9),
    ("safety", "I feel safe at stops after dark.", AGREE, 0.45, 0.35, 0.8),
    ("clean", "The buses are clean.", AGREE, 0.7, 0.12, 0.3),
    ("on_time", "Buses come when the timetable says.", AGREE, 0.4, 0.25, 0.0),
    ("drivers", "Drivers are helpful.", AGREE, 0.85, 0.12, 0.1),
    ("car", "Does your household have a car?", YES_NO, 0.65, 0.4, 0.95),
    ("tram", "Would you vote for a new tram line?", YES_NO, 0.52, 0.4, 0.5),
    ("trips", "How many bus trips did you take last week?", (), 0.3, 0.16, 0.85),
)


def recording() -> Recording:
    rng = np.random.default_rng(0)
    region, age = rng.integers(3, size=PEOPLE), rng.integers(3, size=PEOPLE)
    questions, answers, predictions = list[Scalar](), list[Array](), list[Array]()
    for name, text, labels, centre, spread, skill in QUESTIONS:
        options = [Option(value=value, label=label) for value, label in enumerate(labels, 1)]
        question = (
            SingleQuestion(id=name, text=text, options=options)
            if labels
            else NumberQuestion(id=name, text=text, min=0, max=20)
        )
        view = 0.4 * rng.normal(size=3)[region] + 0.4 * rng.normal(size=3)[age] + rng.normal(size=PEOPLE)
        guess = skill * view + np.sqrt(1 - skill**2) * rng.normal(size=PEOPLE) + 0.3  # the model is biased, too
        for table, latent in ((answers, view), (predictions, guess)):
            table.append(question.low + np.round(np.clip(centre + spread * latent, 0, 1) * question.span))
        questions.append(question)
    attributes = [
        {"region": ("North", "Centre", "South")[r], "age": ("18-34", "35-54", "55+")[a]}
        for r, a in zip(region, age, strict=True)
    ]
    return Recording(questions, attributes, np.column_stack(answers), np.column_stack(predictions))
