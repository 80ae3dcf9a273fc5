"""A study's data as tables. Each gives its header and then its rows, a page of people in memory at a time."""

import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Any, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sa

from fieldwise.analysis.schemas import EstimateRow, EstimatesRequest
from fieldwise.analysis.workings import Workings
from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.db.engine import to_json
from fieldwise.errors import Invalid
from fieldwise.exports import codebook, codes, texts, wide
from fieldwise.fielding.arrivals import DECLINED
from fieldwise.fielding.concealing import is_shut_out
from fieldwise.fielding.identity import PERSONAL
from fieldwise.questionnaire.answers import BLANK
from fieldwise.records import queries
from fieldwise.records.frame_cache import FrameCache
from fieldwise.records.rows import REPORTED_AS, Answer, Assignment, Person, Prediction
from fieldwise.records.store import Store, StudyReader
from fieldwise.values import from_millionths, timestamp

Rows = Iterator[Sequence[Any]]
Row = TypeVar("Row", Assignment, Prediction)

KEPT = 10_000  # Labels and times repeat, so an export keeps so many of those that it has written.


def _with_people(
    reader: StudyReader, table: sa.Table, kind: Callable[..., Row], order: Callable[[Row], Any]
) -> Iterator[tuple[Person, Row]]:
    """Yield each row of a table that is about people, with its person."""
    for page in queries.pages_of_people(reader.connection, reader.row.pk):
        by_number = {person.person: person for person in page}
        rows = among(reader.connection, table.c.person, list(by_number), reader.row.pk)
        yield from ((by_number[row.person], row) for row in sorted(starmap(kind, rows), key=order))


def _emptied_texts(log: list[Answer]) -> dict[tuple[int, int], int]:
    """Find, by person and question, the last revision at which a text was taken back. The log is in order."""
    return {
        (later.person, later.question): later.revision
        for earlier, later in pairwise(log)
        if later.revision and isinstance(earlier.compound, str) and later.given == BLANK and later.source != "import"
    }


def answers_long(reader: StudyReader) -> Rows:
    """Export the whole log. Revisions and exclusions are marked, and text that its writer deleted is left out."""
    yield ["respondent_id", "question_id", "value", "label", "skip", "source", "at", "revision", "current", "exclusion"]
    questions = reader.study.questions
    open_questions = {number for number, question in enumerate(questions) if question.is_open_text}
    label_of = lru_cache(KEPT)(lambda question, value: questions[question].label_of(value))
    written = lru_cache(KEPT)(timestamp)
    for page in queries.pages_of_people(reader.connection, reader.row.pk):
        people_by_number = {person.person: person for person in page}
        log = sorted(
            among(reader.connection, tables.answers.c.person, list(people_by_number), reader.row.pk),
            key=operator.itemgetter(1, 2, 3),
        )
        latest = {row[1:3]: row[3] for row in log}
        emptied = _emptied_texts([Answer(*row) for row in log if row[2] in open_questions])
        for _, person, question, revision, value, skip, source, at, compound in log:
            if isinstance(compound, str) and revision < emptied.get((person, question), 0):
                compound = None
                skip = "deleted"
            label = label_of(question, value) if compound is None else questions[question].label_of(compound)
            said = [
                people_by_number[person].id,
                questions[question].id,
                value if compound is None else compound if isinstance(compound, str) else to_json(compound),
                label,
                skip,
            ]
            yield [
                *said,
                source,
                written(at),
                revision,
                int(revision == latest[person, question]),
                people_by_number[person].exclusion,
            ]


def predictions(reader: StudyReader) -> Rows:
    study = reader.study
    about = ["person_id", "question_id", "value", "distribution", "version", "in_use"]
    yield [*about, "model", "state", "outcome", "input_tokens", "output_tokens", "origin"]
    order = operator.attrgetter("person", "question", "version")
    for person, row in _with_people(reader, tables.predictions, Prediction, order):
        is_in_use = row.version == study.active_version(row.question)
        made = [row.value, row.distribution and to_json(row.distribution), row.version + 1, int(is_in_use)]
        cost = [row.queue, row.state, row.outcome, row.input_tokens, row.output_tokens]
        yield [person.id, study.questions[row.question].id, *made, *cost, person.origin]


