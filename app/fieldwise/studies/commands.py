"""The changes that an admin can make to a study. The API and the pages build the same commands."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, Invalid, quoted, validated
from fieldwise.questionnaire.kinds import read_question
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.studies import quotas
from fieldwise.studies.definitions import (
    MAX_QUESTIONS,
    MAX_QUOTAS,
    Adjustable,
    Definition,
    Group,
    Margin,
    Module,
    Questions,
)
from fieldwise.studies.layout import Layout
from fieldwise.studies.patches import merged, patch_model
from fieldwise.values import Cost, Count, Money, Name, Number, Schema, Weight, from_millionths

NOTHING = "nothing"  # This is the action of a command that finds the study as it would leave it.


@dataclass(frozen=True)
class DefinitionChange:
    definition: Definition  # It has passed every check that a new one would.
    action: str
    detail: dict[str, Any]  # The detail is for the audit log.


class Command(Schema):
    @abstractmethod
    def applied_to(self, study: Layout) -> DefinitionChange: ...


def revised(study: Layout, **fields: Any) -> Definition:
    return validated(Definition, dict(study.definition) | fields)


class SetBudget(Command):
    budget: Money

    def applied_to(self, study: Layout) -> DefinitionChange:
        detail = {"before": study.definition.budget, "after": self.budget}
        return DefinitionChange(revised(study, budget=self.budget), "budget", detail)


class SetWeights(Command):
    weights: dict[Name, Weight] = Field(max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> DefinitionChange:
        questions = list(study.questions)
        before = {}
        for name, weight in self.weights.items():
            number = study.question_number(name, "weights", estimated=False)
            if number in study.checks:
                raise Invalid(f"{name} is an attention check, which has no weight", "weights")
            before[name] = questions[number].weight
            questions[number] = questions[number].model_copy(update={"weight": weight})
        return DefinitionChange(
            revised(study, questions=questions), "weights", {"before": before, "after": self.weights}
        )


class SetOrdered(Command):
    """Say which single choices are scales. Null leaves it to the labels. It changes no answer, and no draw."""

    ordered: dict[Name, bool | None] = Field(max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> DefinitionChange:
        questions = list(study.questions)
        for name, ordered in self.ordered.items():
            number = study.question_number(name, "ordered", estimated=False)
            if not isinstance(question := questions[number], SingleQuestion):
                raise Invalid(f"{quoted(name)} is not a single choice", "ordered")
            questions[number] = read_question(question.model_dump(exclude_unset=True) | {"ordered": ordered})
        action = NOTHING if questions == study.questions else "ordered"
        return DefinitionChange(revised(study, questions=questions), action, {"after": self.ordered})


class SetCosts(Command):
    costs: dict[Name, Cost] = Field(max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> DefinitionChange:
        questions = list(study.questions)
        modules = {module.id: module for module in study.definition.modules}
        before = {}
        for name, cost in self.costs.items():
            unit = study.units[study.unit_number(name, "costs")]
            first = unit.questions[0]
            before[name] = from_millionths(unit.cost)
            if study.definition.in_module_unit(questions[first]):
                modules[name] = modules.get(name, Module(id=name)).model_copy(update={"cost": cost})
            else:
                questions[first] = questions[first].model_copy(update={"cost": cost})
        definition = revised(study, questions=questions, modules=list(modules.values()))
        return DefinitionChange(definition, "costs", {"before": before, "after": self.costs})


class AddQuestions(Command):
    questions: Questions
    modules: list[Module] = Field(default_factory=list, max_length=MAX_QUESTIONS)

    def applied_to(self, study: Layout) -> DefinitionChange:
        if study.definition.panel:
            raise Invalid("a panel's model is trained on its questions; start a new panel to add any", "questions")
        fielded = {question.module for question in study.questions}
        for place, module in enumerate(self.modules):
            if module.id in fielded and (module.core or module.ask_if):
                raise Invalid("a module that is in the field cannot become core, or gain an ask_if", f"modules.{place}")
        definition = revised(
            study, questions=study.questions + self.questions, modules=study.definition.modules + self.modules
        )
        return DefinitionChange(definition, "add questions", {"ids": [question.id for question in self.questions]})


class ChangeSettings(Command, patch_model(Adjustable)):  # type: ignore[misc]
    """A JSON Merge Patch of the settings."""

    @model_validator(mode="before")
    @classmethod
    def _only_settings(cls, fields: Any) -> Any:
        for name in fields if isinstance(fields, dict) else ():
            if name in Definition.model_fields and name not in Adjustable.model_fields:
                raise FieldError(name, "it cannot be changed by PATCH")
        return fields

    def applied_to(self, study: Layout) -> DefinitionChange:
        patch = self.model_dump(mode="json", exclude_unset=True)
        if "completes" in patch and (patch["completes"] is None) != (study.definition.completes is None):
            raise Invalid(
                "it decides who counts, so its number can change but it cannot be added or removed", "completes"
            )
        before = study.definition.model_dump(mode="json", include=set(patch))
        others = {name: value for name, value in study.definition if name not in patch}
        return DefinitionChange(
            validated(Definition, others | merged(before, patch)), "settings", {"before": before, "after": patch}
        )


class SetVariables(Command):
    """Each that is given is replaced whole, where PATCH would merge. Only a draft's attributes may change."""

    attributes: list[Name] = Field(default_factory=list, max_length=100)
    groups: dict[Name, Group] = Field(default_factory=dict, max_length=100)
    population: dict[Name, Margin] = Field(default_factory=dict, max_length=100)

    def applied_to(self, study: Layout) -> DefinitionChange:
        after = self.model_dump(exclude_unset=True)
        detail = {"before": study.definition.model_dump(include=set(after)), "after": after}
        return DefinitionChange(revised(study, **after), "settings", detail)


