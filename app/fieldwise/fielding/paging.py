"""A unit's pages. A page is done once each of its questions has a row: an answer, a skip, or that it was not shown."""

import math
from collections.abc import Collection
from typing import NamedTuple

from fieldwise.fielding import leases, places
from fieldwise.fielding.schemas import ResponseStatus
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import BLANK, CLEARED, NONE_TICKED, NOT_SHOWN, OMITTED, SEEN, Given
from fieldwise.records.rows import Answer, AnswerSource, Assignment, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.layout import Layout
from fieldwise.studies.study import Study

ALL = math.inf  # A post that names this page is about every page.
# Beside this many skips of closed questions, an empty tick-all shows no sign of having been read.
SKIPS_OF_A_BLANK = 2
# This comes between an assignment's id, which is hexadecimal, and the number of any page after its first.
MARK = "p"


def page_id(assignment: Assignment, page: int) -> str:
    """Give a page an id of its own, so that a repeated call cannot pass the next page."""
    return f"{assignment.id}{MARK}{page + 1}" if page else assignment.id


def read_id(text: str | None) -> tuple[str | None, int]:
    """Split a page's id into its assignment's id and the page's place, from 0."""
    name, _, page = (text or "").rpartition(MARK)
    return (name, int(page) - 1) if name and page.isascii() and page.isdigit() and len(page) < 6 else (text, 0)


def pages_of(study: Layout, assignment: Assignment, given: Collection[int]) -> list[list[int]]:
    return [[number for number in page if number in given] for page in study.skip_logic.pages[assignment.unit]]


def on_screen(facts: Facts, page: list[int]) -> list[int]:
    """List the questions of a page that are shown. The text beside an option is shown before the option is chosen."""
    study = facts.study
    leaders = {n: study.question_numbers[study.definition.leader_of(study.questions[n]).id] for n in page}
    return [n for n in page if facts.shows(n if study.questions[n].is_screen else leaders[n])]


def current(study: Study, record: Record, assignment: Assignment) -> tuple[int, list[int]]:
    """Return the place of the next page and its questions. There are none if nothing is left to show."""
    given = assignment.questions(study)
    if study.skip_logic.plain[assignment.unit]:
        return 0, given
    facts = places.facts_of(study, record)
    for place, page in enumerate(pages_of(study, assignment, set(given))):
        shown = on_screen(facts, page)
        if any(map(record.awaits, shown)):
            return place, shown
    return 0, []


def is_still_to_ask(study: Study, record: Record, number: int) -> bool:
    """Whether the question has not had its turn, and applies as the person's answers now stand."""
    return record.awaits(number) and places.facts_of(study, record).shows(number)


class Page(NamedTuple):
    id: str
    questions: list[int]


def route(study: Study, record: Record) -> list[Page]:
    """List the pages of the units that a person was given, in their order, as their answers now stand."""
    facts = places.facts_of(study, record)
    pages = []
    given = [assignment for assignment in record.assignments.values() if assignment.asked]
    for assignment in sorted(given, key=lambda assignment: assignment.position or 0):
        for place, page in enumerate(pages_of(study, assignment, set(assignment.questions(study)))):
            if shown := on_screen(facts, page):
                pages.append(Page(page_id(assignment, place), shown))
    return pages


class Post(NamedTuple):
    """What was sent about one unit."""

    given: dict[int, Given]
    source: AnswerSource
    # The post names this page, or −1 for none. It is also about any later page that it has a question of.
    page: float
    is_partial: bool = False  # The person is still answering, so what is left out has not been skipped.
    omits_unticked: bool = False  # It leaves out a tick-all that has no ticks, as a form does.

    def answer_to(self, study: Layout, record: Record, number: int) -> Given:
        is_unticked = self.omits_unticked and number in study.tick_alls and record.awaits(number)
        return self.given.get(number, BLANK if is_unticked else OMITTED)


def store(tx: StudyTransaction, record: Record, assignment: Assignment, post: Post) -> list[ResponseStatus]:
    """Store a post's answers, and close the unit if no page is left. Call this inside `tx.changing`."""
    study = tx.study
    given = post.given
    questions = assignment.questions(study)
    facts = None if study.skip_logic.plain[assignment.unit] else places.facts_of(study, record)
    if post.is_partial and assignment.state in ("open", "expired"):
        statuses = [_routed(tx, record, facts, n, given[n], post.source) for n in questions if n in given]
        has_more = True
    elif facts is None:
        statuses = [_routed(tx, record, None, n, post.answer_to(study, record, n), post.source) for n in questions]
        has_more = False
    else:
        statuses, has_more = _store_pages(tx, record, facts, assignment, post)
    if has_more and assignment.state == "open":
        leases.extend(tx, assignment, tx.now + study.definition.lease_seconds)
    elif not has_more and assignment.state != "closed":
        leases.close(tx, record, assignment)
    return statuses


