"""Read a CSV or xlsx file as people really save it. Every table that Fieldwise reads comes through here."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, product

from python_calamine import CalamineError, CalamineWorkbook

from fieldwise.errors import Invalid, TooLarge, listed, quoted
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets.encodings import decode
from fieldwise.values import as_text

DELIMITERS = ",;\t|"
MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000
MAX_SHEET_CELLS = 10_000_000  # A sheet is loaded whole, with an object for each cell.
MAX_UNZIPPED = 256 * 2**20
HEADER_WITHIN = 30  # The header must be within this many rows.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d{16,}\.0")

_PROGRAMS = {rb"\$FL[23]@\(#\)": "SPSS", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "Stata"}
_PORTABLE = rb".{40}ASCII SPSS PORT FILE"

TableRow = tuple[int, list[str]]  # A row is its number as a spreadsheet shows it, and its cells.
IsHeader = Callable[[list[str]], bool]
# From the top rows and the header's place among them: the columns' names, and the place where the data starts.
Heading = Callable[[list[TableRow], int], tuple[list[str], int]]


def key(name: str) -> str:
    """Reduce a column's name for comparing, by dropping case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


class NoHeader(Invalid):
    pass


@dataclass(frozen=True)
class File:
    data: bytes
    name: str = "file"
    encoding: str | None = None  # This is set if the user has named the encoding.

    @property
    def is_workbook(self) -> bool:
        return self.data.startswith(b"PK\x03\x04")

    @property
    def is_old_workbook(self) -> bool:
        return self.data.startswith(b"\xd0\xcf\x11\xe0")

    @property
    def program(self) -> str | None:
        """SPSS or Stata, if this is a data file of either."""
        if re.match(_PORTABLE, self.data, re.DOTALL):
            raise Invalid(f"{self.name}: this is a portable SPSS file, which is not read; save it as .sav")
        return next((name for pattern, name in _PROGRAMS.items() if re.match(pattern, self.data)), None)

    def text(self) -> str:
        return decode(self.data, self.name, self.encoding)[0]


@dataclass
class Spreadsheet:
    name: str
    header: list[str]
    rows: list[TableRow]  # No row is empty, and each is as long as the header.
    delimiter: str | None  # A workbook has no delimiter and no encoding.
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)  # The notes say what its readers have assumed.
    twins: list[str] = field(default_factory=list)  # These later sheets of its workbook have the same columns.
    texts: list[str] = field(default_factory=list)  # These describe the columns, if a second header row does.
    stored: set[int] = field(default_factory=set)  # These columns hold answers as they are stored, in JSON.

    def error(self, row: int, cause: str, column: int | None = None) -> Invalid:
        where = "" if column is None else f", column {quoted(self.header[column])}"
        return Invalid(f"{self.name}, row {row}{where}: {cause}")

    def column_error(self, column: int, cause: str) -> Invalid:
        return Invalid(f"{self.name}, column {quoted(self.header[column])}: {cause}")

    def first_rows(self, column: int) -> dict[str, int]:
        """List each distinct cell, in order, and the row where it first appears."""
        rows_by_value: dict[str, int] = {}
        for row, cells in self.rows:
            rows_by_value.setdefault(cells[column], row)
        return rows_by_value

    def note_blanks(self, column: int, cells: Iterable[str]) -> None:
        if written := sorted(filter(None, cells)):
            self.notes.append(
                f"In {quoted(self.header[column])}, {' and '.join(written)} was read as blank, which replaces nothing."
            )

    def unused(self, used: Iterable[int | None]) -> list[str]:
        skip = set(used)
        return [name for place, name in enumerate(self.header) if name and place not in skip]

    def require_whole_ids(self, column: int) -> None:
        for row, cells in self.rows:
            if _ROUNDED.fullmatch(cells[column]):
                raise self.error(row, "a spreadsheet has rounded this id; export it again, with ids as text", column)

    def column(self, *names: str) -> int | None:
        """Find the column with the first of these names that the file has."""
        for name in names:
            for same, by_name in _places(tuple(self.header)):
                places = by_name.get(same(name), ())
                if len(places) > 1:
                    raise Invalid(
                        f"{self.name}: {len(places)} columns are named {quoted(name)}; rename or remove all but one"
                    )
                if places:
                    return places[0]
        return None

    def columns(self, names: Sequence[str]) -> dict[str, int]:
        """Find the columns of those names that the file has.

        Q1_1 never takes the column of Q11, though both read q11.
        """
        given = set(names)
        exact = {name.casefold() for name in names}
        places = {name: place for name in names if (place := self.column(name)) is not None}
        return {
            name: place
            for name, place in places.items()
            if self.header[place] == name
            or (self.header[place] not in given and self.header[place].casefold() == name.casefold())
            or (
                self.header[place].casefold() not in exact
                and not re.search(r"\d[\s_-]+\d", name + "|" + self.header[place])
            )
        }


