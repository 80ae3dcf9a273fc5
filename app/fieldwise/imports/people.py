"""Pools and supplied predictions, from JSON or from a table."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ConfigDict, Field

from fieldwise.db.engine import to_json
from fieldwise.errors import Conflict, Invalid, quoted, validated
from fieldwise.fielding import profiles
from fieldwise.fielding.schemas import Profile
from fieldwise.imports import attributes, headers, variables
from fieldwise.imports.applying import Import
from fieldwise.imports.options import PeopleOptions, TableOptions
from fieldwise.imports.staging import Entry
from fieldwise.readers.data_files import roles
from fieldwise.readers.data_files.corrections import NONE
from fieldwise.records import queries
from fieldwise.records.store import StudyReader
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets import labelled, reading
from fieldwise.spreadsheets.data_files import DataFile
from fieldwise.spreadsheets.numbers import NumberColumn
from fieldwise.spreadsheets.reading import File, Spreadsheet
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.studies.study import Study
from fieldwise.values import Name, Number, Schema, as_text

ID_COLUMNS = ("respondent_id", "person_id", "id", "ResponseId", "PROLIFIC_PID", "workerId", "id. Response ID")
HISTORY = "history."


class PoolPerson(Profile):
    model_config = ConfigDict(extra="forbid")

    id: Name


class Pool(Schema):
    people: list[PoolPerson] = Field(max_length=reading.MAX_ROWS)


class Supplied(Schema):
    person_id: Name
    question_id: Name
    value: Number


class Predictions(Schema):
    predictions: list[Supplied] = Field(max_length=reading.MAX_ROWS)


Located = tuple[str, int, Any]  # This is where an item is in words, its row or index, and the item.


def listed(body: Any, name: str) -> Iterator[Located]:
    """Yield the items of {"name": [...]}.

    They are checked one by one, since checking all at once doubles the memory.
    """
    if not isinstance(body, dict) or list(body) != [name] or not isinstance(body[name], list):
        raise Invalid(f'{name}: send an object with this one field, holding a list: {{"{name}": [...]}}')
    items = body[name]
    for index in range(len(items)):
        item = items[index]
        items[index] = None
        yield f"{name}.{index}.", index, item


def pool(study: Study, people: Iterable[Located]) -> Import:
    entries: dict[str, Entry] = {}
    undeclared: set[str] = set()
    for where, row, item in people:
        person = validated(PoolPerson, item, where)
        undeclared |= person.attributes.keys() - study.definition.attributes
        entry: Entry = {"id": person.id, "row": row, "profile": checked_profile(study, person, where)}
        if entries.setdefault(person.id, entry)["profile"] != entry["profile"]:
            raise Invalid(f"{where}id: {quoted(person.id)} appears twice with different profiles; keep one")
    return Import("pool", list(entries.values()), ignored_columns=[f"attributes.{n}" for n in sorted(undeclared)])


def checked_profile(study: Study, profile: Profile, where: str) -> dict[str, Any]:
    try:
        return vars(profiles.check(study, profile))
    except Invalid as error:
        raise Invalid(where + error.detail) from None


class ProfileColumns:
    """The columns of a table that describe its people."""

    def __init__(self, reader: StudyReader, table: Spreadsheet, options: PeopleOptions, is_pool: bool) -> None:
        study = reader.study
        names = study.definition.attributes
        self._attributes = table.columns(names) | {
            name.removeprefix("attributes."): place
            for name, place in table.columns([f"attributes.{n}" for n in names]).items()
        }
        self._meanings = {}
        for name, place in self._attributes.items():
            only_na = table.first_rows(place).keys() - {""} == {"NA"}
            keep_na = options.keep_na or (only_na and queries.anyone_has(reader.connection, study.pk, name, "NA"))
            self._meanings[place] = attributes.read_column(table, place, options.minus_99, keep_na)
        self._history = {
            name[len(HISTORY) :]: place for place, name in enumerate(table.header) if name.lower().startswith(HISTORY)
        }
        # A study may well have an attribute or a question called weight.
        taken = {reading.key(name) for name in (*names, *study.question_numbers)}
        other_names = ["weight"] if is_pool and "weight" not in taken else []
        self._weight = _weight_column(table, options.weight_column, other_names)
        self._exclude = table.column("exclude") if is_pool else None
        self._weights = NumberColumn(table, self._weight or 0)
        self.used = {*self._attributes.values(), *self._history.values(), self._weight, self._exclude} - {None}
        self.found = set(self._attributes)

    def read(self, row: int, cells: list[str]) -> dict[str, Any]:
        profile: dict[str, Any] = {
            "attributes": {name: self._meanings[place][cells[place]] for name, place in self._attributes.items()}
        }
        profile["history"] = [
            {"question": text, "answer": cells[place]} for text, place in self._history.items() if cells[place]
        ]
        if self._exclude is not None:
            profile["exclude"] = cells[self._exclude].replace(";", ",")
        if self._weight is not None:
            profile["weight"] = self._weights.read(row, cells[self._weight])
        return profile


def _weight_column(table: Spreadsheet, named: str | None, other_names: list[str]) -> int | None:
    """Find the survey weights. A data file's have been put under the usual name by now."""
    if named and (place := table.column(named)) is not None:
        return place
    place = None if named == NONE else table.column(variables.WEIGHT, *other_names)
    if place is None and named not in (None, NONE):
        raise Invalid(f"{table.name} has no column {quoted(named)}", "weight_column")
    return place


