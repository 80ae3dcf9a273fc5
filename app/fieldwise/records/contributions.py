"""What a person's record adds to the tallies.

A change takes a record's contribution out, edits the record and adds it again, so revising, excluding and erasing need
no code of their own.
"""

import zlib

from fieldwise.questionnaire.experiments import arm_key
from fieldwise.records import membership
from fieldwise.records.rows import ACTIVE, Answer, Assignment, Person, Record
from fieldwise.records.tallies import (
    ONE,
    WEIGHT_STEPS,
    AnswerTally,
    AttributeTally,
    InterviewTally,
    JobTally,
    PeopleTally,
    PredictedTally,
    Tallies,
    UnitTally,
    bump,
)
from fieldwise.studies.study import Study
from fieldwise.values import as_number

TURNED_AWAY = ("screened_out", "over_quota", "full")
# An attribute's values are counted in this many buckets, by their hash.
BUCKETS = 61
# An attribute's numbers are summed in thousandths.
THOUSANDTHS = 1000
# A larger number than this is taken for an id.
LARGEST_NUMBER = 1e15


def add_record(tallies: Tallies, study: Study, record: Record, sign: int = 1) -> None:
    """Add all that a person contributes.

    Here and below, a `sign` of −1 takes it out again, and a larger one adds it for so many people who are alike.
    """
    add_standing(tallies, study, record.person, sign)
    for unit in {*record.assignments, *(study.unit_of[question] for question in record.predictions)}:
        add_unit(tallies, study, record, unit, sign)


def add_standing(tallies: Tallies, study: Study, person: Person, sign: int) -> None:
    """Add what a person contributes apart from their units."""
    add_person(tallies, person, sign, person.counts(study))
    add_interview(tallies, person, sign)


def add_person(tallies: Tallies, person: Person, sign: int, counted: bool = True) -> None:
    if not counted:
        tallies.edit(PeopleTally, "uncounted" if person.exclusion is None else "excluded").n += sign
        return
    people = tallies.edit(PeopleTally, person.origin)
    people.n += sign
    people.stated += sign * (person.ineligible is not None)
    if person.history:
        people.history += sign
    for unit in person.ineligible or ():
        bump(people.ineligible, unit, sign)
    for name, value in person.attributes.items():
        attribute = people.attributes.get(name) or people.attributes.setdefault(name, AttributeTally())
        bump(attribute.buckets, zlib.crc32(value.encode()) % BUCKETS, sign)
        number = as_number(value) if value[0] in "0123456789-." else None
        if number is not None and abs(number) < LARGEST_NUMBER:
            attribute.numbers.add([round(number * THOUSANDTHS)], sign)
        if not attribute.buckets:
            del people.attributes[name]


def add_interview(tallies: Tallies, person: Person, sign: int) -> None:
    if person.disposition is None or person.exclusion is not None:
        return
    sums = tallies.edit(InterviewTally)
    complete = person.disposition == "complete"
    bump(sums.dispositions, person.disposition, sign)
    sums.qualified += sign * (person.qualified and person.disposition != "screened_out")
    for quota in person.quotas or ():
        bump(sums.complete_in if complete else sums.held_in, quota, sign)
    for experiment, arms in (person.arms or {}).items():
        for arm in arms:
            bump(sums.arms, arm_key(experiment, arm), sign)
            bump(sums.arms_lost, arm_key(experiment, arm), sign * (person.disposition in TURNED_AWAY))
    if person.ending:
        bump(sums.endings, person.ending, sign)
        bump(sums.complete_at, person.ending, sign * complete)
    if person.left_at is not None:
        bump(sums.left_at, person.left_at, sign)
    if person.offer and person.has_drawn:
        bump(sums.offered, person.offer["questions"], sign)
        for number in person.offer["stopped"]:
            bump(sums.stopped, number, sign)
        for unit in person.ineligible or ():
            bump(sums.ineligible, unit, sign)
    if complete and person.planned is not None:
        bump(sums.planned, _rounded_seconds(person.planned), sign)
    if complete and person.seconds is not None:
        bump(sums.seconds, _rounded_seconds(person.seconds), sign)


def _rounded_seconds(seconds: float) -> int:
    """Keep three significant digits, so that the counts of people by their time stay few."""
    return round(float(f"{seconds:.3g}"))


