"""Variables, as an analyst's request names them: in filters and groups."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fieldwise.analysis.coded.cuts import checked_values
from fieldwise.errors import Invalid, quoted
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame, VariableValues
from fieldwise.records.unasked import grouping_of
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number, as_text

MOST_GROUPS = 200


class Filter(NamedTuple):
    name: str  # This names a variable.
    value: str  # This may be a range of values, such as 18..34.


@dataclass(frozen=True)
class Variables:
    """A frame's variables, as one caller may use them. Arrays are indexed by person.

    A value that fewer than `least` respondents have is rare, and is never named.
    """

    frame: Frame
    least: int

    def named(self, name: str, field: str, to_cut: bool = False) -> VariableValues:
        """Return a variable's values, or refuse the request's `field` that named it.

        A variable may be a list, or rest on a rotating question, only if it is used `to_cut` the sample.
        """
        study = self.frame.study
        variable = study.variables.get(name)
        if variable is None:
            definition = study.definition
            names = [
                *definition.attributes,
                *definition.groups,
                *(experiment.id for experiment in definition.experiments),
            ]
            known = ", ".join(names) or "none"
            raise Invalid(
                f"the study has no attribute {quoted(name)}, nor a question or group; it has {quoted(known)}", field
            )
        if self.is_list(name) and not to_cut:
            raise Invalid(
                f"people can have several values of {quoted(name)}; use where={name}:VALUE, or a group", field
            )
        for number in self.coded([name]):
            return checked_values(self.frame, number, field)
        for number in variable.questions:
            question = study.questions[number]
            if question.is_open_text and variable.source == "answer":
                raise Invalid(f"{quoted(question.id)} is a text, so it has no single value until it is coded", field)
            can_cut = question.is_tick_all if variable.source == "answer" else bool(variable.values)
            if not (number in study.predicted or (number in study.items and can_cut)):
                raise Invalid(f"{quoted(question.id)} is an attention check, or has no single value", field)
        if not to_cut and (drawn := self.drawn([name])):
            number = next(iter(drawn.values()))
            cause = f"{quoted(study.questions[number].id)} rotates, so it is known only for a part of the sample"
            raise Invalid(f"{cause}; use an attribute or a core question", field)
        return grouping_of(self.frame, name).values if variable.source == "group" else self.frame.values(variable)

    def coded(self, names: Iterable[str]) -> set[int]:
        """Find the coded questions among these variables. To a filter or a banner, each is the list of its codes."""
        study = self.frame.study
        variables = (study.variables[name] for name in names)
        return {variable.questions[0] for variable in variables if variable.source == "answer"} & study.coded.keys()

    def is_list(self, name: str) -> bool:
        return self.frame.study.variables[name].is_list or bool(self.coded([name]))

    def _lists(self, name: str, field: str) -> list[Any]:
        """List the levels of a variable that is a list. Each is a list of the values that someone has."""
        return [json.loads(level) for level in self.named(name, field, to_cut=True).levels]

    def _options_named(self, name: str, value: str, field: str) -> set[str]:
        """Find the values of a list that a filter takes in. For a coded question it may name a net."""
        for number in self.coded([name]):
            codeframe = self.frame.study.coded[number].codeframe
            if values := codeframe.named(value):
                return set(map(str, values))
            if codeframe.readings(value):
                cause = f"{quoted(value)} is both a code and a net of {quoted(name)}"
                raise Invalid(f"{cause}; give the code's value, or rename the net", field)
            raise Invalid(f"{quoted(name)} has no code or net {quoted(value)}", field)
        return {value}

    def drawn(self, names: Iterable[str]) -> dict[int, int]:
        """Find the units on whose draw these variables rest, each with one of its questions."""
        study = self.frame.study
        numbers = (number for name in names for number in study.variables[name].questions)
        return {study.unit_of[n]: n for n in numbers if n in study.tabled and weighed(self.frame, n).is_sampled}

    def members(self, name: str, keep: Array, field: str) -> dict[str | None, Array]:
        """List the people who have each value, among those kept. Someone can have several values of a list."""
        values = self.named(name, field, to_cut=True)
        if not self.is_list(name):
            names, group = self.groups(name, keep, field, self.least)
            return {value: np.flatnonzero(group == place) for place, value in enumerate(names)}
        lists = [set(map(as_text, decoded)) for decoded in self._lists(name, field)]
        by_value = {}
        for value in sorted({str(item) for items in lists for item in items}, key=_in_order):
            has = keep & np.array([*(value in items for items in lists), False])[values.codes]
            if (has & ~self.frame.uploaded).sum() >= self.least:
                by_value[value] = np.flatnonzero(has)
        return dict[str | None, Array](by_value.items())

    def split(self, text: str, field: str) -> Filter:
        name, value = self.frame.study.split(text) or (text.partition(":")[0], "")
        self.named(name, field, to_cut=True)
        if not value:
            raise Invalid("write it as ATTRIBUTE:VALUE, such as region:South", field)
        return Filter(name, value)

    def matching(self, filters: list[str], field: str) -> Array:
        return self.fitting([self.split(text, field) for text in filters], field)

    def fitting(self, filters: Iterable[Filter], field: str) -> Array:
        """Say who fits the filters. Values of one variable are alternatives, and every variable must fit."""
        allowed: dict[str, Array] = {}
        for name, value in filters:
            levels = self.named(name, field, to_cut=True).levels
            variable = self.frame.study.variables[name]
            # The last place is for people with no value.
            fits = allowed.setdefault(name, np.zeros(len(levels) + 1, bool))
            if self.is_list(name):
                wanted = self._options_named(name, value, field)
                fits[:-1] |= np.array(
                    [not wanted.isdisjoint(map(as_text, has)) for has in self._lists(name, field)], bool
                )
            elif value in levels:
                fits[levels[value]] = True
            else:
                fits[:-1] |= _are_within(levels, value, variable.missing)
        keep = self.frame.counted.copy()
        for name, fits in allowed.items():
            keep &= fits[self.named(name, field, to_cut=True).codes]
        return keep

    def holders(self, name: str, keep: Array, field: str) -> Array:
        """Count, for each level of a variable, the respondents kept who have it."""
        variable = self.named(name, field, to_cut=True)
        codes = variable.codes[keep & ~self.frame.uploaded]
        return np.bincount(codes[codes >= 0], minlength=len(variable.levels))

    def holders_of(self, name: str, value: str) -> int:
        code = self.named(name, name).levels.get(value)
        return 0 if code is None else int(self.holders(name, self.frame.counted, name)[code])

    def describe(self, name: str, code: int) -> str:
        """Name a value in a message, unless it is rare."""
        value = list(self.named(name, name).levels)[code]
        rare = self.least > 1 and self.holders_of(name, value) < self.least
        return f"a value held by under {self.least} people" if rare else quoted(value)

    def groups(self, name: str, keep: Array, field: str, least: int) -> tuple[list[str | None], Array]:
        """List the values that the respondents kept have, in order, and each person's place among them or else −1.

        Values that fewer than `least` people have make one last group, which has no name.
        """
        variable = self.named(name, field, to_cut=True)
        holders = self.holders(name, keep, field)
        if np.count_nonzero(holders >= least) > MOST_GROUPS:
            raise Invalid(f"{quoted(name)} has over {MOST_GROUPS} values; use ranges, as in where=age:18..34", field)
        names = sorted((level for level, code in variable.levels.items() if holders[code] >= least), key=_in_order)
        if order := list(self.frame.study.variables[name].values):
            names.sort(key=order.index)
        places = np.append(np.where(holders > 0, len(names), -1), -1)
        places[[variable.levels[level] for level in names]] = range(len(names))
        rare = [None] if (places == len(names)).any() else []
        return [*names, *rare], np.where(keep, places[variable.codes], -1)


def _are_within(levels: Iterable[str], value: str, missing: frozenset[float]) -> Array:
    """Say which levels are this number, or lie in this range of numbers. A missing option is in no range."""
    numbers = np.array([as_number(level) for level in levels], float)
    low, dots, high = value.partition("..")
    if not dots:
        return np.asarray(numbers == np.array(as_number(value), float))
    lowest = np.array(as_number(low or "-1e300"), float)
    highest = np.array(as_number(high or "1e300"), float)
    return np.asarray((lowest <= numbers) & (numbers <= highest) & ~np.isin(numbers, list(missing)))


def _in_order(level: str) -> tuple[bool, float, str]:
    number = as_number(level)
    return number is None, number or 0, level
