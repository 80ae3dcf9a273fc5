"""Whole columns of a study's rows, as arrays, for threads that share one view."""

import threading
from typing import Any

import numpy as np
import pydantic_core
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array


class Scan:
    def __init__(self, reader: StudyReader) -> None:
        self.reader, self._lock = reader, threading.Lock()  # for the connection, and `_barred`
        self._barred: dict[int, Any] = {}

    def columns(self, table: sa.Table, condition: sa.ColumnElement[bool], *columns: Any) -> list[Any]:
        """An array for each column of numbers, and a list for each of JSON. None may be null.

        The database joins each into one text, since a row at a time is far slower.
        """
        joined = (sa.func.aggregate_strings(sa.cast(column, sa.Text), ",") for column in columns)
        query = sa.select(*joined).where(table.c.study == self.reader.row.pk, condition)
        with self._lock:
            texts = self.reader.connection.execute(query).one()
        return [_split(text or "", column.type) for text, column in zip(texts, columns, strict=True)]

    def by(
        self, table: sa.Table, condition: sa.ColumnElement[bool], key: Any, count: Any, *values: Any
    ) -> dict[int, tuple[Array, ...]]:
        """For each unit or question: its people in order, a small count of theirs, and any values.

        The three whole numbers travel as one, since turning numbers into text is most of the work.
        """
        packed = (sa.cast(key, sa.BigInteger) * 2**20 + count) * 2**31 + table.c.person
        numbers, *columns = self.columns(table, condition, packed, *values)
        order = np.argsort(numbers)
        numbers = numbers[order]
        parts = numbers % 2**31, (numbers >> 31) % 2**20, *(column[order] for column in columns)
        keys, starts = np.unique(numbers >> 51, return_index=True)
        stops = [*starts[1:], None]
        return {int(k): tuple(p[a:b] for p in parts) for k, a, b in zip(keys, starts, stops, strict=False)}

    def ineligible(self, people: Array, unit: int) -> Array:
        """Only the people in a pool, who are few, are looked up."""
        reader, numbers = self.reader, people.tolist()
        if not numbers:
            return np.zeros(0, bool)
        with self._lock:
            if not any(reader.tallies[f"people:{origin}"][f"ineligible:{unit}"] for origin in ("respondent", "upload")):
                return np.zeros(len(numbers), bool)
            new = list(set(numbers) - self._barred.keys())
            rows = among(reader.connection, tables.people.c.person, new, reader.row.pk, 8)
            self._barred |= {row.person: row.ineligible or () for row in rows}
            return np.array([unit in self._barred[number] for number in numbers], bool)


def _split(text: str, kind: Any) -> Any:
    if isinstance(kind, sa.Integer):
        return np.fromstring(text, np.int64, sep=",")
    values = pydantic_core.from_json(f"[{text}]")
    return values if isinstance(kind, sa.JSON) else np.fromiter(values, float, len(values))