def _store_pages(
    tx: StudyTransaction, record: Record, facts: Facts, assignment: Assignment, post: Post
) -> tuple[list[ResponseStatus], bool]:
    """Store a post page by page. Return what became of each answer, and whether a page is still to be answered."""
    given = post.given
    has_more = False
    statuses: list[ResponseStatus] = []
    pages = pages_of(tx.study, assignment, set(assignment.questions(tx.study)))
    last = max([post.page, *(place for place, page in enumerate(pages) if not given.keys().isdisjoint(page))])
    is_first_time = assignment.state != "closed" and not assignment.is_reopened
    for place, page in enumerate(pages):
        awaited = list(filter(record.awaits, on_screen(facts, page)))
        if is_first_time and awaited and place > last:
            return statuses, True
        # A question that is due stays so until its page has been shown. Correcting its neighbour does not show that.
        is_shown = is_first_time or place == post.page or not given.keys().isdisjoint(awaited)
        is_shown |= assignment.is_reopened and post.page == ALL
        skipped = [] if post.is_partial else [number for number in page if number not in record.answers]
        numbers = [number for number in page if is_shown or number in given or number in skipped]
        statuses += [_routed(tx, record, facts, n, post.answer_to(tx.study, record, n), post.source) for n in numbers]
        has_more |= any(map(record.awaits, awaited))
    return statuses, has_more


def _routed(
    tx: StudyTransaction, record: Record, facts: Facts | None, number: int, given: Given, source: AnswerSource
) -> ResponseStatus:
    """Store one answer, as off the route if its question is not shown. `facts` is None for a unit with no logic."""
    if facts and not facts.shows(number):
        return append(
            tx, record, number, given if given.value is not None or given == CLEARED else NOT_SHOWN, "off_route"
        )
    if tx.study.questions[number].is_screen:
        given = SEEN
    elif number in tx.study.tick_alls and (given == CLEARED or (given == BLANK and record.value(number) is None)):
        given = NONE_TICKED
    return append(tx, record, number, given, source)


def pass_over(tx: StudyTransaction, record: Record, assignment: Assignment) -> None:
    """Close a unit that has nothing left to show. It is free if it showed nothing."""
    with tx.changing(record, assignment.unit):
        if record.answers.keys().isdisjoint(assignment.questions(tx.study)):
            tx.row.reserved -= assignment.price
            assignment.price = 0
        store(tx, record, assignment, Post({}, assignment.source, ALL))


def append(tx: StudyTransaction, record: Record, question: int, given: Given, source: AnswerSource) -> ResponseStatus:
    """Store an answer if it says something new. Only CLEARED puts a blank in the place of an answer."""
    earlier = record.answers.get(question)
    earlier_value = earlier.given.value if earlier else None
    if given == CLEARED and earlier_value is not None:
        write(tx, record, question, BLANK, source)
        return "revised"
    given = BLANK if given == CLEARED else given
    if earlier and not record.awaits(question):
        rerouted = earlier.source == "off_route" and source != "off_route" and given != OMITTED
        if given.value in (None, earlier_value) and not rerouted:
            return "duplicate"
    write(tx, record, question, given, source)
    return "recorded" if earlier_value is None else "revised"


def write(tx: StudyTransaction, record: Record, question: int, given: Given, source: AnswerSource) -> None:
    earlier = record.answers.get(question)
    revision = earlier.revision + 1 if earlier else 0
    answer = Answer.of(tx.row.pk, record.person.person, question, revision, given, source, tx.now)
    record.put(answer)
    tx.save(answer)


def is_blank(study: Layout, record: Record) -> bool:
    """Whether they were asked something, and answered nothing. A don't-know is an answer.

    So is ticking nothing, unless they passed over other closed questions in the same way.
    """
    answers = {number: answer.given for number, answer in record.answers.items() if number in study.unit_of}
    skipped = [number for number, given in answers.items() if given in (BLANK, OMITTED)]
    said = [given for given in answers.values() if given.value is not None]
    if not said:
        return bool(skipped)
    return all(given == NONE_TICKED for given in said) and len(study.items.keys() & skipped) >= SKIPS_OF_A_BLANK