def assignments(reader: StudyReader) -> Rows:
    yield [
        "respondent_id",
        "assignment_id",
        "unit",
        "state",
        "source",
        "price",
        "late",
        "refunded",
        "assigned_at",
        "expires_at",
        "closed_at",
        "probability",
        "position",
    ]
    written = lru_cache(KEPT)(timestamp)
    for person, given in _with_people(reader, tables.assignments, Assignment, _in_order_given):
        unit = reader.study.units[given.unit].id
        money = [from_millionths(given.price) if given.asked else None, int(given.late), int(given.refunded)]
        times = [at and written(at) for at in (given.assigned_at, given.expires_at, given.closed_at)]
        yield [person.id, given.id, unit, given.state, given.source, *money, *times, given.probability, given.position]


def _in_order_given(assignment: Assignment) -> tuple[float, ...]:
    return assignment.person, assignment.assigned_at, assignment.position or 0, assignment.unit


def arrivals(reader: StudyReader) -> Rows:
    """Export everyone who has arrived, whether or not they count."""
    yield [
        "respondent_id",
        "disposition",
        "counts",
        "quotas",
        "charged",
        "planned_seconds",
        "seconds",
        "left_at",
        "arrived_at",
        "exclusion",
    ]
    study = reader.study
    for person in _people(reader):
        if person.disposition not in (None, "declined"):
            charged = from_millionths(max(person.price or 0, 0)) if person.was_complete else 0
            outcome = [_disposition(person), int(person.counts(study)), "|".join(person.quotas or ()), charged]
            times = [seconds and round(seconds, 1) for seconds in (person.planned, person.seconds)]
            left_at = None if person.left_at is None else study.units[person.left_at].id
            yield [person.id, *outcome, *times, left_at, timestamp(person.created_at), person.exclusion]


def links(reader: StudyReader, base_url: str) -> Rows:
    """Export a personal link for everyone whom the study knows. The token alone serves a page that has a public key."""
    study = reader.study
    link = study.definition.link
    attributes = study.definition.attributes
    about = ["respondent_id", "link", "token", "disposition", "shut_out"]
    yield [*about, *(f"attributes.{name}" for name in attributes)]
    shut_out = _shut_out(reader)
    for person in _people(reader):
        if not person.id.startswith(DECLINED):
            token = study.personal_token(person.id)
            query = urlencode({(link and link.id_parameter) or "respondent_id": person.id, PERSONAL: token})
            address = f"{base_url}/s/{study.id}?{query}" if link else None
            standing = [_disposition(person), int(person.id in shut_out)]
            yield [person.id, address, token, *standing, *map(person.latest_attributes.get, attributes)]


def _shut_out(reader: StudyReader) -> set[str]:
    """List the ids of those who need their personal link.

    Only the few who have anything hidden have their answers read.
    """
    shut_out = set[str]()
    after = 0
    while page := queries.people_after(reader.connection, reader.row.pk, after):
        after = page[-1].person
        records = queries.records(reader.connection, [row for row in page if Person(*row).has_hidden_details])
        shut_out.update(record.person.id for record in records if is_shut_out(reader.study, record))
    return shut_out


def _people(reader: StudyReader) -> Iterator[Person]:
    for page in queries.pages_of_people(reader.connection, reader.row.pk):
        yield from page


def _disposition(person: Person) -> str | None:
    return "excluded" if person.exclusion else REPORTED_AS.get(person.disposition, person.disposition)


def estimates(rows: Sequence[EstimateRow]) -> Rows:
    names = [column.name for column in dataclasses.fields(rows[0] if rows else EstimateRow)]
    yield ["lambda" if name == "lam" else name for name in names]
    yield from map(operator.attrgetter(*names), rows)


def borrowed(store: Store, study_id: str, request: EstimatesRequest) -> Rows:
    """Export the rows behind the estimates. It reads a frame of its own, so that no analyst waits for the file."""
    if request.modelled:
        raise Invalid("this export has the workings of the ordinary figures; leave it out", "modelled")
    with store.read(study_id) as reader:
        workings = Workings(FrameCache().frame(reader, request.needs_distributions), request)
        everyone = sa.select(tables.people.c.person, tables.people.c.id).where(tables.people.c.study == reader.row.pk)
        ids = dict(reader.connection.execute(everyone).all())
    return workings.rows(ids)


TABLES: dict[str, Callable[[StudyReader], Rows]] = {
    "answers-long": answers_long,
    "predictions": predictions,
    "assignments": assignments,
    "respondents": arrivals,
    "texts": texts.rows,
    "codeframes": codes.codeframes,
    "codebook": lambda reader: codebook.rows(reader.study),
}
NAMES = (*wide.SKIPPED, *TABLES, "codes", "links", "estimates", "borrowed")
AGGREGATES = ("estimates", "codebook")
