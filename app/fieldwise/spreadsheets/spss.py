"""Write a table as an SPSS file, with its labels and missing values."""

import string
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from fieldwise.errors import Invalid
from fieldwise.questionnaire import placeholders
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.spreadsheets.writing import Columns, Table
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number, as_text

SPSS_STRING_BYTES = 32_767
TITLE_BYTES = 255
LABEL_BYTES = 120
SPSS_KEYWORDS = ("all", "and", "by", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "to", "with")


def write_sav(path: Path, table: Table, described: Sequence[ExportColumn]) -> None:
    import pandas  # These two are slow to load.
    import pyreadstat

    known = {column.name: column for column in described}
    header, data = _whole_columns(table)
    for place, title in enumerate(header):
        if title in known and known[title].codes is not None:
            data[place], known[title] = _coded(data[place], known[title])
        data[place] = _numbers_or_texts(data[place])
    _carry_on_long_texts(header, data)
    names = _spss_names(header)
    by_name = {name: known[title] for name, title in zip(names, header, strict=True) if title in known}
    frame = pandas.DataFrame(dict(zip(names, data, strict=True)), copy=False)
    described_as: dict[str, Any] = {
        "column_labels": [
            _shortened(column.title, TITLE_BYTES, column.ending)
            for column in (known.get(title, ExportColumn(title, title)) for title in header)
        ],
        "variable_value_labels": {
            name: {value: _shortened(label, LABEL_BYTES) for value, label in column.labels.items()}
            for name, column in by_name.items()
            if column.labels
        },
        "missing_ranges": {name: _spss_missing(column) for name, column in by_name.items() if column.missing},
        "variable_measure": {name: column.level for name, column in by_name.items()},
    }
    try:
        pyreadstat.write_sav(frame, path, **described_as)
    except pyreadstat.ReadstatError as error:
        raise OSError(error) if "Unable to" in str(error) else error from None
    # It does not notice if the disk fills as the file is closed.
    with suppress(pyreadstat.ReadstatError):
        if len(pyreadstat.read_sav(path, usecols=names[-1:])[0]) == len(frame):
            return
    raise OSError("the file was cut short")


def _whole_columns(table: Table) -> tuple[list[str], list[Array]]:
    if not isinstance(table, Columns):
        header, *rows = table
        return list(header), list(np.array(rows, object).reshape(-1, len(header)).T)
    blocks = list(table.blocks) or [[np.array([], object) for _ in table.header]]
    # Each column's parts are let go as it is joined, so that the table is never in memory twice.
    return list(table.header), [np.concatenate([block.pop(0) for block in blocks]) for _ in table.header]


def _numbers_or_texts(column: Array) -> Array:
    if column.dtype == object and any(isinstance(cell, str) for cell in column):
        return np.array(["" if cell is None else str(cell) for cell in column], object)
    return np.asarray(column, float)


def _carry_on_long_texts(header: list[str], data: list[Array]) -> None:
    """Carry on each text that is longer than SPSS allows in further columns, which are added at the end."""
    for place, title in enumerate(list(header)):
        # No character takes more than four bytes.
        if data[place].dtype == object and 4 * max(map(len, data[place])) > SPSS_STRING_BYTES:
            data[place], *rest = _split(data[place])
            header += [f"{title}_continued_{number}" for number in range(1, len(rest) + 1)]
            data += rest


def _split(texts: Array) -> Iterator[Array]:
    return (np.array(pieces, object) for pieces in zip_longest(*map(_pieces, texts), fillvalue=""))


def _pieces(text: str) -> list[str]:
    """Split a text where SPSS can hold it. SPSS drops spaces from the end of a string, so they start the next piece."""
    if len(text.encode()) <= SPSS_STRING_BYTES:
        return [text]
    first = _cut(text, SPSS_STRING_BYTES)
    first = first.rstrip(" ") or first
    return [first, *_pieces(text[len(first) :])]


def _shortened(label: str, size: int, ending: str = "") -> str:
    """Fit a label into so many bytes, by leaving out its middle. Its end often tells it from its neighbours.

    `ending` is the row or option with which it ends, if that is known. It is kept as nearly whole as it can be.
    """
    if len(label.encode()) <= size:
        return label
    if ending and label.endswith(ending):
        end = _shortened(ending, size * 4 // 5)
    else:
        end = label.encode()[-size // 3 :].decode(errors="ignore")
    return f"{_cut(label, size - len(f'… {end}'.encode()))}… {end}"


def _coded(cells: Array, column: ExportColumn) -> tuple[Array, ExportColumn]:
    """Turn a column's texts into codes.

    Numbers stay numbers, unless that would change one, as it would a postal code's leading zero.
    """
    texts = set(filter(None, cells.tolist()))
    blank = set(placeholders.among(texts))
    if not column.codes and all(as_text(as_number(text)) == text for text in texts - blank):
        numbers = {text: as_number(text) for text in texts - blank}
        return np.array(list(map(numbers.get, cells.tolist())), float), replace(column, level="scale")
    codes = {text: code for code, text in enumerate(dict.fromkeys([*(column.codes or ()), *sorted(texts)]), 1)}
    if any(len(text.encode()) > LABEL_BYTES for text in codes):
        return cells, column
    labels = {float(code): text for text, code in codes.items()}
    return np.array(list(map(codes.get, cells.tolist())), float), replace(column, labels=labels)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _spss_missing(column: ExportColumn) -> list[Any]:
    values = column.missing
    if len(values) <= 3:
        return values
    if any(min(values) < value < max(values) for value in column.labels.keys() - values):
        raise Invalid(
            f"{column.name}: SPSS allows three missing values or one range, and these fit neither; export CSV"
        )
    return [{"lo": min(values), "hi": max(values)}]


def _spss_names(header: Sequence[str]) -> list[str]:
    names: dict[str, str] = {}
    for place, title in enumerate(header):
        # SPSS takes the letters of any script, with their marks, in names of up to 64 bytes.
        name = _cut("".join(c if unicodedata.category(c)[0] in "LM" or c in string.digits else "_" for c in title), 56)
        name = name if name[0].isalpha() and name.lower() not in SPSS_KEYWORDS else f"v_{name}"
        while name.lower() in names:
            name = f"{_cut(name, 56)}_{place}"
            place += len(header)
        names[name.lower()] = name
    return list(names.values())