def add_unit(tallies: Tallies, study: Study, record: Record, unit: int, sign: int) -> None:
    """Add what one unit's assignment, answers and predictions contribute."""
    person = record.person
    assignment = record.assignments.get(unit)
    counted = person.counts(study)
    answered = False
    skipped = False
    given = set(assignment.questions(study)) if assignment and assignment.asked else set()
    for number in study.units[unit].questions:
        answer = record.answers.get(number)
        y = None
        answered |= bool(answer and not answer.skip)
        skipped |= answer is None or answer.skip not in ("not_shown", "seen")
        if answer and counted:
            y = add_answer(tallies, study, answer, sign)
        if number in record.predictions:
            pooled = membership.in_pool(counted, person.eligible(unit), number in given)
            _add_predictions(tallies, study, record, number, y, counted and number in given, pooled, sign)
    if assignment and assignment.state == "closed" and assignment.stopped and not given and not person.eligible(unit):
        add_assignment(tallies, assignment, person, sign, counted=False)  # A correction has ruled it out.
    elif assignment:
        add_assignment(tallies, assignment, person, sign, counted, answered or not skipped)


def add_answer(tallies: Tallies, study: Study, answer: Answer, sign: int) -> list[int] | None:
    """Add the answer of someone who counts, and return it in whole numbers if it is estimated from."""
    number = answer.question
    if answer.skip and answer.source != "off_route":
        tallies.edit(AnswerTally, number).skipped += sign
    if answer.skip or answer.source not in membership.SAMPLED:
        return None
    sums = tallies.edit(AnswerTally, number)
    y = _whole(study.on_unit_scale(number, answer.given.value))
    sums.y.add(y, sign)
    for place, measure in enumerate(study.reported.get(number, ())):
        if not measure.levels:
            bump(sums.cubes, place, sign * y[place] ** 3)
    return y


def _add_predictions(
    tallies: Tallies,
    study: Study,
    record: Record,
    number: int,
    y: list[int] | None,
    asked: bool,
    pooled: bool,
    sign: int,
) -> None:
    """Add a person's predictions for one question. `y` is their answer in whole numbers, if it counts."""
    origin = record.person.origin
    for version, prediction in record.predictions[number].items():
        jobs = tallies.edit(JobTally, number, version)
        bump(jobs.states, prediction.state, sign)
        if pooled:
            bump(jobs.pool(origin), prediction.state, sign)
        if prediction.value is None or not (asked or pooled):
            continue
        f = _whole(study.on_unit_scale(number, prediction.value, prediction.distribution))
        sums = tallies.edit(PredictedTally, number, version)
        (sums.asked if asked else sums.pool(origin)).add(f, sign)
        if y is not None:
            sums.paired_y.add(y, sign)
            sums.paired_f.add(f, sign)
            for place, (one, other) in enumerate(zip(y, f, strict=True)):
                bump(sums.products, place, sign * one * other)


def add_assignment(
    tallies: Tallies, assignment: Assignment, person: Person, sign: int, counted: bool = True, answered: bool = False
) -> None:
    """Add one assignment. `counted` and `answered` matter only once it is closed."""
    sums = tallies.edit(UnitTally, assignment.unit)
    sums.drawn += sign
    sums.assigned += sign * assignment.asked
    if assignment.state == "open":
        sums.open += sign
    elif assignment.state == "expired":
        sums.expired += sign
    elif assignment.state == "closed":
        if person.exclusion is not None:
            sums.excluded += sign
        elif not counted and answered and person.disposition in ACTIVE:
            sums.waiting += sign
        elif not counted:
            sums.uncounted += sign
        elif answered:
            weight = round(WEIGHT_STEPS / (assignment.probability or 1))
            sums.answered += sign
            sums.weights += sign * weight
            sums.squared_weights += sign * weight**2
        else:
            sums.skipped += sign
        sums.late += sign * assignment.late
        sums.spent += 0 if assignment.refunded else sign * assignment.price


def add_pending(tallies: Tallies, question: int, version: int) -> None:
    """Count a new prediction for someone who was asked."""
    bump(tallies.edit(JobTally, question, version).states, "pending", 1)


def drop_pending(tallies: Tallies, question: int, version: int) -> None:
    """Stop counting a version's pending rows, when they are deleted all at once."""
    if tallies.jobs(question, version).count("pending"):
        jobs = tallies.edit(JobTally, question, version)
        for states in (jobs.states, jobs.respondent, jobs.upload):
            states.pop("pending", None)


def _whole(values: list[float]) -> list[int]:
    """Turn values on the scale from 0 to 1 into the whole numbers that tallies add."""
    return [round(value * ONE) for value in values]
