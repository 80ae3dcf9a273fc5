"""What is kept from an analyst's key: figures that rest on few answers, and values that few people have."""

import math
from typing import Any

from fieldwise.auth.callers import Caller
from fieldwise.studies.study import Study

TOO_FEW = "too_few"


def min_base(study: Study, caller: Caller) -> int:
    """Return the fewest answers behind a figure, and the fewest people with a value, that this caller may be shown."""
    return 1 if caller.is_admin else study.definition.min_base


def too_few(answers: Any, least: float, effective_base: Any = math.inf) -> Any:
    """Say whether a figure rests on too few people to be shown. The arguments may be numbers or arrays.

    The effective base is checked too, since weights can make a figure of many answers little more than one person's.
    """
    return (answers > 0) & ((answers < least) | (effective_base < least / 2))
