"""Open answers, by question."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from fieldwise.errors import Invalid, quoted
from fieldwise.records import queries
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader


class Said(BaseModel):
    respondent_id: str
    text: str


class OpenQuestion(BaseModel):
    question_id: str
    text: str
    answers: list[Said]


class Texts(BaseModel):
    questions: list[OpenQuestion]


def by_question(reader: StudyReader, names: Sequence[str] = ()) -> Texts:
    """Gather the open answers of the respondents who count."""
    study = reader.study
    by_number = {
        number: OpenQuestion(question_id=question.id, text=question.text, answers=[])
        for number, question in enumerate(study.questions)
        if question.is_open_text and (not names or question.id in names)
    }
    for name in set(names) - {question.question_id for question in by_number.values()}:
        raise Invalid(f"the study has no text question {quoted(name)}", "question")
    for page in queries.pages_of_people(reader.connection, study.pk) if by_number else ():
        counted = {person.person: person.id for person in page if person.counts(study)}
        for number, said in Scan(reader).latest(np.array(list(counted), int), by_number).items():
            given = (Said(respondent_id=counted[person], text=text) for person, text in sorted(said.items()) if text)
            by_number[number].answers += given
    return Texts(questions=list(by_number.values()))


def rows(reader: StudyReader) -> Iterator[Sequence[Any]]:
    yield ["question_id", "question", "respondent_id", "text"]
    for question in by_question(reader).questions:
        yield from (
            [question.question_id, question.text, answer.respondent_id, answer.text] for answer in question.answers
        )
