"""Load a study's frame from the database, and keep it. It is read once, and then only where it has changed."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pydantic_core
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.engine import to_json
from fieldwise.records import membership, runs
from fieldwise.records.code_cache import CodeCache
from fieldwise.records.feature_state import FeatureState
from fieldwise.records.frame import ByPerson, Frame, QuestionRows, Reach, VariableValues
from fieldwise.records.rows import FromFile, Offer
from fieldwise.records.scan import NOBODY, Scan
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

T = TypeVar("T")

PEOPLE_AT_ONCE = 10_000
# A frame is kept this long after its last use. That also bounds how long another process remembers an erased person.
KEPT_SECONDS = 300


class FrameCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.timer: threading.Timer | None = None
        self._start(None, False)

    def _start(self, basis: object, distributions: bool) -> None:
        """Forget all that has been read. `basis` is whatever must stay the same for the arrays to be reused."""
        self._basis = basis
        self._distributions = distributions
        self._tick = -1
        self._columns: dict[int, QuestionRows] = {}
        self._open_columns: dict[int, QuestionRows] = {}
        self._codes: dict[int, CodeCache] = {}
        self._stored: dict[str, VariableValues] = {}
        self._first: dict[str, VariableValues] = {}
        self._superseded: dict[str, VariableValues] = {}
        self._edition = -1
        self._unfinished = np.zeros(1, bool)
        self._derived = FeatureState()
        self._fitted: int | None = None
        self._model: str | None = None
        self._standing_numbers: dict[str, int] = {}
        self._files: dict[str, int] = {}
        self._not_in_file = np.zeros((0, 0), bool)
        self._file = np.zeros(0, int)
        self._says_not_asked = np.zeros(0, bool)
        self._standing = np.zeros(1, np.int32)
        self._reach = np.zeros((0, 0), np.int8)
        self._counted = np.zeros(1, bool)
        self._uploaded = np.zeros(1, bool)
        self._weight = np.full(1, np.nan)

    def frame(self, reader: StudyReader, distributions: bool) -> Frame:
        row = reader.row
        study = reader.study
        distributions |= any(question.nominal for question in study.predicted.values())
        basis = (
            row.pk,
            row.secret,
            row.erased,
            len(study.questions),
            [study.active_version(number) for number in study.items],
            study.definition.attributes,
            study.definition.experiments,
            _not_in_columns(study),
            study.read_by_conditions,
            {number: coding.started for number, coding in study.coded.items()},
        )
        if basis != self._basis or row.tick < self._tick or distributions > self._distributions:
            self._start(basis, distributions)
            self._codes = {number: CodeCache(number) for number in study.coded}
        scan = Scan(reader)
        self._basis = None  # There is no basis until the frame is whole again.
        if row.tick != self._tick:
            self._refresh(scan)
        coded = {n: cache.snapshot(scan, study.coded[n], self._counted) for n, cache in self._codes.items()}
        self._basis = basis
        self._tick = row.tick
        if (fitted := _of_last_fit(reader, tables.fits.c.tick)) != self._fitted:
            self._fitted = fitted
            self._model = _of_last_fit(reader, tables.fits.c.model)
            self._derived = FeatureState()
        if study.edition != self._edition:
            self._edition = study.edition
            self._derived = FeatureState()
        usable = np.ones(len(study.units), bool)
        if self._uploaded.any():
            usable = TallyMoments(study, reader.tallies).moments()[1].usable
        return Frame(
            study,
            counted=self._counted,
            uploaded=self._uploaded,
            weight=self._weight,
            columns=self._columns,
            stored=self._stored,
            uploads_usable=usable,
            standing=self._standing,
            reach=self._reach,
            unfinished=self._unfinished,
            first=self._first,
            superseded=self._superseded,
            file=self._file,
            not_in_file=self._not_in_file,
            says_not_asked=self._says_not_asked,
            open_columns=self._open_columns,
            coded=coded,
            model=self._model,
            derived=self._derived,
        )

    def _refresh(self, scan: Scan) -> None:
        """Read again the rows of the people who have changed since the last tick."""
        size = scan.reader.row.people + 1
        people = tables.people.c
        changed = np.arange(1, size)
        if self._tick >= 0:
            changed = np.sort(scan.columns(tables.people, people.tick > self._tick, people.person)[0])
            if not len(changed):
                return
        more = (0, size - len(self._counted))
        self._counted = np.pad(self._counted, more)
        self._uploaded = np.pad(self._uploaded, more)
        self._weight = np.pad(self._weight, more)
        self._standing = np.pad(self._standing, more)
        self._unfinished = np.pad(self._unfinished, more)
        self._derived = FeatureState()
        stale = np.zeros(size, bool)
        stale[changed] = True
        parts = _unchanged(self._columns, stale)
        open_parts = _unchanged(self._open_columns, stale)
        for cache in self._codes.values():
            cache.make_room(size)
        chunks = [changed[start : start + PEOPLE_AT_ONCE] for start in range(0, max(len(changed), 1), PEOPLE_AT_ONCE)]
        for chunk in chunks:
            self._read_people(scan, chunk)
        self._read_variables(scan, chunks)
        with ThreadPoolExecutor(2) as threads:  # One builds its arrays while the other waits for the database.
            for columns, open_columns in threads.map(partial(self._read, scan), chunks):
                for number, column in columns.items():
                    parts.setdefault(number, []).append(column)
                for number, column in open_columns.items():
                    open_parts.setdefault(number, []).append(column)
        self._open_columns = {number: QuestionRows.joined(pieces) for number, pieces in open_parts.items()}
        self._columns = {}
        while parts:  # One question is taken at a time, so that the frame is never in memory twice.
            number, pieces = parts.popitem()
            self._columns[number] = QuestionRows.joined(pieces)

    def _read_people(self, scan: Scan, people: Array) -> None:
        study = scan.reader.study
        columns = scan.people(people)
        self._counted[columns.person] = membership.counted(
            study, columns.excluded, columns.qualified, columns.unfinished
        )
        self._uploaded[columns.person] = columns.uploaded
        self._weight[columns.person] = columns.weight
        self._unfinished[columns.person] = columns.unfinished
        new = list(set(columns.standing or ["[null,null,null]"]) - self._standing_numbers.keys())
        self._standing_numbers |= {text: len(self._standing_numbers) + place for place, text in enumerate(new)}
        if new:
            self._add_standings(study, [pydantic_core.from_json(text) for text in new])
        self._standing[columns.person] = [self._standing_numbers[text] for text in columns.standing]

    def _add_standings(self, study: Study, standings: list[Any]) -> None:
        # Someone whom we have fielded since is no longer known only from their file.
        files = [None if offer else file for _, offer, file in standings]
        rows = [
            _reach(study, ineligible, offer, file)
            for (ineligible, offer, _), file in zip(standings, files, strict=True)
        ]
        self._reach = np.vstack([self._reach.reshape(-1, len(study.questions)), rows])
        numbers = [self._files.setdefault(file["id"], len(self._files)) if file else -1 for file in files]
        self._file = np.append(self._file, numbers)
        lacking = [_not_in(study, file) for file in files]
        self._not_in_file = np.vstack([self._not_in_file.reshape(-1, len(study.questions)), lacking])
        says_not_asked = [(file or {}).get("blanks") == "not_asked" for file in files]
        self._says_not_asked = np.append(self._says_not_asked, says_not_asked)

    def _read_variables(self, scan: Scan, chunks: list[Array]) -> None:
        """Read these people's variables into new objects, so that earlier frames keep the values that they had."""
        study = scan.reader.study
        size = len(self._counted)
        first = {name: list[str | None]() for name in study.definition.attributes}
        latest: defaultdict[str, list[str | None]] = defaultdict(list)
        superseded: defaultdict[str, list[str | None]] = defaultdict(list)
        people = []
        questions = _not_in_columns(study)
        gates = study.read_by_conditions
        arms = [variable for variable in study.variables.values() if variable.source == "arm"]
        for chunk in giving_way(chunks) if first or arms or questions or gates else ():
            profiles = scan.profiles(chunk)
            people.append(profiles.person)
            current = [later or original for original, later in zip(profiles.first, profiles.later, strict=True)]
            for name, texts in first.items():
                texts += [profile.get(name) for profile in profiles.first]
                latest[name] += [profile.get(name) for profile in current]
            for variable in arms:
                values = [variable.experiments[0].value(variable.name, given or {}) for given in profiles.arms]
                latest[variable.name] += [to_json(value) if isinstance(value, list) else value for value in values]
            for number, said in scan.said(chunk, questions).items():
                latest[study.questions[number].id] += map(said.get, profiles.person.tolist())
            for number, said in scan.superseded(chunk, gates).items():
                superseded[study.questions[number].id] += map(said.get, profiles.person.tolist())

        def changed(values: dict[str, VariableValues], texts: dict[str, list[str | None]]) -> dict[str, VariableValues]:
            return {
                name: values.get(name, VariableValues()).changed(np.concatenate(people), texts[name], size)
                for name in texts
            }

        self._first = changed(self._first, first)
        self._stored = changed(self._stored, latest)
        self._superseded = changed(self._superseded, superseded)

    def _reach_of(self, question: int, people: Array) -> Array:
        return np.asarray(self._reach[self._standing[people], question])

    def _read(self, scan: Scan, people: Array) -> tuple[dict[int, QuestionRows], dict[int, QuestionRows]]:
        """Read some people's rows for the closed questions, and then for the coded ones."""
        study = scan.reader.study
        asked = scan.asked(people)
        answers = scan.answers(people)
        predictions = scan.predictions(people)
        distributions = scan.distributions(people, self._distributions)
        unsure = scan.unsure(people)
        nothing = ByPerson(NOBODY, np.zeros((0, 1)))
        # A unit with nothing to estimate still takes up a person's draw, which borrowing must know.
        others = [
            unit.questions[0] for unit in study.units if not unit.core and study.items.keys().isdisjoint(unit.questions)
        ]

        def rows(number: int, answered: ByPerson) -> QuestionRows:
            return QuestionRows.of(
                study.questions[number],
                asked[number],
                answered,
                unsure.get(number, ByPerson(NOBODY, NOBODY)),
                predictions.get(number, ByPerson(NOBODY, NOBODY)),
                distributions.get(number, nothing),
                self._counted,
                partial(self._reach_of, number),
            )

        open_columns = {}
        for number, texts in scan.texts(people, study.coded).items():
            self._codes[number].note_texts(study, people, texts)
            open_columns[number] = rows(number, ByPerson(np.array(list(texts), int), np.zeros((len(texts), 1))))
        columns = {number: rows(number, answers.get(number, nothing)) for number in giving_way((*study.items, *others))}
        return columns, open_columns


