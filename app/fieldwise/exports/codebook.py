"""A study's codebook, in a layout that reads back as a questionnaire."""

from collections.abc import Iterator, Sequence
from typing import Any

from fieldwise.questionnaire.experiments import Experiment
from fieldwise.questionnaire.question import Question
from fieldwise.readers.question_tables import COUNTS, EXPERIMENT, FLAGS, TEXTS
from fieldwise.studies.study import Study
from fieldwise.values import as_text

ALWAYS = ("id", "text", "module", "weight", "cost", "nominal", "min", "max", "expected", "value", "label", "missing")
IF_USED = (
    "code",
    "kind",
    *FLAGS,
    *COUNTS,
    *TEXTS,
    "total",
    "show_if",
    "nets",
    "fixed",
    "exclusive",
    "other",
    "sets",
    "pick",
    "ordered",
)

Row = dict[str, Any]


def rows(study: Study) -> Iterator[Sequence[Any]]:
    beside = {option.specify for question in study.questions for option in question.options}
    entries = [row for question in study.questions if question.id not in beside for row in _question(question)]
    entries += [row for experiment in study.definition.experiments for row in _experiment(experiment)]
    header = [*ALWAYS, *(name for name in IF_USED if any(row.get(name) not in (None, "") for row in entries))]
    yield header
    yield from ([row.get(name) for name in header] for row in entries)


def _yes(flag: object) -> str | None:
    return "yes" if flag else None


def _question(question: Question) -> list[Row]:
    written = question.written
    about = written | {name: getattr(question, name) for name in ("text", "weight", "cost")}
    about |= {name: _yes(written.get(name)) for name in FLAGS} | {"nominal": _yes(written.get("nominal")) or "no"}
    about["ordered"] = {True: "yes", False: "no", None: None}[written.get("ordered")]
    about["expected"] = "|".join(map(as_text, question.expected or ()))
    about["show_if"] = question.ask_if
    about["nets"] = "\n".join(f"{name}: {'|'.join(map(as_text, values))}" for name, values in question.nets.items())
    options = [
        {"value": option.value, "label": option.label, "missing": _yes(option.missing) or "no", "code": option.code}
        | {"fixed": _yes(option.fixed), "exclusive": _yes(option.exclusive), "other": _yes(option.specify)}
        for option in question.options
    ]
    return [about | option for option in options or [{}]]


def _experiment(experiment: Experiment) -> list[Row]:
    arms = experiment.arms
    sets = "\n".join(f"{name}: {'|'.join(arm.sets.get(name, '') for arm in arms)}" for name in experiment.names[1:])
    about = {"id": experiment.id, "kind": EXPERIMENT, "sets": sets and f"{sets}\n", "pick": experiment.pick}
    return [about | {"value": place, "label": arm.id} for place, arm in enumerate(arms, 1)]
