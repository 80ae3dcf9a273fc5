"""Stored statistics, for the draw and for status. Each is a sum, over people, of what their record contributes.

The sums are whole numbers, which makes them exact: they do not depend on the order of events, and taking a person out
leaves no rounding error behind.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import TypeAdapter

from fieldwise.records.rows import Disposition, Origin

# This whole number stands for 1 on the scale from 0 to 1.
ONE = 2**62
WEIGHT_STEPS = 1000

K = TypeVar("K")


def bump(counts: dict[K, int], key: K, amount: int) -> None:
    """Add to a count. Zeros are not kept, so that equal sums are equal dictionaries."""
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)


@dataclass(slots=True)
class ExactSums:
    """The sums of values and of their squares, by each measure's place."""

    n: int = 0
    totals: dict[int, int] = field(default_factory=dict)
    squares: dict[int, int] = field(default_factory=dict)

    def add(self, values: list[int], sign: int) -> None:
        self.n += sign
        for place, value in enumerate(values):
            if value:
                bump(self.totals, place, sign * value)
                bump(self.squares, place, sign * value * value)

    def at(self, place: int, one: int = ONE) -> tuple[float, float, float]:
        return self.n, self.totals.get(place, 0) / one, self.squares.get(place, 0) / one**2


@dataclass(slots=True)
class AttributeTally:
    # Values are counted by a hash, so that free text cannot grow this without limit.
    buckets: dict[int, int] = field(default_factory=dict)
    numbers: ExactSums = field(default_factory=ExactSums)

    @property
    def n(self) -> int:
        return sum(self.buckets.values())


@dataclass(slots=True)
class PeopleTally:
    n: int = 0
    stated: int = 0  # It is known what these people are eligible for.
    history: int = 0
    ineligible: dict[int, int] = field(default_factory=dict)  # This counts people by unit.
    attributes: dict[str, AttributeTally] = field(default_factory=dict)

    def attribute(self, name: str) -> AttributeTally:
        return self.attributes.get(name) or AttributeTally()


@dataclass(slots=True)
class UnitTally:
    drawn: int = 0
    assigned: int = 0
    open: int = 0
    expired: int = 0
    answered: int = 0
    skipped: int = 0
    excluded: int = 0
    late: int = 0
    spent: int = 0
    waiting: int = 0  # These were answered by people who will count if they finish.
    uncounted: int = 0  # These were closed by people who did not qualify, or did not finish.
    weights: int = 0  # This sums the answers' design weights, in steps of 1 / WEIGHT_STEPS.
    squared_weights: int = 0


@dataclass(slots=True)
class InterviewTally:
    """Counts of the respondents who are not excluded. The comment beside each field says what they are counted by."""

    dispositions: dict[str, int] = field(default_factory=dict)
    complete_in: dict[str, int] = field(default_factory=dict)  # by quota
    held_in: dict[str, int] = field(default_factory=dict)  # by quota
    qualified: int = 0
    left_at: dict[int, int] = field(default_factory=dict)  # by unit
    offered: dict[int, int] = field(default_factory=dict)  # by how many questions there were at their draw
    stopped: dict[int, int] = field(default_factory=dict)  # by each question that their draw had no chance of
    ineligible: dict[int, int] = field(default_factory=dict)  # by each unit that they were ineligible for
    planned: dict[int, int] = field(default_factory=dict)  # by planned seconds, for completes
    seconds: dict[int, int] = field(default_factory=dict)  # by seconds taken, for completes
    arms: dict[str, int] = field(default_factory=dict)  # by `arm_key`
    arms_lost: dict[str, int] = field(default_factory=dict)  # by `arm_key`, for those who were turned away
    endings: dict[str, int] = field(default_factory=dict)  # by their ending on another platform
    complete_at: dict[str, int] = field(default_factory=dict)  # by that ending, for completes

    def count(self, *dispositions: Disposition) -> int:
        return sum(self.dispositions.get(disposition, 0) for disposition in dispositions)


@dataclass(slots=True)
class AnswerTally:
    skipped: int = 0
    y: ExactSums = field(default_factory=ExactSums)
    # Cubes are kept for the measures that can be any number, whose skew matters.
    cubes: dict[int, int] = field(default_factory=dict)


