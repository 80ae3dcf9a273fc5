"""A study at one revision: its definition, laid out for quick use. It never changes, so every thread can share it."""

import copy
import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from fieldwise.errors import Invalid, quoted
from fieldwise.stats.conjoint import Task
from fieldwise.stats.design import Design
from fieldwise.studies.questions import Limits, Question
from fieldwise.studies.schemas import ROUTER, SUPPLIED, Definition
from fieldwise.values import MILLIONTHS, to_millionths

# The queue of predictions that still need a router's choice or a ranked history. No model can have this name.
PREPARE = "the router"


class PinnedModel(BaseModel):
    """What a model's name stood for when a predictor first used it."""

    fingerprint: str
    features: list[str] = []  # the optional request parameters in use
    settled: bool = False  # the endpoint has accepted them, so they may no longer change


class Predictor(BaseModel):
    model: str
    instructions: str = ""
    history_size: int | None = None
    pinned: dict[str, PinnedModel] = {}

    @property
    def queue(self) -> str:
        return PREPARE if self.model.startswith(ROUTER) or self.history_size else self.model


class Predictors(BaseModel):
    versions: list[Predictor | None] = [None]  # None stands for no model
    panel: PinnedModel | None = None  # a panel's language model, which has no versions
    active: dict[int, int] = {}  # the older version still used by each question that has not switched


@dataclass(frozen=True)
class Unit:
    id: str
    questions: list[int]
    cost: int
    weight: float
    min_answers: int
    max_answers: int | None


