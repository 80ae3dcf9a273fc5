"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import pydantic_core
import sqlalchemy as sa

from fieldwise.db.watchdog import Watchdog
from fieldwise.errors import Invalid, Unavailable
from fieldwise.logs import log

WAIT_SECONDS = 10  # After waiting this long for a lock or a connection, a call gives up with a 503.
CHECKPOINT_WAIT_SECONDS = 0.02
OLDEST_SQLITE = (3, 35)  # This version brought RETURNING.
FIELD_READERS = 4
FIELD_WRITERS = 2
OUT_OF_REACH = "the database is unreachable, busy or full; it is safe to repeat the call"
# Every query has an index that gives its rows in order. A study grows from nothing in minutes, faster than the
# planner's statistics, which would otherwise have it scan and sort what it takes to be a few rows.
POSTGRESQL_SETTINGS = (
    *(f"{method} = off" for method in ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")),
    f"lock_timeout = '{WAIT_SECONDS}s'",
)


def to_json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


class Database:
    """The field has connections of its own, which no report can take."""

    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            parsed = sa.URL.create("unknown")
        self.sqlite = parsed.get_backend_name() == "sqlite"
        self._one_writer = threading.Lock()
        self._watchdog = None
        if self.sqlite and parsed.database not in (None, "", ":memory:"):
            if sqlite3.sqlite_version_info < OLDEST_SQLITE:
                raise Invalid(
                    f"this Python has SQLite {sqlite3.sqlite_version}; use one with 3.35 or later, or PostgreSQL"
                )
            self.reader, self._field_reader = (_sqlite(parsed, "BEGIN", size) for size in (12, FIELD_READERS))
            # Each busy study has some ten pages in use, and each statement keeps a journal of those that it changes.
            roomy = "cache_size=-32768", "temp_store=MEMORY"
            self.writer = self._field_writer = _sqlite(parsed, "BEGIN IMMEDIATE", 1, *roomy)
        elif parsed.get_backend_name() in ("postgres", "postgresql"):
            watchdog = self._watchdog = Watchdog()
            self.reader, self._field_reader = (
                _postgresql(parsed, "REPEATABLE READ", size, watchdog) for size in (12, FIELD_READERS)
            )
            self.writer, self._field_writer = (
                _postgresql(parsed, "READ COMMITTED", size, watchdog) for size in (8, FIELD_WRITERS)
            )
        else:
            raise Invalid("FIELDWISE_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")

    @contextmanager
    def read(self, field: bool = False) -> Iterator[sa.Connection]:
        """Open one consistent view of the database."""
        with (
            _reporting_outages(),
            self._watched(),
            (self._field_reader if field else self.reader).connect() as connection,
        ):
            yield connection

    @contextmanager
    def write(self, field: bool = False, deadline: float | None = None) -> Iterator[sa.Connection]:
        """Open a transaction. `deadline` is for a caller who has spent part of the wait already."""
        deadline = deadline or time.monotonic() + WAIT_SECONDS
        with self._writing(field, deadline) as connection, connection.begin():
            yield connection

    def _watched(self) -> AbstractContextManager[None]:
        return self._watchdog.timing() if self._watchdog else nullcontext()

    @contextmanager
    def _writing(self, field: bool, deadline: float) -> Iterator[sa.Connection]:
        in_turn = holding(self._one_writer, deadline) if self.sqlite else self._watched()
        with _reporting_outages(), in_turn, (self._field_writer if field else self.writer).connect() as connection:
            if self.sqlite:
                _wait_at_most(connection, round(deadline - time.monotonic()))
            yield connection

    def empty_log(self) -> bool:
        """Empty SQLite's write-ahead log. Return False if a read is in the way, since writers would wait for it too."""
        if not self.sqlite:
            return True
        with self._writing(False, time.monotonic() + WAIT_SECONDS) as connection:
            _wait_at_most(connection, CHECKPOINT_WAIT_SECONDS)
            cursor = connection.connection.cursor()
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not cursor.fetchall()[0][0]

    def rewrite(self) -> None:
        """Copy SQLite's file afresh, which cannot be done inside a transaction."""
        with self._writing(False, time.monotonic() + WAIT_SECONDS) as connection:
            cursor = connection.connection.cursor()
            cursor.execute("PRAGMA temp_store=FILE")  # The copy may be too large for memory.
            try:
                cursor.execute("VACUUM")
            except sqlite3.OperationalError as error:
                raise sa.exc.OperationalError("VACUUM", None, error) from error
            finally:
                cursor.execute("PRAGMA temp_store=MEMORY")

    def close(self) -> None:
        for engine in (self.reader, self.writer, self._field_reader, self._field_writer):
            engine.dispose()
        if self._watchdog:
            self._watchdog.close()


def commit_lazily(connection: sa.Connection) -> None:
    """Let PostgreSQL commit this transaction without waiting for the disk. Use it only for work that can be redone.

    A crash may lose the whole transaction, but not if any ordinary commit has followed it.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL synchronous_commit = off")


@contextmanager
def holding(lock: threading.Lock, deadline: float) -> Iterator[None]:
    if not lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
        raise Unavailable(OUT_OF_REACH)
    try:
        yield
    finally:
        lock.release()


def _wait_at_most(connection: sa.Connection, seconds: float) -> None:
    """Set how long to wait for another process's lock on a SQLite file."""
    if connection.info.get("waits") != seconds:
        connection.connection.cursor().execute(f"PRAGMA busy_timeout = {max(seconds, 0.01) * 1000:.0f}")
        connection.info["waits"] = seconds


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        log.warning("database unavailable", cause=getattr(cause, "sqlite_errorname", type(cause).__name__))
        raise Unavailable(OUT_OF_REACH) from error


def _engine(url: sa.URL, size: int, **options: Any) -> sa.Engine:
    return sa.create_engine(
        url,
        pool_size=size,
        max_overflow=0,
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
        json_serializer=to_json,
        json_deserializer=pydantic_core.from_json,
        **options,
    )


def _sqlite(url: sa.URL, begin: str, size: int, *more: str) -> sa.Engine:
    engine = _engine(
        url, size, connect_args={"timeout": WAIT_SECONDS, "isolation_level": None, "cached_statements": 256}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            "wal_autocheckpoint=16000",
            *more,
        ):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def start(connection: sa.Connection) -> None:
        connection.exec_driver_sql(begin)

    return engine


def _postgresql(url: sa.URL, isolation: str, size: int, watchdog: Watchdog) -> sa.Engine:
    limits = {"connect_timeout": 2, "keepalives_idle": 10, "tcp_user_timeout": WAIT_SECONDS * 1000}
    url = url.set(drivername="postgresql+psycopg")
    engine = _engine(url, size, isolation_level=isolation, pool_pre_ping=True, connect_args=limits)

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, arguments: Any, settings: dict[str, Any]) -> Any:
        connection = watchdog.connect(**settings)
        # A pooler such as PgBouncer makes up the process id. Behind one, each transaction may have another session.
        record.info["pooled"] = connection.execute("SELECT pg_backend_pid()").fetchone() != (
            connection.info.backend_pid,
        )
        if record.info["pooled"]:
            connection.prepare_threshold = None
        else:
            connection.execute(";".join(f"SET {setting}" for setting in POSTGRESQL_SETTINGS))
        connection.commit()
        return connection

    @sa.event.listens_for(engine, "begin")
    def start(connection: sa.Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(";".join(f"SET LOCAL {setting}" for setting in POSTGRESQL_SETTINGS))

    return engine
