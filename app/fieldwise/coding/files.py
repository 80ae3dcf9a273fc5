"""Read a codeframe, or codes for answers, from a table."""

import re
from typing import NamedTuple

from fieldwise.coding.schemas import SuppliedCodes
from fieldwise.errors import Invalid, quoted, validated
from fieldwise.questionnaire.codeframes import MAX_CODES, Code, folded, put_in_nets
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.codings import Coding
from fieldwise.values import as_number, as_text

VALUE = ("value", "code", "number", "code value", "code number", "id")
LABEL = ("label", "code label", "name", "theme")
DESCRIPTION = ("description", "definition")
NET = ("net", "nets")
QUESTION = ("question_id",)
RESPONDENT = ("respondent_id", "id", "respondent", "ResponseId", "person_id")
BY_MODEL = ("model_codes", "codes", "code")
BY_PEOPLE = ("checked_codes", "human_codes", "codes", "code")
UNSURE = ("model_unsure", "unsure")
NONE = "none"  # This says that no code applies, whereas a blank says that the answer was not coded.
FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("", "0", "false", "no", "n"), False)
_NUMBERED = re.compile(r"codes?\d+")


class ReadCodeframe(NamedTuple):
    codes: list[Code]
    nets: dict[str, list[int]] | None  # This is None if the file says nothing about nets.
    ignored_columns: list[str]
    notes: list[str]


class ReadCodes(NamedTuple):
    rows: list[SuppliedCodes]
    ignored_columns: list[str]
    notes: list[str]


def codeframe(file: reading.File, question_id: str, before: Coding | None) -> ReadCodeframe:
    """Read a table with a row for each code. Without a column of values, a code keeps the value that its label had."""
    table = reading.read(file, reading.has_column(*LABEL), "a column label")
    label, value, description, net = (table.column(*names) for names in (LABEL, VALUE, DESCRIPTION, NET))
    question = _keep_question(table, question_id)
    assert label is not None
    if not table.rows or len(table.rows) > MAX_CODES:
        raise Invalid(f"give from 1 to {MAX_CODES} codes under its header, and not {len(table.rows):,}", file.name)
    known = {folded(code.label): code.value for code in before.codeframe.codes} if before else {}
    last = before.highest_value if before else 0
    codes = list[Code]()
    nets = dict[str, list[int]]()
    rows_of: dict[int | str, int] = {}
    for row, cells in table.rows:
        words = " ".join(cells[label].split())
        if not words:
            raise table.error(row, "give the code a label", label)
        if value is not None:
            number = _whole(cells[value])
            if number is None:
                raise table.error(row, f"a code's value is a whole number from 0 up, not {quoted(cells[value])}", value)
        elif (number := known.get(folded(words))) is None:
            last += 1
            number = last
        for key, column in ((folded(words), label), (number, value)):
            if rows_of.setdefault(key, row) != row:
                raise table.error(row, f"row {rows_of[key]} has the same; each code needs its own", column)
        fields = {"value": number, "label": words, "description": "" if description is None else cells[description]}
        codes.append(validated(Code, fields, f"{file.name}, row {row}, "))
        if net is not None:
            put_in_nets(nets, cells[net], number)
    # A cell that is merged over several rows is read in its first row alone. Our own export has no such cells.
    for name in (name for name, values in nets.items() if len(values) == 1 and question is None):
        cause = f"the net {quoted(name)} has only this code; write its name beside each of its codes, in unmerged cells"
        raise table.error(rows_of[nets[name][0]], cause, net)
    ignored = table.unused([label, value, description, net, question])
    return ReadCodeframe(codes, None if net is None else nets, ignored, table.notes)


