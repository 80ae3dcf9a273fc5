"""What a regression or a conjoint model is fitted to, and why a fit can fail."""

from dataclasses import dataclass
from typing import Literal

from fieldwise.stats.arrays import Array

ModelFamily = Literal["linear", "logistic", "conjoint"]


class Unfit(Exception):
    """Why a model has no estimate, and which terms are to blame."""

    def __init__(self, reason: str, terms: Array | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.terms = [] if terms is None else terms.tolist()


@dataclass(frozen=True)
class ModelData:
    """A row is one person and one question. Rows with the same terms share a *pattern*, whose terms are stored once.

    A conjoint task has several alternatives. A linear or logistic model has one.
    """

    family: ModelFamily
    x: Array
    """The terms, by pattern, alternative and term."""
    offered: Array
    """Whether each pattern has each alternative, since tasks can differ in their number of alternatives."""
    pattern: Array
    """Each row's pattern. This and the arrays below have an entry for each row."""
    person: Array
    block: Array
    """The row's question. Each question has its own pool."""
    weight: Array
    """The row's survey weight times its design weight."""
    asked: Array
    y: Array
    """The answer, with a column for each alternative, or NaN if there is none."""
    f: Array
    """The prediction, in the same form as the answer."""
    f_weight: Array
    """The row's weight in comparing the predictions for the people asked with those for the pool."""
