"""What is kept from an analyst's key: figures that rest on few answers, and values that few people have."""

from fieldwise.auth.service import Key
from fieldwise.studies.study import Study

TOO_FEW = "too_few"


def min_base(study: Study, viewer: Key | None) -> int:
    """The fewest answers behind a figure, and people with a value, that may be shown. None is the service itself."""
    return study.definition.min_base if viewer and viewer.role != "admin" else 1


def too_few(n: int, least: float, effective_base: float | None = None) -> bool:
    """Weights can make a figure of many answers into little more than one person's."""
    return 0 < n < least or (n > 0 and effective_base is not None and effective_base < least / 2)
