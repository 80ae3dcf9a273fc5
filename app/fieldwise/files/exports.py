"""A study's data as tables. Each gives its header and then its rows, a page of people in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from fieldwise.analysis.schemas import EstimateRow, EstimatesRequest
from fieldwise.analysis.workings import Workings
from fieldwise.db.bulk import among
from fieldwise.db.engine import to_json
from fieldwise.db.tables import answers, people
from fieldwise.fielding.places import facts_of
from fieldwise.files import codebook
from fieldwise.questionnaire.placeholders import UNANSWERED
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.records import queries
from fieldwise.records.frames import FrameCache
from fieldwise.records.rows import REPORTED_AS, Person, Record
from fieldwise.records.store import Store, StudyReader
from fieldwise.studies.study import Study
from fieldwise.values import from_millionths, timestamp

Rows = Iterator[Sequence[Any]]


def respondents(reader: StudyReader) -> Iterator[Record]:
    """Those who count: asked something, qualified, and not excluded."""
    for record in queries.all_records(reader.connection, reader.row.pk):
        if record.person.counts(reader.study) and any(each.asked for each in record.assignments.values()):
            yield record


def answer_columns(study: Study) -> list[ExportColumn]:
    return [column for question in study.questions for column in question.export_columns]


def answers_wide(reader: StudyReader, skipped: int | None = None) -> Rows:
    """`skipped` stands for a question that was shown and not answered."""
    study, names = reader.study, reader.study.definition.attributes
    taken = {name.casefold() for name in (*study.question_numbers, "respondent_id", "respondent_weight")}
    columns = [f"attributes.{name}" if name.casefold() in taken else name for name in names]
    experiments = study.definition.experiments
    columns += [each.id for each in experiments]
    yield ["respondent_id", "respondent_weight", *columns, *(column.name for column in answer_columns(study))]
    blanks = [[None] * len(question.export_columns) for question in study.questions]
    for record in respondents(reader):
        row: list[Any] = [record.person.id, record.person.weight, *map(record.person.latest_attributes.get, names)]
        row += ["|".join((record.person.arms or {}).get(each.id, ())) or None for each in experiments]
        for number, question in enumerate(study.questions):
            answer = record.answers.get(number)
            if answer is None or answer.source == "off_route":
                row += blanks[number]
            else:
                value = answer.given.value
                row += [skipped] * len(blanks[number]) if value is None else question.export_cells(value)
        yield row


def answers_long(reader: StudyReader) -> Rows:
    """The whole log, with revised answers and excluded people marked."""
    yield ["respondent_id", "question_id", "value", "label", "skip", "source", "at", "revision", "current", "exclusion"]
    questions, after = reader.study.questions, 0
    while page := queries.people_after(reader.connection, reader.row.pk, after):
        after, found = page[-1].person, {person.person: person for person in page}
        log = sorted(among(reader.connection, answers.c.person, list(found), reader.row.pk), key=lambda row: row[1:4])
        latest = {row[1:3]: row[3] for row in log}
        for _, person, question, revision, value, skip, source, at, compound in log:
            label = questions[question].label_of(value if compound is None else compound)
            said = [
                found[person].id,
                questions[question].id,
                value if compound is None else compound if isinstance(compound, str) else to_json(compound),
                label,
                skip,
            ]
            yield [
                *said,
                source,
                timestamp(at),
                revision,
                int(revision == latest[person, question]),
                found[person].exclusion,
            ]


def predictions(reader: StudyReader) -> Rows:
    study = reader.study
    about = ["person_id", "question_id", "value", "distribution", "version", "in_use"]
    yield [*about, "model", "state", "outcome", "input_tokens", "output_tokens", "origin"]
    for record in queries.all_records(reader.connection, study.pk):
        for number, by_version in sorted(record.predictions.items()):
            for version, row in sorted(by_version.items()):
                made = [
                    row.value,
                    row.distribution and to_json(row.distribution),
                    version + 1,
                    int(version == study.active_version(number)),
                ]
                cost = [row.queue, row.state, row.outcome, row.input_tokens, row.output_tokens]
                yield [record.person.id, study.questions[number].id, *made, *cost, record.person.origin]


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
    for record in queries.all_records(reader.connection, reader.row.pk):
        for each in sorted(record.assignments.values(), key=lambda each: (each.assigned_at, each.position or 0)):
            money = [from_millionths(each.price) if each.asked else None, int(each.late), int(each.refunded)]
            times = [at and timestamp(at) for at in (each.assigned_at, each.expires_at, each.closed_at)]
            yield [
                record.person.id,
                each.id,
                reader.study.units[each.unit].id,
                each.state,
                each.source,
                *money,
                *times,
                each.probability,
                each.position,
            ]


def arrivals(reader: StudyReader) -> Rows:
    """Everyone who has arrived, whether or not they count."""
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
    study, after = reader.study, 0
    while page := queries.people_after(reader.connection, reader.row.pk, after):
        after = page[-1].person
        for person in (Person(*row) for row in page if row.disposition not in (None, "declined")):
            disposition = "excluded" if person.exclusion else REPORTED_AS.get(person.disposition, person.disposition)
            charged = from_millionths(max(person.price or 0, 0)) if person.disposition == "complete" else 0
            outcome = [disposition, int(person.counts(study)), "|".join(person.quotas or ()), charged]
            times = [each and round(each, 1) for each in (person.planned, person.seconds)]
            left_at = None if person.left_at is None else study.units[person.left_at].id
            yield [person.id, *outcome, *times, left_at, timestamp(person.created_at), person.exclusion]


def estimates(rows: list[EstimateRow]) -> Rows:
    yield list(EstimateRow(question_id="").model_dump(by_alias=True))
    yield from (list(row.model_dump().values()) for row in rows)


def borrowed(store: Store, study_id: str, request: EstimatesRequest) -> Rows:
    """From a frame of its own, so that a slow download keeps nobody waiting."""
    with store.read(study_id) as reader:
        workings = Workings(FrameCache().frame(reader, request.needs_distributions), request)
        everyone = sa.select(people.c.person, people.c.id).where(people.c.study == reader.row.pk)
        ids = dict(reader.connection.execute(everyone).all())
    return workings.rows(ids)


TABLES: dict[str, Callable[[StudyReader], Rows]] = {
    "answers-wide": answers_wide,
    "answers-marked": partial(answers_wide, skipped=UNANSWERED),
    "answers-long": answers_long,
    "predictions": predictions,
    "assignments": assignments,
    "respondents": arrivals,
    "codebook": lambda reader: codebook.rows(reader.study),
}
NAMES = (*TABLES, "estimates", "borrowed")
AGGREGATES = ("estimates", "codebook")


def dataset(reader: StudyReader) -> dict[str, Rows]:
    """The tables of a dataset folder, by file name."""
    study = reader.study
    names, ids = (
        [
            *study.definition.attributes,
            *study.definition.groups,
            *(e.id for e in study.definition.experiments if e.pick == 1),
        ],
        [study.questions[number].id for number in study.predicted],
    )

    def table(header: Sequence[str], cells: Callable[[Record], Sequence[Any]]) -> Rows:
        yield ["respondent_id", *header]
        yield from ([record.person.id, *cells(record)] for record in respondents(reader))

    def answered(record: Record) -> list[float | None]:
        return [
            each.value if each and not each.skip and each.source != "off_route" else None
            for each in map(record.answers.get, study.predicted)
        ]

    def predicted(record: Record) -> list[float | None]:
        return [(row := record.prediction(n, study.active_version(n))) and row.value for n in study.predicted]  # type: ignore[misc]

    files = {
        "answers.csv": table(ids, answered),
        "respondents.csv": table(names, lambda record: list(map(facts_of(study, record).value, names))),
    }
    return files | ({"predictions/model.csv": table(ids, predicted)} if study.predictor else {})
