"""Respondents go first. Threads share one interpreter, and a call that needs it back after each query would wait
behind every thread that computes. So long loops pause while a respondent is waiting in this process."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# The pause is in seconds. It has a limit so that a field that never rests cannot stop other work.
LONGEST_PAUSE = 0.08
THEN_WORK = 0.02

_calm = threading.Event()
_thread = threading.local()
_waiting = set[object]()
_calm.set()


@contextmanager
def respondent_waiting() -> Iterator[None]:
    if not _waiting:
        _calm.clear()
    _waiting.add(call := object())
    try:
        yield
    finally:
        _waiting.remove(call)
        if not _waiting:
            _calm.set()


def give_way() -> None:
    """Pause while respondents are waiting. Never call this in a write transaction, or on the event loop."""
    if _waiting and time.monotonic() > getattr(_thread, "works_until", 0) and not _calm.wait(LONGEST_PAUSE):
        _thread.works_until = time.monotonic() + THEN_WORK


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if _waiting:
            give_way()
        yield item