def with_labels(study: Study, file: File, options: PeopleOptions, has_ids: bool = True) -> tuple[Spreadsheet, int]:
    """Read an SPSS or a Stata file as a table, and find its column of ids, or −1 if it is to have none."""
    data = labelled.read(file)
    ids = _id_variable(data, options.id_column) if has_ids else None
    weight = variables.weight_column(data, options.weight_column, study)
    table = variables.table_for(study, data, ids, weight, getattr(options, "answer_format", None))
    return table, table.header.index(ids) if ids else -1


def _id_variable(data: DataFile, named: str | None) -> str:
    usual = (name for wanted in ID_COLUMNS for name in data.variables if reading.key(name) == reading.key(wanted))
    if name := data.variable(named, "id_column").name if named else roles.id_column(data) or next(usual, None):
        return name
    advice = "Name the one that has them with id_column; or, for answers, set id_prefix to number the rows"
    raise Invalid(f"{data.name}: no column looks like the respondents' ids. {advice}")


def with_ids(file: File, id_column: str | None) -> tuple[Spreadsheet, int]:
    names = (id_column,) if id_column else ID_COLUMNS
    expected = f"a column named {names[0]}, or id_column to name another"
    table = reading.read(file, reading.has_column(*names), expected, headers.heading)
    ids = table.column(*names)
    if ids is None:
        raise reading.NoHeader(f"{file.name}: it needs {expected}")
    return table, ids


def receipt(rows: Iterable[list[str]], options: TableOptions) -> str:
    """Hash a file's cells and how they are read. The hash is the same however the file was saved."""
    digest = hashlib.sha256(options.model_dump_json(include={"answer_format", "minus_99", "keep_na"}).encode())
    digest.update((getattr(options, "ticked", None) or "").encode())
    for cells in giving_way(rows):
        digest.update(to_json(cells).encode())
    return digest.hexdigest()


def from_table(plan: Import, table: Spreadsheet, used: Iterable[int | None], options: TableOptions) -> Import:
    """Add what the report says about the file, and what tells a repeat of it."""
    whole = receipt([table.header, *(cells for _, cells in table.rows)], options)
    for entry in plan.entries:
        entry.setdefault("receipt", whole)
    plan.ignored_columns = table.unused(used)
    plan.notes = table.notes
    plan.encoding = table.encoding
    return plan


