"""A generated interview about buses. The model is good at some of its questions and useless at others."""

from typing import Any

import numpy as np

from fieldwise.questionnaire.kinds.number import NumberQuestion
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Scalar
from fieldwise.replay import open_answers
from fieldwise.replay.field import Recording
from fieldwise.stats.arrays import Array

AGREE = ("Strongly disagree", "Disagree", "Neither", "Agree", "Strongly agree")
YES_NO = ("No", "Yes")
OFTEN = ("Never", "Less than weekly", "Weekly", "Most days")
PEOPLE = 3000
AGES = ("18-34", "35-54", "55+")

# Each has a module, an id, a text, labels, a centre, a spread, and the correlation between model and person.
QUESTIONS = (
    ("screener", "rides", "How often do you take the bus?", OFTEN, 0.5, 0.35, 0.5),
    ("screener", "car", "Does your household have a car?", YES_NO, 0.6, 0.4, 0.9),
    ("fares", "fares", "Bus fares are too high.", AGREE, 0.6, 0.30, 0.9),
    ("fares", "pass", "Would you buy a monthly pass at £45?", YES_NO, 0.45, 0.4, 0.7),
    ("comfort", "clean", "The buses are clean.", AGREE, 0.7, 0.12, 0.3),
    ("comfort", "drivers", "Drivers are helpful.", AGREE, 0.85, 0.12, 0.1),
    ("safety", "safety", "I feel safe at stops after dark.", AGREE, 0.45, 0.35, 0.8),
    ("timing", "on_time", "Buses come when the timetable says.", AGREE, 0.4, 0.25, 0.0),
    ("timing", "wait", "How many minutes did you wait for your last bus?", (), 0.3, 0.16, 0.85),
    ("driving", "parking", "Dearer parking would make me take the bus more.", AGREE, 0.4, 0.3, 0.6),
    ("plans", "tram", "Would you vote for a new tram line?", YES_NO, 0.52, 0.4, 0.5),
    ("closing", "overall", "Overall, the buses serve me well.", AGREE, 0.6, 0.25, 0.5),
)
SETTINGS: dict[str, Any] = {
    "id": "demo",
    "title": "Transit attitudes (simulated data)",
    "completes": 240,
    "cost_per_complete": 2.5,
    "interview_seconds": 40 + open_answers.SECONDS,
    "unit": "module",
    "modules": [
        {"id": "screener", "core": True},
        {"id": "driving", "ask_if": "{car} = 2"},
        {"id": "closing", "core": True},
    ],
    "screen_out_if": ["{rides} = 1"],
    "quotas": [{"id": f"age {age}", "when": f"{{age}} = '{age}'", "max": 80} for age in AGES],
    "pool_size": 100,
}


def recording() -> Recording:
    rng = np.random.default_rng(0)
    region = rng.integers(3, size=PEOPLE)
    age = rng.integers(3, size=PEOPLE)
    questions = list[Scalar]()
    answers = dict[str, Array]()
    predictions = dict[str, Array]()
    for module, name, text, labels, centre, spread, skill in QUESTIONS:
        options = [Option(value=value, label=label) for value, label in enumerate(labels, 1)]
        question: Scalar = NumberQuestion(id=name, text=text, module=module, min=0, max=30)
        if labels:
            question = SingleQuestion(id=name, text=text, module=module, options=options)
        view = 0.4 * rng.normal(size=3)[region] + 0.2 * rng.normal(size=3)[age] + rng.normal(size=PEOPLE)
        guess = skill * view + np.sqrt(1 - skill**2) * rng.normal(size=PEOPLE) + 0.3  # The model is biased, too.
        for table, latent in ((answers, view), (predictions, guess)):
            table[name] = question.low + np.round(np.clip(centre + spread * latent, 0, 1) * question.span)
        questions.append(question)
    answers["parking"][answers["car"] != 2] = np.nan
    attributes = [{"region": ("North", "Centre", "South")[r], "age": AGES[a]} for r, a in zip(region, age, strict=True)]
    said, predicted = (np.column_stack(list(table.values())) for table in (answers, predictions))
    texts, codes = open_answers.generated(PEOPLE, rng)
    return Recording(questions, attributes, said, predicted, answers["rides"] != 1, texts, codes)
