"""One locked transaction on a study. It keeps rows, money and tallies in step, and writes them together."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among, insert, of_people, update, upsert
from fieldwise.errors import Erased
from fieldwise.records import contributions, queries, runs
from fieldwise.records.feature_state import FeatureState
from fieldwise.records.rows import (
    ACTIVE,
    COMPLETE,
    PAIRED,
    Answer,
    AnswerSource,
    Assignment,
    Origin,
    Person,
    Prediction,
    Record,
    SharedPrompt,
    StudyRow,
)
from fieldwise.records.tallies import Tallies, name_of
from fieldwise.studies.codings import Codings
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
# Most field calls change only these columns of the study's row.
_COUNTERS = ("pk", "tick", "spent", "reserved", "people", "next_expiry")
_APART = ("id", "secret", "planned", "coded")  # These never change, or are written without a new tick.
_OTHERS = tuple(name for name in StudyRow.__annotations__ if name not in (*_COUNTERS, *_APART))
_others = itemgetter(*_OTHERS)


@dataclass(frozen=True)
class Edition:
    """A changed definition, made ready before the study is locked, since a large one takes seconds."""

    stored: dict[str, Any]
    study: Study

    @classmethod
    def of(cls, definition: Definition, before: Study) -> "Edition":
        stored = definition.model_dump(mode="json")
        # Read back, so that it is just what other processes will have.
        return cls(stored, Study(Definition.model_validate(stored), before.pk, before.secret).laid_out())


@dataclass
class StudyCache:
    """What a process keeps about a study from one transaction to the next. The database can always replace it."""

    study: Study
    tick: int = -1
    tallies: Tallies = field(default_factory=Tallies)
    features: FeatureState = field(default_factory=FeatureState)


class StudyTransaction:
    def __init__(
        self, connection: sa.Connection, study_row: StudyRow, cache: StudyCache, now: float, rng: np.random.Generator
    ) -> None:
        self.connection = connection
        self.row = study_row
        self.cache = cache
        self.study = cache.study
        self.tallies = cache.tallies
        self.now = now
        self.rng = rng
        self.features = FeatureState()  # These last for this transaction only. Those in `cache` outlast it.
        self.arriving: str | None = None  # This person's units are not tallied yet. See `records.newcomers`.
        self._row_before = vars(study_row).copy()
        self._is_touched = False
        self._records: dict[int, Record] = {}
        self._by_id: dict[str, Record | None] = {}
        self._erased: set[str] = set()
        self._rows: dict[sa.Table, dict[int, dict[str, Any]]] = defaultdict(dict)
        self._new: dict[sa.Table, dict[int, dict[str, Any]]] = defaultdict(dict)  # New rows are quicker to write.

    # Reading

    def load(self, person_ids: Iterable[str]) -> None:
        """Fetch people ahead of `find`, with one query for them all."""
        load_together({self: person_ids})

    def note_strangers(self, person_ids: Iterable[str]) -> None:
        """Find which of many people are new, so that `load` need not look for them."""
        for person_id in queries.strangers(self.connection, self.study, person_ids):
            self._by_id.setdefault(person_id, None)

    def by_number(self, people: Iterable[int]) -> dict[int, Record]:
        """Return the records of those of these people who still exist."""
        numbers = set(people)
        if not numbers <= self._records.keys():
            load_by_number({self: numbers})
        return {number: self._records[number] for number in numbers if number in self._records}

    def in_order(self, people: Iterable[int]) -> Iterator[Record]:
        """Yield these people's records in order of arrival, reading a page of them at a time."""
        numbers = sorted(people)
        for start in range(0, len(numbers), queries.PAGE):
            records = self.by_number(numbers[start : start + queries.PAGE])
            yield from (records[number] for number in sorted(records))

    def holds(self, person: int) -> bool:
        """Whether this person has been read in this transaction, and so may differ from their stored rows."""
        return person in self._records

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
        number = self.row.people
        rank = self.study.rank(person_id)
        person = Person(self.row.pk, number, person_id, rank, origin, attributes, history or None, ineligible, weight)
        person.created_at = self.now
        record = Record(person)
        self._records[number] = record
        self._by_id[person_id] = record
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
        person = record.person
        values = vars(record.person)
        before = {name: values[name] for name in fields}
        if before == fields:
            return
        reserved = person.reserved
        standing = self._standing(person)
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
        """Return all that the tallies of a person's answers take from the state of their interview."""
        if person.counts(self.study):
            return "counts"
        return "waiting" if person.disposition in ACTIVE else "out"

    def _count(self, record: Record, unit: int | None, sign: int) -> None:
        if record.person.id == self.arriving:
            if unit is None:
                contributions.add_standing(self.tallies, self.study, record.person, sign)
        elif unit is None:
            contributions.add_record(self.tallies, self.study, record, sign)
        else:
            contributions.add_unit(self.tallies, self.study, record, unit, sign)

    def save(self, row: Person | Assignment | Answer | Prediction | SharedPrompt) -> None:
        fields = row.__dict__
        if type(row) is Person:
            row.tick = self.row.tick + 1
        self._rows[TABLES[type(row)]][id(fields)] = fields

    def next_tick(self) -> int:
        """Return the tick with which to mark rows that are written directly, and make sure that the study gets it."""
        self._is_touched = True
        return self.row.tick + 1

    def add_draw(self, record: Record, unit: int, state: Any, source: AnswerSource) -> Assignment:
        """Give a person an assignment that holds no money yet."""
        # The name is no secret. Its letter keeps spreadsheets from reading a number.
        name = f"a{random.getrandbits(60):015x}"
        person = record.person.person
        price = self.study.units[unit].cost
        earlier = record.assignments.get(unit)  # A draw that was withdrawn has left its row.
        draw = Assignment(self.row.pk, person, unit, name, state, source, 0, price, self.now, self.now)
        if earlier:
            earlier.__dict__.update(draw.__dict__)
            self.save(earlier)
            return earlier
        record.assignments[unit] = draw
        self._new[tables.assignments][id(draw.__dict__)] = draw.__dict__
        return draw

    def want(self, record: Record, question: int, priority: int = PAIRED) -> bool:
        """Put a prediction in the outbox, if the workers make any for this question, and say whether it is new."""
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
        amount = -assignment.price if refund else assignment.price
        kind = "refund" if refund else "charge"
        assignment.refunded = refund
        self.row.spent += amount
        self.save(assignment)
        self.log(tables.ledger, person=assignment.person, unit=assignment.unit, kind=kind, amount=amount)

    def charge_complete(self, person: Person, amount: int) -> None:
        """Charge for a complete, or refund one if the amount is below 0."""
        self.charge_person(person, COMPLETE, amount)

    def charge_person(self, person: Person, unit: int, amount: int) -> None:
        if amount:
            kind = "charge" if amount > 0 else "refund"
            self.row.spent += amount
            self.log(tables.ledger, person=person.person, unit=unit, kind=kind, amount=amount)

    # Changing the study

    def log(self, table: sa.Table, **fields: Any) -> None:
        row = {"study": self.row.pk, "at": self.now, **fields}
        self._rows[table][id(row)] = row

    def audit(self, actor: str, action: str, **detail: Any) -> None:
        """Write to the audit log. Never name a respondent here, since the log outlives erasure."""
        self.log(tables.audit, actor=actor, action=action, detail=detail)

    def revise(
        self, edition: Edition | None = None, predictors: Predictors | None = None, codings: Codings | None = None
    ) -> None:
        """Store a new revision, which every process reads at its next transaction."""
        self.row.revision += 1
        changes: dict[str, Any] = {"predictors": (predictors or self.study.predictors).model_dump(mode="json")}
        if codings:
            changes["codings"] = codings.model_dump(mode="json")
        if edition:
            changes |= {"edition": self.row.revision, "definition": edition.stored}
        self.connection.execute(sa.update(tables.definitions).where(tables.definitions.c.study == self.row.pk), changes)
        earlier = edition.study.as_edition(self.row.revision) if edition else self.study
        revised = queries.revised(self.connection, self.row, earlier)
        assert revised
        self.study = revised
        self.cache.study = revised

    def discard_changes(self) -> bool:
        """Drop the rows that wait to be written, and say whether there were any. This is for a trial run."""
        has_changes = bool(self._rows or self._new)
        self._rows.clear()
        self._new.clear()
        return has_changes

    def flush(self) -> None:
        flush_together([self])


