"""Survey data by variable, with whatever labels and missing values its file has: SPSS, Stata, or a plain table."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fieldwise.errors import Invalid, listed, quoted
from fieldwise.questionnaire.labels import says_no_answer
from fieldwise.questionnaire.placeholders import NO_VALUE
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.numbers import Numbers, Unclear
from fieldwise.spreadsheets.reading import File, Spreadsheet
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number, as_text

MOST_SPELLINGS = 60
LOOKED_AT = 500  # This many rows show whether the first is like the others.
REPEATS = 10  # In a column of few choices, each comes this many times on average.

_UNITS = "$€£¥₹%"
_CHOICES = re.compile(r"[1-9]\d?(,\d{1,2})+")  # Between commas, "1,3" is two choices.
_NUMERAL = re.compile(r"\W{0,2}\d[\d.,]*\W{0,2}")
_ID = re.compile(r"\S*\d\S*")
CODE = re.compile(r"[A-Z]{2,5}")  # Beside codes such as EU, NA is a place.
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
    ends: tuple[float, float] | None = None  # Its user has said what the lowest and highest answers could be.
    order: list[str] | None = None  # Its user has listed its answers in order.
    unclear: Invalid | None = None  # Its numbers can be read in two ways, which matters only if they are wanted.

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

    def is_within_ends(self, cell: str) -> bool:
        number = as_number(cell)
        return self.ends is not None and number is not None and self.ends[0] <= number <= self.ends[1]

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
    notes: list[tuple[str, str]] = field(default_factory=list)  # Each names what it is about, and what was assumed.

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
    notes = [("file", note) for note in table.notes]
    data = DataFile(table.name, {}, [row for row, _ in table.rows], encoding=table.encoding, notes=notes)
    columns = zip(*(cells for _, cells in table.rows), strict=True)
    for place, column in enumerate(giving_way(columns)):
        heading = table.header[place]
        name = free_name(heading or f"column {place + 1}", data.variables)
        variable = data.variables[name] = _typed(table, place, name, column, data.notes)
        variable.label = table.texts[place] if place < len(table.texts) else heading if name != heading else ""
    return data


def _typed(table: Spreadsheet, place: int, name: str, column: Sequence[str], notes: list[tuple[str, str]]) -> Variable:
    """Read a column as numbers if all of it can be."""
    cells = set(column)
    blank = {cell for cell in cells if cell.casefold() in NO_VALUE}
    if any(CODE.fullmatch(cell) for cell in cells - blank):
        blank.discard("NA")
    written = cells - blank
    units = {mark for cell in written for mark in (*cell[:2], cell[-1]) if mark in _UNITS}
    unit = units.pop() if len(units) == 1 else ""
    unclear = None
    try:
        numbers = _numbers(table, place, written, unit)
    except Invalid as error:
        numbers = None
        unclear = error
    if numbers is not None:
        notes += [(name, f"it is read as numbers, without the sign {unit}")] if unit else []
        if typed := sorted(cell for cell in blank if cell.casefold() == "n/a"):
            notes.append((name, f"{listed(typed)} is read as a blank, so is out of its base"))
        variable = Variable.of(name, column, lambda cell: "" if cell in blank else as_text(numbers[cell]))
        variable.is_missing_settled = bool(unit) and all(unit in cell for cell in written)  # $99 is no code.
        return variable
    # Among words, "N/A" may be an answer. Only R's own mark of a blank is taken for one.
    meant = {cell: "" for cell in blank if cell.casefold() != "n/a"}
    if respelled := _respellings(column):
        notes.append((name, f"answers that differ only in capitals or spaces are one: {listed(list(respelled))}"))
    meant |= respelled
    variable = Variable.of(name, column, lambda cell: meant.get(cell, cell))
    variable.unclear = unclear
    variable.is_text = True
    variable.is_date = all(_TYPED_DATE.fullmatch(cell) for cell in written)
    return variable


def _respellings(column: Sequence[str]) -> dict[str, str]:
    """In a column of a few typed choices, give each rarer spelling of a choice the commonest."""
    counts = Counter(column)
    if len(counts) > min(MOST_SPELLINGS, len(column) / 2):
        return {}
    commonest: dict[str, str] = {}
    meant = {cell: commonest.setdefault(" ".join(cell.casefold().split()), cell) for cell, _ in counts.most_common()}
    return {cell: usual for cell, usual in meant.items() if cell != usual and cell.casefold() not in NO_VALUE}


def _numbers(table: Spreadsheet, place: int, cells: set[str], unit: str) -> dict[str, float] | None:
    """Read some cells as numbers, unless one is none, or is a code that a number would spoil, as 007 is."""
    bare = {cell: cell.replace(unit, "", 1).strip() for cell in cells}
    # $1,500 is never one and a half. €1.500 is as unclear in any file as it is between semicolons.
    is_english = unit in ("$", "£") and table.delimiter != ";"
    reader = Numbers([*bare.values(), *(["0.5"] if is_english else [])], ";" if unit == "€" else table.delimiter)
    numbers = {}
    unclear = {}
    for cell in cells:
        if re.fullmatch(r"0\d+|\d{16,}", cell) or (table.delimiter == "," and _CHOICES.fullmatch(cell)):
            return None
        try:
            number = reader.parse(bare[cell])
        except Unclear as error:
            unclear[cell] = str(error)
            continue
        if number is None:
            return None
        numbers[cell] = number
        if unit == "%" and unit not in cell and 0 < number <= 1:
            unclear[cell] = f"{quoted(cell)} could be a share or a percentage; write them all in the same way"
    for cell, row in table.first_rows(place).items() if unclear else ():
        if cell in unclear:
            raise table.error(row, f"{unclear[cell]}, or give the column the role ignore", place)
    return numbers


def read_table(file: File, heading: reading.Heading) -> Spreadsheet:
    """Read a table of data, whose header is its first row with more than one cell."""
    table = reading.read(
        file, lambda cells: sum(map(bool, cells)) > 1, "a row with the names of two columns or more", heading
    )
    if all(as_number(name) is not None for name in table.header if name):
        raise Invalid(f"{file.name}: its first row holds numbers; add a row with the names of its columns")
    if table.twins:
        raise Invalid(
            f"{file.name}: the sheet {table.twins[0]} has the same columns as the first, and only one can be read. "
            "Put all the people on one sheet, and remove the other"
        )
    return table


def has_row_of_labels(table: Spreadsheet) -> bool:
    """Whether the first row is a second row of headings: it has words of its own over numbers or over few choices."""
    if len(table.rows) < 3:
        return False
    first, *others = (cells for _, cells in table.rows[:LOOKED_AT])
    unlike = 0
    for cell, column in zip(first, zip(*others, strict=True), strict=True):
        below = {other for other in column if other.casefold() not in NO_VALUE}
        if not (cell and below):
            continue
        are_numbers = all(map(_NUMERAL.fullmatch, below))
        is_like_an_id = not are_numbers and all(map(_ID.fullmatch, (cell, *below)))
        if cell in column or is_like_an_id or says_no_answer(cell) or _NUMERAL.fullmatch(cell):
            return False
        unlike += are_numbers or REPEATS * len(below) <= len(column)
    return unlike > 1
