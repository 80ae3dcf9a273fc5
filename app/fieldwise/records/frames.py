"""Load a study's frame from the database, and keep it. It is read once, and then only where it has changed."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pydantic_core

from fieldwise.db import tables
from fieldwise.priority import giving_way
from fieldwise.questionnaire.variables import Variable
from fieldwise.records import fits, membership, runs
from fieldwise.records.design_weights import Reach
from fieldwise.records.frame import ByPerson, Column, Frame, Values
from fieldwise.records.rows import Offer
from fieldwise.records.scan import NOBODY, Scan
from fieldwise.records.slots import Slots
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import Summary
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

PEOPLE_AT_ONCE = 10_000
KEPT_SECONDS = 300  # after its last use; this also bounds how long another process remembers an erased person


class FrameCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.timer: threading.Timer | None = None
        self._start(None, False)

    def _start(self, basis: object, distributions: bool) -> None:
        self._basis, self._distributions, self._tick = basis, distributions, -1
        self._columns: dict[int, Column] = {}
        self._attributes: dict[str, Values] = {}
        self._first: dict[str, Values] = {}
        self._answers: dict[str, Values] = {}
        self._unfinished, self._derived = np.zeros(1, bool), Slots()
        self._fitted: int | None = None
        self._model: str | None = None
        self._kinds: dict[str, int] = {}
        self._kind, self._reach = np.zeros(1, np.int32), np.zeros((0, 0), np.int8)
        self._counted, self._uploaded, self._weight = np.zeros(1, bool), np.zeros(1, bool), np.full(1, np.nan)

    def frame(self, reader: StudyReader, distributions: bool) -> Frame:
        row, study = reader.row, reader.study
        distributions |= any(question.nominal for question in study.predicted.values())
        basis = (
            row.pk,
            row.secret,
            row.erased,
            len(study.questions),
            [study.active_version(number) for number in study.items],
        )
        if basis != self._basis or row.tick < self._tick or distributions > self._distributions:
            self._start(basis, distributions)
        if row.tick != self._tick:
            self._basis = None  # until it is whole again
            self._refresh(Scan(reader))
            self._basis, self._tick = basis, row.tick
        if (fitted := (fit := fits.summary(reader)) and fit.tick) != self._fitted:
            self._fitted, self._model, self._derived = fitted, fits.model(reader), Slots()
        usable, scan = np.ones(len(study.units), bool), Scan(reader)
        if self._uploaded.any():
            usable = Summary(study, reader.tallies).moments()[1].usable
        return Frame(
            study,
            counted=self._counted,
            uploaded=self._uploaded,
            weight=self._weight,
            columns=self._columns,
            stored=partial(self._stored, scan),
            uploads_usable=usable,
            kind=self._kind,
            reach=self._reach,
            unfinished=self._unfinished,
            first=partial(self._attribute, scan, first=True),
            model=self._model,
            unsure=scan.unsure,
            derived=self._derived,
        )

    def _refresh(self, scan: Scan) -> None:
        size, people = scan.reader.row.people + 1, tables.people.c
        changed = np.arange(1, size)
        if self._tick >= 0:
            changed = np.sort(scan.columns(tables.people, people.tick > self._tick, people.person)[0])
            if not len(changed):
                return
        by_person = self._counted, self._uploaded, self._weight, self._kind, self._unfinished
        self._counted, self._uploaded, self._weight, self._kind, self._unfinished = (
            np.pad(each, (0, size - len(each))) for each in by_person
        )
        self._answers, self._derived = {}, Slots()
        self._correct_attributes(scan)
        stale = np.zeros(size, bool)
        stale[changed] = True
        parts = {number: [column.where(~stale[column.person])] for number, column in self._columns.items()}
        chunks = [changed[start : start + PEOPLE_AT_ONCE] for start in range(0, max(len(changed), 1), PEOPLE_AT_ONCE)]
        for chunk in chunks:
            self._read_people(scan, chunk)
        with ThreadPoolExecutor(2) as threads:  # one builds its arrays while the other waits for the database
            for found in threads.map(partial(self._read, scan), chunks):
                for number, column in found.items():
                    parts.setdefault(number, []).append(column)
        self._columns = {}
        while parts:  # a question at a time, so that the frame is never in memory twice
            number, pieces = parts.popitem()
            self._columns[number] = Column.joined(pieces)

    def _read_people(self, scan: Scan, people: Array) -> None:
        study, found = scan.reader.study, scan.people(people)
        self._counted[found.person] = membership.counted(study, found.excluded, found.qualified, found.unfinished)
        self._uploaded[found.person], self._weight[found.person] = found.uploaded, found.weight
        self._unfinished[found.person] = found.unfinished
        new = list(set(found.standing or ["[null,null]"]) - self._kinds.keys())
        self._kinds |= {text: len(self._kinds) + place for place, text in enumerate(new)}
        if new:
            rows = [_reach(study, *pydantic_core.from_json(text)) for text in new]
            self._reach = np.vstack([self._reach.reshape(-1, len(study.questions)), rows])
        self._kind[found.person] = [self._kinds[text] for text in found.standing]

    def _reach_of(self, question: int, people: Array) -> Array:
        return np.asarray(self._reach[self._kind[people], question])

    def _read(self, scan: Scan, people: Array) -> dict[int, Column]:
        study = scan.reader.study
        asked, answers = scan.asked(people), scan.answers(people)
        predictions, distributions = scan.predictions(people), scan.distributions(people, self._distributions)
        nothing = ByPerson(NOBODY, np.zeros((0, 1)))
        # A unit with nothing to estimate still takes up a person's draw, which borrowing must know.
        others = [
            unit.questions[0] for unit in study.units if not unit.core and study.items.keys().isdisjoint(unit.questions)
        ]
        return {
            number: Column.of(
                asked[number],
                answers.get(number, nothing),
                predictions.get(number, ByPerson(NOBODY, NOBODY)),
                distributions.get(number, nothing),
                self._counted,
                partial(self._reach_of, number),
            )
            for number in giving_way((*study.items, *others))
        }

    def _stored(self, scan: Scan, variable: Variable) -> Values:
        if variable.source == "attribute":
            return self._attribute(scan, variable.name)
        if variable.name not in self._answers:
            found = scan.arms(variable) if variable.source == "arm" else scan.chosen(variable.questions[0])
            self._answers[variable.name] = Values.of(found, len(self._counted))
        return self._answers[variable.name]

    def _attribute(self, scan: Scan, name: str, first: bool = False) -> Values:
        """Only new people are read, since corrections are followed as they come."""
        found, size = (self._first if first else self._attributes).setdefault(name, Values()), len(self._counted)
        for start in range(len(found.codes), size, PEOPLE_AT_ONCE):
            stop = min(start + PEOPLE_AT_ONCE, size)
            numbers, profiles = scan.attributes(tables.people.c.person.between(start, stop - 1), first)
            codes = np.full(stop - start, -1, np.int32)
            codes[numbers - start] = [found.code(profile.get(name)) for profile in profiles]
            found.codes = np.concatenate([found.codes, codes])
        return found

    def _correct_attributes(self, scan: Scan) -> None:
        if not self._attributes:
            return
        people = tables.people.c
        numbers, profiles = scan.attributes((people.tick > self._tick) & people.later_attributes.is_not(None))
        for name, attribute in self._attributes.items():
            for number, profile in zip(numbers, profiles, strict=True):
                if number < len(attribute.codes):
                    attribute.codes[number] = attribute.code(profile.get(name))


def _reach(study: Study, ineligible: list[int] | None, offer: Offer | None) -> Array:
    reach = np.full(len(study.questions), Reach.UNDRAWN if offer is None else Reach.INELIGIBLE, np.int8)
    if offer and offer["questions"]:
        reach[:] = Reach.CHANCE
        reach[offer["questions"] :] = reach[offer["stopped"]] = Reach.NO_CHANCE
    reach[[number for unit in runs.unpacked(ineligible) for number in study.units[unit].questions]] = Reach.INELIGIBLE
    return reach


@contextmanager
def reading(store: Store, study_id: str, distributions: bool = False) -> Iterator[Frame]:
    """The study's frame as it is now. `distributions` adds those of the predictions, which shares need."""
    with with_reader(store, study_id, distributions) as (frame, _):
        yield frame


@contextmanager
def with_reader(store: Store, study_id: str, distributions: bool = False) -> Iterator[tuple[Frame, StudyReader]]:
    """Both as of the same moment."""
    features = store.features(study_id)
    cache = features.get(FrameCache)
    with store.analysis.take(study_id), cache.lock, store.read(study_id) as reader:
        if cache.timer:
            cache.timer.cancel()
        cache.timer = threading.Timer(KEPT_SECONDS, features.drop, (FrameCache,))
        cache.timer.daemon = True
        cache.timer.start()
        yield cache.frame(reader, distributions), reader


def forget(store: Store, study_id: str) -> None:
    store.features(study_id).drop(FrameCache)
