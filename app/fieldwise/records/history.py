"""A study's changes, from its audit log, and which settings were in force while it was in the field."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records.store import StudyReader
from fieldwise.studies import wording
from fieldwise.values import timestamp

Span = tuple[float, float]  # These are the first time and the last.
NEVER = np.inf, np.inf


class Logged(NamedTuple):
    at: float
    action: str
    detail: dict[str, Any]

    @property
    def day(self) -> str:
        return timestamp(self.at)[:10]


class History:
    def __init__(self, reader: StudyReader) -> None:
        self._reader = reader
        self._changes: dict[str, list[Logged]] = {}

    @cached_property
    def spans(self) -> dict[str, Span]:
        """For each source of answers, the times of the first and the last. This reads all of the study's answers."""
        answers = tables.answers.c
        spans = sa.select(answers.source, sa.func.min(answers.at), sa.func.max(answers.at)).group_by(answers.source)
        rows = self._reader.connection.execute(spans.where(answers.study == self._reader.row.pk))
        return {source: (first, last) for source, first, last in rows}

    def changes(self, action: str) -> list[Logged]:
        if action not in self._changes:
            audit = tables.audit.c
            log = sa.select(audit.at, audit.action, audit.detail).order_by(audit.pk)
            log = log.where(audit.study == self._reader.row.pk, audit.action.in_([action, "settings"]))
            steps = [step for row in self._reader.connection.execute(log) for step in _steps(Logged(*row))]
            self._changes[action] = [step for step in steps if step.action == action]
        changes = self._changes[action]
        return (
            [change for change in changes if wording.is_change(action, change.detail)]
            if action == "wording"
            else changes
        )

    def in_mid_field(self, action: str) -> list[Logged]:
        first, last = self.spans.get("field", (0, 0))
        return [change for change in self.changes(action) if first < change.at < last]

    def in_force(self, setting: str, part: str | None = None) -> list[tuple[str | None, Any]]:
        """List each value that a setting, or a part of it, had during the field. All but the first have their day."""
        return self._in_force(setting, part, lambda: self.spans.get("field", NEVER))

    def policies(self) -> set[str]:
        """List the policies under which people were drawn. This reads no answers, so it is quick in any study."""
        return {policy for _, policy in self._in_force("policy", None, self._span_of_draws)}

    def _span_of_draws(self) -> Span:
        """Find when the first person was first given a unit, and when the last was last given one."""
        given = tables.assignments.c
        times = sa.select(given.assigned_at).where(given.study == self._reader.row.pk, given.source == "field")
        first, last = (
            self._reader.connection.scalar(times.order_by(way(given.person), way(given.assigned_at)).limit(1))
            for way in (sa.asc, sa.desc)
        )
        return NEVER if first is None or last is None else (first, last)

    def _in_force(self, setting: str, part: str | None, span: Callable[[], Span]) -> list[tuple[str | None, Any]]:
        changes = [change for change in self.changes("settings") if setting in change.detail["before"]]
        now = self._reader.study.definition.model_dump(mode="json", include={setting})[setting]
        values = [*(change.detail["before"][setting] for change in changes), now]
        values = [value and value[part] for value in values] if part else values
        if all(value == values[0] for value in values):
            return [(None, values[0])]
        first, last = span()
        in_force: list[tuple[str | None, Any]] = [(None, values[0])]
        for change, value in zip(changes, values[1:], strict=True):
            if change.at < first:
                in_force = [(None, value)]
            elif change.at < last and value != in_force[-1][1]:
                in_force.append((change.day, value))
        return in_force

    def values_of(self, setting: str, part: str | None = None) -> list[Any]:
        """List the values of `in_force` alone, without the times when the setting had none."""
        return [value for _, value in self.in_force(setting, part) if value]


def _steps(entry: Logged) -> Iterator[Logged]:
    """Split an entry of the audit log into its changes, since changes that were saved together have one entry."""
    if entry.action == "settings" and "changes" in entry.detail:
        yield from (part for step in entry.detail["changes"] for part in _steps(Logged(entry.at, step["action"], step)))
    else:
        yield entry
