"""What is kept from an analyst's key: figures that rest on few answers, and values that few people have."""

import math
from typing import Any

from fieldwise.auth.service import Key
from fieldwise.studies.study import Study

TOO_FEW = "too_few"


def min_base(study: Study, viewer: Key | None) -> int:
    """The fewest answers behind a figure, and people with a value, that may be shown. None is the service itself."""
    return study.definition.min_base if viewer and viewer.role != "admin" else 1


def too_few(n: Any, least: float, effective_base: Any = math.inf) -> Any:
    """For numbers or arrays of them. Weights can make a figure of many answers into little more than one person's."""
    return (n > 0) & ((n < least) | (effective_base < least / 2))
