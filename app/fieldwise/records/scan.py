"""Whole columns of a study's rows, as arrays, for threads that share one reader."""

import threading
from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pydantic_core
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.engine import to_json
from fieldwise.questionnaire.experiments import Arms
from fieldwise.questionnaire.question import Scalar
from fieldwise.records import membership
from fieldwise.records.frame import Asked, ByPerson, width_of
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.values import as_text

# This stands in for a null, which would be left out of its column. It is beyond any answer or weight.
NO_VALUE = 10**13  # A database turns a whole number into text in a fraction of the time.
LEFT_OUT = 2 * NO_VALUE  # This marks a revision that is off the route, or from a panel's round.
NO_PROBABILITY = 2
SMALL = 2**15  # A study has fewer questions than this.
NOBODY = np.zeros(0, int)


class PeopleColumns(NamedTuple):
    person: Array
    excluded: Array
    uploaded: Array
    qualified: Array
    unfinished: Array
    weight: Array
    standing: list[str]  # This is `ineligible`, `offer` and `file`, as a JSON list.


class Profiles(NamedTuple):
    person: Array
    first: list[dict[str, str]]  # These are their attributes at first contact.
    later: list[dict[str, str] | None]
    arms: list[Arms | None]


class Scan:
    """Reads some people's rows. Their numbers must be in order, and most results are by question."""

    def __init__(self, reader: StudyReader) -> None:
        self.reader = reader
        self._lock = threading.Lock()  # Threads take turns with the connection.

    def columns(self, table: sa.Table, condition: sa.ColumnElement[bool], *columns: Any) -> list[Any]:
        """Read an array for each column of numbers, and a list for each column of JSON or of text.

        The database joins each column into one text, since a row at a time is far slower. So no value may be null, and
        no text may hold a bar.
        """
        joined = (
            sa.func.aggregate_strings(self._written(column), "|" if _is_text(column.type) else ",")
            for column in columns
        )
        query = sa.select(*joined).where(table.c.study == self.reader.row.pk, condition)
        with self._lock:
            texts = self.reader.connection.execute(query).one()
        return [_split(text or "", column.type) for text, column in zip(texts, columns, strict=True)]

    def _written(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
        """Turn a column into text. SQLite's cast keeps only 15 digits of a number, and its `quote` keeps them all."""
        if self.reader.connection.dialect.name == "sqlite" and isinstance(column.type, sa.Double):
            return sa.func.quote(column, type_=sa.Text)
        return sa.cast(column, sa.Text)

    def _value_or_compound(self) -> sa.ColumnElement[Any]:
        c = tables.answers.c
        return sa.type_coerce(sa.case((c.value.is_(None), _or_null(c.compound)), else_=self._written(c.value)), sa.JSON)

    def people(self, people: Array) -> PeopleColumns:
        c = tables.people.c
        unfinished = sa.func.coalesce(c.disposition, "complete") != "complete"
        flags = (
            sa.cast(flag, sa.Integer)
            for flag in (c.exclusion.is_not(None), c.origin == "upload", c.qualified, unfinished)
        )
        ineligible, offer, file = map(_or_null, (c.ineligible, c.offer, c.file))
        others = sa.func.coalesce(c.weight, NO_VALUE), "[" + ineligible + "," + offer + "," + file + "]"
        person, weight, standing, *flag_columns = self.columns(
            tables.people, _of(tables.people, people), c.person, *others, *flags
        )
        excluded, uploaded, qualified, unfinished = (column > 0 for column in flag_columns)
        return PeopleColumns(person, excluded, uploaded, qualified, unfinished, _with_nan(weight), standing)

    def latest(self, people: Array, questions: Collection[int]) -> dict[int, dict[int, Any]]:
        """Read each person's latest answer as it is stored, unless it is off their route. A skip is None."""
        c = tables.answers.c
        values = {number: dict[int, Any]() for number in questions}
        if questions:
            given = _of(tables.answers, people) & c.question.in_(questions) & (c.source != "off_route") & _is_latest()
            numbers, whose, said = self.columns(tables.answers, given, c.question, c.person, self._value_or_compound())
            for number, person, value in zip(numbers.tolist(), whose.tolist(), said, strict=True):
                values[number][person] = value
        return values

    def texts(self, people: Array, questions: Collection[int]) -> dict[int, dict[int, str]]:
        """Read what each person wrote for some open questions. Those who wrote nothing are left out."""
        return {
            number: {person: text for person, text in said.items() if text}
            for number, said in self.latest(people, list(questions)).items()
        }

    def stored(self, people: Array) -> tuple[Array, Array, Array]:
        """Read the person, question and value of every latest answer, in that order. What is no number is NaN."""
        c = tables.answers.c
        columns = _packed(c.person, c.question), c.revision, sa.func.coalesce(c.value, NO_VALUE)
        keys, revisions, values = self.columns(tables.answers, _of(tables.answers, people), *columns)
        order = np.lexsort((revisions, keys))
        latest = order[np.diff(keys[order], append=-1) != 0]
        person, question = _unpacked(keys[latest], 2)
        return person, question, _with_nan(values[latest])

    def said(self, people: Array, questions: Collection[int]) -> dict[int, dict[int, str]]:
        """Read each person's latest answer as text, even one that is off the scale. A list is JSON."""
        return {
            number: {person: self._as_text(number, value) for person, value in values.items() if value is not None}
            for number, values in self.latest(people, questions).items()
        }

    def superseded(self, people: Array, questions: Collection[int]) -> dict[int, dict[int, str]]:
        """Read, as `said` does, the first answer of each person who has given another since."""
        c = tables.answers.c
        texts = {number: dict[int, str]() for number in questions}
        if questions:
            given = _of(tables.answers, people) & c.question.in_(questions) & ~_is_latest()
            rows = self.columns(tables.answers, given, c.revision, c.question, c.person, self._value_or_compound())
            for _, number, person, value in sorted(zip(*rows, strict=True), key=lambda row: row[0]):
                if value is not None:
                    texts[number].setdefault(person, self._as_text(number, value))
        return texts

    def _as_text(self, question: int, value: Any) -> str:
        return as_text(value) if isinstance(self.reader.study.questions[question], Scalar) else to_json(value)

    def unsure(self, people: Array) -> dict[int, ByPerson]:
        """Read the people whose latest answer is a missing option, with that option's value."""
        c = tables.answers.c
        if not any(option.missing for question in self.reader.study.questions for option in question.options):
            return {}
        given = _of(tables.answers, people) & (c.skip == "missing") & c.source.in_(membership.SAMPLED) & _is_latest()
        question, person, chosen = self.columns(tables.answers, given, c.question, c.person, self._value_or_compound())
        values = np.array([value[0] if isinstance(value, list) else value for value in chosen], float)
        return {number: ByPerson(*rows) for number, rows in _grouped(question, person, values).items()}

    def profiles(self, people: Array) -> Profiles:
        c = tables.people.c
        others = (sa.type_coerce(_or_null(column), sa.JSON) for column in (c.later_attributes, c.arms))
        return Profiles(*self.columns(tables.people, _of(tables.people, people), c.person, c.attributes, *others))

    def asked(self, people: Array) -> dict[int, Asked]:
        table = tables.assignments
        c = tables.assignments.c
        given = _of(table, people) & c.state.in_(membership.ASKED)
        # An import is marked by a minus sign, which saves reading another column.
        signed = sa.func.coalesce(c.probability, NO_PROBABILITY) * sa.case((c.source == "import", -1), else_=1)
        keys, chances = self.columns(table, given, _packed(c.person, c.unit, c.size), sa.type_coerce(signed, sa.Double))
        whose, units, sizes = _unpacked(keys, 3)
        by_unit = _grouped(units, whose, sizes, chances)
        stopped: dict[int, list[int]] = {}
        for person, numbers in zip(
            *self.columns(table, given & c.stopped.is_not(None), c.person, c.stopped), strict=True
        ):
            for number in numbers:
                stopped.setdefault(number, []).append(person)
        by_question = {}
        for unit, definition in enumerate(self.reader.study.units):
            person, size, probability = by_unit.get(unit, (NOBODY,) * 3)
            for place, number in enumerate(definition.questions):
                rows = (size > place) & ~np.isin(person, stopped.get(number, []))
                chance = np.abs(probability[rows])
                chance = np.where(chance == NO_PROBABILITY, np.nan, chance)
                by_question[number] = Asked(person[rows], chance, probability[rows] < 0)
        return by_question

    def answers(self, people: Array) -> dict[int, ByPerson]:
        """Read each person's latest answer as numbers. A skip is NaN."""
        study = self.reader.study
        table = tables.answers
        c = tables.answers.c
        # A revision that is off the route, or is from a panel's round, takes the place of the answer before it.
        sampled = _of(table, people) & (c.source.in_(membership.SAMPLED) | (c.revision > 0))
        is_left_out = c.source.not_in(membership.SAMPLED)
        whole = sa.cast(c.value, sa.BigInteger)  # SQLite turns a whole number into text in half the time.
        value = sa.case(
            ((c.revision > 0) & is_left_out, LEFT_OUT),
            (c.skip.is_not(None) | c.value.is_(None), NO_VALUE),
            (c.value == whole, whole),
            else_=c.value,
        )
        packed, *rest = self.columns(
            table, sampled, _packed(c.person, c.question), c.revision, sa.type_coerce(value, sa.Double)
        )
        whose, questions = _unpacked(packed, 2)
        rows = _grouped(questions, whose, *rest)
        compounds = {}
        if len(study.predicted) < len(study.items):
            usable = sampled & c.compound.is_not(None) & c.skip.is_(None)
            usable &= c.question.in_(study.items.keys() - study.predicted.keys())
            keys = self.columns(table, usable, c.question, c.person, c.revision, c.compound)
            compounds = {
                (question, person, revision): compound
                for question, person, revision, compound in zip(*keys, strict=True)
            }
        by_question = {}
        for number in study.items:
            question = study.questions[number]
            person, revision, values = rows.get(number, (NOBODY,) * 3)
            latest = (np.diff(person, append=-1) != 0) & (values != LEFT_OUT)
            person = person[latest]
            revision = revision[latest]
            numbers = _with_nan(values[latest])[:, None]
            if number not in study.predicted:
                plain_values = numbers[:, 0]
                numbers = np.full((len(person), width_of(question)), np.nan)
                for place, key in enumerate(zip(person, revision, strict=True)):
                    if (number, *key) in compounds:
                        numbers[place] = question.numbers(compounds[number, *key])
                    elif not np.isnan(plain_values[place]):
                        numbers[place] = question.numbers(float(plain_values[place]))
            by_question[number] = ByPerson(person, numbers)
        return by_question

    def predictions(self, people: Array) -> dict[int, ByPerson]:
        c = tables.predictions.c
        rows = _grouped(*self.columns(tables.predictions, self._in_use(people), c.question, c.person, c.value))
        return {number: ByPerson(*rows.get(number, (NOBODY, NOBODY))) for number in self.reader.study.items}

    def distributions(self, people: Array, wanted: bool) -> dict[int, ByPerson]:
        """Read the predictions' distributions. The arrays have no columns unless they are `wanted`."""
        study = self.reader.study
        c = tables.predictions.c
        rows: dict[int, dict[int, list[float]]] = {number: {} for number in study.items}
        if wanted:
            known = self._in_use(people) & c.distribution.is_not(None)
            columns = self.columns(tables.predictions, known, c.question, c.person, c.distribution)
            for number, person, chances in zip(*columns, strict=True):
                rows[number][person] = chances
        by_question = {}
        for number, by_person in rows.items():
            shape = len(by_person), len(study.questions[number].scored) if wanted and number in study.predicted else 0
            by_question[number] = ByPerson(np.array(list(by_person), int), np.reshape(list(by_person.values()), shape))
        return by_question

    def _in_use(self, people: Array) -> sa.ColumnElement[bool]:
        study = self.reader.study
        c = tables.predictions.c
        older = study.predictors.active
        version = sa.case(older, value=c.question, else_=study.version) if older else study.version
        return _of(tables.predictions, people) & c.value.is_not(None) & (c.version == version)


def _of(table: sa.Table, people: Array) -> sa.ColumnElement[bool]:
    if len(people) and people[-1] - people[0] == len(people) - 1:
        return table.c.person.between(int(people[0]), int(people[-1]))
    return table.c.person.in_(people.tolist())


def _packed(person: sa.Column[int], *small: sa.Column[int]) -> sa.ColumnElement[int]:
    """Join a person's number and numbers of questions or units into one, since each column read takes as long again."""
    number = sa.cast(person, sa.BigInteger)
    return reduce(lambda so_far, column: so_far * SMALL + column, small, number)  # type: ignore[arg-type,return-value]


def _unpacked(numbers: Array, count: int) -> list[Array]:
    return [numbers] if count == 1 else [*_unpacked(numbers // SMALL, count - 1), numbers & (SMALL - 1)]


def _or_null(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """Read a column as JSON text, in which a null is "null"."""
    return sa.func.coalesce(sa.cast(column, sa.Text), "null")


def _is_latest() -> sa.ColumnElement[bool]:
    """Whether a row of answers is the last revision of its question."""
    c = tables.answers.c
    later = tables.answers.alias().c
    same = (later.study == c.study) & (later.person == c.person) & (later.question == c.question)
    return ~sa.exists().where(same, later.revision > c.revision)


def _is_text(kind: Any) -> bool:
    return isinstance(kind, sa.String)


def _split(text: str, kind: Any) -> Any:
    if _is_text(kind):
        return text.split("|") if text else []
    if isinstance(kind, sa.Integer):
        return np.fromstring(text, np.int64, sep=",")
    values = pydantic_core.from_json(f"[{text}]")
    return values if isinstance(kind, sa.JSON) else np.fromiter(values, float, len(values))


def _with_nan(values: Array) -> Array:
    return np.where(values == NO_VALUE, np.nan, values)


def _grouped(key: Array, person: Array, *others: Array) -> dict[int, tuple[Array, ...]]:
    """Split rows by their key, and order each part by person and then by the next column."""
    order = np.argsort(key.astype(np.int16), kind="stable")
    # Rows nearly always come in order of person, and then this quick sort is all that they need.
    next_key, next_person, next_other = (np.diff(column[order]) for column in (key, person, others[0]))
    if not ((next_key > 0) | (next_person > 0) | ((next_person == 0) & (next_other >= 0))).all():
        order = np.lexsort((others[0], person, key))
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    pieces = [np.split(column[order], starts[1:]) for column in (person, *others)]
    return {int(key): tuple(column[place] for column in pieces) for place, key in enumerate(key[order[starts]])}
