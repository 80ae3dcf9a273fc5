"""Open answers, by question."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from fieldwise.errors import Invalid, quoted
from fieldwise.records import queries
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
    """Of the respondents who count."""
    study = reader.study
    found = {
        number: OpenQuestion(question_id=each.id, text=each.text, answers=[])
        for number, each in enumerate(study.questions)
        if each.is_open_text and (not names or each.id in names)
    }
    for name in set(names) - {each.question_id for each in found.values()}:
        raise Invalid(f"the study has no text question {quoted(name)}", "question")
    for record in queries.all_records(reader.connection, study.pk) if found else ():
        for number in found.keys() & record.answers.keys() if record.person.counts(study) else ():
            if (answer := record.answers[number]).given.value and answer.source != "off_route":
                found[number].answers.append(Said(respondent_id=record.person.id, text=answer.given.value))
    return Texts(questions=list(found.values()))


def rows(reader: StudyReader) -> Iterator[Sequence[Any]]:
    yield ["question_id", "question", "respondent_id", "text"]
    for question in by_question(reader).questions:
        yield from ([question.question_id, question.text, each.respondent_id, each.text] for each in question.answers)
