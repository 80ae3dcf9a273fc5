"""Tell a questionnaire's format from its content, since its name may say anything."""

import re
from collections.abc import Sequence
from typing import Any

from fieldwise.errors import Invalid, TooLarge
from fieldwise.http.bodies import parse_json
from fieldwise.readers import data_files, gates, qsf, question_tables, rotation, surveyjs, unread_formats
from fieldwise.readers.data_files.corrections import Corrections
from fieldwise.readers.logic import Lost, as_lost
from fieldwise.readers.questionnaires import Questionnaire
from fieldwise.spreadsheets import labelled
from fieldwise.spreadsheets.reading import File

MAX_BYTES = 16 * 2**20


def _as_json(file: File) -> Any:
    """Parse a file as JSON, or return None if it is a table or a data file."""
    if file.program:
        return None
    if len(file.data) > MAX_BYTES:
        raise TooLarge(f"{file.name}: a questionnaire may have at most {MAX_BYTES >> 20} MiB")
    unread_formats.refuse_by_content(file)
    text = "" if file.is_workbook or file.is_old_workbook else file.text().strip()
    text = re.sub(r"\A```\w*|```\Z", "", text).strip()  # Text that is pasted from a chat has fences.
    return parse_json(text.encode(), file.name) if text.startswith(("{", "[", "//", "/*")) else None


def own_definition(file: File) -> dict[str, Any] | None:
    """Return the file's fields, if it is a study definition or a list of questions in Fieldwise's own form."""
    fields = _as_json(file)
    fields = {"questions": fields} if isinstance(fields, list) else fields or {}
    questions = fields.get("questions")
    is_definition = isinstance(questions, list) and any(
        isinstance(question, dict) and "id" in question for question in questions
    )
    # A saved reply of the API has a state, which is no part of a definition.
    return {name: value for name, value in fields.items() if name != "state"} if is_definition else None


def read_questionnaire(
    data: bytes, name: str, encoding: str | None = None, rotate: Sequence[str] = (), is_hosted: bool = False
) -> Questionnaire:
    result = _read(File(data, name, encoding), is_hosted)
    rotation.settle(result, list(rotate))
    result.note_order()
    return result


def _read(file: File, is_hosted: bool) -> Questionnaire:
    name = file.name
    if file.program:
        return data_files.guess(labelled.read(file), Corrections()).questionnaire
    survey = _as_json(file)
    if survey is None:
        return question_tables.read(file)
    is_qsf = isinstance(survey, dict) and "SurveyElements" in survey
    if not is_qsf and not (isinstance(survey, dict) and survey.keys() & {"pages", "elements", "questions"}):
        raise Invalid(f"{name}: this JSON is neither a Qualtrics survey (QSF) nor a SurveyJS one")
    try:
        with as_lost():
            result = qsf.read(survey, is_hosted) if is_qsf else surveyjs.read(survey)
    except Lost:
        whole = "a Qualtrics survey, but its flow" if is_qsf else "a SurveyJS survey, but its list of pages"
        raise Invalid(f"{name}: it looks like {whole} is in a form that this reader does not know") from None
    gates.settle(result)
    return result
