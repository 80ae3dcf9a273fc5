"""What next-assignment says. It is a plain dictionary, for speed, with the fields of `AssignmentReply`."""

from typing import Any

from fieldwise.fielding.interviews import Decision
from fieldwise.records.rows import Assignment, Record
from fieldwise.studies.study import Study
from fieldwise.values import timestamp

Reply = dict[str, Any]


def assignment(
    study: Study, decision: Decision, record: Record | None = None, token: str = "", posted: str = ""
) -> Reply:
    if not isinstance(decision, Assignment):
        return _reply(decision, token, posted)
    checks = [number for number in study.checks if not record or number not in record.answers]
    coming = record.open if record and (record.person.has_drawn or decision.unit not in study.opening) else []
    return _reply("assigned", token, posted, [study.units[each.unit].id for each in coming]) | {
        "assignment_id": decision.id,
        "unit": study.units[decision.unit].id,
        "expires_at": timestamp(decision.expires_at),
        "questions": [study.questions[number].shown for number in decision.questions(study) + checks],
    }


def _reply(status: str, token: str, posted: str, units: list[str] | None = None) -> Reply:
    return {
        "status": status,
        "assignment_id": "",
        "unit": "",
        "units": units or [],
        "units_text": f"|{'|'.join(units)}|" if units else "",
        "expires_at": "",
        "questions": [],
        "token": token,
        "response_status": posted,
    }


def previewed(study: Study) -> list[int]:
    """The units that a preview shows: every one of an interview, and otherwise as many as a person gets."""
    units = [unit for unit in range(len(study.units)) if study.is_asked(unit)] or [0]
    return units if study.is_interview else units[: study.definition.per_respondent]


def sample(study: Study, now: float, unit: int | None = None) -> Reply:
    """With every field filled in, since it is what a survey programmer maps."""
    units = previewed(study)
    unit = units[0] if unit is None else unit
    questions = study.units[unit].questions
    draw = Assignment(0, 0, unit, "test", "open", "field", len(questions), 0, now, now + study.definition.lease_seconds)
    if study.is_asked(unit):
        draw.stopped = [number for number in questions if number in study.stopped]
    coming = [study.units[each].id for each in [each for each in units if each not in study.opening] or units]
    filled = {name: value for name, value in assignment(study, draw).items() if value}
    return _reply("test", "test", "test", coming) | filled | {"status": "test"}
