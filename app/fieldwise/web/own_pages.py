"""A person's pages as their present browser may see them, without what was answered elsewhere."""

from fieldwise.fielding import paging
from fieldwise.fielding.paging import Page
from fieldwise.records.rows import Assignment, Record
from fieldwise.studies.study import Study


def current(study: Study, record: Record, assignment: Assignment) -> Page:
    place, numbers = paging.current(study, record, assignment)
    return _own(study, record, Page(paging.page_id(assignment, place), numbers))


def route(study: Study, record: Record) -> list[Page]:
    """List the pages that this browser may see.

    A page with nothing left is passed over, unless it is the one that has to be sent next.
    """
    pages = paging.route(study, record)
    if not any(map(record.answered_elsewhere, record.answers)):
        return pages
    next_id = current(study, record, record.open[0]).id if record.open else None
    visible = (_own(study, record, page) for page in pages)
    return [page for page in visible if page.questions or page.id == next_id]


def _own(study: Study, record: Record, page: Page) -> Page:
    """Keep the part of a page that this browser may see.

    A question and the texts beside its options are hidden together, apart from any that has to be answered.
    """
    if not any(map(record.answered_elsewhere, page.questions)):
        return page
    leaders = {number: study.definition.leader_of(study.questions[number]).id for number in page.questions}
    hidden = {leaders[number] for number in page.questions if record.answered_elsewhere(number)}
    questions = [
        number
        for number in page.questions
        if leaders[number] not in hidden or paging.is_still_to_ask(study, record, number)
    ]
    return Page(page.id, questions)
