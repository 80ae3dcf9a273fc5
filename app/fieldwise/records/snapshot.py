"""A study's rows as arrays, for the estimates that tallies cannot give. It is read once, then only where it changed."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records.scan import Scan
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.arrays import Array

PEOPLE_AT_ONCE = 10_000
KEPT_SECONDS = 300  # after its last use; this also bounds how long another process remembers an erased person


@dataclass(frozen=True)
class Column:
    """One question's rows, for the people who count: those asked, and those in its pool. NaN is no value."""

    person: Array
    asked: Array
    y: Array
    f: Array
    distribution: Array  # a column for each option, if distributions were asked for

    def where(self, keep: Array) -> "Column":
        return Column(*(values[keep] for values in vars(self).values()))


@dataclass
class Attribute:
    levels: dict[str, int] = field(default_factory=dict)
    codes: Array = field(default_factory=lambda: np.full(1, -1, np.int32))  # by person; -1 if they have none

    def code(self, value: str | None) -> int:
        return -1 if value is None else self.levels.setdefault(value, len(self.levels))


class Snapshot:
    """Arrays about people are indexed by their number."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.timer: threading.Timer | None = None
        self._start(None, False)

    def _start(self, basis: object, distributions: bool) -> None:
        self._basis, self._distributions, self._tick = basis, distributions, -1
        self.columns: dict[int, Column] = {}
        self._attributes: dict[str, Attribute] = {}
        self.counted, self.uploaded, self.weight = np.zeros(1, bool), np.zeros(1, bool), np.full(1, np.nan)

    def refresh(self, reader: StudyReader, distributions: bool) -> None:
        study_row, study, people = reader.row, reader.study, tables.people.c
        distributions |= any(study.questions[number].nominal for number in study.items)
        basis = (
            study_row.pk,
            study_row.secret,
            study_row.erased,
            [study.active_version(number) for number in study.items],
        )
        if basis != self._basis or study_row.tick < self._tick or distributions > self._distributions:
            self._start(basis, distributions)
        if study_row.tick == self._tick:
            return
        scan, changed = Scan(reader), np.arange(1, study_row.people + 1)
        if self._tick >= 0:
            changed = np.sort(scan.columns(tables.people, people.tick > self._tick, people.person)[0])
        more = study_row.people + 1 - len(self.counted)
        self.counted, self.uploaded, self.weight = (
            np.pad(a, (0, more)) for a in (self.counted, self.uploaded, self.weight)
        )
        self._correct_attributes(scan)
        stale = np.zeros(len(self.counted), bool)
        stale[changed] = True
        parts = {number: [column.where(~stale[column.person])] for number, column in self.columns.items()}
        self._basis = None  # until it is whole again
        chunks = [changed[start : start + PEOPLE_AT_ONCE] for start in range(0, len(changed), PEOPLE_AT_ONCE)]
        with ThreadPoolExecutor(2) as threads:  # one builds its arrays while the other waits for the database
            for found in threads.map(lambda chunk: list(self._read(scan, chunk)), chunks):
                for number, column in found:
                    parts.setdefault(number, []).append(column)
        for number in study.items:
            pieces = parts.pop(number, None) or [self._blank(reader, number, np.zeros(0, int))]
            self.columns[number] = Column(*map(np.concatenate, zip(*(vars(p).values() for p in pieces), strict=True)))
        self._basis, self._tick = basis, study_row.tick

    def attribute(self, reader: StudyReader, name: str) -> Attribute:
        """Only new people are read, since `refresh` follows corrections."""
        found, people, size = self._attributes.setdefault(name, Attribute()), tables.people.c, len(self.counted)
        for start in range(len(found.codes), size, PEOPLE_AT_ONCE):
            stop = min(start + PEOPLE_AT_ONCE, size)
            latest = sa.func.coalesce(people.later_attributes, people.attributes)
            numbers, profiles = Scan(reader).columns(
                tables.people, people.person.between(start, stop - 1), people.person, latest
            )
            codes = np.full(stop - start, -1, np.int32)
            codes[numbers - start] = [found.code(profile.get(name)) for profile in profiles]
            found.codes = np.concatenate([found.codes, codes])
        return found

    def _correct_attributes(self, scan: Scan) -> None:
        if not self._attributes:
            return
        people = tables.people.c
        corrected = (people.tick > self._tick) & people.later_attributes.is_not(None)
        numbers, profiles = scan.columns(tables.people, corrected, people.person, people.later_attributes)
        for name, attribute in self._attributes.items():
            for number, profile in zip(numbers, profiles, strict=True):
                if number < len(attribute.codes):
                    attribute.codes[number] = attribute.code(profile.get(name))

    def _blank(self, reader: StudyReader, number: int, people: Array) -> Column:
        size, width = len(people), len(reader.study.questions[number].scored) * self._distributions
        values = (np.full(shape, np.nan) for shape in (size, size, (size, width)))
        return Column(people.astype(np.int32), np.zeros(size, bool), *values)

    def _read(self, scan: Scan, people: Array) -> Iterator[tuple[int, Column]]:
        reader, study = scan.reader, scan.reader.study

        def theirs(table: sa.Table) -> sa.ColumnElement[bool]:
            run = people[-1] - people[0] == len(people) - 1
            return (
                table.c.person.between(int(people[0]), int(people[-1])) if run else table.c.person.in_(people.tolist())
            )

        c = tables.people.c
        state = sa.case((c.exclusion.is_not(None), 0), (c.origin == "upload", 1), else_=2)
        numbers, states, weights = scan.columns(
            tables.people, theirs(tables.people), c.person, state, sa.func.coalesce(c.weight, -1)
        )
        self.counted[numbers], self.uploaded[numbers] = states > 0, states == 1
        self.weight[numbers] = np.where(weights >= 0, weights, np.nan)

        c = tables.assignments.c
        wanted = theirs(tables.assignments) & c.state.in_(("open", "expired", "closed"))
        asked = scan.by(tables.assignments, wanted, c.unit, c.size)
        stopped: dict[int, list[int]] = {}
        for person, numbers in zip(
            *scan.columns(tables.assignments, wanted & c.stopped.is_not(None), c.person, c.stopped), strict=True
        ):
            for number in numbers:
                stopped.setdefault(number, []).append(person)
        c = tables.answers.c
        wanted = theirs(tables.answers) & (c.source != "round")
        whole = sa.cast(c.value, sa.BigInteger)  # which SQLite turns into text in half the time
        value = sa.type_coerce(
            sa.case((c.skip.is_not(None), _SKIP), (c.value == whole, whole), else_=c.value), sa.Double
        )
        answers = scan.by(tables.answers, wanted, c.question, c.revision, value)
        c, older = tables.predictions.c, study.predictors.active
        version = sa.case(older, value=c.question, else_=study.version) if older else study.version
        wanted = theirs(tables.predictions) & c.value.is_not(None) & (c.version == version)
        predictions = scan.by(tables.predictions, wanted, c.question, 0, c.value)
        spreads: dict[int, list[tuple[int, list[float]]]] = {}
        if self._distributions:
            found = scan.columns(
                tables.predictions, wanted & c.distribution.is_not(None), c.question, c.person, c.distribution
            )
            for number, person, spread in zip(*found, strict=True):
                spreads.setdefault(number, []).append((person, spread))

        none = (np.zeros(0, int),) * 3
        for unit, each in enumerate(study.units):
            for place, number in enumerate(each.questions):
                (drawn, sizes, *_), (predicted, _, f) = asked.get(unit, none), predictions.get(number, none)
                shown = drawn[sizes > place]
                if number in stopped:
                    shown = np.setdiff1d(shown, stopped[number])
                if not len(shown) and not len(predicted):
                    continue
                column = self._blank(reader, number, _union(shown, predicted))
                column.asked[np.searchsorted(column.person, shown)] = True
                column.f[np.searchsorted(column.person, predicted)] = f
                answered, revisions, y = answers.get(number, none)
                for revision in np.unique(revisions):
                    rows = revisions == revision
                    column.y[np.searchsorted(column.person, answered[rows])] = np.where(
                        y[rows] == _SKIP, np.nan, y[rows]
                    )
                if number in spreads:
                    who, spread = zip(*spreads[number], strict=True)
                    column.distribution[np.searchsorted(column.person, who)] = spread
                keep = self.counted[column.person]
                keep[~column.asked] &= ~scan.ineligible(column.person[~column.asked], unit)
                yield number, column.where(keep)


_SKIP = 1e13  # beyond any answer


def _union(one: Array, other: Array) -> Array:
    """Both are in order already, which np.union1d cannot make use of."""
    both = np.sort(np.concatenate([one, other]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]


@contextmanager
def reading(store: Store, study_id: str, distributions: bool = False) -> Iterator[tuple[StudyReader, Snapshot]]:
    """A view of the study, and its snapshot as of that view."""
    store.study(study_id)
    snapshot: Snapshot = store.snapshots.setdefault(study_id, Snapshot())
    with snapshot.lock, store.read(study_id) as reader:
        if snapshot.timer:
            snapshot.timer.cancel()
        snapshot.timer = threading.Timer(KEPT_SECONDS, store.snapshots.pop, (study_id, None))
        snapshot.timer.daemon = True
        snapshot.timer.start()
        snapshot.refresh(reader, distributions)
        yield reader, snapshot
