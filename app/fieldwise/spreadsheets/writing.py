"""Write tables as CSV or xlsx. Text that looks like a formula stays text."""

import csv
import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter

from fieldwise.errors import TooLarge
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets.reading import FORMULA_STARTS
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number, plain

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CHARACTERS = 32_767


@dataclass(frozen=True)
class Columns:
    """A table that comes in blocks of rows, each as an array for each column, which is far quicker to write.

    An array holds numbers with NaN for a blank, or else objects with None.
    """

    header: Sequence[str]
    blocks: Iterable[list[Array]]


Table = Columns | Iterable[Sequence[Any]]  # Rows start with the header.


def _for_csv(cell: Any) -> Any:
    if isinstance(cell, str):
        return f"'{cell}" if cell.startswith(FORMULA_STARTS) and as_number(cell) is None else cell
    return plain(cell) if isinstance(cell, float) else cell


def _column_for_csv(column: Array) -> list[Any]:
    """Write each distinct number once."""
    if column.dtype == object:
        return list(map(_for_csv, column.tolist()))
    numbers, which = np.unique(column, return_inverse=True)
    texts = np.array([str(plain(number)) if number == number else "" for number in numbers.tolist()], object)
    return list(texts[which].tolist())


def _rows_for_csv(table: Table) -> Iterator[Iterable[Any]]:
    if not isinstance(table, Columns):
        yield from (map(_for_csv, row) for row in table)
        return
    yield map(_for_csv, table.header)
    for block in table.blocks:
        yield from zip(*map(_column_for_csv, giving_way(block)), strict=True)


def _rows(table: Table) -> Iterator[Sequence[Any]]:
    if not isinstance(table, Columns):
        yield from table
        return
    yield table.header
    for block in table.blocks:
        yield from zip(*(np.where(column == column, column, np.array(None)).tolist() for column in block), strict=True)


def csv_chunks(table: Table) -> Generator[bytes]:
    yield b"\xef\xbb\xbf"  # Without it, Excel reads UTF-8 as the local code page.
    rows = giving_way(_rows_for_csv(table))
    while some := list(islice(rows, 200)):
        text = io.StringIO()
        csv.writer(text).writerows(some)
        yield text.getvalue().encode()


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("wb") as file:
        file.writelines(csv_chunks(rows))


def write_xlsx(path: Path, table: Table) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(giving_way(_rows(table))):
            if number == EXCEL_ROWS:
                raise TooLarge(f"a sheet holds at most {EXCEL_ROWS:,} rows; export this table as CSV")
            if len(row) > EXCEL_COLUMNS:
                raise TooLarge(f"a sheet holds at most {EXCEL_COLUMNS:,} columns; export this table as CSV")
            for place, cell in enumerate(row):
                if isinstance(cell, str) and len(cell) > EXCEL_CHARACTERS:
                    raise TooLarge(f"a cell holds at most {EXCEL_CHARACTERS:,} characters; export this table as CSV")
                if cell is not None and cell != "":
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(number, place, cell)
