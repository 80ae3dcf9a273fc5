"""Read an SPSS or a Stata file. Run as a module, this reads one for the process that started it.

The library is written in C, and a damaged file can crash it. In a process of its own, it cannot stop the field.
"""

import io
import pickle
import re
import struct
import subprocess
import sys
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from fieldwise.errors import FieldwiseError, Invalid, TooLarge, quoted
from fieldwise.spreadsheets.data_files import DataFile, Variable, VariableSet
from fieldwise.spreadsheets.reading import MAX_CELLS, MAX_ROWS, File
from fieldwise.values import as_number, as_text

LONGEST_SECONDS = 120

# For each format of dates, this has the start of its calendar, and the seconds in one of its steps.
_CALENDARS = {
    r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS": (datetime(1582, 10, 14), 1),
    r"%-?t?d": (datetime(1960, 1, 1), 86400),
    r"%-?t[cC]": (datetime(1960, 1, 1), 0.001),
}
_WEIGHT_INDEX_AT = 76  # An SPSS file's header says here which variable weights its cases.


def read(file: File) -> DataFile:
    command = [sys.executable, "-P", "-m", __name__]
    try:
        child = subprocess.run(
            command, input=pickle.dumps(file), capture_output=True, timeout=LONGEST_SECONDS, check=True
        )
    except subprocess.SubprocessError:
        raise Invalid(f"{file.name}: this {file.program} file is damaged, and cannot be read; save it again") from None
    result: DataFile | FieldwiseError = pickle.loads(child.stdout)
    if isinstance(result, FieldwiseError):
        raise result
    return result


def _read_here(file: File) -> DataFile:
    import pyreadstat  # It is slow to load.

    reader: Any = pyreadstat.read_sav if file.program == "SPSS" else pyreadstat.read_dta
    parse = partial(reader, encoding=file.encoding, output_format="dict", user_missing=True)
    try:
        about = parse(io.BytesIO(file.data), metadataonly=True)[1]
        most = min(MAX_ROWS, MAX_CELLS // max(about.number_columns, 1))
        if (about.number_rows or 0) > most:
            raise TooLarge(f"{file.name}: it has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; save fewer variables")
        values, about = parse(io.BytesIO(file.data), disable_datetime_conversion=True, row_limit=most + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError, TypeError) as error:
        advice = "If its letters are the trouble, set encoding, such as latin1; otherwise save it again"
        raise Invalid(
            f"{file.name}: this {file.program} file cannot be read ({quoted(str(error))}). {advice}"
        ) from None
    if about.number_rows > most:
        raise TooLarge(f"{file.name}: it has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; save fewer variables")
    names = [name for name in about.column_names if name]
    variables = {name: _labelled(name, values.pop(name), about) for name in names}
    data = DataFile(file.name, variables, list(range(1, about.number_rows + 1)))
    if file.program == "SPSS":
        data.sets = _declared_sets(about.mr_sets, variables)
        data.weight = _declared_weight(file.data, about.variable_storage_width)
    return data


def _labelled(name: str, values: list[Any], about: Any) -> Variable:
    kind = about.readstat_variable_types[name]
    written_as = about.original_variable_types[name] or ""
    calendar = next((start for form, start in _CALENDARS.items() if re.match(form, written_as)), None)

    def as_cell(value: Any) -> str:
        if isinstance(value, str):
            # In a Stata variable of numbers, a letter is one of the missing values .a to .z.
            return value.replace("\0", " ").strip() if kind == "string" else f".{value}"
        if value is None or not np.isfinite(value):
            return ""
        if calendar and (date := _as_date(value, *calendar)):
            return date
        # Stata's usual numbers have seven digits, so what was typed as 0.2 would come as 0.200000003.
        return str(as_text(float(str(np.float32(value))) if kind == "float" else value))

    variable = Variable.of(name, values, as_cell)
    variable.label = " ".join((about.column_names_to_labels.get(name) or "").replace("\0", " ").split())
    labels = about.variable_value_labels.get(name, {}).items()
    variable.labels = {as_cell(value): " ".join(label.split()) for value, label in labels if label.strip()}
    variable.labels.pop("", None)
    variable.is_text = kind == "string"
    variable.is_date = calendar is not None
    for cell in filter(None, {*variable.cells, *variable.labels}):
        value = cell if variable.is_text else as_number(cell)
        is_letter = value is None and cell.startswith(".")
        if is_letter or any(_is_within(value, span) for span in about.missing_ranges.get(name, ())):
            variable.missing.add(cell)
    return variable


def _is_within(value: Any, span: dict[str, Any]) -> bool:
    return isinstance(value, type(span["lo"])) and bool(span["lo"] <= value <= span["hi"])


def _as_date(steps: float, start: datetime, seconds: float) -> str | None:
    try:
        return (start + timedelta(seconds=steps * seconds)).isoformat(" ", "seconds").removesuffix(" 00:00:00")
    except OverflowError:
        return None


def _declared_sets(sets: dict[str, Any], variables: dict[str, Variable]) -> dict[str, VariableSet]:
    by_name = {name.casefold(): name for name in variables}
    declared = {}
    for name, about in sets.items():
        members = [by_name.get(member.casefold(), "") for member in about["variable_list"]]
        if len(members) > 1 and all(members):
            tick = str(about["counted_value"]) if about["is_dichotomy"] else None
            declared[name.lstrip("$")] = VariableSet(about["label"] or "", members, tick)
    return declared


def _declared_weight(data: bytes, widths: dict[str, int]) -> str | None:
    """Find the variable that the header names by its place, which it counts in slots of eight bytes."""
    (wanted,) = struct.unpack_from("<i", data, _WEIGHT_INDEX_AT)
    slot = 1
    for name, width in widths.items():
        if slot == wanted:
            return name
        pieces = (width - 1) // 252 if width > 255 else 0  # A long text is stored in pieces of 32 slots.
        slot += 32 * pieces + -(-(width - 252 * pieces) // 8)
    return None


def _main() -> None:
    try:
        result: DataFile | FieldwiseError = _read_here(pickle.load(sys.stdin.buffer))
    except FieldwiseError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
