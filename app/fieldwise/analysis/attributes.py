"""People's attributes, as an analyst's request names them: filters and groups."""

from dataclasses import dataclass

import numpy as np

from fieldwise.errors import Invalid, quoted
from fieldwise.records.snapshot import Attribute, Snapshot
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number

MOST_GROUPS = 200


@dataclass(frozen=True)
class Attributes:
    """Arrays are indexed by person. A value that fewer than `least` respondents have is rare, and is never named."""

    reader: StudyReader
    snapshot: Snapshot
    least: int

    def named(self, name: str, field: str) -> Attribute:
        if name not in self.reader.study.definition.attributes:
            known = ", ".join(self.reader.study.definition.attributes) or "none"
            raise Invalid(f"{field}: the study has no attribute {quoted(name)}; it has {quoted(known)}")
        return self.snapshot.attribute(self.reader, name)

    def split(self, text: str, field: str) -> tuple[str, str]:
        """Either side may hold a colon, so the declared names decide where it splits."""
        names = [name for name in self.reader.study.definition.attributes if text.startswith(f"{name}:")]
        name = max(names, key=len, default=text.partition(":")[0])
        self.named(name, field)
        if not text[len(name) + 1 :].strip():
            raise Invalid(f"{field}: write it as ATTRIBUTE:VALUE, such as region:South")
        return name, text[len(name) + 1 :].strip()

    def matching(self, filters: list[str], field: str) -> Array:
        """Any of the values given for one attribute, and all of the attributes."""
        allowed: dict[str, Array] = {}
        for name, value in (self.split(each, field) for each in filters):
            levels = self.named(name, field).levels
            fits = allowed.setdefault(name, np.zeros(len(levels) + 1, bool))  # the last is for people with none
            if value in levels:
                fits[levels[value]] = True
            else:
                low, dots, high = value.partition("..")
                ends = (as_number(low or "-1e300"), as_number(high or "1e300")) if dots else (as_number(value),) * 2
                numbers = np.array([as_number(level) for level in levels], float)
                fits[:-1] |= (np.array(ends[0], float) <= numbers) & (numbers <= np.array(ends[1], float))
        keep = self.snapshot.counted.copy()
        for name, fits in allowed.items():
            keep &= fits[self.named(name, field).codes]
        return keep

    def holders(self, name: str, keep: Array, field: str) -> Array:
        """For each level, how many of the respondents kept have it."""
        attribute = self.named(name, field)
        codes = attribute.codes[keep & ~self.snapshot.uploaded]
        return np.bincount(codes[codes >= 0], minlength=len(attribute.levels))

    def holders_of(self, name: str, value: str) -> int:
        code = self.named(name, name).levels.get(value)
        return 0 if code is None else int(self.holders(name, self.snapshot.counted, name)[code])

    def describe(self, name: str, code: int) -> str:
        """A value, for a message."""
        value = list(self.named(name, name).levels)[code]
        rare = self.least > 1 and self.holders_of(name, value) < self.least
        return f"a value held by under {self.least} people" if rare else quoted(value)

    def groups(self, name: str, keep: Array, field: str, least: int) -> tuple[list[str | None], Array]:
        """The values that the respondents kept have, in order, and each person's place among them or else -1.

        Those that under `least` have make one last group, with no name.
        """
        attribute, holders = self.named(name, field), self.holders(name, keep, field)
        if np.count_nonzero(holders >= least) > MOST_GROUPS:
            raise Invalid(f"{field}: {quoted(name)} has over {MOST_GROUPS} values; use ranges, as in where=age:18..34")
        names = sorted((level for level, code in attribute.levels.items() if holders[code] >= least), key=_in_order)
        places = np.append(np.where(holders > 0, len(names), -1), -1)
        places[[attribute.levels[level] for level in names]] = range(len(names))
        rare = [None] if (places == len(names)).any() else []
        return [*names, *rare], np.where(keep, places[attribute.codes], -1)


def _in_order(level: str) -> tuple[bool, float, str]:
    number = as_number(level)
    return number is None, number or 0, level
