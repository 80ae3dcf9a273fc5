"""The changes that an admin can make to a study. The API and the pages build the same commands."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, Invalid, validated
from fieldwise.studies.definitions import MAX_QUESTIONS, Adjustable, Definition, Module, Questions
from fieldwise.studies.layout import Layout
from fieldwise.studies.patches import merged, patch_model
from fieldwise.values import Cost, Money, Name, Schema, Weight, from_millionths


@dataclass(frozen=True)
class Change:
    definition: Definition  # it has passed every check that a new one would
    action: str
    detail: dict[str, Any]  # for the audit log


class Command(Schema):
    @abstractmethod
    def applied_to(self, study: Layout) -> Change: ...


def _with(study: Layout, **fields: Any) -> Definition:
    return validated(Definition, dict(study.definition) | fields)


class SetBudget(Command):
    budget: Money

    def applied_to(self, study: Layout) -> Change:
        detail = {"before": study.definition.budget, "after": self.budget}
        return Change(_with(study, budget=self.budget), "budget", detail)


class SetWeights(Command):
    weights: dict[Name, Weight] = Field(max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> Change:
        questions, before = list(study.questions), {}
        for name, weight in self.weights.items():
            number = study.question_number(name, "weights", estimated=False)
            if number in study.checks:
                raise Invalid(f"{name} is an attention check, which has no weight", "weights")
            before[name] = questions[number].weight
            questions[number] = questions[number].model_copy(update={"weight": weight})
        return Change(_with(study, questions=questions), "weights", {"before": before, "after": self.weights})


class SetCosts(Command):
    costs: dict[Name, Cost] = Field(max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> Change:
        questions, modules, before = list(study.questions), {each.id: each for each in study.definition.modules}, {}
        for name, cost in self.costs.items():
            unit = study.units[study.unit_number(name, "costs")]
            first, before[name] = unit.questions[0], from_millionths(unit.cost)
            if study.definition.in_module_unit(questions[first]):
                modules[name] = modules.get(name, Module(id=name)).model_copy(update={"cost": cost})
            else:
                questions[first] = questions[first].model_copy(update={"cost": cost})
        definition = _with(study, questions=questions, modules=list(modules.values()))
        return Change(definition, "costs", {"before": before, "after": self.costs})


class AddQuestions(Command):
    questions: Questions
    modules: list[Module] = Field(default_factory=list, max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> Change:
        if study.definition.panel:
            raise Invalid("a panel's model is trained on its questions; start a new panel to add any", "questions")
        definition = _with(
            study, questions=study.questions + self.questions, modules=study.definition.modules + self.modules
        )
        return Change(definition, "add questions", {"ids": [question.id for question in self.questions]})


class ChangeSettings(Command, patch_model(Adjustable)):  # type: ignore[misc]
    """A JSON Merge Patch of the settings."""

    @model_validator(mode="before")
    @classmethod
    def _only_settings(cls, fields: Any) -> Any:
        for name in fields if isinstance(fields, dict) else ():
            if name in Definition.model_fields and name not in Adjustable.model_fields:
                raise FieldError(name, "it cannot be changed by PATCH")
        return fields

    def applied_to(self, study: Layout) -> Change:
        patch = self.model_dump(mode="json", exclude_unset=True)
        before = study.definition.model_dump(mode="json", include=set(patch))
        others = {name: value for name, value in study.definition if name not in patch}
        return Change(
            validated(Definition, others | merged(before, patch)), "settings", {"before": before, "after": patch}
        )