def codes(file: reading.File, question_id: str, coding: Coding, by_model: bool) -> ReadCodes:
    """Read a table with a row for each respondent. Their codes are in one column, or in code1, code2 and so on."""
    table = reading.read(file, reading.has_column(*RESPONDENT), "the columns respondent_id and codes")
    respondent = table.column(*RESPONDENT)
    assert respondent is not None
    table.require_whole_ids(respondent)
    question = _keep_question(table, question_id)
    columns = _code_columns(table, BY_MODEL if by_model else BY_PEOPLE)
    unsure = table.column(*UNSURE) if by_model else None
    by_label = {folded(code.label): code.value for code in coding.codeframe.codes}
    values = set(by_label.values())
    read = []
    rows_of = dict[str, int]()
    for row, cells in table.rows:
        if not any(cells[column] for column in columns):
            continue
        name = cells[respondent]
        if not name:
            raise table.error(row, "give the respondent's id", respondent)
        if rows_of.setdefault(name, row) != row:
            raise table.error(row, f"row {rows_of[name]} has the same; put all their codes in one row", respondent)
        chosen = []
        for column in columns:
            try:
                chosen += _values(cells[column], by_label, values)
            except ValueError as error:
                raise table.error(row, str(error), column) from None
        doubt = "" if unsure is None else cells[unsure]
        is_unsure = FLAGS.get(as_text(as_number(doubt)) or doubt.casefold())
        if is_unsure is None:
            raise table.error(row, f"write 1 or 0, not {quoted(doubt)}", unsure)
        fields = {"respondent_id": name, "codes": sorted(set(chosen)), "unsure": is_unsure}
        read.append(validated(SuppliedCodes, fields, f"{file.name}, row {row}, "))
    if not read:
        raise Invalid("no row under its header has any codes", file.name)
    notes = table.notes
    if blank := len(table.rows) - len(read):
        notes.append(f"Rows with no codes were taken as not coded: {blank:,}. Where no code applies, write {NONE}.")
    return ReadCodes(read, table.unused([respondent, question, unsure, *columns]), notes)


def _keep_question(table: Spreadsheet, question_id: str) -> int | None:
    """Keep only this question's rows, if the table names a question in each. Return that column."""
    column = table.column(*QUESTION)
    if column is not None:
        kept = [(row, cells) for row, cells in table.rows if cells[column] in (question_id, "")]
        if table.rows and not kept:
            raise table.column_error(column, f"no row is for {quoted(question_id)}")
        if others := len(table.rows) - len(kept):
            table.notes.append(f"Rows for other questions were not read: {others:,}.")
        table.rows = kept
    return column


def _code_columns(table: Spreadsheet, names: tuple[str, ...]) -> list[int]:
    """Find the columns that hold codes."""
    named = table.column(*names)
    numbered = [place for place, name in enumerate(table.header) if _NUMBERED.fullmatch(reading.key(name))]
    if named is None and not numbered:
        raise Invalid("add a column named codes, with values such as 1|4", table.name)
    if named is not None and reading.key(table.header[named]) not in ("code", "codes"):
        return [named]
    filled = {cells[column] for _, cells in table.rows for column in numbered}
    if len(numbered) > 1 and "1" in filled and filled <= {"", "0", "1"}:
        cause = "its columns hold only 0 and 1, so they may be a tick for each code"
        raise Invalid(f"{cause}; give the codes' values in one column named codes, as in 1|4", table.name)
    return numbered if named is None else [named, *numbered]


def _whole(text: str) -> int | None:
    number = as_number(text)
    return int(number) if number is not None and number >= 0 and number == int(number) else None


def _values(cell: str, by_label: dict[str, int], values: set[int]) -> list[int]:
    """Read the codes in one cell, by value or by label. Bars part them, and so do commas or spaces between values."""
    chosen = []
    for part in filter(None, map(str.strip, re.split(r"[|\n]", cell))):
        numbers = [_whole(word) for word in re.split(r"[\s,;]+", part.strip("[]")) if word]
        is_values = values.issuperset(numbers)
        labelled = by_label.get(folded(part))
        if labelled is not None and is_values and numbers != [labelled]:
            raise ValueError(f"{quoted(part)} is one code's label and another's value; change the label")
        if labelled is not None and part.casefold() == NONE:
            raise ValueError(f"{quoted(part)} could be that code, or no code; write its value, or [] for no code")
        if labelled is not None:
            chosen.append(labelled)
        elif is_values:
            chosen += [number for number in numbers if number is not None]
        elif part.casefold() != NONE:
            raise ValueError(f"{quoted(part)} is not the value or the label of one of the question's codes")
    return chosen