# Transactions that share a connection read and write with one statement for each table, however many they are.


def load_together(wanted: Mapping[StudyTransaction, Iterable[str]]) -> None:
    ranks = {tx.study.rank(name): (tx, name) for tx, ids in wanted.items() for name in ids if name not in tx._by_id}
    if not ranks:
        return
    for tx, person_id in ranks.values():
        tx._by_id[person_id] = None
    _keep(wanted, among(tx.connection, tables.people.c.rank, list(ranks)))
    for row in among(tx.connection, tables.erased.c.rank, [rank for rank, (of, _) in ranks.items() if of.row.erased]):
        tx, person_id = ranks[row.rank]
        tx._erased.add(person_id)


def load_by_number(wanted: Mapping[StudyTransaction, Iterable[int]]) -> None:
    keys = [(tx.row.pk, number) for tx, numbers in wanted.items() for number in set(numbers) - tx._records.keys()]
    if keys:
        _keep(wanted, of_people(next(iter(wanted)).connection, tables.people, keys))


def _keep(transactions: Collection[StudyTransaction], people: Sequence[Any]) -> None:
    by_study = {tx.row.pk: tx for tx in transactions} if people else {}
    for record in queries.records(next(iter(transactions)).connection, people):
        tx = by_study[record.person.study]
        tx._records[record.person.person] = record
        tx._by_id[record.person.id] = record


