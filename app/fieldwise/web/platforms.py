"""The exact settings to enter in a survey platform, for one study."""

from typing import Any

from fastapi import Request
from pydantic import BaseModel

from fieldwise.auth.access import STUDY, TheStore, guarded
from fieldwise.questionnaire.question import Question
from fieldwise.studies.study import Study
from fieldwise.web import pages

router = guarded("platforms")


def _piped(question: Question) -> str:
    """Qualtrics' piped text for a question's answer: its recode, or the number entered."""
    name, _, row = (question.import_id or f"QID-of-{question.id}_").partition("_")
    return question.piped_from_qualtrics(name.replace("#", "%23"), row if question.import_id else "")


class WebService(BaseModel):
    url: str
    method: str
    headers: dict[str, str]
    body: dict[str, str]
    set_embedded_data: dict[str, str]


class QualtricsSettings(BaseModel):
    embedded_data: list[str]
    assign: WebService
    branches: dict[str, list[str]]
    checks: list[str]
    record: WebService
    record_and_assign: WebService
    repeats: int
    text: str


def qualtrics_settings(study: Study, base_url: str) -> dict[str, Any]:
    def element(route: str, body: dict[str, str], sets: dict[str, str]) -> dict[str, Any]:
        common = {"respondent_id": "${e://Field/ResponseID}", "Q_CHL": "${e://Field/Q_CHL}"}
        url, headers = f"{base_url}/v1/studies/{study.id}/{route}", {"Authorization": "Bearer FIELD_KEY"}
        return {"url": url, "method": "POST", "headers": headers, "body": common | body, "set_embedded_data": sets}

    attributes = {f"attributes.{name}": f"${{e://Field/{name}}}" for name in study.definition.attributes}
    # A unit with no weight is never assigned, so an answer to it would have the whole post refused.
    units = [unit for unit in study.units if unit.weight]
    posted_questions = [
        study.questions[n] for n in sorted([*study.checks, *(n for unit in units for n in unit.questions)])
    ]
    answers = {f"answers.{question.id}": _piped(question) for question in posted_questions}
    posted = {"assignment_id": "${e://Field/fw_assignment}", "answer_format": "value"} | answers
    sets = {"fw_status": "status", "fw_unit": "unit", "fw_assignment": "assignment_id"}
    settings = {
        "embedded_data": ["Q_CHL", "fw_exclude", *study.definition.attributes],
        "assign": element("next-assignment", attributes | {"exclude": "${e://Field/fw_exclude}"}, sets),
        "branches": {u.id: [study.questions[n].id for n in u.questions if study.questions[n].weight] for u in units},
        "checks": [study.questions[number].id for number in study.checks],
        "record": element("responses", posted, {}),
        "record_and_assign": element("next-assignment", posted, sets),
        "repeats": study.definition.per_respondent - 1,
    }
    return settings | {"text": pages.templates.overlay(autoescape=False).get_template("qualtrics.txt").render(settings)}


@router.get(STUDY + "/platforms/qualtrics")
def read_qualtrics_settings(study_id: str, request: Request, store: TheStore) -> QualtricsSettings:
    """What to enter in the Survey Flow. `text` has the same as steps to follow."""
    return QualtricsSettings(**qualtrics_settings(store.study(study_id), pages.base_url(request)))
