"""A study as a dataset folder, in a zip file."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fieldwise.db.engine import to_json
from fieldwise.exports.respondents import Respondents, as_texts, spread
from fieldwise.questionnaire.placeholders import UNANSWERED
from fieldwise.spreadsheets import writing
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study


def write(path: Path | BinaryIO, respondents: Respondents) -> None:
    study = respondents.frame.study
    definition = study.definition
    ids = [question.id for question in study.predicted.values()]
    experiments = [experiment.id for experiment in definition.experiments if experiment.pick == 1]

    def answers(people: Array) -> list[Array]:
        said = respondents.answers(people, study.predicted)
        return [_on_the_scale(study, number, column) for number, (column,) in said.items()]

    def profiles(people: Array) -> list[Array]:
        stored = respondents.frame.stored
        attributes = [as_texts(stored[name], people) for name in definition.attributes]
        return [
            *(np.where(column == str(UNANSWERED), np.array(None), column) for column in attributes),
            *respondents.groups(people),
            *(as_texts(stored[name], people) for name in experiments),
        ]

    def predictions(people: Array) -> list[Array]:
        predicted = respondents.scan.predictions(people)
        return [spread(predicted[number], people) for number in study.predicted]

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:

        def add(name: str, header: list[str], columns: Callable[[Array], list[Array]]) -> None:
            blocks = ([respondents.ids(people), *columns(people)] for people in respondents.blocks(1 + len(header)))
            with archive.open(name, "w", force_zip64=True) as file:
                file.writelines(writing.csv_chunks(writing.Columns(["respondent_id", *header], blocks)))

        archive.writestr("questions.json", to_json(_questions(study)))
        add("answers.csv", ids, answers)
        add("respondents.csv", [*definition.attributes, *definition.groups, *experiments], profiles)
        if study.predictor:
            add("predictions/model.csv", ids, predictions)


def _on_the_scale(study: Study, number: int, column: Array) -> Array:
    missing = [option.value for option in study.questions[number].options if option.missing]
    return np.where(np.isin(column, missing), np.nan, column)


def _questions(study: Study) -> list[dict[str, Any]]:
    questions = []
    for number, question in study.predicted.items():
        fields = question.written
        if study.is_interview:
            fields["seconds"] = round(study.seconds[number], 2)
        # A blank in the dataset says who was not eligible, so its questions need no logic.
        fields["options"] = [_without(option, "ask_if", "specify") for option in fields.get("options", [])]
        unset = (name for name in ("cost", "options") if not fields.get(name))
        questions.append(_without(fields, "ask_if", "fills", *unset))
    return questions


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
