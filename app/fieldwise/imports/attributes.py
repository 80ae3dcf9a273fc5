"""A column of attributes, read as a platform would have sent them."""

import re
from typing import Literal

from fieldwise.errors import Invalid
from fieldwise.questionnaire.placeholders import MISSING_CODES, NO_VALUE, UNANSWERED
from fieldwise.spreadsheets.numbers import NumberColumn, Unclear
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.values import as_number, as_text

Minus99 = Literal["blank", "number"]

_LIST = re.compile(r"\d{1,2}(,\d{1,2})+")  # This matches the choices of a multi-select.
_CODE = re.compile(r"[A-Z]{2,5}")  # This matches codes such as EU and APAC, beside which NA is a place.


def is_unanswered(cell: str) -> bool:
    return as_number(cell.replace("−", "-").replace(",", ".")) == UNANSWERED


def unclear_minus_99(table: Spreadsheet, row: int, column: int) -> Invalid:
    return table.error(
        row, f"{UNANSWERED} could be a number, or mean no answer; set minus_99 to number or blank", column
    )


def read_column(
    table: Spreadsheet, column: int, minus_99: Minus99 | None = None, keep_na: bool = False
) -> dict[str, str]:
    """Say what each distinct cell stands for, with "" for no value. Whatever is taken as blank goes in the notes."""
    rows = table.first_rows(column)
    blank = {cell for cell in rows if cell.casefold() in NO_VALUE}
    if keep_na or any(_CODE.fullmatch(cell) for cell in rows.keys() - blank):
        blank.discard("NA")
    numbers = _numbers(table, column, {cell: row for cell, row in rows.items() if cell not in blank})
    unanswered = {cell for cell in rows if is_unanswered(cell)} if minus_99 != "number" else set()
    if unanswered and not minus_99 and any(n < 0 and n not in MISSING_CODES for n in numbers.values()):
        raise unclear_minus_99(table, min(rows[cell] for cell in unanswered), column)
    blank |= unanswered
    table.note_blanks(column, blank)
    return {cell: "" if cell in blank else _as_sent(cell, numbers.get(cell)) for cell in rows}


def _numbers(table: Spreadsheet, column: int, rows: dict[str, int]) -> dict[str, float]:
    """Return the cells' values, if all are numbers."""
    reader = NumberColumn(table, column)
    numbers = {}
    unclear = []
    for cell, row in rows.items():
        try:
            number = None if table.delimiter != ";" and _LIST.fullmatch(cell) else reader.parse(cell)
        except Unclear as error:
            unclear.append(table.error(row, str(error), column))
            continue
        if number is None:
            return {}
        numbers[cell] = number
    if unclear:
        raise unclear[0]
    return numbers


def _as_sent(cell: str, number: float | None) -> str:
    """Write a cell as a call would send it: 34.0 is 34, and 34,5 is 34.5. Codes such as 007, 1.10 and 12E3 stay."""
    if number is not None and (number != as_number(cell) or re.search(r"\.\d+[eE]|[eE][+-]", cell)):
        return str(as_text(number))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", cell)