def pool_from_table(reader: StudyReader, file: File, options: PeopleOptions) -> Import:
    study = reader.study
    table, ids = with_labels(study, file, options) if file.program else with_ids(file, options.id_column)
    table.require_whole_ids(ids)
    columns = ProfileColumns(reader, table, options, is_pool=True)
    lacking = [name for name in study.definition.attributes if name not in columns.found]
    # Known people's first profiles are stored already, so a file can add to them or correct them a column at a time.
    if lacking and queries.strangers(reader.connection, study, table.first_rows(ids)):
        cause = f"it has no column for the study's attribute {quoted(lacking[0])}; add one, even if blank"
        raise Invalid(f"{file.name}: {cause}")
    people = (
        (f"{file.name}, row {row}: ", row, {"id": cells[ids], **columns.read(row, cells)})
        for row, cells in giving_way(table.rows)
    )
    return from_table(pool(study, people), table, [ids, *columns.used], options)


def predictions(reader: StudyReader, items: Iterable[Located]) -> Import:
    study = reader.study
    if study.definition.model != SUPPLIED:
        raise Conflict('only a study whose model is "supplied" takes predictions; change its model first', "model")
    values: dict[str, dict[int, float]] = {}
    first: dict[str, tuple[str, int]] = {}
    for where, row, item in items:
        supplied = validated(Supplied, item, where)
        number = study.question_number(supplied.question_id, where + "question_id")
        question = study.predicted.get(number)
        if question is None or not question.allows_prediction(supplied.value):
            wanted = f"it must be {question.allowed_predictions}" if question else "its kind is not predicted"
            raise Invalid(
                f"{as_text(supplied.value)} does not fit {quoted(supplied.question_id)}; {wanted}", where + "value"
            )
        first.setdefault(supplied.person_id, (where, row))
        if values.setdefault(supplied.person_id, {}).setdefault(number, supplied.value) != supplied.value:
            raise Invalid(f"{where}value: this person and question already have another value above; keep one")
    for person in queries.strangers(reader.connection, study, first):
        raise Invalid(
            f"{first[person][0]}person_id: {quoted(person)} is not in the study; upload them to the pool first"
        )
    entries: list[Entry] = [
        {"id": p, "row": first[p][1], "version": study.version, "values": list(v.items())} for p, v in values.items()
    ]
    return Import("predictions", entries)


def _as_numbers(file: File, options: TableOptions) -> tuple[Spreadsheet, int]:
    """Read an SPSS or a Stata file's values without their labels, since a prediction can lie between two options."""
    data = labelled.read(file)
    columns = [variable.by_row(variable.unless_missing).tolist() for variable in data.variables.values()]
    rows = [(row, cells) for row, *cells in zip(data.rows, *columns, strict=True)]
    table = Spreadsheet(data.name, list(data.variables), rows, None)
    return table, table.header.index(_id_variable(data, options.id_column))


def predictions_from_table(reader: StudyReader, file: File, options: TableOptions) -> Import:
    """Read predictions from a long table (person_id, question_id, value), or one with a column for each question."""
    name = file.name
    table, ids = _as_numbers(file, options) if file.program else with_ids(file, options.id_column)
    table.require_whole_ids(ids)
    question = table.column("question_id", "question")
    value = table.column("value", "prediction")
    columns = table.columns([reader.study.questions[number].id for number in reader.study.items])
    if question is not None and value is not None:
        columns = {"": value}
    elif not columns:
        raise Invalid(f"{name}: it needs the columns question_id and value, or a column named after each question")
    readers = {place: NumberColumn(table, place) for place in columns.values()}

    def items() -> Iterator[Located]:
        for row, cells in giving_way(table.rows):
            for question_id, place in columns.items():
                if (number := readers[place].read(row, cells[place])) is not None:
                    item = {
                        "person_id": cells[ids],
                        "question_id": question_id or cells[question or 0],
                        "value": number,
                    }
                    yield f"{name}, row {row}: ", row, item

    return from_table(predictions(reader, items()), table, [ids, question, *columns.values()], options)
