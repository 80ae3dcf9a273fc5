"""A multi-select, a ranking or a constant sum that a table gives a column for each option."""

from fieldwise.db.engine import to_json
from fieldwise.imports import headers
from fieldwise.imports.headers import ImportIds
from fieldwise.questionnaire.answers import NotAnAnswer
from fieldwise.questionnaire.compound import Compound
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.study import Study
from fieldwise.values import as_text


def gather(
    study: Study, table: Spreadsheet, import_ids: ImportIds | None, columns: dict[int, int]
) -> dict[int, list[int]]:
    """Give each such question a new column of JSON, in `columns`. It returns the columns that each was read from."""
    used: dict[int, list[int]] = {}
    by_id = {import_id: place for place, import_id in enumerate(import_ids or ()) if import_id}
    by_words = {headers.words(name): place for place, name in enumerate(table.header) if place not in columns.values()}
    for number, question in enumerate(study.questions):
        if number in columns or not isinstance(question, Compound):
            continue
        places: dict[float, int] = {}
        for option in question.options:
            key = option.code or as_text(option.value)
            label = option.shown
            ids = [f"{question.import_id}{mark}{key}" for mark in ("/", "_", "_x", "/x")]
            names = [
                question.column_name(option),
                f"{question.id}_{key}",
                f"{question.id} {label}",
                f"{question.text} {label}",
                f"{question.id} {key}",
            ]
            named = (by_words.get(headers.words(name)) for name in names)
            place = next((match for match in (*map(by_id.get, ids), *named) if match is not None), None)
            places |= {} if place is None else {option.value: place}
        if places:
            _add_column(table, question, places)
            columns[number] = len(table.header) - 1
            used[number] = list(places.values())
    return used


def _add_column(table: Spreadsheet, question: Compound, places: dict[float, int]) -> None:
    for option in (option for option in question.options if option.value not in places):
        example = question.column_name(option)
        cause = f"it is one option of {question.id}, and there is none for {option.shown}, such as {example}"
        raise table.column_error(min(places.values()), cause)
    for row, cells in table.rows:
        try:
            answer = question.from_cells({value: cells[place] for value, place in places.items()})
            given = question.read_answer(answer, "value")
        except NotAnAnswer as error:
            raise table.error(row, f"in {question.id}, {error}", min(places.values())) from None
        cells.append("" if given.value is None else to_json(given.value))
    table.header.append(question.id)
