"""What can be estimated about a question: the mean of one of its numbers, or a share."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from fieldwise.questionnaire.options import Option
from fieldwise.stats.arrays import Array
from fieldwise.values import plain


class Figure(NamedTuple):
    """The kind of figure that an analyst asks for. A box also has a `size`, which is its number of options."""

    kind: Literal["usual", "shares", "top", "bottom", "dont_know"] = "usual"
    size: int = 0


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One estimated number of a question, which is one row of its table. It is a mean unless `is_share` is set.

    The engine works on a scale from 0 to 1, so `low` and `span` must cover every possible answer.
    """

    option: str | None = None  # This label names the row. A question's only mean needs none.
    value: float | None = None  # This is the value of its option, if estimates name the option by value.
    place: int = 0  # It reads this one of the question's `numbers`, counted from 0.
    low: float = 0  # This is the lowest possible number.
    span: float = 1  # This is the highest possible number less the lowest.
    levels: int = 0  # The number takes this many values, or any value if this is 0.
    one_of_set: bool = False  # It and the question's other measures add up to 1.
    is_share: bool = False
    is_net: bool = False

    @property
    def key(self) -> float | str | None:
        return self.option if self.value is None else plain(self.value)

    @property
    def option_values(self) -> tuple[float, ...]:
        return () if self.value is None else (self.value,)

    def of(self, numbers: Array) -> Array:
        """Take the measure's values, on the scale from 0 to 1, from an array with a row of numbers for each answer."""
        return np.asarray(self.on_unit_scale(numbers[:, self.place]))

    def on_unit_scale(self, values: Any, distribution: Array | None = None) -> Any:
        """Put one number, or an array of them, on the scale from 0 to 1."""
        return (values - self.low) / self.span


@dataclass(frozen=True, kw_only=True)
class Share(Measure):
    """The share of people who chose one of the options in `chosen`."""

    chosen: tuple[float, ...]
    scale: tuple[float, ...]  # These are the values of all the scored options, in the order of a distribution.
    is_share: bool = True

    @property
    def option_values(self) -> tuple[float, ...]:
        return self.chosen

    def on_unit_scale(self, values: Any, distribution: Array | None = None) -> Any:
        """A prediction between two options counts in part for each, unless its distribution is known."""
        ordered = np.sort(self.scale)
        shares = np.round(np.interp(values, ordered, np.isin(ordered, self.chosen)), 12)
        if distribution is None or not distribution.size:
            return shares
        known = distribution[:, np.isin(self.scale, self.chosen)].sum(axis=1)
        return np.where(np.isnan(known), shares, known)


@dataclass(frozen=True, kw_only=True)
class AnyOf(Measure):
    """The share who ticked at least one of some options."""

    chosen: tuple[float, ...]  # These are the values of the chosen options.
    places: tuple[int, ...]
    is_share: bool = True
    is_net: bool = True

    @property
    def option_values(self) -> tuple[float, ...]:
        return self.chosen

    def of(self, numbers: Array) -> Array:
        return np.asarray(numbers[:, self.places].max(axis=1))


@dataclass(frozen=True, kw_only=True)
class Unsure(Measure):
    """The share who chose one missing option, which is 0 among those who answered on the scale."""

    is_share: bool = True

    @property
    def key(self) -> float | str | None:
        """Among a single choice's shares, the option goes by its label, as the others do."""
        return self.option if self.one_of_set else super().key

    def on_unit_scale(self, values: Any, distribution: Array | None = None) -> Any:
        return values * 0


def by_option(options: list[Option], measures: tuple[Measure, ...]) -> Array:
    """Say what each option of a single choice counts as, with a row for each option and a column for each measure."""
    return _by_option(tuple((option.value, option.missing) for option in options), measures)


@lru_cache(maxsize=256)
def _by_option(options: tuple[tuple[float, bool], ...], measures: tuple[Measure, ...]) -> Array:
    values = np.array([value for value, _ in options])
    is_scored = np.array([not is_missing for _, is_missing in options])
    columns = [
        values == measure.value if isinstance(measure, Unsure) else measure.of(values[:, None]) * is_scored
        for measure in measures
    ]
    return np.column_stack(columns).astype(float)
