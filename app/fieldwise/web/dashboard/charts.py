"""Positions for the dashboard's charts, in percent, so that they fit any screen."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

TICKS = 4


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float = 1

    @classmethod
    def up_to(cls, values: Iterable[float]) -> Self:
        """Make an axis from 0 to a round number."""
        most = max(values, default=0) or 1
        power = 10 ** math.floor(math.log10(most / TICKS))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple * TICKS >= most)
        return cls(0, step * math.ceil(most / step - 1e-9), step)

    @classmethod
    def around(cls, values: Sequence[float]) -> Self:
        """Make an axis between two round numbers."""
        least = min(values, default=0)
        step = cls.up_to(value - least for value in values).step
        low = step * math.floor(least / step + 1e-9)
        return cls(low, max(step * math.ceil(max(values, default=0) / step - 1e-9), low + step), step)

    def at(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = (self.step * place for place in range(round(self.high / self.step) + 1))
        return [(self.at(value), f"{value:,.10g}") for value in values]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: dict[str, list[tuple[float, float]]]  # Points are measured from the left and from the top.

    @classmethod
    def of(cls, series: Mapping[str, Sequence[tuple[float, float]]], x: Axis | None = None) -> Self | None:
        points = [point for line in series.values() for point in line]
        across = x or Axis.up_to(point[0] for point in points)
        up = Axis.up_to(point[1] for point in points)
        placed = {name: [(across.at(a), round(100 - up.at(b), 2)) for a, b in line] for name, line in series.items()}
        return cls(across, up, placed) if points else None
