"""Read answers from a Qualtrics export or a plain table."""

import re
from typing import Any

from fieldwise.errors import Invalid, quoted, validated
from fieldwise.fielding.parsing import BLANK, Given, read_answer
from fieldwise.fielding.schemas import is_test
from fieldwise.files import people, tables
from fieldwise.files.imports import Entry, Import, LeftOut
from fieldwise.files.numbers import Numbers
from fieldwise.files.tables import Table
from fieldwise.records import queries
from fieldwise.records.store import View
from fieldwise.studies.questions import AnswerFormat, Question
from fieldwise.studies.study import Study

SEEN_BUT_UNANSWERED = "-99"  # an option of Qualtrics' export
NOT_REAL = {
    "status": (
        "1",
        "2",
        "8",
        "9",
        "12",
        "17",
        "survey preview",
        "survey test",
        "spam",
        "survey preview spam",
        "imported spam",
        "offline survey preview",
    ),
    "distributionchannel": ("preview", "test"),
    "qchl": ("preview", "test"),
}
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:\s*["']([^"']*)["'](.*)""", re.DOTALL)


def read(view: View, data: bytes, name: str, id_column: str | None, answer_format: AnswerFormat | None) -> Import:
    study = view.study
    table, ids = people.with_ids(data, name, id_column)
    import_ids = _take_qualtrics_header(table, ids)
    columns = question_columns(study, table, import_ids)
    if id_column is None:
        _check_id_column(view, table, ids, set(columns.values()))
    plan, qualtrics = Import("answers"), import_ids is not None
    _leave_out_rows(table, ids, qualtrics, set(columns.values()), plan)
    cells = read_cells(study, table, columns, answer_format, qualtrics)
    profiles = people.ProfileColumns(study, table, with_weight=False)
    entries: dict[str, Entry] = {}
    for row, texts in table.rows:
        given = ((number, cells[number][texts[place]]) for number, place in columns.items())
        values = [[number, *answer] for number, answer in given if answer != BLANK]
        where = f"{name}, row {row}: "
        person = validated(people.PoolPerson, {"id": texts[ids], **profiles.read(row, texts)}, where)
        if not any(value[0] in study.unit_of for value in values):
            plan.left_out.append(LeftOut(row=row, reason="it has no answers"))
        elif person.id in entries:
            plan.left_out.append(
                LeftOut(row=row, reason=f"its id is also on row {entries[person.id]['row']}, which was kept")
            )
        else:
            entries[person.id] = {
                "id": person.id,
                "row": row,
                "values": values,
                "profile": people.checked_profile(study, person, where),
            }
    plan.entries = list(entries.values())
    plan.ignored_columns = people.unused(table, [ids, *columns.values(), *profiles.used])
    return plan


def _take_qualtrics_header(table: Table, ids: int) -> list[str | None] | None:
    """Remove an export's extra header rows, and give each column's ImportId. None if it is a plain table."""
    for place, (_, cells) in enumerate(table.rows[:2]):
        found = [_IMPORT_ID.match(cell) for cell in cells]
        if any(found):
            del table.rows[: place + 1]
            # A choiceId marks one choice of a multi-select, or a display order.
            return [each and (each[1] + "/choice" * ("choiceId" in each[2])) for each in found]
    if table.rows and tables.key(table.rows[0][1][ids]) == tables.key(table.header[ids]):
        del table.rows[0]  # a row of question texts, with no ImportIds below it
        return [None] * len(table.header)
    return [None] * len(table.header) if tables.has_column("StartDate", "DistributionChannel")(table.header) else None


def question_columns(study: Study, table: Table, import_ids: list[str | None] | None = None) -> dict[int, int]:
    """An ImportId decides where there is one, since column names repeat and need not match their rows."""
    by_import_id = {
        each.replace("-", "_").removesuffix("_TEXT"): place
        for place, each in reversed(list(enumerate(import_ids or ())))
        if each
    }
    columns, by_name = {}, []
    for number, question in enumerate(study.questions):
        place = by_import_id.get((question.import_id or question.id).removesuffix("_TEXT"))
        if place is not None:
            columns[number] = place
        elif not (question.import_id and by_import_id):
            by_name.append(question.id)
    named = table.columns(by_name) | {
        name[8:]: place for name, place in table.columns([f"answers.{n}" for n in by_name]).items()
    }
    columns |= {study.question_numbers[name]: place for name, place in named.items() if place not in columns.values()}
    if not columns:
        raise Invalid(
            f"{table.name}: no column is named after a question of the study, such as {quoted(study.questions[0].id)}"
        )
    return columns


def _check_id_column(view: View, table: Table, ids: int, answers: set[int]) -> None:
    """With the wrong id column, everyone who was fielded live would be counted a second time."""

    def known(place: int) -> int:
        values = {cells[place] for _, cells in table.rows[:: len(table.rows) // 200 + 1] if cells[place]}
        found = len(queries.people_by_id(view.connection, view.study, values))
        return found if 2 * found >= len(values) or len(min(values, key=len, default="")) > 7 else 0

    if view.head.people and not known(ids):
        for place, name in enumerate(table.header):
            distinct = len({cells[place] for _, cells in table.rows}) > 0.8 * len(table.rows)
            if place not in answers and distinct and known(place):
                cause = f"the study knows ids in the column {quoted(name)}, and none in {quoted(table.header[ids])}"
                raise Invalid(f"{table.name}: {cause}; name the right one with id_column")


def _leave_out_rows(table: Table, ids: int, qualtrics: bool, answers: set[int], plan: Import) -> None:
    """Before any cell is read, so that nonsense typed into a preview cannot stop the import."""
    markers = [
        (place, NOT_REAL.get(tables.key(name), ())) for place, name in enumerate(table.header) if place not in answers
    ]
    # In a plain table a status of 1 could mean anything.
    markers = [(place, tuple(v for v in values if qualtrics or not v.isdigit())) for place, values in markers if values]
    kept = []
    for row, cells in table.rows:
        if any(cells[place].casefold() in values for place, values in markers) or is_test(
            {"respondent_id": cells[ids]}
        ):
            plan.left_out.append(LeftOut(row=row, reason="it is a preview, a test or spam"))
        elif not cells[ids]:
            plan.left_out.append(LeftOut(row=row, reason="it has no id"))
        elif re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", cells[ids]):
            raise table.error(row, "a spreadsheet has rounded this id; export the file again, with ids as text", ids)
        else:
            kept.append((row, cells))
    table.rows = kept


def read_cells(
    study: Study, table: Table, columns: dict[int, int], stated: AnswerFormat | None = None, qualtrics: bool = False
) -> dict[int, dict[str, Given]]:
    """For each question, what each distinct cell of its column means."""
    firsts = {number: {cells[place]: row for row, cells in reversed(table.rows)} for number, place in columns.items()}
    fits = {number: _formats_that_fit(study.questions[number], list(cells)) for number, cells in firsts.items()}
    # An export is all codes or all labels, so the columns that are clear settle those that are not.
    evidence = {fit[0] for fit in fits.values() if len(fit) == 1} if qualtrics else set()
    meanings: dict[int, dict[str, Given]] = {}
    for number, place in columns.items():
        question, numbers = study.questions[number], Numbers(table, place)
        clear = fits[number] if len(fits[number]) == 1 else list(evidence)
        declared = question.answer_format or study.definition.answer_format
        answer_format = stated or (clear[0] if len(clear) == 1 and (qualtrics or declared == "auto") else declared)
        meanings[number] = {}
        for cell, row in sorted(firsts[number].items(), key=lambda pair: pair[1]):
            raw: Any = cell
            # Between commas, or in an export, "1,3" is two choices. Elsewhere it can be a decimal.
            if not question.options and not (
                "," in cell and (table.delimiter == "," or (qualtrics and table.delimiter != ";"))
            ):
                raw = numbers.read(row, cell)
            elif table.delimiter == ";" and (
                re.fullmatch(r"-?\d+,0+", cell) or any(value % 1 for value in question.places)
            ):
                raw = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell)
            try:
                meanings[number][cell] = read_answer(question, raw, answer_format)
            except Invalid as error:
                if not _is_blank(cell):
                    raise table.error(row, error.detail.removeprefix(f"answers.{question.id}: "), place) from None
                meanings[number][cell] = BLANK
    return meanings


def _is_blank(cell: str) -> bool:
    return cell.casefold() in tables.NO_VALUE or cell == SEEN_BUT_UNANSWERED


def _formats_that_fit(question: Question, cells: list[str]) -> list[AnswerFormat]:
    def fits(answer_format: AnswerFormat) -> bool:
        try:
            for cell in cells:
                if not _is_blank(cell):
                    read_answer(question, cell, answer_format)
        except Invalid:
            return False
        return True

    both: list[AnswerFormat] = ["value", "label"]
    return [each for each in both if fits(each)] if question.options else both