@dataclass(frozen=True, eq=False)
class Study:
    pk: int
    secret: str
    revision: int
    edition: int  # the revision at which the definition last changed
    definition: Definition
    predictors: Predictors
    keys: frozenset[str]  # the ids of those not revoked

    @property
    def id(self) -> str:
        return self.definition.id

    @property
    def questions(self) -> list[Question]:
        return self.definition.questions

    @property
    def version(self) -> int:
        """The predictor version under which new predictions are made."""
        return len(self.predictors.versions) - 1

    @property
    def predictor(self) -> Predictor | None:
        return self.predictors.versions[-1]

    @property
    def queue(self) -> str | None:
        """Where new predictions wait; None if the workers make none for this study."""
        return self.predictor.queue if self.predictor and self.predictor.model != SUPPLIED else None

    def at(self, revision: int, predictors: Predictors, keys: frozenset[str]) -> "Study":
        """A later revision of the same definition, which keeps all that has been worked out from it."""
        later = copy.copy(self)
        vars(later).update(revision=revision, predictors=predictors, keys=keys)
        return later

    def is_of(self, pk: int, secret: str) -> bool:
        """An id can be used again, and a study restored from a backup has its old secret too."""
        return (self.pk, self.secret) == (pk, secret)

    def active_version(self, question: int) -> int:
        return self.predictors.active.get(question, self.version)

    def keyed_hash(self, text: str) -> str:
        return hashlib.blake2b(text.encode(), key=self.secret.encode(), digest_size=12).hexdigest()

    @cached_property
    def first_rank(self) -> str:
        """Every rank in this study starts with this, so that they lie together in one index."""
        return self.keyed_hash("")[:12]

    def rank(self, person_id: str) -> str:
        """A person's key in look-ups, their place in a random order, and all that is kept of them after erasure."""
        return self.first_rank + self.keyed_hash(person_id)

    @cached_property
    def checks(self) -> list[int]:
        """Attention checks, which belong to no unit."""
        return [number for number, question in enumerate(self.questions) if question.expected]

    @cached_property
    def units(self) -> list[Unit]:
        definition = self.definition
        members: dict[str, list[int]] = {}
        for number, question in enumerate(self.questions):
            if not question.expected:
                members.setdefault(definition.unit_of(question), []).append(number)
        modules = {module.id: module for module in definition.modules if definition.unit == "module"}
        units = []
        for name, numbers in members.items():
            questions, module = [self.questions[number] for number in numbers], modules.get(name)
            shown = [question for question in questions if question.weight] or questions
            cost = to_millionths(module.cost) if module and module.cost else sum(to_millionths(q.cost) for q in shown)
            own: list[Limits] = [module, *questions] if module else [*questions]
            least = next((each.min_answers for each in (*own, definition) if each.min_answers is not None), 0)
            most = next((each.max_answers for each in (*own, definition) if each.max_answers is not None), None)
            units.append(Unit(name, numbers, cost, sum(question.weight for question in questions), least, most))
        return units

    @cached_property
    def unit_of(self) -> dict[int, int]:
        """Each question's unit, in the order of the questions."""
        return dict(sorted((question, number) for number, unit in enumerate(self.units) for question in unit.questions))

    @cached_property
    def question_numbers(self) -> dict[str, int]:
        return {question.id: number for number, question in enumerate(self.questions)}

    @cached_property
    def question_names(self) -> set[str]:
        """What a platform's programmer might call each question."""
        names = {name for question in self.questions for name in (question.id, question.import_id) if name}
        return names | {name.casefold() for name in names}

    @cached_property
    def answer_texts(self) -> set[str]:
        options = (option for question in self.questions for option in question.options)
        return {text.casefold() for option in options for text in (*option.labels, option.code or "")} - {""}

    @cached_property
    def answer_range(self) -> tuple[float, float]:
        ends = [end for q in self.questions for end in (q.low, q.low + q.span, *(o.value for o in q.options))]
        return min(ends), max(ends)

    @cached_property
    def dearest(self) -> int:
        return max(unit.cost for unit in self.units)

    @cached_property
    def unit_numbers(self) -> dict[str, int]:
        return {unit.id: number for number, unit in enumerate(self.units)}

    @cached_property
    def units_with_commas(self) -> dict[tuple[str, ...], int]:
        """By the parts of their names, unless each part is a unit too."""
        split = {tuple(filter(None, map(str.strip, name.split(",")))): unit for name, unit in self.unit_numbers.items()}
        return {parts: unit for parts, unit in split.items() if not set(parts) <= self.unit_numbers.keys()}

    def question_number(self, name: str, field: str, checks: bool = False) -> int:
        number = self.question_numbers.get(name)
        if number is None or not (checks or number in self.unit_of):
            raise Invalid(f"{field}: the study has no question {quoted(name)}; use an id from its definition")
        return number

    def unit_number(self, name: str, field: str) -> int:
        if name not in self.unit_numbers:
            raise Invalid(f"{field}: the study has no unit {quoted(name)}; its units are {self.definition.unit} ids")
        return self.unit_numbers[name]

    @cached_property
    def items(self) -> dict[int, slice]:
        """Each question's place among the design's items."""
        places, start = {}, 0
        for number in self.unit_of:
            places[number] = slice(start, start + self.questions[number].width)
            start = places[number].stop
        return places

    @cached_property
    def conjoints(self) -> dict[str, list[int]]:
        """The questions that share each set of partworths."""
        found: dict[str, list[int]] = {}
        for number in self.items:
            if name := self.questions[number].conjoint:
                found.setdefault(name, []).append(number)
        return found

    def tasks(self, conjoint: str) -> tuple[list[str], list[Task]]:
        """A conjoint's features and tasks. A feature that an alternative does not name is 0."""
        offers = {n: [option.features or {} for option in self.questions[n].scored] for n in self.conjoints[conjoint]}
        names = list(dict.fromkeys(name for options in offers.values() for option in options for name in option))
        return names, [
            Task(self.items[number], np.array([[option.get(name, 0) for name in names] for option in options], float))
            for number, options in offers.items()
        ]

    @cached_property
    def design(self) -> Design:
        rows = [
            (len(question.scored), question.nominal, number, unit, float(question.weight))
            for number, unit in self.unit_of.items()
            for question in [self.questions[number]] * self.questions[number].width
        ]
        options, share, question, unit, weight = map(np.array, zip(*rows, strict=True))
        return Design(options, share, question, unit, weight, np.array([u.cost / MILLIONTHS for u in self.units]))
