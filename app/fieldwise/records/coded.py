"""A snapshot of an open question's answers, with their codes and their checks. It holds none of their words."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from fieldwise.records.code_rows import Check
from fieldwise.records.feature_state import FeatureState
from fieldwise.stats.arrays import Array
from fieldwise.studies.codings import Coding


class CodeSet(NamedTuple):
    edition: int
    values: tuple[int, ...]


NO_CODES = CodeSet(0, ())  # No edition has the number 0, so this tells nothing about any code.


class Ticks(NamedTuple):
    """Arrays have a row for each answer, and a column for each of the present codes."""

    is_ticked: Array
    is_known: Array  # Whoever coded the answer had this code to choose.

    def or_else(self, other: "Ticks") -> "Ticks":
        """Take another's ticks where these are not known."""
        return Ticks(np.where(self.is_known, self.is_ticked, other.is_ticked), self.is_known | other.is_known)


@dataclass(frozen=True, eq=False)
class CodedAnswers:
    """The answers of the people who count, in order of person. Arrays have an entry for each."""

    coding: Coding
    person: Array
    digest: Array
    wording: Array  # This number is the same for answers that differ only in case, spacing and punctuation.
    words: Array
    code_sets: list[CodeSet]
    model_set: Array  # This is the place of the model's codes in `code_sets`.
    unsure: Array
    has_failed: Array
    # These are as in `code_rows.Checks`.
    rate: Array
    place: Array
    entered: Array
    held_until: Array
    histories: dict[int, list[Check]]  # These are by the answer's place in the arrays.
    derived: FeatureState = field(default_factory=FeatureState)

    def __len__(self) -> int:
        return len(self.person)

    @cached_property
    def translations(self) -> list[dict[int, frozenset[int]]]:
        """For each edition from 0, the values that the present codes had then."""
        return [{}, *map(self.coding.translation, range(1, self.coding.edition + 1))]

    @cached_property
    def editions_checked(self) -> set[int]:
        return {check["edition"] for history in self.histories.values() for check in history}

    @cached_property
    def by_model(self) -> Ticks:
        return self._ticks(self.code_sets, self.model_set)

    @cached_property
    def by_people(self) -> Ticks:
        places = {NO_CODES: 0}
        which = np.zeros(len(self), int)
        latest = (CodeSet(history[-1]["edition"], tuple(history[-1]["codes"])) for history in self.histories.values())
        which[list(self.histories)] = [places.setdefault(code_set, len(places)) for code_set in latest]
        return self._ticks(list(places), which)

    @cached_property
    def best_known(self) -> Ticks:
        """A person's codes where there are any, and otherwise the model's."""
        return self.by_people.or_else(self.by_model)

    @property
    def coded_by_model(self) -> int:
        """How many of the answers have a model's codes."""
        return int(self.by_model.is_known.any(axis=1).sum())

    def values_of(self, ticks: Ticks, place: int) -> list[int] | None:
        """List the values that are ticked for one answer, or return None if it has not been coded."""
        if not ticks.is_known[place].any():
            return None
        return list(compress(self.coding.codeframe.values, ticks.is_ticked[place].tolist()))

    def _ticks(self, code_sets: list[CodeSet], which: Array) -> Ticks:
        """Put sets of codes into today's codeframe, and give each answer its own set's row."""
        values = self.coding.codeframe.values
        is_known = np.array([[value in translation for value in values] for translation in self.translations])
        columns = [
            {then: column for column, value in enumerate(values) for then in translation.get(value, ())}
            for translation in self.translations
        ]
        is_ticked = np.zeros((len(code_sets), len(values)), bool)
        cells = [
            (row, columns[edition][value])
            for row, (edition, chosen) in enumerate(code_sets)
            for value in chosen
            if value in columns[edition]
        ]
        is_ticked[tuple(np.array(cells, int).reshape(-1, 2).T)] = True
        editions = np.array([code_set.edition for code_set in code_sets])
        return Ticks(is_ticked[which], is_known[editions[which]])
