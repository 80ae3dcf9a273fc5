"""What can be estimated about a question: the mean of one of its numbers, or a share."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fieldwise.stats.arrays import Array
from fieldwise.values import plain


class Figure(NamedTuple):
    """What an analyst asks for. A kind to which it does not apply gives its usual measures."""

    kind: Literal["usual", "shares", "top", "bottom", "dont_know"] = "usual"
    size: int = 0  # of a box


@dataclass(frozen=True, kw_only=True)
class Measure:
    option: str | None = None  # its label
    value: float | None = None  # its option's, if it is known by that in an estimate's row
    place: int = 0  # among the numbers of an answer
    low: float = 0
    span: float = 1
    levels: int = 0  # how many options lie behind it; 0 for any number
    one_of_set: bool = False  # whether it and the question's other measures add up to 1
    is_share: bool = False
    is_net: bool = False

    @property
    def key(self) -> float | str | None:
        return self.option if self.value is None else plain(self.value)

    @property
    def option_values(self) -> tuple[float, ...]:
        return () if self.value is None else (self.value,)

    def of(self, numbers: Array) -> Array:
        """On the unit scale, from a row of numbers for each answer."""
        return np.asarray(self.on_unit_scale(numbers[:, self.place]))

    def on_unit_scale(self, values: Any, distribution: Array | None = None) -> Any:
        """For one number, or an array of them."""
        return (values - self.low) / self.span


@dataclass(frozen=True, kw_only=True)
class Share(Measure):
    """Of those who chose one of the options in `chosen`."""

    chosen: tuple[float, ...]
    scale: tuple[float, ...]  # the values of all the scored options, in the order of a distribution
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

    chosen: tuple[float, ...]  # their values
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
        """Among a single choice's shares it goes by its label, as they do."""
        return self.option if self.one_of_set else super().key

    def on_unit_scale(self, values: Any, distribution: Array | None = None) -> Any:
        return values * 0