def _unchanged(columns: dict[int, QuestionRows], stale: Array) -> dict[int, list[QuestionRows]]:
    """Start a list of parts for each question, with the rows of the people who are not `stale`."""
    return {number: [column.where(~stale[column.person])] for number, column in columns.items()}


def _not_in_columns(study: Study) -> list[int]:
    """List the questions that can cut or route people, and whose answers cannot be told from their rows."""
    if study.definition.panel:  # A round's answers are no sample, so columns leave them out.
        return [number for number in study.items if study.variables[study.questions[number].id].source == "answer"]
    read = set(study.read_by_conditions)
    read.update(number for name in study.definition.groups for number in study.variables[name].questions)
    in_columns = {n for n in study.items if n in study.predicted or study.questions[n].is_tick_all}
    return sorted(read - in_columns)


def _reach(study: Study, ineligible: list[int] | None, offer: Offer | None, file: FromFile | None) -> Array:
    """Say how someone with this standing stood to each question."""
    reach = np.full(len(study.questions), Reach.UNDRAWN if offer is None else Reach.INELIGIBLE, np.int8)
    if offer and offer["questions"]:
        reach[:] = Reach.CHANCE
        reach[offer["questions"] :] = Reach.NO_CHANCE
        reach[offer["stopped"]] = Reach.NO_CHANCE
    units = runs.unpacked(ineligible)
    reach[[number for unit in units for number in study.units[unit].questions]] = Reach.INELIGIBLE
    if file and file.get("blanks") != "not_eligible":
        blank = (study.units[unit] for unit in set(units).difference(file.get("excluded", ())))
        reach[[number for unit in blank if not unit.core for number in unit.questions]] = Reach.BLANK
        reach[file.get("not_given", [])] = Reach.BLANK
    return reach


