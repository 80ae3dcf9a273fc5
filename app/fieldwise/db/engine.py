"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import pydantic_core
import sqlalchemy as sa

from fieldwise.errors import Invalid, Unavailable
from fieldwise.logs import log

WAIT_SECONDS = 10  # for a lock or a connection, before giving up with a 503
CHECKPOINT_WAIT_MS = 20
OLDEST_SQLITE = (3, 35)  # for RETURNING


def to_json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            parsed = sa.URL.create("unknown")
        self.sqlite = parsed.get_backend_name() == "sqlite"
        self._one_writer: AbstractContextManager[Any] = nullcontext()
        if self.sqlite and parsed.database not in (None, "", ":memory:"):
            if sqlite3.sqlite_version_info < OLDEST_SQLITE:
                raise Invalid(
                    f"this Python has SQLite {sqlite3.sqlite_version}; use one with 3.35 or later, or PostgreSQL"
                )
            self.reader, self.writer = _sqlite(parsed, "BEGIN", 8), _sqlite(parsed, "BEGIN IMMEDIATE", 1)
            self._one_writer = threading.Lock()
        elif parsed.get_backend_name() in ("postgres", "postgresql"):
            # Separate pools, so that slow reports cannot take the connections that the field needs.
            self.reader, self.writer = _postgresql(parsed, "REPEATABLE READ"), _postgresql(parsed, "READ COMMITTED")
        else:
            raise Invalid("FIELDWISE_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view of the database."""
        with _reporting_outages(), self.reader.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with _reporting_outages(), self._one_writer, self.writer.begin() as connection:
            yield connection

    def empty_log(self) -> bool:
        """Empty SQLite's write-ahead log. False if a read is in the way, since writers wait while this does."""
        if not self.sqlite:
            return True
        with _reporting_outages(), self._one_writer, self.writer.connect() as connection:
            cursor = connection.connection.cursor()
            cursor.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MS}")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return not cursor.fetchall()[0][0]
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")

    def rewrite(self) -> None:
        """Copy SQLite's file afresh, which cannot be done inside a transaction."""
        with _reporting_outages(), self._one_writer, self.writer.connect() as connection:
            try:
                connection.connection.cursor().execute("VACUUM")
            except sqlite3.OperationalError as error:
                raise sa.exc.OperationalError("VACUUM", None, error) from error

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        log.warning("database unavailable", cause=getattr(cause, "sqlite_errorname", type(cause).__name__))
        raise Unavailable("the database is unreachable, busy or full; it is safe to repeat the call") from error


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


def _sqlite(url: sa.URL, begin: str, size: int) -> sa.Engine:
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
            "wal_autocheckpoint=4000",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def start(connection: sa.Connection) -> None:
        connection.exec_driver_sql(begin)

    return engine


def _postgresql(url: sa.URL, isolation: str) -> sa.Engine:
    limits = {"connect_timeout": 2, "keepalives_idle": 10, "tcp_user_timeout": WAIT_SECONDS * 1000}
    engine = _engine(
        url.set(drivername="postgresql+psycopg"), 8, isolation_level=isolation, pool_pre_ping=True, connect_args=limits
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Every query has an index that gives its rows in order. A study grows from nothing in minutes, faster than
        # the planner's statistics, which would otherwise have it scan and sort what it takes to be a few rows.
        for method in ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit"):
            connection.execute(f"SET {method} = off")
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    return engine
