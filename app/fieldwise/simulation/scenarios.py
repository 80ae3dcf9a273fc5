"""Turn a dataset folder, or the paper's synthetic design, into something to simulate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fieldwise.errors import Invalid, quoted, validated
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.populations import Recorded, SimulatedPopulation, Synthetic
from fieldwise.stats.design import Design
from fieldwise.studies import logic_checks
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study


@dataclass(frozen=True)
class Scenario:
    source: SimulatedPopulation | Synthetic
    design: Design
    note: str = ""

    def require_budget(self, budget: float) -> None:
        wanted = self.design.units.sum(self.design.importance) > 0
        least = 3 * self.design.cost[wanted].sum()
        if not wanted.any():
            raise Invalid("--weight: at least one question needs a weight above 0")
        if not least - 1e-9 <= budget <= 1e7 * self.design.cost.min():
            raise Invalid(
                f"--budget: give at least {least:g}, which buys three answers for each unit, and at most ten "
                "million answers"
            )


def load(
    data: Dataset | None,
    predictions: str | None = None,
    unit: Literal["question", "module"] = "question",
    weights: Mapping[str, float] | None = None,
    costs: Mapping[str, float] | None = None,
    synthetic: Synthetic | None = None,
) -> Scenario:
    """Prepare a dataset, or the synthetic design if there is none."""
    if data is None:
        source = synthetic or Synthetic()
        if unit == "module" or predictions:
            raise Invalid(
                "the synthetic design has no modules and makes its own predictions; drop --unit and --predictions"
            )
        questions = [{"id": f"q{number + 1}", "min": 0, "max": 1} for number in range(source.questions)]
        return Scenario(source, replace(_study(questions, unit, weights or {}, costs or {}).design, bounded=False))

    answers = data.answers
    predicted = data.predictions(predictions)
    for question, count in zip(data.questions, np.sum(~np.isnan(answers), axis=0), strict=True):
        if count < 2:
            raise Invalid(f"answers.csv: {quoted(question.id)} has under two answers; remove it from questions.json")
    design = _study(
        [question.model_dump(exclude={"report"}) for question in data.questions], unit, weights or {}, costs or {}
    ).design
    population = Recorded(data.on_unit_scale(answers), data.on_unit_scale(predicted))
    if not (design.importance * population.difficulty).sum() > 1e-12 and design.importance.any():
        raise Invalid("answers.csv: no answer is left to learn, since each question is constant or perfectly predicted")
    failed = int(np.sum(~np.isnan(answers) & np.isnan(predicted)))
    note = f"{failed:,} predictions are blank or outside their question's range, and count as failed." if failed else ""
    if predictions is None:
        note = (
            "No --predictions, so the study is human-only. The folder has: "
            f"{', '.join(data.prediction_names) or 'none'}."
        )
    return Scenario(population, design, note)


def wave(data: Dataset, predictions: str | None) -> Crowd:
    attributes = {name: np.array([person.get(name, "") for person in data.attributes]) for name in data.attribute_names}
    crowd = Crowd.recorded(data.answers, data.predictions(predictions))
    return replace(crowd, attributes=attributes)


def interview(
    data: Dataset, unit: str, weights: Mapping[str, float], costs: Mapping[str, float], core: list[str], **settings: Any
) -> Study:
    study = _study([question.model_dump() for question in data.questions], unit, weights, costs)
    modules = {module.id: module.model_dump() for module in study.definition.modules}
    modules |= {name: {"id": name, "core": True} for name in core}
    settings |= {"budget": None, "attributes": data.attribute_names, "modules": list(modules.values())}
    study = Study(validated(Definition, dict(study.definition) | settings))
    logic_checks.check(study)
    return study


def _study(
    questions: list[dict[str, Any]], unit: str, weights: Mapping[str, float], costs: Mapping[str, float]
) -> Study:
    """Define a study as a live one would be, except that a module costs 1 unless told otherwise, as in the paper."""
    modules = {question.get("module") for question in questions if unit == "module"} - {None}
    for option, given, known in (
        ("--weight", weights, {q["id"] for q in questions}),
        ("--cost", costs, modules | {q["id"] for q in questions if q.get("module") not in modules}),
    ):
        for name in given.keys() - known:
            raise Invalid(f"{option}: there is no question or unit {quoted(name)}")
    for question in questions:
        question |= {
            field: given[question["id"]]
            for field, given in (("weight", weights), ("cost", costs))
            if question["id"] in given
        }
    priced = [{"id": name, "cost": costs.get(str(name), 1)} for name in modules]
    definition = validated(
        Definition, {"id": "simulated", "budget": 0, "unit": unit, "questions": questions, "modules": priced}
    )
    return Study(definition)