def _not_in(study: Study, file: FromFile | None) -> Array:
    """Say, by question, which ones a person's files lacked. A file that 0.2.0 imported has no record of that."""
    lacks = np.zeros(len(study.questions), bool)
    if file and "has" in file:
        lacks[:] = True
        lacks[runs.unpacked(file["has"])] = False
    return lacks


@contextmanager
def reading(store: Store, study_id: str, distributions: bool = False) -> Iterator[Frame]:
    """Hold the study's frame as it is now. `distributions` adds those of the predictions, which shares need."""
    with with_reader(store, study_id, distributions) as (frame, _):
        yield frame


@contextmanager
def with_reader(store: Store, study_id: str, distributions: bool = False) -> Iterator[tuple[Frame, StudyReader]]:
    """Hold the study's frame and a reader, both as of the same moment."""
    with _held(store, study_id) as cache, store.read(study_id) as reader:
        yield cache.frame(reader, distributions), reader


@contextmanager
def for_a_file(store: Store, study_id: str, prepare: Callable[[StudyReader, Frame], T]) -> Iterator[T]:
    """Prepare a file from the study's frame, and then keep only the reader, so that no analyst waits for the file."""
    with ExitStack() as reading_on:
        with _held(store, study_id) as cache:
            reader = reading_on.enter_context(store.read(study_id))
            prepared = prepare(reader, cache.frame(reader, False))
        yield prepared


@contextmanager
def _held(store: Store, study_id: str) -> Iterator[FrameCache]:
    cache = store.features(study_id).get(FrameCache)
    with store.analysis.take(study_id), cache.lock:
        if cache.timer:
            cache.timer.cancel()
        # The timer holds nothing of the study, so that forgetting the study frees its frame.
        cache.timer = threading.Timer(KEPT_SECONDS, store.release, (study_id,))
        cache.timer.daemon = True
        cache.timer.start()
        yield cache


def forget(store: Store, study_id: str) -> None:
    store.features(study_id).drop(FrameCache)


def _of_last_fit(reader: StudyReader, column: sa.Column[Any]) -> Any:
    """Read one column of the study's last fit for borrowing, or None if there has been no fit."""
    return reader.connection.scalar(sa.select(column).where(tables.fits.c.study == reader.row.pk))
