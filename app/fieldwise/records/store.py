"""The way in to a study: a `StudyReader` to read it, or a `StudyTransaction` to change it."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from weakref import WeakValueDictionary

import sqlalchemy as sa

from fieldwise.db.engine import WAIT_SECONDS, Database, holding
from fieldwise.db.tables import studies
from fieldwise.errors import Unavailable
from fieldwise.records import queries
from fieldwise.records.chance import Randomness
from fieldwise.records.feature_state import FeatureState
from fieldwise.records.rows import StudyRow
from fieldwise.records.tallies import Tallies
from fieldwise.records.transaction import StudyCache, StudyTransaction, flush_together
from fieldwise.scheduling import memory
from fieldwise.scheduling.turns import Turns
from fieldwise.settings import Settings
from fieldwise.studies.study import Study

T = TypeVar("T")

FORGET_SECONDS = 300  # Each process calls `forget_ended` this often.


@dataclass
class StudyReader:
    connection: sa.Connection
    row: StudyRow
    study: Study
    now: float

    @cached_property
    def tallies(self) -> Tallies:
        tallies = Tallies()
        tallies.load(queries.tallies(self.connection, self.row.pk))
        return tallies


class Store:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time, seed: int | None = None) -> None:
        """Open the database. `clock` gives the time for leases, claims and timestamps, and `seed` repeats the draws."""
        self.settings = settings
        self.clock = clock
        self.chance = Randomness(seed)
        self.database = Database(settings.database_url)
        # Each kind of long work has its own turns, so that a long export holds up no figure, and a long table no
        # status.
        self.analysis = Turns(2)
        self.files = Turns(2)
        self.imports = Turns(2)
        self.statuses = Turns(1)
        self.plans = Turns(1)
        self.turns = self.analysis, self.files, self.imports, self.statuses, self.plans
        self._studies: dict[str, Study] = {}
        self._caches: dict[str, StudyCache] = {}
        self._features: dict[str, FeatureState] = {}
        self._read_lately: set[str] = set()
        self._locks: WeakValueDictionary[tuple[str, str], threading.Lock] = WeakValueDictionary()
        self._naming_locks = threading.Lock()

    @contextmanager
    def read(self, study_id: str, field: bool = False) -> Iterator[StudyReader]:
        """Read one state of a study. `field` is for a short read that a respondent waits for."""
        with self.database.read(field) as connection:
            study_row = queries.study_row(connection, study_id)
            study = queries.revised(connection, study_row, self._studies.get(study_id))
            if study is None:
                with self._lock("loading", study_id):  # The lock makes a crowd of readers load it once.
                    study = queries.revised(connection, study_row, self._studies.get(study_id))
                    study = study or queries.study(connection, study_row)
                    self._studies[study_id] = study
            self._studies[study_id] = study
            self._read_lately.add(study_id)
            yield StudyReader(connection, study_row, study, self.clock())

    def study(self, study_id: str, field: bool = False) -> Study:
        with self.read(study_id, field) as reader:
            return reader.study

    @contextmanager
    def write(self, study_id: str) -> Iterator[StudyTransaction]:
        """Lock a study, and commit on leaving. After any failure the process forgets what it knew of the study."""
        deadline = time.monotonic() + WAIT_SECONDS
        with holding(self._lock("writing", study_id), deadline):
            cache = self._caches.pop(study_id, None)
            known = cache and cache.study
            tx = None
            while tx is None:
                # A definition is read before the database is locked, since on SQLite every study would wait.
                known = known or self.study(study_id, field=True).laid_out()
                with self.database.write(deadline=deadline) as connection:
                    study_row = queries.study_row(connection, study_id, lock=True)
                    if known := queries.revised(connection, study_row, known):
                        tx = self._begin(connection, study_row, known, cache)
                        yield tx
                        tx.flush()
            self._keep(tx)

    @contextmanager
    def write_together(self, study_ids: Iterable[str], field: bool = False) -> Iterator[dict[str, StudyTransaction]]:
        """Change in one commit those studies that are at hand. Any that would mean a wait is left for `write`."""
        locks = {study_id: self._lock("writing", study_id) for study_id in study_ids if study_id in self._caches}
        locks = {name: lock for name, lock in locks.items() if lock.acquire(blocking=False)}
        transactions: dict[str, StudyTransaction] = {}
        try:
            with self.database.write(field) if locks else nullcontext() as connection:
                for study_row in queries.free_study_rows(connection, list(locks)) if connection else ():
                    cache = self._caches.get(study_row.id)
                    if connection and cache and (study := queries.revised(connection, study_row, cache.study)):
                        self._caches.pop(study_row.id, None)
                        transactions[study_row.id] = self._begin(connection, study_row, study, cache)
                yield transactions
                flush_together(transactions.values())
            for tx in transactions.values():
                self._keep(tx)
        finally:
            for lock in locks.values():
                lock.release()

    def write_each(
        self, study_ids: Collection[str], change: Callable[[StudyTransaction], T]
    ) -> dict[str, T | Exception]:
        """Change each study, in one commit if possible. One study's failure leaves the others' changes stored."""
        results: dict[str, T | Exception]
        try:
            with self.write_together(study_ids) as transactions:
                results = {study_id: change(tx) for study_id, tx in transactions.items()}
        except Unavailable as error:
            return dict.fromkeys(study_ids, error)
        except Exception:
            results = {}
        for study_id in [study_id for study_id in study_ids if study_id not in results]:
            try:
                with self.write(study_id) as tx:
                    results[study_id] = change(tx)
            except Exception as error:
                results[study_id] = error
        return results

    def _begin(
        self, connection: sa.Connection, study_row: StudyRow, study: Study, cache: StudyCache | None
    ) -> StudyTransaction:
        """Start a transaction on a locked study, bringing what this process has kept of it up to date."""
        if cache is None or not cache.study.is_of(study_row.pk, study_row.secret) or cache.tick > study_row.tick:
            cache = StudyCache(study)
        if cache.tick != study_row.tick:
            # Another process has written since.
            cache.tallies.load(queries.tallies(connection, study_row.pk, cache.tick))
        cache.study = study
        cache.tick = study_row.tick
        return StudyTransaction(connection, study_row, cache, self.clock(), self.chance.generator)

    def _keep(self, tx: StudyTransaction) -> None:
        self._caches[tx.row.id] = tx.cache
        self._studies[tx.row.id] = tx.study

    def _lock(self, purpose: str, study_id: str) -> threading.Lock:
        with self._naming_locks:
            return self._locks.setdefault((purpose, study_id), threading.Lock())

    def features(self, study_id: str) -> FeatureState:
        """Return what this process keeps for the readers of a study that exists. Each feature does its own locking."""
        return self._features.get(study_id) or self._features.setdefault(self.study(study_id).id, FeatureState())

    def release(self, study_id: str) -> None:
        """Give back the memory that is kept for a study's readers. The next of them will read its rows again."""
        if self._features.pop(study_id, None):
            memory.give_back()

    def forget_ended(self) -> None:
        """Forget the studies that are closed or deleted, and that nobody has read since this was last called.

        Another process may have ended them, and a closed study is loaded again whenever it is read.
        """
        with self.database.read() as connection:
            going_on = set(connection.scalars(sa.select(studies.c.id).where(studies.c.state != "closed")))
        recent, self._read_lately = self._read_lately, set()
        for study_id in {*list(self._studies), *list(self._features)} - going_on - recent:
            self.forget(study_id)

    def forget(self, study_id: str) -> None:
        self._caches.pop(study_id, None)
        self._studies.pop(study_id, None)
        self._features.pop(study_id, None)
        memory.give_back()
