"""Reading a study's rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among, lock_free, of_people
from fieldwise.db.engine import to_json
from fieldwise.errors import NotFound, quoted
from fieldwise.records.rows import Answer, Assignment, Person, Prediction, Record, StudyRow
from fieldwise.studies.codings import Codings
from fieldwise.studies.definitions import STUDY_ID, Definition
from fieldwise.studies.predictors import Predictors
from fieldwise.studies.study import Study

PAGE = 200  # Records are read for this many people at a time.

_STUDY_ROW = sa.select(tables.studies).where(tables.studies.c.id == sa.bindparam("id"))
_LOCKED_STUDY_ROW = _STUDY_ROW.with_for_update(key_share=True)
_OURS = tables.definitions.c.study == sa.bindparam("study")
_DEFINITION = sa.select(tables.definitions.c.definition).where(_OURS)
_BESIDE = sa.select(*tables.definitions.c["edition", "predictors", "codings"]).where(_OURS)
_KEYS = sa.select(tables.keys.c.id).where(
    tables.keys.c.study == sa.bindparam("study"), tables.keys.c.revoked_at.is_(None)
)
_TALLIES = sa.select(tables.tallies.c.name, tables.tallies.c.sums).where(
    tables.tallies.c.study == sa.bindparam("study"), tables.tallies.c.tick > sa.bindparam("since")
)


def study_row(connection: sa.Connection, study_id: str, lock: bool = False) -> StudyRow:
    row = None
    if re.fullmatch(STUDY_ID, study_id):
        row = connection.execute(_LOCKED_STUDY_ROW if lock else _STUDY_ROW, {"id": study_id}).first()
    if row is None:
        raise NotFound(f"there is no study {quoted(study_id)}; GET /v1/studies lists them")
    return StudyRow(*row)


def free_study_rows(connection: sa.Connection, study_ids: Sequence[str]) -> list[StudyRow]:
    """Lock and return these studies' rows, leaving out any that someone else has locked."""
    return [StudyRow(*row) for row in lock_free(connection, tables.studies.c.id, study_ids)]


def revised(connection: sa.Connection, study_row: StudyRow, earlier: Study | None) -> Study | None:
    """Bring an earlier study up to date, or return None if its definition must be read again, which is slow."""
    if earlier is None or not earlier.is_of(study_row.pk, study_row.secret):
        return None
    if earlier.revision == study_row.revision:
        return earlier
    edition, predictors, keys, codings = _beside_definition(connection, study_row)
    return earlier.at(study_row.revision, predictors, keys, codings) if earlier.edition == edition else None


def study(connection: sa.Connection, study_row: StudyRow) -> Study:
    definition = Definition.model_validate(connection.scalar(_DEFINITION, {"study": study_row.pk}))
    rest = _beside_definition(connection, study_row)
    return Study(definition, study_row.pk, study_row.secret, study_row.revision, *rest)


def _beside_definition(
    connection: sa.Connection, study_row: StudyRow
) -> tuple[int, Predictors, frozenset[str], Codings]:
    parameters = {"study": study_row.pk}
    edition, predictors, codings = connection.execute(_BESIDE, parameters).one()
    keys = frozenset(connection.scalars(_KEYS, parameters))
    return edition, Predictors.model_validate(predictors), keys, Codings.model_validate(codings or {})


def tallies(connection: sa.Connection, study: int, since: int = -1) -> Sequence[Any]:
    return connection.execute(_TALLIES, {"study": study, "since": since}).all()


def records(connection: sa.Connection, people: Sequence[Any]) -> list[Record]:
    """Read the whole records of the people whose rows are given. They may be in different studies."""
    by_key = {row[:2]: Record(Person(*row)) for row in people}
    keys = list(by_key)
    for row in of_people(connection, tables.assignments, keys):
        by_key[row[:2]].assignments[row[2]] = Assignment(*row)
    for row in sorted(of_people(connection, tables.answers, keys), key=lambda row: row[3]):
        by_key[row[:2]].put(Answer(*row))
    for row in of_people(connection, tables.predictions, keys):
        by_key[row[:2]].predictions.setdefault(row[2], {})[row[3]] = Prediction(*row)
    return list(by_key.values())


def people_by_id(connection: sa.Connection, study: Study, ids: Iterable[str]) -> Sequence[Any]:
    return among(connection, tables.people.c.rank, [study.rank(person_id) for person_id in set(ids)])


def people_after(connection: sa.Connection, study: int, after: int, limit: int = PAGE) -> Sequence[Any]:
    people = tables.people.c
    query = sa.select(tables.people).where(people.study == study, people.person > after)
    return connection.execute(query.order_by(people.person).limit(limit)).all()


def people_by_rank(connection: sa.Connection, study: Study, after: str, limit: int) -> Sequence[Any]:
    rank = tables.people.c.rank
    query = sa.select(tables.people).where(rank > (after or study.first_rank), rank < study.first_rank + "g")
    return connection.execute(query.order_by(rank).limit(limit)).all()


def pages_of_people(connection: sa.Connection, study: int) -> Iterator[list[Person]]:
    """Read everyone's own row in order of arrival, a page at a time."""
    after = 0
    while page := people_after(connection, study, after):
        yield [Person(*row) for row in page]
        after = page[-1].person


def all_records(connection: sa.Connection, study: int) -> Iterator[Record]:
    """Read every record in order of arrival, with one page in memory at a time."""
    after = 0
    while page := people_after(connection, study, after):
        yield from records(connection, page)
        after = page[-1].person


def strangers(connection: sa.Connection, study: Study, ids: Iterable[str]) -> list[str]:
    """List those of the ids that the study has never had."""
    ranks = {study.rank(person_id): person_id for person_id in ids}
    for table in (tables.people, tables.erased):
        for row in among(connection, table.c.rank, list(ranks), through="rank"):
            del ranks[row.rank]
    return list(ranks.values())


def anyone_has(connection: sa.Connection, study: int, attribute: str, value: str) -> bool:
    c = tables.people.c
    holds = sa.cast(sa.func.coalesce(c.later_attributes, c.attributes), sa.Text).contains(
        to_json({attribute: value})[1:-1], autoescape=True
    )
    return connection.scalar(sa.select(c.person).where(c.study == study, holds).limit(1)) is not None