@lru_cache(maxsize=2)
def _places(header: tuple[str, ...]) -> list[tuple[Callable[[str], str], dict[str, list[int]]]]:
    """Index the header under each way of comparing names, with the strictest first."""
    lookups: list[tuple[Callable[[str], str], dict[str, list[int]]]] = [(str, {}), (str.casefold, {}), (key, {})]
    for (same, by_name), (place, name) in product(lookups, enumerate(header)):
        by_name.setdefault(same(name), []).append(place)
    return lookups


def has_column(*names: str) -> IsHeader:
    wanted = {key(name) for name in names}
    return lambda cells: any(key(cell) in wanted for cell in cells)


def _one_row(top: list[TableRow], place: int) -> tuple[list[str], int]:
    return top[place][1], place + 1


def read(file: File, is_header: IsHeader, expected: str, heading: Heading = _one_row) -> Spreadsheet:
    """Read a table. The header is the first row that `is_header` accepts, so titles above it do no harm."""
    name = file.name
    encoding = None
    delimiter = None
    if file.program:
        raise Invalid(f"{name}: a data file from {file.program} is not read here; save this table as CSV or xlsx")
    if file.is_old_workbook:
        raise Invalid(f"{name}: this is an old or password-protected Excel file; save it as xlsx or CSV")
    if not file.is_workbook:
        text, encoding = decode(file.data, name, file.encoding)
        delimiter, lines = _text(text, name, is_header)
        sheets: Iterator[tuple[str, Iterator[TableRow]]] = iter([("", lines)])
    elif file.encoding:
        raise Invalid("a workbook has its own; leave it out", "encoding")
    else:
        sheets = _sheets(file.data, name)
    try:
        for sheet, rows in sheets:
            top = list(islice(rows, HEADER_WITHIN))
            if (place := _header_place(top, is_header)) is not None:
                header, start = heading(top, place)
                table = Spreadsheet(name, header, [], delimiter, encoding)
                table.texts = top[place][1] if top[place][1] != header else []
                _note_later_sheets(table, sheet, sheets, top[place][1], is_header)
                return _filled(table, chain(top[start:], rows))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError):
        raise Invalid(f"{name}: this is not a readable xlsx file; save it again as xlsx or CSV") from None
    raise NoHeader(f"{name}: no header row was found; it needs {expected}")


def _note_later_sheets(
    table: Spreadsheet,
    sheet: str,
    later: Iterator[tuple[str, Iterator[TableRow]]],
    header: list[str],
    is_header: IsHeader,
) -> None:
    """Name the sheets that could have been read too."""
    unread = []
    for name, rows in later:
        top = list(islice(rows, HEADER_WITHIN))
        if (place := _header_place(top, is_header)) is not None and top[place + 1 :]:
            unread.append(quoted(name))
            table.twins += [quoted(name)] if set(top[place][1]) - {""} == set(header) - {""} else []
    if unread:
        table.notes.append(f"Only the sheet {quoted(sheet)} was read, and not {listed(unread)}.")


def _header_place(top: list[TableRow], is_header: IsHeader) -> int | None:
    candidates = [place for place, (_, cells) in enumerate(top) if is_header(cells)]
    # A title of one cell can be a column's name too, as "Questions" is.
    return next(
        (place for place in candidates if sum(map(bool, top[place][1])) > 1), candidates[0] if candidates else None
    )


