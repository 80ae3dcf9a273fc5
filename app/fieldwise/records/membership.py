"""Who counts in a question's figures. The tallies ask of one person, and the frame of an array of them."""

from typing import TypeVar

from fieldwise.stats.arrays import Array
from fieldwise.studies.layout import Layout

Flag = TypeVar("Flag", bool, Array)

ASKED = ("open", "expired", "closed")  # the states of an assignment that the person has been given
SAMPLED = ("field", "import")  # the sources of answers that are estimated from; a panel's round is not a sample


def counted(study: Layout, excluded: Flag, qualified: Flag, unfinished: Flag) -> Flag:
    """In a study that buys completes, only completes count."""
    counts = _not(excluded) & qualified
    return counts if study.definition.completes is None else counts & _not(unfinished)


def in_pool(counted: Flag, eligible: Flag, asked: Flag) -> Flag:
    """Whether the person's prediction stands for those who could have been asked and were not."""
    return counted & eligible & _not(asked)


def _not(flag: Flag) -> Flag:
    return flag ^ True  # `not` fails on an array, and ~ on a bool
