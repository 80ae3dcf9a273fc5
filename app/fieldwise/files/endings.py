"""The columns that say whether an interview was finished, and how long it took."""

from collections.abc import Collection

from fieldwise.errors import Invalid, quoted
from fieldwise.files.numbers import NumberColumn
from fieldwise.files.staging import Entry
from fieldwise.files.tables import Table

FINISHED = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


class Endings:
    def __init__(self, table: Table, taken: Collection[int | None], is_interview: bool) -> None:
        """`taken` are the columns of questions and attributes, which may have these names too."""
        found = table.column("Finished"), table.column("Duration (in seconds)", "Q_TotalDuration", "Duration")
        self._finished, self._seconds = (None if place in taken else place for place in found)
        self._table, self._numbers = table, NumberColumn(table, self._seconds or 0)
        try:
            for row, cells in table.rows:
                self.add_to({"row": row}, row, cells)
        except Invalid:
            if is_interview:
                raise
            self._finished = self._seconds = None  # nothing rests on them, so they are listed as not read

    @property
    def used(self) -> list[int | None]:
        return [self._finished, self._seconds]

    def add_to(self, entry: Entry, row: int, cells: list[str]) -> None:
        if self._finished is not None and (cell := cells[self._finished]):
            if cell.casefold() not in FINISHED:
                raise self._table.error(row, f"write 1 or 0, or true or false, not {quoted(cell)}", self._finished)
            entry["finished"] = FINISHED[cell.casefold()]
        if self._seconds is not None and (seconds := self._numbers.read(row, cells[self._seconds])) is not None:
            if seconds < 0:
                raise self._table.error(
                    row, "a duration cannot be below 0; correct it, or leave it blank", self._seconds
                )
            entry["seconds"] = seconds
