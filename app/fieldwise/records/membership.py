"""Who counts in a question's figures. The tallies ask this about one person, and the frame about an array of them."""

from typing import TypeVar

from fieldwise.stats.arrays import Array
from fieldwise.studies.layout import Layout

Flag = TypeVar("Flag", bool, Array)

# In these states, an assignment has been given to the person.
ASKED = ("open", "expired", "closed")
# Estimates use the answers from these sources. A panel's round is not a sample.
SAMPLED = ("field", "import")


def counted(study: Layout, excluded: Flag, qualified: Flag, unfinished: Flag) -> Flag:
    """Whether a person's answers count. In a study that buys completes, only those of completes do."""
    counts = _not(excluded) & qualified
    return counts if study.definition.completes is None else counts & _not(unfinished)


def in_pool(counted: Flag, eligible: Flag, asked: Flag) -> Flag:
    """Whether the person's prediction stands for those who could have been asked and were not."""
    return counted & eligible & _not(asked)


def _not(flag: Flag) -> Flag:
    return flag ^ True  # `not` fails on an array, and `~` on a bool.
