"""Read population margins from a table with a row for each value."""

import unicodedata
from collections.abc import Collection

from fieldwise.errors import Invalid, quoted
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.numbers import NumberColumn

ROUNDING = 0.00501  # Each share may be out by this much.
COLUMNS = {
    "variable": ("variable", "attribute", "margin"),
    "value": ("value", "level", "category", "label"),
    "share": ("share", "target", "percent", "percentage", "proportion", "count", "population"),
}


def _alike(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def read(variables: Collection[str], file: reading.File) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Read a table of margins, and name the columns that were not read.

    A variable may be named on its first row only.
    """
    table = reading.read(file, reading.has_column(*COLUMNS["variable"]), "the columns variable, value and share")
    if not table.rows:
        raise Invalid("it has no margins under its header", file.name)
    places = []
    for name, names in COLUMNS.items():
        if (place := table.column(*names)) is None:
            raise table.error(table.rows[0][0] - 1, f"add a column named {name}")
        places.append(place)
    in_percent = {row for row, cells in table.rows if cells[places[2]].endswith("%")}
    for _, cells in table.rows:
        cells[places[2]] = cells[places[2]].removesuffix("%").strip()
    margins = dict[str, dict[str, float]]()
    name = ""
    numbers = NumberColumn(table, places[2])
    # For each variable, these hold what it should add up to, if that is known, and its last row.
    wholes: dict[str, tuple[int | None, int]] = {}
    for row, cells in table.rows:
        name = cells[places[0]] or name
        value = cells[places[1]]
        share = numbers.read(row, cells[places[2]])
        name = next(
            (variable for variable in variables if name not in variables and _alike(variable) == _alike(name)),
            name,
        )
        if name not in variables:
            raise table.error(row, f"the study has no attribute, group or question {quoted(name)}", places[0])
        if not value or value in margins.setdefault(name, {}) or value.casefold() == "total":
            raise table.error(row, f"give each value of {quoted(name)} one row, and leave out totals", places[1])
        if share is None or share <= 0:
            raise table.error(row, "give a share, a percentage or a count above 0", places[2])
        margins[name][value] = share
        wholes[name] = 100 if row in in_percent else wholes.get(name, (None,))[0], row
    for name, (whole, row) in wholes.items():
        total = sum(margins[name].values())
        whole = whole or (1 if max(margins[name].values()) < 1 else None)
        if whole and abs(total / whole - 1) > ROUNDING * len(margins[name]):
            raise table.error(
                row, f"the shares of {quoted(name)} add up to {total / whole:.1%}; correct them", places[2]
            )
    return margins, table.unused(places)
