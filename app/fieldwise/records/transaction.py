"""One locked transaction on a study. It keeps rows, money and tallies in step, and writes them together."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among, insert, upsert
from fieldwise.errors import Erased
from fieldwise.records import contributions, queries
from fieldwise.records.rows import (
    ACTIVE,
    COMPLETE,
    PAIRED,
    Answer,
    Assignment,
    Origin,
    Person,
    Prediction,
    Record,
    SharedPrompt,
    Source,
    StudyRow,
)
from fieldwise.records.slots import Slots
from fieldwise.records.tallies import Tallies, name_of
from fieldwise.studies.definitions import Definition
from fieldwise.studies.predictors import Predictors
from fieldwise.studies.study import Study

TABLES = {
    Person: tables.people,
    Assignment: tables.assignments,
    Answer: tables.answers,
    Prediction: tables.predictions,
    SharedPrompt: tables.prompts,
}
_SAVE_ROW = sa.update(tables.studies).where(tables.studies.c.pk == sa.bindparam("study"))
_ROW_FIELDS = [name for name in StudyRow.__annotations__ if name not in ("pk", "id", "secret", "created_at")]


@dataclass
class StudyCache:
    """What a process keeps about a study from one transaction to the next. The database can always replace it."""

    study: Study
    tick: int = -1
    tallies: Tallies = field(default_factory=Tallies)
    features: Slots = field(default_factory=Slots)


class StudyTransaction:
    def __init__(self, connection: sa.Connection, study_row: StudyRow, cache: StudyCache) -> None:
        self.connection, self.row, self.cache = connection, study_row, cache
        self.study, self.tallies = cache.study, cache.tallies
        self.now = time.time()
        self.features = Slots()  # for this transaction only; those in `cache` outlast it
        self._row_before = replace(study_row)
        self._records: dict[int, Record] = {}
        self._by_id: dict[str, Record | None] = {}
        self._erased: set[str] = set()
        self._rows: dict[sa.Table, dict[int, dict[str, Any]]] = defaultdict(dict)
        self._new: dict[sa.Table, dict[int, dict[str, Any]]] = defaultdict(dict)  # which are quicker to write

    # Reading

    def load(self, person_ids: Iterable[str]) -> None:
        """Fetch people ahead of `find`, with one query for them all."""
        wanted = {self.study.rank(each): each for each in person_ids if each not in self._by_id}
        self._by_id.update(dict.fromkeys(wanted.values()))
        self._keep(among(self.connection, tables.people.c.rank, list(wanted)))
        if self.row.erased:
            gone = among(self.connection, tables.erased.c.rank, list(wanted))
            self._erased.update(wanted[row.rank] for row in gone)

    def by_number(self, people: Iterable[int]) -> dict[int, Record]:
        """Those of the people who still exist."""
        numbers = set(people)
        self._keep(among(self.connection, tables.people.c.person, list(numbers - self._records.keys()), self.row.pk))
        return {number: self._records[number] for number in numbers if number in self._records}

    def _keep(self, people: Iterable[Any]) -> None:
        for record in queries.records(self.connection, self.row.pk, list(people)):
            self._records[record.person.person] = self._by_id[record.person.id] = record

    def is_erased(self, person_id: str) -> bool:
        if person_id not in self._by_id:
            self.load([person_id])
        return person_id in self._erased

    def find(self, person_id: str) -> Record | None:
        if self.is_erased(person_id):
            raise Erased(
                "this person was erased from the study, so nothing more can be stored for them", "respondent_id"
            )
        return self._by_id[person_id]

    # Changing people

    def add_person(
        self,
        person_id: str,
        origin: Origin,
        attributes: dict[str, str],
        history: list[dict[str, str]] | None = None,
        ineligible: list[int] | None = None,
        weight: float | None = None,
    ) -> Record:
        self.row.people += 1
        number, rank = self.row.people, self.study.rank(person_id)
        person = Person(self.row.pk, number, person_id, rank, origin, attributes, history or None, ineligible, weight)
        person.created_at = self.now
        record = self._records[number] = self._by_id[person_id] = Record(person)
        contributions.add_person(self.tallies, person, 1)
        self._new[tables.people][id(person.__dict__)] = person.__dict__
        self.save(person)
        return record

    @contextmanager
    def changing(self, record: Record, unit: int | None = None) -> Iterator[None]:
        """Surround every edit that a tally can depend on. Naming a unit promises to touch only its rows."""
        self._count(record, unit, -1)
        yield
        self._count(record, unit, 1)
        self.save(record.person)

    def progress(self, record: Record, **fields: Any) -> None:
        """Set fields of a person's interview. It costs less than `changing`, unless it alters whether they count."""
        person, values = record.person, vars(record.person)
        before = {name: values[name] for name in fields}
        if before == fields:
            return
        reserved, standing = person.reserved, self._standing(person)
        contributions.add_interview(self.tallies, person, -1)
        values.update(fields)
        self.row.reserved += person.reserved - reserved
        if self._standing(person) == standing:
            contributions.add_interview(self.tallies, person, 1)
            self.save(person)
            return
        values.update(before)
        contributions.add_interview(self.tallies, person, 1)
        with self.changing(record):
            values.update(fields)

    def _standing(self, person: Person) -> str:
        """All that the tallies of their answers take from their interview."""
        return "counts" if person.counts(self.study) else "waiting" if person.disposition in ACTIVE else "out"

    def _count(self, record: Record, unit: int | None, sign: int) -> None:
        if unit is None:
            contributions.add_record(self.tallies, self.study, record, sign)
        else:
            contributions.add_unit(self.tallies, self.study, record, unit, sign)

    def save(self, row: Person | Assignment | Answer | Prediction | SharedPrompt) -> None:
        fields = row.__dict__
        if type(row) is Person:
            row.tick = self.row.tick + 1
        self._rows[TABLES[type(row)]][id(fields)] = fields

    def add_draw(self, record: Record, unit: int, state: Any, source: Source) -> Assignment:
        """A draw that holds no money yet."""
        name = f"a{random.getrandbits(60):015x}"  # not a secret; the letter keeps spreadsheets from reading a number
        person, price = record.person.person, self.study.units[unit].cost
        earlier = record.assignments.get(unit)  # one that was withdrawn
        draw = record.assignments[unit] = Assignment(
            self.row.pk, person, unit, name, state, source, 0, price, self.now, self.now
        )
        if earlier:
            earlier.__dict__.update(draw.__dict__)
            draw = record.assignments[unit] = earlier
            self.save(draw)
        else:
            self._new[tables.assignments][id(draw.__dict__)] = draw.__dict__
        return draw

    def want(self, record: Record, question: int, priority: int = PAIRED) -> bool:
        """Put a prediction in the outbox, if the workers make any for this question. True if it was not there."""
        study = self.study
        if study.queue is None or question not in study.pooled:
            return False
        versions = record.predictions.setdefault(question, {})
        is_new = study.version not in versions
        if is_new:
            versions[study.version] = Prediction(
                study.pk, record.person.person, question, study.version, "pending", study.queue, priority
            )
        prediction = versions[study.version]
        if is_new:
            self._new[tables.predictions][id(prediction.__dict__)] = prediction.__dict__
        prediction.priority = min(prediction.priority, priority)
        self.save(prediction)
        return is_new

    def charge(self, assignment: Assignment, refund: bool = False) -> None:
        amount, kind = (-assignment.price, "refund") if refund else (assignment.price, "charge")
        assignment.refunded = refund
        self.row.spent += amount
        self.save(assignment)
        self.log(tables.ledger, person=assignment.person, unit=assignment.unit, kind=kind, amount=amount)

    def charge_complete(self, person: Person, amount: int) -> None:
        """A refund if it is below 0."""
        if amount:
            self.row.spent += amount
            self.log(
                tables.ledger,
                person=person.person,
                unit=COMPLETE,
                kind="charge" if amount > 0 else "refund",
                amount=amount,
            )

    # Changing the study

    def log(self, table: sa.Table, **fields: Any) -> None:
        row = {"study": self.row.pk, "at": self.now, **fields}
        self._rows[table][id(row)] = row

    def audit(self, actor: str, action: str, **detail: Any) -> None:
        """Never name a respondent here: the audit log outlives erasure."""
        self.log(tables.audit, actor=actor, action=action, detail=detail)

    def revise(self, definition: Definition | None = None, predictors: Predictors | None = None) -> None:
        """Store a new revision, which every process reads at its next transaction."""
        self.row.revision += 1
        changes: dict[str, Any] = {"predictors": (predictors or self.study.predictors).model_dump(mode="json")}
        if definition:
            changes |= {"edition": self.row.revision, "definition": definition.model_dump(mode="json")}
        self.connection.execute(sa.update(tables.definitions).where(tables.definitions.c.study == self.row.pk), changes)
        self.study = self.cache.study = queries.study(self.connection, self.row, self.study)

    def flush(self) -> None:
        if not self._rows and not self._new and not self.tallies.unsaved and self.row == self._row_before:
            return
        study_row, tallies = self.row, self.tallies
        study_row.tick += 1
        for table, rows in self._new.items():
            insert(self.connection, table, list(rows.values()))
        for table, rows in self._rows.items():
            new = self._new[table]
            upsert(self.connection, table, [row for key, row in rows.items() if key not in new])
        common = {"study": study_row.pk, "tick": study_row.tick}
        sums = [common | {"name": name_of(key), "sums": tallies.rows[key]} for key in tallies.unsaved]
        upsert(self.connection, tables.tallies, sums)
        self.connection.execute(
            _SAVE_ROW, {"study": study_row.pk} | {name: getattr(study_row, name) for name in _ROW_FIELDS}
        )
        self._rows.clear()
        self._new.clear()
        tallies.unsaved.clear()
        self._row_before, self.cache.tick = replace(study_row), study_row.tick
