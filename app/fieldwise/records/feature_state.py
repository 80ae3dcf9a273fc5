"""A place where features can keep their own state, without `records` knowing what it is."""

import weakref
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")


class FeatureState:
    """Keeps one object of each class."""

    def __init__(self) -> None:
        self._kept: dict[type, Any] = {}

    def get(self, kind: type[T], make: Callable[[], T] | None = None) -> T:
        kept: T | None = self._kept.get(kind)
        if kept is None:
            kept = self._kept.setdefault(kind, (make or kind)())
        return kept

    def drop(self, kind: type) -> None:
        self._kept.pop(kind, None)

    def weakly(self) -> Self:
        """Return the same state, by a reference that does not keep it alive."""
        return cast(Self, weakref.proxy(self))
