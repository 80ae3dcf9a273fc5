"""A dataset folder: a finished survey with recorded predictions. See docs/files.md."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fieldwise.errors import Invalid, quoted, validated
from fieldwise.http.bodies import parse_json
from fieldwise.imports import attributes
from fieldwise.questionnaire.answers import NotAnAnswer
from fieldwise.questionnaire.question import Scalar
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.numbers import NumberColumn
from fieldwise.stats.arrays import Array
from fieldwise.studies.definitions import Definition
from fieldwise.studies.layout import Layout


@dataclass
class Dataset:
    """Tables have a row for each respondent and a column for each question, with NaN for a blank."""

    folder: Path | zipfile.Path

    def _file(self, name: str) -> reading.File:
        try:
            return reading.File((self.folder / name).read_bytes(), name)
        except OSError as error:
            cause = error.strerror or "there is no such file"
            raise Invalid(f"{self.folder / name}: {cause}; docs/files.md describes a dataset folder") from None

    def json(self, name: str) -> Any:
        return parse_json(self._file(name).text().encode(), name)

    def _table(self, name: str) -> tuple[reading.Spreadsheet, dict[str, reading.TableRow]]:
        table = reading.read(self._file(name), reading.has_column("respondent_id"), "a respondent_id column")
        column = table.column("respondent_id") or 0
        by_id = dict[str, reading.TableRow]()
        table.require_whole_ids(column)
        for row in table.rows:
            person = row[1][column]
            if not person or by_id.setdefault(person, row) is not row:
                cause = f"{quoted(person)} is also on row {by_id[person][0]}" if person else "it is blank"
                raise table.error(row[0], cause, column)
        return table, by_id

    @cached_property
    def questions(self) -> list[Scalar]:
        definition = {"id": "dataset", "budget": 0, "questions": self.json("questions.json")}
        return list(Layout(validated(Definition, definition, "questions.json: ")).predicted.values())

    @cached_property
    def _answer_table(self) -> tuple[reading.Spreadsheet, dict[str, reading.TableRow]]:
        return self._table("answers.csv")

    @cached_property
    def ids(self) -> list[str]:
        return list(self._answer_table[1])

    @cached_property
    def answers(self) -> Array:
        return self._values(*self._answer_table, predicted=False)

    @cached_property
    def attributes(self) -> list[dict[str, str]]:
        if not (self.folder / "respondents.csv").exists():
            return [{} for _ in self.ids]
        table, by_id = self._table("respondents.csv")
        columns = [
            (place, name) for place, name in enumerate(table.header) if name and place != table.column("respondent_id")
        ]
        for person in self.ids:
            if person not in by_id:
                raise Invalid(f"respondents.csv: it has no row for {quoted(person)}, who is in answers.csv")
        meanings = {place: attributes.read_column(table, place) for place, _ in columns}
        return [
            {name: value for place, name in columns if (value := meanings[place][by_id[person_id][1][place]])}
            for person_id in self.ids
        ]

    @property
    def attribute_names(self) -> list[str]:
        return list(dict.fromkeys(name for person in self.attributes for name in person))

    @property
    def prediction_names(self) -> list[str]:
        folder = self.folder / "predictions"
        names = [path.name for path in folder.iterdir()] if folder.is_dir() and folder.exists() else []
        return sorted(name.removesuffix(".csv") for name in names if name.endswith(".csv"))

    def predictions(self, name: str | None) -> Array:
        """Read one set of predictions.

        A prediction outside its question's range is a failed one, as it would be in the field.
        """
        if name is None:
            return np.full(self.answers.shape, np.nan)
        if name not in self.prediction_names:
            known = ", ".join(self.prediction_names) or "none, so leave out --predictions"
            raise Invalid(f"predictions/{name}.csv: there is no such file; the folder has: {known}")
        values = self.numbers(f"predictions/{name}.csv")
        for column, question in zip(values.T, self.questions, strict=True):
            column[(column < question.low) | (column > question.high)] = np.nan
            if question.nominal:
                column[~np.isin(column, list(question.places))] = np.nan
        return values

    def numbers(self, name: str) -> Array:
        """Read any file in the layout of answers.csv."""
        table, by_id = self._table(name)
        if not by_id.keys() & set(self.ids):
            raise Invalid(f"{name}: none of its respondent ids is in answers.csv")
        return self._values(table, by_id, predicted=True)

    def _values(self, table: reading.Spreadsheet, by_id: dict[str, reading.TableRow], predicted: bool) -> Array:
        columns = table.columns([question.id for question in self.questions])
        values = np.full((len(self.ids), len(self.questions)), np.nan)
        rows = [(place, *by_id[person]) for place, person in enumerate(self.ids) if person in by_id]
        for number, question in enumerate(self.questions):
            if question.id not in columns:
                raise Invalid(f"{table.name}: its header has no column for the question {quoted(question.id)}")
            column = columns[question.id]
            numbers = NumberColumn(table, column)
            seen = dict[str, float | None]()
            for place, row, cells in rows:
                cell = cells[column]
                if cell not in seen:
                    seen[cell] = numbers.read(row, cell)
                    if not predicted:
                        seen[cell] = _checked(table, row, column, question, seen[cell])
                values[place, number] = seen[cell]
        return values

    def on_unit_scale(self, values: Array) -> Array:
        """Scale values from 0 to 1, with a column for each question, or for each option of a nominal one."""
        return np.hstack(
            [question.on_unit_scales(column) for column, question in zip(values.T, self.questions, strict=True)]
        )


def _checked(table: reading.Spreadsheet, row: int, column: int, question: Scalar, number: float | None) -> float | None:
    try:
        given = question.read_answer(number, "value")
    except NotAnAnswer as error:
        raise table.error(row, str(error), column) from None
    return None if given.skip else given.value
