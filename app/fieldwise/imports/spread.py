"""A multi-select, a ranking or a constant sum that a table gives a column for each option."""

import re
from dataclasses import dataclass, field
from functools import cache

from fieldwise.db.engine import to_json
from fieldwise.errors import quoted
from fieldwise.imports import headers, ticks
from fieldwise.imports.cells import Maker
from fieldwise.imports.headers import ImportIds
from fieldwise.imports.options import AnswerOptions
from fieldwise.questionnaire.answers import NotAnAnswer
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.ticks import Marks
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.study import Study
from fieldwise.values import as_text

_AS_CELL = {True: "1", False: "0", None: ""}


@dataclass
class Gathered:
    # These are the columns that each question was read from.
    places: dict[int, list[int]] = field(default_factory=dict)
    with_zeros: set[int] = field(default_factory=set)  # These tick-alls have a mark for what was not ticked.


def gather(
    study: Study,
    table: Spreadsheet,
    import_ids: ImportIds | None,
    columns: dict[int, int],
    options: AnswerOptions,
    maker: Maker,
) -> Gathered:
    """Give each such question a new column of JSON, in `columns`."""
    gathered = Gathered()
    by_id = {import_id: place for place, import_id in enumerate(import_ids or ()) if import_id}
    by_words = {headers.words(name): place for place, name in enumerate(table.header) if place not in columns.values()}
    for number, question in enumerate(study.questions):
        if number in columns or not isinstance(question, Compound):
            continue
        places = _by_labels(question, table, by_id) or _by_ids_or_names(question, by_id, by_words)
        if not places:
            continue
        for option in question.options:
            beside = columns.get(study.question_numbers[option.specify]) if option.specify else None
            if option.value not in places and beside is not None and question.is_tick_all:
                places[option.value] = beside  # What was typed is its tick.
        _require_all(table, question, places)
        marks = ticks.read(question, table, places, options.ticked, maker) if question.is_tick_all else {}
        if any(False in column.values() for column in marks.values()):
            gathered.with_zeros.add(number)
            _note_gaps(table, question, places, marks)
        _add_column(table, question, places, marks)
        columns[number] = len(table.header) - 1
        gathered.places[number] = list(places.values())
    return gathered


def _by_labels(question: Compound, table: Spreadsheet, by_id: dict[str, int]) -> dict[float, int]:
    """Find every option's column by the label that ends its text in a Qualtrics export, or find none.

    Labels are surer than ids, which are the choices' own in some exports, and their recodes or places in others.
    """
    stem = question.import_id if by_id else question.id
    if not (table.texts and stem):
        return {}
    own = re.compile(rf"{re.escape(stem)}[/_]x?\d+")
    names = by_id.items() if by_id else ((name, place) for place, name in enumerate(table.header))
    described = (place for name, place in names if own.fullmatch(name) and place < len(table.texts))
    texts = {place: headers.words(table.texts[place]) for place in described}
    places: dict[float, int] = {}
    # The longest label goes first, since "agree" also ends "strongly agree".
    for option in sorted(question.options, key=lambda option: -len(option.shown)):
        endings = tuple(f" {headers.words(label)}" for label in option.written("label"))
        fitting = [place for place, text in texts.items() if text.endswith(endings) and place not in places.values()]
        if len(fitting) != 1:
            return {}
        places[option.value] = fitting[0]
    return places


def _by_ids_or_names(question: Compound, by_id: dict[str, int], by_words: dict[str, int]) -> dict[float, int]:
    places = {option.value: _column_of(question, option, by_id, by_words) for option in question.options}
    return {value: place for value, place in places.items() if place is not None}


def _column_of(question: Compound, option: Option, by_id: dict[str, int], by_words: dict[str, int]) -> int | None:
    key = option.code or as_text(option.value)
    ids = [f"{question.import_id}{mark}{option.import_id or key}" for mark in ("/", "_", "_x", "/x")]
    names = [
        question.column_name(option),
        f"{question.id}_{key}",
        f"{question.id} {option.shown}",
        f"{question.text} {option.shown}",
        f"{question.id} {key}",
    ]
    named = (by_words.get(headers.words(name)) for name in names)
    return next((place for place in (*map(by_id.get, ids), *named) if place is not None), None)


def _require_all(table: Spreadsheet, question: Compound, places: dict[float, int]) -> None:
    for option in (option for option in question.options if option.value not in places):
        example = question.column_name(option)
        cause = f"it is one option of {question.id}, and there is none for {option.shown}, such as {example}"
        raise table.column_error(min(places.values()), cause)


def _note_gaps(table: Spreadsheet, question: Compound, places: dict[float, int], marks: dict[float, Marks]) -> None:
    """Name the options that have no value for some people who answered, in a file that marks what was not ticked."""
    always_shown = [option for option in question.scored if not option.ask_if and not option.specify]
    gaps = [option for option in always_shown if None in marks[option.value].values()]
    answered = [
        cells
        for _, cells in table.rows
        if gaps and any(marks[value][cells[places[value]]] is not None for value in places)
    ]
    names = [
        table.header[places[option.value]]
        for option in gaps
        if any(marks[option.value][cells[places[option.value]]] is None for cells in answered)
    ]
    if names:
        table.notes.append(
            f"Some people who answered {question.id} have no value in {quoted(', '.join(names))}. They count as not "
            "having ticked it. If they were not shown it, give the option an ask_if."
        )


def _add_column(table: Spreadsheet, question: Compound, places: dict[float, int], marks: dict[float, Marks]) -> None:
    @cache
    def joined(*parts: str) -> str:
        own = dict(zip(places, parts, strict=True))
        if marks:
            own = {value: _AS_CELL[marks[value][cell]] for value, cell in own.items()}
        given = question.read_answer(question.from_cells(own), "value")
        return "" if given.value is None else to_json(given.value)

    for row, cells in table.rows:
        try:
            cells.append(joined(*map(cells.__getitem__, places.values())))
        except NotAnAnswer as error:
            raise table.error(row, f"in {question.id}, {error}", min(places.values())) from None
    table.header.append(question.id)
