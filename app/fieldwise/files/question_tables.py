"""Read a spreadsheet of questions. docs/files.md shows the layouts."""

import re

from fieldwise.errors import quoted
from fieldwise.files import tables
from fieldwise.files.numbers import Numbers
from fieldwise.files.questionnaires import Fields, Questionnaire
from fieldwise.values import as_number

NAMES = {
    "id": ("id", "question_id", "variable", "name"),
    "text": ("text", "question_text", "question", "wording"),
    "options": ("options", "choices", "answers"),
    "module": ("module", "block"),
    "min": ("min", "minimum"),
    "max": ("max", "maximum"),
    **{name: (name,) for name in ("weight", "cost", "nominal", "missing", "expected", "value", "label")},
}
YES, NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0", "")
_VALUED = re.compile(r"([+-]?\d+(?:[.,]\d+)?)\s*(?:=|:\s)\s*(.*)", re.DOTALL)


def read(data: bytes, name: str) -> Questionnaire:
    def is_header(cells: list[str]) -> bool:
        return tables.has_column(*NAMES["id"], *NAMES["text"])(cells) and sum(map(bool, cells)) > 1

    sheet = _Sheet(tables.read(data, name, is_header, "the columns id, text and options (or min and max)"))
    by_id: dict[str, list[tables.Row]] = {}
    for place, row in enumerate(sheet.table.rows, 1):
        question_id = sheet.cell(row, "id") if sheet.columns["id"] is not None else f"q{place}"
        if sheet.by_option and not question_id and by_id:  # the id is often written on the first option's row only
            question_id = next(reversed(by_id))
        if not question_id or (question_id in by_id and not sheet.by_option):
            raise sheet.table.error(
                row[0], f"{quoted(question_id)} is used twice" if question_id else "give the question an id"
            )
        by_id.setdefault(question_id, []).append(row)
    result = Questionnaire()
    for question_id, rows in by_id.items():
        question = sheet.question(rows) | {"id": question_id}
        if question["options"] or question["min"] is not None or question["max"] is not None:
            result.add(question, f"{name}, row {rows[0][0]}: ")
        else:
            result.skip(question_id, "it has neither options nor a min and a max")
    return result


class _Sheet:
    def __init__(self, table: tables.Table) -> None:
        self.table = table
        self.columns = {field: table.column(*names) for field, names in NAMES.items()}
        self.by_option = self.columns["value"] is not None
        self._spread = [
            place for place, name in enumerate(table.header) if re.fullmatch(r"(option|choice)\d+", tables.key(name))
        ]
        self._numbers = {field: Numbers(table, place) for field, place in self.columns.items() if place is not None}

    def cell(self, row: tables.Row, field: str) -> str:
        place = self.columns[field]
        return "" if place is None else row[1][place]

    def _number(self, row: tables.Row, field: str) -> float | None:
        return self._numbers[field].read(row[0], self.cell(row, field)) if field in self._numbers else None

    def _flag(self, row: tables.Row, field: str) -> bool:
        cell = self.cell(row, field)
        if cell.casefold() not in YES + NO:
            raise self.table.error(row[0], f"write yes or no, not {quoted(cell)}", self.columns[field])
        return cell.casefold() in YES

    def question(self, rows: list[tables.Row]) -> Fields:
        first = rows[0]
        question: Fields = {field: self._number(first, field) for field in ("min", "max", "weight", "cost")}
        question |= {
            "text": self.cell(first, "text"),
            "module": self.cell(first, "module") or None,
            "nominal": self._flag(first, "nominal"),
        }
        options = self._rows_as_options(rows) if self.by_option else self._listed_options(first)
        expected = [option["value"] for option in self._named(first, "expected", options)]
        return question | {"options": options, "expected": expected or None}

    def _rows_as_options(self, rows: list[tables.Row]) -> list[Fields]:
        options: list[Fields] = []
        for row in rows:
            if (value := self._number(row, "value")) is not None:
                stated = {"missing": self._flag(row, "missing")} if self.cell(row, "missing") else {}
                options.append({"value": value, "label": self.cell(row, "label"), **stated})
        return options

    def _listed_options(self, row: tables.Row) -> list[Fields]:
        parts = [row[1][place] for place in self._spread if row[1][place]] or self._split(row, "options")
        valued = [_VALUED.fullmatch(part) for part in parts]
        if any(valued) and not all(valued):
            raise self.table.error(row[0], "give every option a value, as in 1=No|2=Yes, or none of them")
        numbers = all(as_number(part) is not None for part in parts)
        options: list[Fields] = [
            {"value": float(found[1].replace(",", ".")), "label": found[2]}
            if found
            else {"value": float(part) if numbers else place, "label": part}
            for place, (part, found) in enumerate(zip(parts, valued, strict=True), 1)
        ]
        for option in self._named(row, "missing", options):
            option["missing"] = True
        return options

    def _split(self, row: tables.Row, field: str) -> list[str]:
        cell = self.cell(row, field)
        mark = next((mark for mark in ("|", "\n", ";") if mark in cell), ",")
        parts = [part.strip() for part in cell.split(mark) if part.strip()]
        # In "Yes, often, No" and in "Under 1,000, Over" some of the commas belong to the labels.
        unclear = len({part[0].islower() for part in parts}) > 1 or re.search(r"\d,\d{3}", cell)
        if mark == "," and unclear:
            raise self.table.error(
                row[0], "it is unclear which commas separate the options; put | between them", self.columns[field]
            )
        return parts

    def _named(self, row: tables.Row, field: str, options: list[Fields]) -> list[Fields]:
        named = []
        for part in self._split(row, field):
            found = [o for o in options if o["value"] == as_number(part)] or [
                o for o in options if o["label"].casefold() == part.casefold()
            ]
            if not found:
                raise self.table.error(
                    row[0], f"{quoted(part)} is not the value or label of an option", self.columns[field]
                )
            named += found
        return named
