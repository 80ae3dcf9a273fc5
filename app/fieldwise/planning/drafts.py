"""The next wave's definition at any length, and the plainer one that is simulated in its place."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from fieldwise.analysis.rows import lacks_order
from fieldwise.errors import validated
from fieldwise.planning.past import PastWave
from fieldwise.planning.schemas import PlanRequest
from fieldwise.questionnaire.question import Question
from fieldwise.readers.questionnaires import free_name
from fieldwise.stats.arrays import Array
from fieldwise.studies import logic_checks
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study

Fields = dict[str, Any]

MOST_SHARES = 30  # A longer list with no order is asked, and is not held to the margins.
# The plan prices completes alone, and its draw is free to give each question what it needs.
_PRICES_AND_LIMITS = {"cost", "min_answers", "max_answers"}
_NOT_KEPT = {"budget", "policy", "target", "per_respondent", "interview_seconds", "skipped", "notes", "model"}


class Drafts:
    def __init__(self, past: PastWave, request: PlanRequest) -> None:
        study = past.study
        self._past = past
        self._request = request
        self._report = request.report or study.definition.report
        seconds = np.array([unit.seconds for unit in study.units])
        as_planned = float(past.eligible.mean(axis=0) @ seconds) + study.check_seconds
        self._scale = 60 * request.minutes / as_planned if request.minutes else 1
        self.unit_seconds = self._scale * seconds
        self.check_seconds = self._scale * study.check_seconds
        self._margin = min(wanted.margin for wanted in request.margins)
        self._difficulties: dict[str, float] = {}
        self.everything = self.simulated(None, (), 1)
        self._difficulties = _variances(self.everything, self.values)

    def minutes(self, asked: Array) -> float:
        """Find the mean length of interviews. `asked` has a row for each person, and a column for each unit."""
        return float(asked.mean(axis=0) @ self.unit_seconds + self.check_seconds) / 60

    @cached_property
    def kept(self) -> list[int]:
        """The questions that are simulated, which leaves out attention checks."""
        return list(self._past.study.unit_of)

    @cached_property
    def values(self) -> Array:
        """The past wave's answers on the scale from 0 to 1, with a column for each figure that is reported."""
        crowd = self._past.crowd.with_questions(self.kept)
        answers = np.where(crowd.eligible, crowd.answers, np.nan)
        items = self.everything.reported_items
        return np.column_stack([measure.of(crowd.numbers.get(n, answers[:, [n]])) for n, measure in items])

    def _question(self, question: Question) -> Fields:
        fields = {name: value for name, value in question.written.items() if name not in _PRICES_AND_LIMITS}
        if lacks_order(question) and 2 < len(question.scored) <= MOST_SHARES:
            fields["report"] = "shares"
        return fields

    def _settings(self, seconds: float | None, completes: int, units: int) -> Fields:
        """Set the length. The margin does not end the field, and only makes the draw even out the margins."""
        length = {"interview_seconds": round(seconds, 1)} if seconds else {"per_respondent": units}
        return length | {
            "completes": completes,
            "report": self._report,
            "target_margin": self._margin,
            "difficulties": self._difficulties,
        }

    def simulated(self, seconds: float | None, core: Collection[int], completes: int) -> Study:
        """Define a study with the same units and figures, and no logic. The crowd says who is eligible for what."""
        study = self._past.study
        questions = []
        for number in self.kept:
            fields = _without(self._question(study.questions[number]), "ask_if", "fills", "html", "row", "grid", "text")
            fields["module"] = study.units[study.unit_of[number]].id
            if "options" in fields:
                fields["options"] = [_without(option, "ask_if", "specify", "html") for option in fields["options"]]
            questions.append(fields)
        modules = [
            {"id": unit.id, "core": unit.core or number in core, "seconds": min(self.unit_seconds[number], 86400)}
            for number, unit in enumerate(study.units)
        ]
        fields = {"id": "simulated", "unit": "module", "questions": questions, "modules": modules}
        fields |= self._settings(seconds and seconds - self.check_seconds, completes, len(modules))
        return Study(validated(Definition, fields | {"attributes": study.definition.attributes}))

    def draft(self, seconds: float | None, core: Collection[int], completes: int, price: float) -> Fields:
        study = self._past.study
        definition = study.definition
        fields = definition.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_KEPT | _PRICES_AND_LIMITS)
        questions = [self._question(question) for question in study.questions]
        modules = {module["id"]: _without(module, *_PRICES_AND_LIMITS) for module in fields.get("modules", ())}
        if self._request.minutes:
            modules = {name: _without(module, "seconds") for name, module in modules.items()}
            for question, planned in zip(questions, study.seconds, strict=True):
                question["seconds"] = max(round(self._scale * planned, 2), 0.01)
        for unit in (study.units[number] for number in core):
            first = study.questions[unit.questions[0]]
            name = unit.id
            if not definition.in_module_unit(first):
                name = free_name(unit.id, {question.get("module", "") for question in questions})
                for number in unit.questions:
                    questions[number]["module"] = name
            modules[name] = modules.get(name, modules.get(first.module, {})) | {"id": name, "core": True}
        used = {question.get("module") for question in questions}
        fields |= {"questions": questions, "modules": [module for name, module in modules.items() if name in used]}
        fields |= self._settings(seconds, completes, len(study.units))
        fields |= {"id": self._request.id or f"{study.id[:58]}-next", "cost_per_complete": price}
        fields = _without(fields, "follows") | ({"follows": self._past.follows} if self._past.follows else {})
        logic_checks.check(Study(validated(Definition, fields)))
        return fields | {"draft": True}


def _without(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}


def _variances(study: Study, values: Array) -> dict[str, float]:
    """Find each question's difficulty, which is the mean variance of its figures."""
    return {
        study.questions[number].id: float(f"{np.clip(np.nanvar(values[:, items], axis=0).mean(), 1e-6, 1):.3g}")
        for number, items in study.items.items()
        if (~np.isnan(values[:, items.start])).sum() > 1
    }
