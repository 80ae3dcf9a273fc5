"""Record answers. Any post may arrive twice, late or out of order."""

from fieldwise.errors import Conflict, Invalid, quoted
from fieldwise.fielding import exclusions, leases
from fieldwise.fielding.schemas import Call, ResponseStatus
from fieldwise.questionnaire.answers import BLANK, OMITTED, Given, NotAnAnswer
from fieldwise.records import membership
from fieldwise.records.rows import Answer, Assignment, Record, Source
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study

BY_WEIGHT: list[ResponseStatus] = ["ignored", "duplicate", "recorded", "revised"]


def read_all(study: Study, call: Call) -> dict[int, Given]:
    given = {}
    for name, raw in call.answers.items():
        number = study.question_number(name, "answers", estimated=False)
        question = study.questions[number]
        answer_format = call.answer_format or question.answer_format or study.definition.answer_format
        try:
            given[number] = question.read_answer(raw, answer_format)
        except NotAnAnswer as error:
            raise Invalid(str(error), f"answers.{name}") from None
    return given


def named_assignments(study: Study, record: Record | None, call: Call, given: dict[int, Given]) -> list[Assignment]:
    """The assignments that a post is about. This raises before anything is changed."""
    held = {unit: each for unit, each in record.assignments.items() if each.asked} if record else {}
    named = {unit: each for unit, each in held.items() if each.id == call.assignment_id}
    if call.assignment_id and not named:
        raise Conflict(
            "this respondent has no such assignment; send the one from next-assignment, or none", "assignment_id"
        )
    for number, answer in given.items():
        unit = study.unit_of.get(number)
        if answer != BLANK and not (held if unit is None else unit in held):
            name = quoted(study.questions[number].id)
            raise Conflict(
                f"{name} was never assigned to this respondent; call next-assignment first, or import it", "answers"
            )
        # Platforms send a blank for every question not shown, so a blank counts only for an assignment that is live.
        if unit in held and (answer != BLANK or (not call.assignment_id and held[unit].state != "expired")):
            named[unit] = held[unit]
    return list(named.values())


def record_all(
    tx: StudyTransaction, record: Record, named: list[Assignment], given: dict[int, Given], source: Source = "field"
) -> ResponseStatus:
    statuses: list[ResponseStatus] = ["ignored"]
    for assignment in named:
        is_sample = assignment.source in membership.SAMPLED
        statuses.append(_record(tx, record, assignment, given, source if is_sample else assignment.source))
    for number in tx.study.checks:
        if given.get(number, BLANK) != BLANK:
            statuses.append(_append(tx, record, number, given[number], source))
            question = tx.study.questions[number]
            if statuses[-1] != "duplicate" and given[number].value not in (question.expected or ()):
                exclusions.exclude(tx, record, f"failed the attention check {question.id}", refund=False)
    return max(statuses, key=BY_WEIGHT.index)


def _record(
    tx: StudyTransaction, record: Record, assignment: Assignment, given: dict[int, Given], source: Source
) -> ResponseStatus:
    study = tx.study
    answered = {number for number in study.units[assignment.unit].questions if given.get(number, BLANK) != BLANK}
    statuses: list[ResponseStatus] = ["duplicate"]
    with tx.changing(record, assignment.unit):
        # It was never leased (an import), or it has an answer to a question that was stopped or has joined since.
        if not assignment.size or not answered.issubset(assignment.questions(study)):
            leases.ask(tx, record, assignment, answered)
        if assignment.state != "closed":
            leases.close(tx, assignment)
        for number in assignment.questions(study):
            statuses.append(_append(tx, record, number, given.get(number, OMITTED), source))
    return max(statuses, key=BY_WEIGHT.index)


def _append(tx: StudyTransaction, record: Record, question: int, given: Given, source: Source) -> ResponseStatus:
    earlier = record.answers.get(question)
    if earlier and given.value in (None, earlier.given.value):
        return "duplicate"
    revision = earlier.revision + 1 if earlier else 0
    answer = Answer.of(record.person, question, revision, given, source, tx.now)
    record.answers[question] = answer
    tx.save(answer)
    return "revised" if earlier and earlier.given.value is not None else "recorded"