class SeveralCommands(Command):
    """All of them, or none."""

    steps: list[Command]

    def applied_to(self, study: Layout) -> DefinitionChange:
        changes = []
        for step in self.steps:
            changes.append(step.applied_to(study))
            study = Layout(changes[-1].definition)
        detail = {"changes": [{"action": change.action} | change.detail for change in changes]}
        return changes[0] if len(changes) == 1 else DefinitionChange(study.definition, "settings", detail)


class QuotasFromPopulation(Command):
    """Share the completes out by the study's population margins. It replaces quotas of the same ids."""

    variables: list[Name] = Field(default_factory=list, max_length=10, description="By default, all the margins.")
    interlock: bool = Field(False, description="A quota for each combination, taking the margins as independent.")
    slack: Annotated[Number, Field(ge=0, le=1)] = Field(0, description="The share by which a cell may run over.")

    def applied_to(self, study: Layout) -> DefinitionChange:
        population = study.definition.population
        completes = study.definition.completes
        if completes is None or not population:
            raise Invalid("quotas are made from the study's completes and population; set both first", "population")
        names = list(dict.fromkeys(self.variables or population))
        for name in set(names) - population.keys():
            raise Invalid(f"the population has no margin for {quoted(name)}", "variables")
        made = [
            quota
            for together in ([names] if self.interlock else [[name] for name in names])
            for quota in quotas.from_margins(
                study, {name: population[name] for name in together}, completes, self.slack
            )
        ]
        made_ids = {quota.id for quota in made}
        kept = [quota for quota in study.definition.quotas if quota.id not in made_ids]
        return DefinitionChange(
            revised(study, quotas=kept + made), "quotas", {"after": {quota.id: quota.max for quota in made}}
        )


class SetQuotas(Command):
    """The sizes of some quotas. PATCH replaces the whole list."""

    quotas: dict[Name, Count] = Field(max_length=MAX_QUOTAS)

    def applied_to(self, study: Layout) -> DefinitionChange:
        for name in self.quotas.keys() - study.quota_sizes.keys():
            raise Invalid(f"the study has no quota {quoted(name)}", "quotas")
        changed = [
            quota.model_copy(update={"max": self.quotas.get(quota.id, quota.max)}) for quota in study.definition.quotas
        ]
        detail = {"before": {name: study.quota_sizes[name] for name in self.quotas}, "after": self.quotas}
        return DefinitionChange(revised(study, quotas=changed), "quotas", detail)
