"""Answered requests on which every action has been run, and what each action scored."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import RootModel

from fieldwise.errors import Invalid, validated
from fieldwise.imports.datasets import Dataset
from fieldwise.questionnaire.question import Scalar
from fieldwise.routing import embeddings
from fieldwise.routing.router import Action, Objective, answer_code
from fieldwise.settings import Endpoint
from fieldwise.stats.arrays import Array, ratio
from fieldwise.values import as_text

NEAR = 0.05  # The prediction of a number counts as right within this share of its range.


@dataclass(frozen=True)
class Supervision:
    actions: list[Action]
    questions: list[Scalar]
    ids: list[str]
    attributes: list[dict[str, str]]
    embedded: Array  # There is a row for each question, which is empty if no action ranks a history.
    embeddings: str | None
    answers: Array  # There is a row for each person, and a column for each question.
    # The rest have a row for each request. The last three have a column for each action.
    person: Array
    question: Array
    earlier: Array  # These are the questions of its history, the most like first, and then -1.
    similarity: Array
    code: Array
    y: Array
    f: Array
    right: Array
    cost: Array  # A cost is a share of the dearest.

    def only(self, rows: Array) -> Self:
        names = ("person", "question", "earlier", "similarity", "code", "y", "f", "right", "cost")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def scores(self, objective: Objective, alpha: float) -> Array:
        """Score each action by its accuracy, as the paper does, or by the variance that it removes; less α times its
        cost.
        """
        if objective == "accuracy":
            return np.asarray(self.right - alpha * self.cost)
        return np.asarray(np.column_stack([self.removed(column) for column in self.f.T]) - alpha * self.cost)

    def removed(self, f: Array) -> Array:
        """Find, for each request, the share of the survey's variance that these predictions remove on its question.

        As in the estimates, a question has one λ, and a failed prediction removes nothing.
        """
        removed = np.zeros(len(f))
        total = 0.0
        for number in np.unique(self.question):
            question = self.questions[number]
            rows = self.question == number
            y, predicted = (_centred(question, values[rows]) for values in (self.y, f))
            lam = np.clip(ratio((y * predicted).sum(), (predicted**2).sum()), 0, 1)
            size = rows.sum()
            # Fitting λ gains one answer's worth by chance.
            left = ((y - lam * predicted) ** 2).sum() * (1 + (0 < lam < 1) / max(size - 2, 1))
            removed[rows] = ((y**2).sum() - left) / size
            total = total + (y**2).sum()
        return ratio(removed * len(f), total)


def _centred(question: Scalar, values: Array) -> Array:
    known = ~np.isnan(values)
    table = question.on_unit_scales(values)
    return np.where(known[:, None], table - ratio(table[known].sum(axis=0), known.sum()), 0)


def said(question: Scalar, value: float) -> dict[str, str]:
    """Write an answer as it appears in a history."""
    answer = question.scored[question.places[value]].shown if question.options else as_text(float(value))
    return {"question": question.text_or_id, "answer": answer}


def read(data: Dataset, source: Endpoint) -> Supervision:
    """Read a dataset folder. One that `router collect` wrote also has each request's own cost and likeliest option."""
    actions = validated(RootModel[list[Action]], data.json("models.json"), "models.json: ").root
    if len({action.name for action in actions}) < max(len(actions), 2):
        raise Invalid("models.json: it needs two or more entries, each with its own name")

    def table(kind: str, action: Action) -> Array | None:
        name = f"{kind}/{action.name}.csv"
        return data.numbers(name) if (data.folder / name).exists() else None

    predicted = [data.predictions(action.name) for action in actions]
    chosen = []
    costs = []
    for action, values in zip(actions, predicted, strict=True):
        choices = table("choices", action)
        measured = table("costs", action)
        if measured is None and action.cost is None:
            raise Invalid(f"models.json: give {action.name} a cost")
        chosen.append(values if choices is None else choices)
        costs.append(np.full(values.shape, action.cost) if measured is None else measured)
    person, question = np.nonzero(~np.isnan(data.answers + sum(costs)))
    if not len(person):
        raise Invalid("answers.csv: no answer has been predicted under every action")
    y = data.answers[person, question]
    f, choice, cost = (
        np.column_stack([array[person, question] for array in kind]) for kind in (predicted, chosen, costs)
    )
    by_question = [0 if asked.options else NEAR * asked.span for asked in data.questions]
    tolerance = np.array(by_question)[question, None]

    depth = max(action.history_size or 0 for action in actions)
    embedded = np.zeros((len(data.questions), 0))
    earlier, similarity, code = np.zeros((3, len(y), 0), int)
    if depth:
        embedded = embeddings.embed(source, [question.text_or_id for question in data.questions])
        earlier, similarity, code = _histories(data, embedded @ embedded.T, person, question, depth)
    return Supervision(
        *(actions, data.questions, data.ids, data.attributes, embedded, source.model if depth else None),
        *(data.answers, person, question, earlier, similarity, code, y, f),
        *(np.abs(choice - y[:, None]) <= tolerance, ratio(cost, cost.max())),
    )


def _histories(data: Dataset, likeness: Array, person: Array, question: Array, depth: int) -> tuple[Array, ...]:
    """Make each request's history from the person's answers to the other questions."""
    similarity = np.zeros((len(person), depth))
    earlier, code = np.full((2, len(person), depth), -1)
    by_likeness = np.argsort(-likeness.round(5), axis=1, kind="stable")
    for row, (answers, target) in enumerate(zip(data.answers[person], question, strict=True)):
        order = by_likeness[target]
        for rank, other in enumerate(order[(order != target) & ~np.isnan(answers[order])][:depth]):
            earlier[row, rank] = other
            similarity[row, rank] = likeness[target, other]
            code[row, rank] = answer_code(**said(data.questions[other], answers[other]))
    return earlier, similarity, code
