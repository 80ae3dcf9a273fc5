"""A unit's pages. A page is done once each of its questions has a row: an answer, a skip, or that it was not shown."""

import math
from collections.abc import Collection

from fieldwise.fielding import leases, places
from fieldwise.fielding.schemas import ResponseStatus
from fieldwise.questionnaire.answers import BLANK, NOT_SHOWN, OMITTED, SEEN, Given
from fieldwise.records.rows import Answer, Assignment, Record, Source
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.facts import Facts
from fieldwise.studies.layout import Layout
from fieldwise.studies.study import Study

ALL = math.inf  # pages
MARK = "p"  # between an assignment's id, which is hexadecimal, and the number of any page after its first


def page_id(assignment: Assignment, page: int) -> str:
    """Each page has its own, so that a repeat cannot pass the next one."""
    return f"{assignment.id}{MARK}{page + 1}" if page else assignment.id


def read_id(text: str | None) -> tuple[str | None, int]:
    name, _, page = (text or "").rpartition(MARK)
    return (name, int(page) - 1) if name and page.isascii() and page.isdigit() and len(page) < 6 else (text, 0)


def pages_of(study: Layout, assignment: Assignment, given: Collection[int]) -> list[list[int]]:
    return [[number for number in page if number in given] for page in study.routing.pages[assignment.unit]]


def on_screen(facts: Facts, page: list[int]) -> list[int]:
    """The text beside an option is shown with its question, before the option is chosen."""
    study = facts.study
    leaders = {n: study.question_numbers[study.definition.leader_of(study.questions[n]).id] for n in page}
    return [n for n in page if facts.shows(n if study.questions[n].is_screen else leaders[n])]


def current(study: Study, record: Record, assignment: Assignment) -> tuple[int, list[int]]:
    """The page that is next, and its questions; none if there is nothing left to show."""
    given = assignment.questions(study)
    if study.routing.plain[assignment.unit]:
        return 0, given
    facts = places.facts_of(study, record)
    for place, page in enumerate(pages_of(study, assignment, set(given))):
        shown = on_screen(facts, page)
        if any(number not in record.answers for number in shown):
            return place, shown
    return 0, []


def store(
    tx: StudyTransaction, record: Record, assignment: Assignment, given: dict[int, Given], source: Source, page: float
) -> list[ResponseStatus]:
    """The post is of `page`, or of a later one that it names a question of. Call this inside `tx.changing`."""
    study, statuses = tx.study, list[ResponseStatus]()
    if study.routing.plain[assignment.unit]:
        statuses = [append(tx, record, n, given.get(n, OMITTED), source) for n in assignment.questions(study)]
    else:
        facts, pages = places.facts_of(study, record), pages_of(study, assignment, set(assignment.questions(study)))
        last = max([page, *(place for place, numbers in enumerate(pages) if not given.keys().isdisjoint(numbers))])
        for place, numbers in enumerate(pages):
            if place > last and any(number not in record.answers for number in on_screen(facts, numbers)):
                if assignment.state == "open":
                    leases.extend(tx, assignment, tx.now + study.definition.lease_seconds)
                if assignment.state != "closed":
                    return statuses
            statuses += [_routed(tx, record, facts, n, given.get(n, OMITTED), source) for n in numbers]
    if assignment.state != "closed":
        leases.close(tx, record, assignment)
    return statuses


def _routed(
    tx: StudyTransaction, record: Record, facts: Facts, number: int, given: Given, source: Source
) -> ResponseStatus:
    """A question that they have answered stays so, whatever they say later."""
    earlier = record.answers.get(number)
    was_answered = earlier is not None and earlier.source != "off_route" and earlier.given.value is not None
    if not was_answered and not facts.shows(number):
        return append(tx, record, number, NOT_SHOWN if given.value is None else given, "off_route")
    return append(tx, record, number, SEEN if tx.study.questions[number].is_screen else given, source)


def pass_over(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Close a unit that has nothing left to show. It is free if it showed nothing."""
    with tx.changing(record, assignment.unit):
        if record.answers.keys().isdisjoint(assignment.questions(tx.study)):
            tx.row.reserved -= assignment.price
            assignment.price = 0
        store(tx, record, assignment, {}, assignment.source, ALL)


def append(tx: StudyTransaction, record: Record, question: int, given: Given, source: Source) -> ResponseStatus:
    earlier = record.answers.get(question)
    rerouted = earlier is not None and earlier.source == "off_route" and source != "off_route" and given != OMITTED
    if earlier and given.value in (None, earlier.given.value) and not rerouted:
        return "duplicate"
    revision = earlier.revision + 1 if earlier else 0
    answer = Answer.of(record.person, question, revision, given, source, tx.now)
    record.answers[question] = answer
    tx.save(answer)
    return "revised" if earlier and earlier.given.value is not None else "recorded"


def is_blank(study: Layout, record: Record) -> bool:
    """Whether they were asked something, and answered nothing. A don't-know is an answer."""
    theirs = [each for number, each in record.answers.items() if number in study.unit_of]
    return all(each.given.value is None for each in theirs) and any(each.given in (BLANK, OMITTED) for each in theirs)