def flush_together(transactions: Iterable[StudyTransaction]) -> None:
    new = defaultdict[sa.Table, list[dict[str, Any]]](list)
    changed = defaultdict[sa.Table, list[dict[str, Any]]](list)
    study_rows = []
    names = tuple[str, ...](_COUNTERS)
    for tx in transactions:
        row = vars(tx.row)
        tallies = tx.tallies
        if not (tx._rows or tx._new or tallies.unsaved or tx._is_touched) and row == tx._row_before:
            continue
        tick = tx.row.tick + 1
        tx.row.tick = tick
        tx.cache.tick = tick
        for table, rows in tx._new.items():
            new[table] += rows.values()
        for table, rows in tx._rows.items():
            fresh = tx._new.get(table, ())
            changed[table] += [fields for key, fields in rows.items() if key not in fresh]
        changed[tables.tallies] += [
            {"study": row["pk"], "tick": tick, "name": name_of(key), "sums": tallies.rows[key]}
            for key in tallies.unsaved
        ]
        study_rows.append(row)
        if _others(row) != _others(tx._row_before):
            names = _COUNTERS + _OTHERS
        tx._rows.clear()
        tx._new.clear()
        tallies.unsaved.clear()
        tx._row_before = row.copy()
        tx._is_touched = False
    if study_rows:
        for written in (batch for batch in (new, changed) if tables.people in batch):
            written[tables.people] = [
                person | {"ineligible": runs.packed(person["ineligible"])} if person["ineligible"] else person
                for person in written[tables.people]
            ]
        for table, fields in new.items():
            insert(tx.connection, table, fields)
        for table, fields in changed.items():
            upsert(tx.connection, table, fields)
        update(tx.connection, tables.studies, [{name: row[name] for name in names} for row in study_rows])
