"""A panel's members and rounds, as stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.panels.interface import UNKNOWN, Members
from fieldwise.records import runs
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader
from fieldwise.stats.arrays import Array


@dataclass(frozen=True)
class Roll:
    """Everyone who is not excluded, in order of arrival."""

    numbers: Array
    ids: list[str]
    members: Members
    barred: Array  # For each member and unit, this says whether they are ineligible or have drawn it already.


def rounds(connection: sa.Connection, study: int) -> Sequence[Any]:
    query = sa.select(tables.rounds).where(tables.rounds.c.study == study).order_by(tables.rounds.c.number)
    return connection.execute(query).all()


def roll(reader: StudyReader, leaving_out: int | None = None) -> Roll:
    """Read the panel's members and their answers. `leaving_out` is the question of a round that is still open."""
    study = reader.study
    c = tables.people.c
    latest = sa.func.coalesce(c.later_attributes, c.attributes).label("attributes")
    query = sa.select(c.person, c.id, latest, c.ineligible).where(c.study == study.pk, c.exclusion.is_(None))
    people = reader.connection.execute(query.order_by(c.person)).all()
    numbers = np.array([row.person for row in people], int)
    # People who are left out all land in one spare row.
    place = np.full(reader.row.people + 1, -1)
    place[numbers] = range(len(people))
    barred = np.zeros((len(people) + 1, len(study.units)), bool)
    for row, person in enumerate(people):
        if person.ineligible:
            barred[row, runs.unpacked(person.ineligible)] = True
    c = tables.assignments.c
    drawn, units = Scan(reader).columns(tables.assignments, sa.true(), c.person, c.unit)
    barred[place[drawn], units] = True

    c = tables.answers.c
    answers = np.full((len(people) + 1, len(study.questions)), UNKNOWN, np.int16)
    query = (
        sa.select(c.person, c.question, c.value).where(c.study == study.pk).order_by(c.person, c.question, c.revision)
    )
    log: Iterable[Any] = reader.connection.execute(query)
    for person, question, value in log:
        if question != leaving_out and question in study.unit_of:
            answers[place[person], question] = study.questions[question].places.get(value, UNKNOWN)
    members = Members([row.attributes for row in people], answers[:-1])
    return Roll(numbers, [row.id for row in people], members, barred[:-1])
