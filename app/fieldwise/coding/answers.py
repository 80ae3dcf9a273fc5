"""Find open questions and their answers, for the rest of this package."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from fieldwise.coding.schemas import LeftOut
from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.errors import Conflict, Invalid, NotFound, quoted
from fieldwise.records import membership, queries
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.stats.arrays import Array
from fieldwise.studies.codings import Coding
from fieldwise.studies.study import Study

PEOPLE_AT_ONCE = 5000


class Written(NamedTuple):
    person: int
    respondent_id: str
    text: str


def open_question(study: Study, question_id: str, field: str = "question") -> int:
    number = study.question_number(question_id, field, estimated=False)
    if not study.questions[number].is_open_text:
        raise Invalid(f"{quoted(question_id)} is not a text question, so it has no codes", field)
    if study.definition.panel:
        raise Invalid("a panel's rounds are not a sample, so its open answers are not coded", field)
    return number


def coded_question(study: Study, question_id: str, field: str = "question") -> int:
    number = open_question(study, question_id, field)
    if number not in study.coded:
        raise Conflict(f"{quoted(question_id)} has no codeframe; give it one first", field)
    return number


def require_codes(coding: Coding, values: Collection[int], field: str, edition: int | None = None) -> None:
    for value in set(values) - coding.editions[(edition or coding.edition) - 1].keys():
        raise Invalid(f"{value} is not the value of one of the question's codes", field)


def reader_of(tx: StudyTransaction) -> StudyReader:
    return StudyReader(tx.connection, tx.row, tx.study, tx.now)


def in_chunks(people: Array) -> Iterator[Array]:
    return (people[start : start + PEOPLE_AT_ONCE] for start in range(0, len(people), PEOPLE_AT_ONCE))


def counted_texts(reader: StudyReader, number: int, people: Array | None = None) -> dict[int, str]:
    """Read what was written by those who count, among some people or everyone."""
    scan = Scan(reader)
    texts = dict[int, str]()
    for chunk in in_chunks(np.arange(1, reader.row.people + 1) if people is None else people):
        standing = scan.people(chunk)
        counts = membership.counted(reader.study, standing.excluded, standing.qualified, standing.unfinished)
        if counts.any():
            texts |= scan.texts(np.sort(standing.person[counts]), [number])[number]
    return texts


def by_number(reader: StudyReader, number: int, people: Collection[int]) -> dict[int, Written]:
    """Read the answers of those of these people who have one."""
    written = {}
    for chunk in in_chunks(np.array(sorted(people), int)):
        texts = Scan(reader).texts(chunk, [number])[number]
        for row in among(reader.connection, tables.people.c.person, list(texts), reader.row.pk, through="id"):
            written[row.person] = Written(row.person, row.id, texts[row.person])
    return written


def by_id(reader: StudyReader, number: int, ids: Collection[str]) -> tuple[dict[str, Written], list[LeftOut]]:
    """Read the answers of these respondents, and say why each of the rest has none."""
    known = {row.id: row.person for row in queries.people_by_id(reader.connection, reader.study, ids)}
    written = {answer.respondent_id: answer for answer in by_number(reader, number, known.values()).values()}
    return written, [
        LeftOut(
            respondent_id=name, reason="they have no answer to it" if name in known else "there is no such respondent"
        )
        for name in ids
        if name not in written
    ]


def of_respondent(reader: StudyReader, number: int, respondent_id: str, field: str | None = None) -> Written:
    """Read one respondent's answer, or refuse the request's `field`."""
    written, left_out = by_id(reader, number, [respondent_id])
    if left_out:
        raise NotFound(left_out[0].reason, field)
    return written[respondent_id]


def require_some(stored: int, left_out: list[LeftOut], field: str) -> None:
    """Refuse a request of which nothing could be used."""
    if left_out and not stored:
        raise Invalid(f"nothing was stored; for {quoted(left_out[0].respondent_id)}, {left_out[0].reason}", field)


def is_unchanged(tx: StudyTransaction, reader: StudyReader) -> bool:
    """Whether what an earlier reader found can still be written: nobody has been erased, and no codeframe changed."""

    def basis(source: StudyTransaction | StudyReader) -> object:
        editions = {number: (coding.started, coding.edition) for number, coding in source.study.coded.items()}
        return source.row.pk, source.row.secret, source.row.erased, editions

    return basis(tx) == basis(reader)
