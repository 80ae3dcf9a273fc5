"""The way in to a study: a `StudyReader` to read it, or a `StudyTransaction` to change it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakValueDictionary

import sqlalchemy as sa

from fieldwise.db.engine import Database
from fieldwise.records import queries
from fieldwise.records.rows import StudyRow
from fieldwise.records.slots import Slots
from fieldwise.records.tallies import Tallies
from fieldwise.records.transaction import StudyCache, StudyTransaction
from fieldwise.settings import Settings
from fieldwise.studies.study import Study


@dataclass
class StudyReader:
    connection: sa.Connection
    row: StudyRow
    study: Study

    @cached_property
    def tallies(self) -> Tallies:
        tallies = Tallies()
        tallies.load(queries.tallies(self.connection, self.row.pk))
        return tallies


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self._studies: dict[str, Study] = {}
        self._caches: dict[str, StudyCache] = {}
        self._features: dict[str, Slots] = {}
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._naming_locks = threading.Lock()

    @contextmanager
    def read(self, study_id: str) -> Iterator[StudyReader]:
        with self.database.read() as connection:
            study_row = queries.study_row(connection, study_id)
            yield StudyReader(connection, study_row, self._study(connection, study_row))

    def study(self, study_id: str) -> Study:
        with self.read(study_id) as reader:
            return reader.study

    @contextmanager
    def write(self, study_id: str) -> Iterator[StudyTransaction]:
        """Commits on leaving. After any failure the process forgets what it knew, and reads it afresh next time."""
        with self._naming_locks:
            lock = self._locks.setdefault(study_id, threading.Lock())
        with lock:
            cache = self._caches.pop(study_id, None)
            with self.database.write() as connection:
                study_row = queries.study_row(connection, study_id, lock=True)
                study = self._study(connection, study_row)
                if (
                    cache is None
                    or not cache.study.is_of(study_row.pk, study_row.secret)
                    or cache.tick > study_row.tick
                ):
                    cache = StudyCache(study)
                if cache.tick != study_row.tick:  # another process has written
                    cache.tallies.load(queries.tallies(connection, study_row.pk, cache.tick))
                cache.study, cache.tick = study, study_row.tick
                tx = StudyTransaction(connection, study_row, cache)
                yield tx
                tx.flush()
            self._caches[study_id], self._studies[study_id] = cache, tx.study

    def features(self, study_id: str) -> Slots:
        """What this process keeps for readers of a study that exists. Each feature does its own locking."""
        return self._features.get(study_id) or self._features.setdefault(self.study(study_id).id, Slots())

    def forget(self, study_id: str) -> None:
        self._caches.pop(study_id, None)
        self._studies.pop(study_id, None)
        self._features.pop(study_id, None)

    def _study(self, connection: sa.Connection, study_row: StudyRow) -> Study:
        study = self._studies.get(study_row.id)
        if study is None or not study.is_of(study_row.pk, study_row.secret) or study.revision != study_row.revision:
            study = self._studies[study_row.id] = queries.study(connection, study_row, study)
        return study
