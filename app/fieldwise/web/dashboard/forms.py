"""Read what was typed into the dashboard's forms."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData, UploadFile

from fieldwise.errors import Conflict, Invalid, TooLarge
from fieldwise.spreadsheets.reading import File
from fieldwise.values import as_number, plain

MENDABLE = (Invalid, Conflict, TooLarge)  # The form comes back as it was sent, with the cause.

Typed = dict[str, str]
_FIELDS = TypeAdapter(Typed)


def typed(form: FormData) -> Typed:
    return {name: value.replace("\r\n", "\n").strip() for name, value in form.items() if isinstance(value, str)}


def as_opened(fields: Typed) -> Typed:
    """Return what a form's fields held when its page was opened, which it carries in `was`."""
    try:
        return _FIELDS.validate_json(fields.get("was", ""))
    except ValidationError:
        raise Invalid("This form is incomplete. Reload the page, and try again.") from None


def number(text: str) -> Any:
    """Read a number, or None for a blank. Anything else is left as text, for the command to refuse."""
    parsed = as_number(text)
    return (text or None) if parsed is None else plain(parsed)


def names(text: str) -> list[str]:
    return [part.strip() for part in text.replace("\n", ",").split(",") if part.strip()]


def rows(fields: Mapping[str, str], table: str) -> list[Typed]:
    """Read a table from fields named TABLE.ROW.COLUMN, without the rows that are empty."""
    by_place: dict[str, Typed] = {}
    for name, value in fields.items():
        if name.startswith(f"{table}.") and name.count(".") == 2:
            _, row, column = name.split(".")
            by_place.setdefault(row, {})[column] = value
    return [row for row in by_place.values() if any(row.values())]


def as_rows(table: str, table_rows: list[Typed]) -> Typed:
    return {f"{table}.{place}.{column}": value for place, row in enumerate(table_rows) for column, value in row.items()}


def file_in(form: FormData) -> File:
    file = form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise Invalid("Choose a file first.")
    return File(file.file.read(), repr(file.filename)[1:-1][:100], str(form.get("encoding") or "").strip() or None)
