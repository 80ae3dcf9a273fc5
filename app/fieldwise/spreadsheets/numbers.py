"""Numbers as people write them. Whether a mark is for decimals is decided by the cells beside it, or not at all."""

import re
from collections.abc import Iterable
from functools import cached_property

from fieldwise.errors import quoted
from fieldwise.questionnaire.placeholders import NO_VALUE
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.values import as_number

_TYPED = str.maketrans("−–－\xa0\u202f\u2009’．，０１２３４５６７８９", "---   '.,0123456789")


def _form(decimal: str, thousands: str) -> re.Pattern[str]:
    """Build the pattern of a number with these marks.

    Groups never start with 0, so 0.875 has decimals whatever is beside it. India groups in twos, then a three.
    """
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands} '])\d{{3}}((?P=mark)\d{{3}})*|[1-9]\d?(,\d\d)+,\d{{3}}"
    return re.compile(rf"[+-]?(?=\D?\d)(\d*|{grouped})([{decimal}]\d*)?([eE][+-]?\d{{1,3}})?", re.ASCII)


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}


class Unclear(ValueError):
    """A number that could be read in two ways."""


def _readings(cell: str) -> dict[str, float]:
    """Find the cell's value under each decimal mark that it allows."""
    text = cell.translate(_TYPED)
    readings = {}
    for mark, form in _FORMS.items():
        if form.fullmatch(text):
            number = as_number(re.sub(rf"[^\deE+{mark}-]", "", text).replace(mark, "."))
            if number is not None:
                readings[mark] = number
    return readings


class Numbers:
    """Reads cells that were written together, such as a column's. `delimiter` is the file's, or None for a workbook."""

    def __init__(self, cells: Iterable[str], delimiter: str | None) -> None:
        self._cells = cells
        self._delimiter = delimiter

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the cells that can be read in one way only."""
        return {mark for readings in map(_readings, set(self._cells)) if len(readings) == 1 for mark in readings}

    def parse(self, cell: str) -> float | None:
        """Read a cell, or return None if it is not a number. This raises Unclear."""
        readings = _readings(cell)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        marks = self._marks
        if "." in cell and (self._delimiter is None or (self._delimiter != ";" and not marks)):
            marks = marks | {"."}  # A workbook's own numbers come with a point, and so do most comma-separated ones.
        if len(marks) != 1:
            raise Unclear(
                f"{quoted(cell)} could have decimals or thousands; write it with a decimal point and no other marks"
            )
        return readings[next(iter(marks))]


class NumberColumn(Numbers):
    def __init__(self, table: Spreadsheet, column: int) -> None:
        super().__init__((cells[column] for _, cells in table.rows), table.delimiter)
        self._table = table
        self._column = column
        self._known: dict[str, float] = {}

    def read(self, row: int, cell: str) -> float | None:
        """Read a cell as a number, or return None for a blank."""
        if cell in self._known:
            return self._known[cell]
        if cell.casefold() in NO_VALUE:
            return None
        try:
            number = self.parse(cell)
        except Unclear as unclear:
            raise self._table.error(row, str(unclear), self._column) from None
        if number is None:
            raise self._table.error(row, f"{quoted(cell)} is not a number; remove any unit or sign", self._column)
        return self._known.setdefault(cell, number)
