"""Costly work takes turns, since every thread that computes slows the field's. It waits holding no connection."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fieldwise.errors import Busy
from fieldwise.scheduling.priority import give_way

MOST_WAITING = 60  # The limit is for each kind of work, so that together they leave threads for what is cheap.
WAIT_SECONDS = 120


class Turns:
    """A study has one turn at a time, and then goes to the back, so a crowd at one study holds up no other."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lock = threading.Lock()
        self._queues: dict[str, list[threading.Event]] = {}
        self._running: set[str] = set()
        self._holder = threading.local()
        self._is_closed = False

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._queues.values())))

    @contextmanager
    def take(self, study_id: str) -> Iterator[None]:
        """Wait for a turn, and hold it. A thread that has a turn needs no other, as when it compares two waves."""
        if getattr(self._holder, "has_turn", False):
            yield
            return
        self._wait(study_id)
        self._holder.has_turn = True
        give_way()
        try:
            yield
        finally:
            self._holder.has_turn = False
            with self._lock:
                self._end(study_id)

    def close(self) -> None:
        """Turn away all that would have to wait."""
        with self._lock:
            self._is_closed = True
            for queue in self._queues.values():
                for waiter in queue:
                    waiter.set()

    def _wait(self, study_id: str) -> None:
        called = threading.Event()
        with self._lock:
            if self.waiting >= MOST_WAITING and (study_id in self._queues or self.waiting >= MOST_WAITING + 5):
                raise Busy("too much analysis is waiting; try again shortly")
            queue = self._queues.setdefault(study_id, [])
            queue.append(called)
            self._call_next()
        called.wait(0 if self._is_closed else WAIT_SECONDS)
        with self._lock:
            if called in queue:
                queue.remove(called)
                if not queue:
                    del self._queues[study_id]
                raise Busy("other analysis is still under way, or the service is stopping; try again shortly")

    def _end(self, study_id: str) -> None:
        self._running.remove(study_id)
        if study_id in self._queues:
            self._queues[study_id] = self._queues.pop(study_id)
        self._call_next()

    def _call_next(self) -> None:
        for study_id, queue in list(self._queues.items()):
            if len(self._running) < self._at_once and study_id not in self._running:
                self._running.add(study_id)
                queue.pop(0).set()
                if not queue:
                    del self._queues[study_id]
