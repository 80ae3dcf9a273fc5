"""What happened in the field, as the records have it. The study's settings may have changed since."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records.frame import Frame
from fieldwise.records.history import History
from fieldwise.records.sources import sources_of
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.values import timestamp

MOST_LISTED = 4  # Beyond this many different numbers of units, their range is given.


@dataclass(frozen=True)
class Parts:
    """How many of the respondents came in each way."""

    drawn: int
    by_argmax: int
    imported: int
    given: str  # This says in words how many rotating units the first two were given.


class Fieldwork(History):
    def __init__(self, reader: StudyReader, frame: Frame) -> None:
        super().__init__(reader)
        self._frame = frame
        self.dates = {source: [timestamp(end)[:10] for end in ends] for source, ends in self.spans.items()}

    def removed_quotas(self) -> list[dict[str, Any]]:
        """List the quotas that were in force and are no more, each as it last stood."""
        earlier = {quota["id"]: quota for quotas in self.values_of("quotas") for quota in quotas}
        return [quota for name, quota in earlier.items() if name not in self._frame.study.quota_sizes]

    def days_requoted(self) -> list[str]:
        days = [entry.day for entry in self.in_mid_field("quotas")]
        days += [day for day, _ in self.in_force("quotas") if day]
        return sorted(set(days))

    def has_answered(self) -> Array:
        """Whether each person has answered anything."""
        answers = tables.answers.c
        answered = np.zeros(len(self._frame.counted), bool)
        for column in self._frame.columns.values():
            answered[column.person[column.responded]] = True
        texts = [number for number in self._frame.study.unit_of if number not in self._frame.study.items]
        is_said = sa.or_(answers.question.in_(texts), answers.source == "round") & answers.skip.is_(None)
        query = sa.select(answers.person).distinct().where(answers.study == self._reader.row.pk, is_said)
        answered[list(self._reader.connection.scalars(query.where(answers.source != "off_route")))] = True
        return answered

    def parts(self, respondents: Array) -> Parts:
        frame = self._frame
        sources = sources_of(self._frame)
        units = np.zeros(len(frame.counted), int)
        for unit in (unit for unit in frame.study.units if not unit.core):
            is_given = np.zeros(len(units), bool)
            for column in (frame.columns[number] for number in unit.questions if number in frame.columns):
                is_given[column.person[column.asked & ~column.imported]] = True
            units += is_given
        is_imported = sources.source[respondents] >= 0
        fielded = respondents[~is_imported]
        has_drawn = sources.has_drawn[fielded[units[fielded] > 0]]
        return Parts(int(has_drawn.sum()), int((~has_drawn).sum()), int(is_imported.sum()), _in_words(units[fielded]))

    def exclusions(self) -> Counter[str]:
        people = tables.people.c
        excluded = sa.select(people.exclusion).where(people.study == self._reader.row.pk, people.exclusion.is_not(None))
        return Counter(self._reader.connection.scalars(excluded))

    def dispositions(self) -> dict[str, int]:
        count = self._reader.tallies.interviews.count
        return {
            "Completed": count("complete"),
            "Broke off": count("broke_off"),
            "Screened out": count("screened_out"),
            "Over quota, or found no place": count("over_quota", "full"),
            "Declined to consent": count("declined"),
            "Still answering": count("screening", "in_progress"),
            "Excluded": self.exclusions().total(),
            "Erased": self._reader.row.erased,
        }


def _in_words(units: Array) -> str:
    counts = Counter(units.tolist())
    if len(counts) > MOST_LISTED:
        return f"respondents were given from {min(counts)} to {max(counts)}, with a median of {np.median(units):g}"
    if not counts:
        return ""
    if len(counts) == 1:
        return f"each respondent was given {units[0]}"
    (most, people), *others = counts.most_common()
    rest = [f"{people:,} {'was' if people == 1 else 'were'} given {given}" for given, people in others]
    return ", and ".join([f"{people:,} {'respondent was' if people == 1 else 'respondents were'} given {most}", *rest])
