"""Numbers in a table's cells. Whether a comma marks decimals is decided by the rest of the column, or not at all."""

import re
from functools import cached_property

from fieldwise.errors import quoted
from fieldwise.files.tables import NO_VALUE, Table
from fieldwise.values import as_number

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)  # 1,234: a thousand and more, or one and a bit
_WITH_POINT = re.compile(r"[+-]?(\d*|\d{1,3}([, ]\d{3})+)(\.\d+)?", re.ASCII)
_WITH_COMMA = re.compile(r"[+-]?(\d*|\d{1,3}([. ]\d{3})+)(,\d+)?", re.ASCII)
_TYPED = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Numbers:
    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark that the column's unambiguous cells use, if they agree."""
        cells = {cells[self._column].translate(_TYPED) for _, cells in self._table.rows}
        forms = {(bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))) for cell in cells}
        point, comma = (True, False) in forms, (False, True) in forms
        return None if point == comma else "." if point else ","

    def read(self, row: int, cell: str) -> float | None:
        """None for a blank."""
        text = cell.translate(_TYPED)
        if text.casefold() in NO_VALUE:
            return None
        mark: str | None = "," if _WITH_COMMA.fullmatch(text) else "."
        if either := _EITHER.fullmatch(text):
            mark = self._mark or ("." if either[1] == "." and self._table.delimiter != ";" else None)
            if mark is None:
                cause = (
                    f"{quoted(cell)} could have decimals or thousands; write it with a decimal point and no other marks"
                )
                raise self._table.error(row, cause, self._column)
        if mark == ",":
            text = text.replace(".", "").replace(" ", "").replace(",", ".")
        elif _WITH_POINT.fullmatch(text):
            text = text.replace(",", "").replace(" ", "")
        number = as_number(text)
        if number is None:
            raise self._table.error(row, f"{quoted(cell)} is not a number", self._column)
        return number