def _cleaned(rows: Iterable[Iterable[str]]) -> Iterator[TableRow]:
    for number, cells in enumerate(giving_way(rows), 1):
        # Our own exports put an apostrophe before text that a spreadsheet would run.
        row = [cell[1:] if cell[:1] == "'" and cell[1:2] in FORMULA_STARTS else cell for cell in map(str.strip, cells)]
        if any(row) and not (row[0].startswith("```") and not any(row[1:])):  # A table pasted from a chat has fences.
            yield number, row


def _text(text: str, name: str, is_header: IsHeader) -> tuple[str, Iterator[TableRow]]:
    """Find a text's delimiter, and its rows."""
    text = text.rstrip("\x1a")
    if "\x00" in text:
        raise Invalid(f"{name}: it holds NUL characters, so it is not a text file; save it as CSV UTF-8 or xlsx")

    def rows(delimiter: str, source: str, strict: bool) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(source, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for row in reader:
                yield row
                start += 1
        except csv.Error:
            if strict:
                raise Invalid(
                    f"{name}, row {start}: a quotation mark is misplaced or never closed, or a cell is too long"
                ) from None

    def width(delimiter: str) -> int:
        top = list(islice(_cleaned(rows(delimiter, text[:2_000_000], strict=False)), HEADER_WITHIN))
        place = _header_place(top, is_header)
        return 0 if place is None else len(top[place][1])

    delimiter = max(DELIMITERS, key=width)
    return delimiter, _cleaned(rows(delimiter, text, strict=True))


def _sheets(data: bytes, name: str) -> Iterator[tuple[str, Iterator[TableRow]]]:
    _check_workbook_size(data, name)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in workbook.sheet_names:
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
        yield sheet, _cleaned([str(as_text(cell)) for cell in row] for row in cells)


def _check_workbook_size(data: bytes, name: str) -> None:
    """Refuse a workbook that is too large.

    A sheet is loaded as a full rectangle, so one far-off cell in a tiny file could take all the memory.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNZIPPED:
            raise TooLarge(f"{name}: it unpacks to over {MAX_UNZIPPED >> 20} MiB; save it as CSV, or split it")
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid(f"{name}: this is a zip file but not an xlsx workbook; unzip it, or save it as xlsx or CSV")
        for part in archive.namelist():
            rows = 0
            columns = 0
            for cell in re.finditer(rb"""\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""", archive.read(part)):
                column = 0
                for letter in cell[1][:4].upper():
                    column = column * 26 + letter - 64
                rows = max(rows, int(cell[2][:9]))
                columns = max(columns, column)
            if rows * columns > MAX_SHEET_CELLS:
                raise TooLarge(f"{name}: a sheet spans over {MAX_SHEET_CELLS:,} cells; delete stray cells, or split it")


def _filled(table: Spreadsheet, rows: Iterator[TableRow]) -> Spreadsheet:
    name = table.name
    header = table.header
    delimiter = table.delimiter
    most = min(MAX_ROWS, MAX_CELLS // len(header))
    named = max(place for place, cell in enumerate(header) if cell) + 1
    shared: dict[str, str] = {}  # Most cells repeat, and a copy of each would triple the memory.
    for number, cells in rows:
        if cells == header:  # Files that are joined end to end repeat the header.
            continue
        if any(cells[named if delimiter else len(header) :]):
            raise table.error(
                number, "it has more cells than the header; put quotation marks around text that holds the separator"
            )
        if len(table.rows) == most:
            raise TooLarge(f"{name}: it has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; split it")
        cells = [shared.setdefault(cell, cell) for cell in cells[: len(header)]]
        table.rows.append((number, cells + [""] * (len(header) - len(cells))))
    if len(table.rows) > 1:
        label, *figures = [cell for cell in table.rows[-1][1] if cell] or [""]
        if key(label).rstrip(":") in TOTALS and not any(letter.isalpha() for letter in "".join(figures)):
            raise table.error(table.rows[-1][0], "it looks like a row of totals; delete it")
    return table