@dataclass(slots=True)
class PredictedTally:
    asked: ExactSums = field(default_factory=ExactSums)
    paired_y: ExactSums = field(default_factory=ExactSums)
    paired_f: ExactSums = field(default_factory=ExactSums)
    products: dict[int, int] = field(default_factory=dict)
    # These two are the predictions in each origin's pool.
    respondent: ExactSums = field(default_factory=ExactSums)
    upload: ExactSums = field(default_factory=ExactSums)

    def pool(self, origin: Origin) -> ExactSums:
        return self.upload if origin == "upload" else self.respondent


JobState = Literal["pending", "done", "failed"]


@dataclass(slots=True)
class JobTally:
    """Prediction rows by state: all of them, and those in each origin's pool."""

    states: dict[JobState, int] = field(default_factory=dict)
    respondent: dict[JobState, int] = field(default_factory=dict)
    upload: dict[JobState, int] = field(default_factory=dict)

    def count(self, state: JobState) -> int:
        return self.states.get(state, 0)

    @property
    def total(self) -> int:
        return sum(self.states.values())

    def pool(self, origin: Origin) -> dict[JobState, int]:
        return self.upload if origin == "upload" else self.respondent


Tally = TypeVar("Tally")
# A key is the tally's class, and then the numbers or names of what it is about.
TallyKey = tuple[Any, ...]

_NAMES = {
    PeopleTally: "people",
    InterviewTally: "interviews",
    UnitTally: "unit",
    AnswerTally: "answers",
    PredictedTally: "predicted",
    JobTally: "jobs",
}
_STORED = {name: (kind, TypeAdapter[Any](kind)) for kind, name in _NAMES.items()}


@lru_cache(maxsize=20_000)
def name_of(key: TallyKey) -> str:
    """Return the name under which a tally is stored, such as predicted:3:0."""
    return ":".join([_NAMES[key[0]], *map(str, key[1:])])


class Changes(NamedTuple):
    """The units, and the questions by their answers and their predictions, whose tallies have changed."""

    units: list[int]
    answered: list[int]
    predicted: list[int]


class Tallies:
    def __init__(self) -> None:
        self.rows: dict[TallyKey, Any] = {}
        self.unsaved: set[TallyKey] = set()
        self._changed: set[TallyKey] = set()

    def people(self, origin: Origin | Literal["excluded", "uncounted"]) -> PeopleTally:
        return self.get(PeopleTally, origin)

    @property
    def interviews(self) -> InterviewTally:
        return self.get(InterviewTally)

    def unit(self, unit: int) -> UnitTally:
        return self.get(UnitTally, unit)

    def answers(self, question: int) -> AnswerTally:
        return self.get(AnswerTally, question)

    def predicted(self, question: int, version: int) -> PredictedTally:
        return self.get(PredictedTally, question, version)

    def jobs(self, question: int, version: int) -> JobTally:
        return self.get(JobTally, question, version)

    def get(self, kind: type[Tally], *of: str | int) -> Tally:
        tally: Tally | None = self.rows.get((kind, *of))
        return kind() if tally is None else tally

    def edit(self, kind: type[Tally], *of: str | int) -> Tally:
        key = (kind, *of)
        self.unsaved.add(key)
        self._changed.add(key)
        tally: Tally | None = self.rows.get(key)
        if tally is None:
            tally = self.rows[key] = kind()
        return tally

    def replace(self, key: TallyKey, tally: Any) -> None:
        self.edit(*key)
        self.rows[key] = tally

    def load(self, rows: Iterable[tuple[str, dict[str, Any]]]) -> None:
        for name, sums in rows:
            stored, *of = name.split(":")
            kind, adapter = _STORED[stored]
            key = (kind, *(int(part) if part.isdigit() else part for part in of))
            self.rows[key] = adapter.validate_python(sums)
            self._changed.add(key)

    def take_changes(self) -> Changes:
        """Return what has changed since this was last called."""
        changed = self._changed
        self._changed = set()
        return Changes(
            *([key[1] for key in changed if key[0] is kind] for kind in (UnitTally, AnswerTally, PredictedTally))
        )
