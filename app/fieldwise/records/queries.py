"""Reading a study's rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.errors import NotFound, quoted
from fieldwise.records.rows import Answer, Assignment, Head, Person, Prediction, Record
from fieldwise.studies.schemas import STUDY_ID, Definition
from fieldwise.studies.study import Predictors, Study

PAGE = 500  # people

_HEAD = sa.select(tables.studies).where(tables.studies.c.id == sa.bindparam("id"))
_LOCKED_HEAD = _HEAD.with_for_update(key_share=True)
_TALLIES = sa.select(tables.tallies.c.name, tables.tallies.c.sums).where(
    tables.tallies.c.study == sa.bindparam("study"), tables.tallies.c.tick > sa.bindparam("since")
)


def head(connection: sa.Connection, study_id: str, lock: bool = False) -> Head:
    row = None
    if re.fullmatch(STUDY_ID, study_id):
        row = connection.execute(_LOCKED_HEAD if lock else _HEAD, {"id": study_id}).first()
    if row is None:
        raise NotFound(f"there is no study {quoted(study_id)}; GET /v1/studies lists them")
    return Head(*row)


def study(connection: sa.Connection, head: Head) -> Study:
    row = connection.execute(sa.select(tables.definitions).where(tables.definitions.c.study == head.pk)).one()
    keys = tables.keys.c
    live = connection.scalars(sa.select(keys.id).where(keys.study == head.pk, keys.revoked_at.is_(None)))
    definition, predictors = Definition.model_validate(row.definition), Predictors.model_validate(row.predictors)
    return Study(head.pk, head.secret, head.revision, definition, predictors, frozenset(live))


def tallies(connection: sa.Connection, study: int, since: int = -1) -> Sequence[Any]:
    return connection.execute(_TALLIES, {"study": study, "since": since}).all()


def records(connection: sa.Connection, study: int, people: Sequence[Any]) -> list[Record]:
    """The whole records of the people whose rows are given."""
    found = {row[1]: Record(Person(*row)) for row in people}
    numbers = list(found)
    for row in among(connection, tables.assignments, study, "person", numbers):
        found[row[1]].assignments[row[2]] = Assignment(*row)
    for row in sorted(among(connection, tables.answers, study, "person", numbers), key=lambda row: row[3]):
        found[row[1]].answers[row[2]] = Answer(*row)
    for row in among(connection, tables.predictions, study, "person", numbers):
        found[row[1]].predictions.setdefault(row[2], {})[row[3]] = Prediction(*row)
    return list(found.values())


def people_by_id(connection: sa.Connection, study: Study, ids: Iterable[str]) -> Sequence[Any]:
    return among(connection, tables.people, study.pk, "rank", [study.rank(each) for each in set(ids)])


def people_after(connection: sa.Connection, study: int, column: str, after: object, limit: int = PAGE) -> Sequence[Any]:
    people = tables.people
    query = sa.select(people).where(people.c.study == study, people.c[column] > after)
    return connection.execute(query.order_by(people.c[column]).limit(limit)).all()


def all_records(connection: sa.Connection, study: int) -> Iterator[Record]:
    """In order of arrival, a page in memory at a time."""
    after = 0
    while page := people_after(connection, study, "person", after):
        yield from records(connection, study, page)
        after = page[-1].person


def strangers(connection: sa.Connection, study: Study, ids: Iterable[str]) -> list[str]:
    """Those of the ids that the study has never had."""
    ranks = {study.rank(each): each for each in ids}
    for table, width in ((tables.people, 4), (tables.erased, 2)):
        for row in among(connection, table, study.pk, "rank", list(ranks), width):
            del ranks[row.rank]
    return list(ranks.values())
