"""What happened in the field, as the records have it. The study's settings may have changed since."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records.frame import Frame
from fieldwise.records.sources import sources_of
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.studies import wording
from fieldwise.values import timestamp

MOST_LISTED = 4  # different numbers of units, beyond which their range is given


class Logged(NamedTuple):
    at: float
    action: str
    detail: dict[str, Any]

    @property
    def day(self) -> str:
        return timestamp(self.at)[:10]


@dataclass(frozen=True)
class Parts:
    """How many of the respondents came in each way."""

    drawn: int
    by_argmax: int
    imported: int
    given: str  # how many rotating units the first two were given, in words


class Fieldwork:
    def __init__(self, reader: StudyReader, frame: Frame) -> None:
        self._reader, self._frame = reader, frame
        answers, audit, run = tables.answers.c, tables.audit.c, reader.connection.execute
        spans = sa.select(answers.source, sa.func.min(answers.at), sa.func.max(answers.at)).group_by(answers.source)
        self._spans = {source: ends for source, *ends in run(spans.where(answers.study == reader.row.pk))}
        self.dates = {source: [timestamp(each)[:10] for each in ends] for source, ends in self._spans.items()}
        log = sa.select(audit.at, audit.action, audit.detail).where(audit.study == reader.row.pk).order_by(audit.pk)
        self._log = [each for row in run(log) for each in _steps(Logged(*row))]

    def changes(self, action: str) -> list[Logged]:
        found = [each for each in self._log if each.action == action]
        return [each for each in found if wording.is_change(action, each.detail)] if action == "wording" else found

    def in_mid_field(self, action: str) -> list[Logged]:
        first, last = self._spans.get("field", (0, 0))
        return [each for each in self.changes(action) if first < each.at < last]

    def in_force(self, setting: str, part: str | None = None) -> list[tuple[str | None, Any]]:
        """Each value that a setting, or a part of it, had during the field. All but the first have their day."""
        changes = [each for each in self.changes("settings") if setting in each.detail["before"]]
        now = self._frame.study.definition.model_dump(mode="json", include={setting})[setting]
        values = [*(each.detail["before"][setting] for each in changes), now]
        values = [value and value[part] for value in values] if part else values
        first, last = self._spans.get("field", (np.inf, np.inf))
        found: list[tuple[str | None, Any]] = [(None, values[0])]
        for change, value in zip(changes, values[1:], strict=True):
            if change.at < first:
                found = [(None, value)]
            elif change.at < last and value != found[-1][1]:
                found.append((change.day, value))
        return found

    def values_of(self, setting: str, part: str | None = None) -> list[Any]:
        """Those values alone, without the times when it was not set."""
        return [value for _, value in self.in_force(setting, part) if value]

    def days_requoted(self) -> list[str]:
        days = [entry.day for entry in self.in_mid_field("quotas")]
        days += [day for day, _ in self.in_force("quotas") if day]
        return sorted(set(days))

    def has_answered(self) -> Array:
        """By person, whether they have answered anything."""
        answers, found = tables.answers.c, np.zeros(len(self._frame.counted), bool)
        for column in self._frame.columns.values():
            found[column.person[column.responded]] = True
        texts = [number for number in self._frame.study.unit_of if number not in self._frame.study.items]
        is_said = sa.or_(answers.question.in_(texts), answers.source == "round") & answers.skip.is_(None)
        query = sa.select(answers.person).distinct().where(answers.study == self._reader.row.pk, is_said)
        found[list(self._reader.connection.scalars(query.where(answers.source != "off_route")))] = True
        return found

    def parts(self, respondents: Array) -> Parts:
        frame, sources = self._frame, sources_of(self._frame)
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


def _steps(entry: Logged) -> Iterator[Logged]:
    """Changes that were saved together have one entry."""
    if entry.action == "settings" and "changes" in entry.detail:
        yield from (each for step in entry.detail["changes"] for each in _steps(Logged(entry.at, step["action"], step)))
    else:
        yield entry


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
