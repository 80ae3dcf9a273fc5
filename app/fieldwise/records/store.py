"""The way in to a study: a `View` to read it, or a `Book` to change it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from fieldwise.db.engine import Database
from fieldwise.records import queries
from fieldwise.records.book import Book, Memory
from fieldwise.records.rows import Head
from fieldwise.records.tallies import Tallies
from fieldwise.settings import Settings
from fieldwise.studies.study import Study


@dataclass
class View:
    connection: sa.Connection
    head: Head
    study: Study

    @cached_property
    def tallies(self) -> Tallies:
        tallies = Tallies()
        tallies.load(queries.tallies(self.connection, self.head.pk))
        return tallies


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self._studies: dict[str, Study] = {}
        self._memories: dict[str, Memory] = {}
        self.snapshots: dict[str, Any] = {}  # belongs to `snapshot`
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._naming_locks = threading.Lock()

    @contextmanager
    def read(self, study_id: str) -> Iterator[View]:
        with self.database.read() as connection:
            head = queries.head(connection, study_id)
            yield View(connection, head, self._study(connection, head))

    def study(self, study_id: str) -> Study:
        with self.read(study_id) as view:
            return view.study

    @contextmanager
    def write(self, study_id: str) -> Iterator[Book]:
        """Commits on leaving. After any failure the process forgets what it knew, and reads it afresh next time."""
        with self._naming_locks:
            lock = self._locks.setdefault(study_id, threading.Lock())
        with lock:
            memory = self._memories.pop(study_id, None)
            with self.database.write() as connection:
                head = queries.head(connection, study_id, lock=True)
                study = self._study(connection, head)
                if memory is None or not memory.study.is_of(head.pk, head.secret) or memory.tick > head.tick:
                    memory = Memory(study)
                if memory.tick != head.tick:  # another process has written
                    memory.tallies.load(queries.tallies(connection, head.pk, memory.tick))
                memory.study, memory.tick = study, head.tick
                book = Book(connection, head, memory)
                yield book
                book.flush()
            self._memories[study_id], self._studies[study_id] = memory, book.study

    def forget(self, study_id: str) -> None:
        self._memories.pop(study_id, None)
        self._studies.pop(study_id, None)
        self.snapshots.pop(study_id, None)

    def _study(self, connection: sa.Connection, head: Head) -> Study:
        study = self._studies.get(head.id)
        if study is None or not study.is_of(head.pk, head.secret) or study.revision != head.revision:
            study = self._studies[head.id] = queries.study(connection, head, study)
        return study
