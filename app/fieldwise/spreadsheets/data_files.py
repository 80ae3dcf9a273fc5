"""Survey data by variable, with whatever labels and missing values its file has: SPSS, Stata, or a plain table."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.placeholders import NO_VALUE
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.numbers import Numbers, Unclear
from fieldwise.spreadsheets.reading import File, Spreadsheet
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number, as_text

_CHOICES = re.compile(r"[1-9]\d?(,\d{1,2})+")  # Between commas, "1,3" is two choices.
_CODE = re.compile(r"[A-Z]{2,5}")  # Beside codes such as EU, NA is a place.
_TYPED_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?[/.]\d\d?[/.]\d{2,4}( .*)?")


@dataclass(eq=False)
class Variable:
    """One column. Its values are known by their cells, which are text, with "" for a blank."""

    name: str
    cells: list[str]  # These are its distinct cells.
    codes: Array  # This is each row's place among the cells.
    label: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # These are by cell.
    missing: set[str] = field(default_factory=set)  # The file, or its user, says that these cells are no answer.
    is_missing_settled: bool = False  # Its user has named its missing values, so no others are guessed.
    is_text: bool = False
    is_date: bool = False

    @classmethod
    def of(cls, name: str, values: Sequence[Any], as_cell: Callable[[Any], str]) -> "Variable":
        places: dict[str, int] = {}
        by_value = {value: places.setdefault(as_cell(value), len(places)) for value in dict.fromkeys(values)}
        return cls(name, list(places), np.fromiter(map(by_value.__getitem__, values), np.int32, len(values)))

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many rows have each cell that is not blank."""
        counts = np.bincount(self.codes, minlength=len(self.cells)).tolist()
        return {cell: count for cell, count in zip(self.cells, counts, strict=True) if cell}

    @property
    def title(self) -> str:
        return self.label or self.name

    def shown(self, cell: str) -> str:
        return self.labels.get(cell, cell)

    def unless_missing(self, cell: str) -> str:
        return "" if cell in self.missing else cell

    def by_row(self, meaning: Callable[[str], Any], kind: Any = object) -> Array:
        """Work out what each distinct cell means, and give each row its own."""
        return np.asarray(np.array(list(map(meaning, self.cells)), kind)[self.codes])


@dataclass
class VariableSet:
    """Variables that hold one multi-select."""

    label: str
    members: list[str]
    # In a set with a variable for each option, this is the cell that is a tick. Otherwise each variable is a mention.
    tick: str | None = None


@dataclass
class DataFile:
    name: str
    variables: dict[str, Variable]
    rows: list[int]  # These are the rows' numbers, as their program shows them.
    sets: dict[str, VariableSet] = field(default_factory=dict)
    weight: str | None = None  # SPSS was set to weight by this variable.
    encoding: str | None = None

    def error(self, variable: Variable, cell: str, cause: str) -> Invalid:
        row = self.rows[int(np.argmax(variable.codes == variable.cells.index(cell)))]
        return Invalid(f"{self.name}, row {row}, column {quoted(variable.name)}: {cause}")

    def variable(self, name: str, option: str) -> Variable:
        """Find a variable that the user has named. Neither SPSS nor a spreadsheet minds the letter case."""
        alike = [variable for known, variable in self.variables.items() if known.casefold() == name.casefold()]
        if name not in self.variables and len(alike) != 1:
            raise Invalid(f"{self.name} has no column {quoted(name)}", option)
        return self.variables.get(name) or alike[0]


def from_table(table: Spreadsheet, free_name: Callable[[str, Iterable[str]], str]) -> DataFile:
    """Take a plain table's columns as variables. `free_name` makes a name of a heading, which no other column has."""
    variables: dict[str, Variable] = {}
    columns = zip(*(cells for _, cells in table.rows), strict=True)
    for place, column in enumerate(giving_way(columns)):
        heading = table.header[place]
        name = free_name(heading or f"column {place + 1}", variables)
        variable = variables[name] = _typed(table, place, name, column)
        variable.label = table.texts[place] if place < len(table.texts) else heading if name != heading else ""
    return DataFile(table.name, variables, [row for row, _ in table.rows], encoding=table.encoding)


def _typed(table: Spreadsheet, place: int, name: str, column: Sequence[str]) -> Variable:
    """Read a column as numbers if all of it can be."""
    cells = set(column)
    blank = {cell for cell in cells if cell.casefold() in NO_VALUE}
    if any(_CODE.fullmatch(cell) for cell in cells - blank):
        blank.discard("NA")
    written = cells - blank
    numbers = _numbers(table, place, written)
    if numbers is not None:
        return Variable.of(name, column, lambda cell: "" if cell in blank else as_text(numbers[cell]))
    # Among words, "N/A" may be an answer. Only R's own mark of a blank is taken for one.
    variable = Variable.of(name, column, lambda cell: "" if cell in blank and cell.casefold() != "n/a" else cell)
    variable.is_text = True
    variable.is_date = all(_TYPED_DATE.fullmatch(cell) for cell in written)
    return variable


def _numbers(table: Spreadsheet, place: int, cells: set[str]) -> dict[str, float] | None:
    """Read some cells as numbers, unless one is none, or is a code that a number would spoil, as 007 is."""
    reader = Numbers(cells, table.delimiter)
    numbers = {}
    unclear = {}
    for cell in cells:
        if re.fullmatch(r"0\d+|\d{16,}", cell) or (table.delimiter == "," and _CHOICES.fullmatch(cell)):
            return None
        try:
            number = reader.parse(cell)
        except Unclear as error:
            unclear[cell] = str(error)
            continue
        if number is None:
            return None
        numbers[cell] = number
    for cell, row in table.first_rows(place).items() if unclear else ():
        if cell in unclear:
            raise table.error(row, unclear[cell], place)
    return numbers


def read_table(file: File, heading: reading.Heading) -> Spreadsheet:
    """Read a table of data, whose header is its first row with more than one cell."""
    table = reading.read(file, lambda cells: sum(map(bool, cells)) > 1, "a row with the names of its columns", heading)
    if all(as_number(name) is not None for name in table.header if name):
        raise Invalid(f"{file.name}: its first row holds numbers; add a row with the names of its columns")
    return table
