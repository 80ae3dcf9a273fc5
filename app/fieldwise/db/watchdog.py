"""Notice a PostgreSQL server that has stopped answering, and fail the calls that wait for it.

No time-out of the network or of the server does that, and one on each statement would also end the slow ones.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

import psycopg

SLOW_SECONDS = 2  # When a statement has taken this long, the server is asked whether it is there.
SILENT_SECONDS = 6  # The server has this long to answer.


class Watchdog:
    def __init__(self) -> None:
        self.is_silent = False
        self._connections: WeakSet[psycopg.Connection[Any]] = WeakSet()
        self._began: dict[object, float] = {}
        self._settings: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def connect(self, **settings: Any) -> psycopg.Connection[Any]:
        self._settings = settings
        if self.is_silent:
            raise psycopg.OperationalError("the server is not answering")
        return self._followed(psycopg.connect(**settings))

    def _followed(self, connection: psycopg.Connection[Any]) -> psycopg.Connection[Any]:
        with self._lock:
            self._connections.add(connection)
        return connection

    @contextmanager
    def timing(self) -> Iterator[None]:
        self._began[call := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._began[call]

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(0.1 if self.is_silent else 0.5):
            is_slow = any(time.monotonic() - began > SLOW_SECONDS for began in list(self._began.values()))
            if not (is_slow or self.is_silent):
                continue
            answered = threading.Event()
            threading.Thread(target=self._ask, args=(answered,), daemon=True).start()
            self.is_silent = not answered.wait(SILENT_SECONDS)
            if self.is_silent:
                self._hang_up()

    def _ask(self, answered: threading.Event) -> None:
        """Ask the database for any sign of life.

        A refusal is an answer too. A pooler takes a connection by itself, so it needs a query.
        """
        until = time.monotonic() + SILENT_SECONDS
        while time.monotonic() < until and not answered.is_set():
            try:
                with self._followed(psycopg.connect(**self._settings)) as connection:
                    connection.execute("SELECT 1")
            except psycopg.errors.ConnectionTimeout:
                continue
            except psycopg.Error:
                pass
            answered.set()

    def _hang_up(self) -> None:
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            with suppress(psycopg.Error, OSError), socket.socket(fileno=socket.dup(connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)
