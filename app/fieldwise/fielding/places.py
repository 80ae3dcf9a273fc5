"""Places in quotas and among the completes. One is held while its person is active, so no limit can be passed."""

from collections.abc import Iterable

from fieldwise.fielding import leases
from fieldwise.records import extent, queries
from fieldwise.records.rows import ACTIVE, Disposition, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.facts import Facts
from fieldwise.studies.study import Study
from fieldwise.values import to_millionths


def facts_of(study: Study, record: Record, finished: bool = False) -> Facts:
    """They follow the record as it changes. Of someone who has `finished`, nothing more will be learnt."""

    def answer(question: int) -> object:
        found = record.answers.get(question)
        return found.given.value if found and found.source != "off_route" else None

    def settled(question: int) -> bool:
        unit = study.unit_of[question]
        found = record.assignments.get(unit)
        is_closed = found is not None and found.state == "closed"
        return finished or is_closed or question in record.answers or not record.person.eligible(unit)

    return Facts(study, record.person.latest_attributes, answer, settled, record.person.arms or {})


def price(tx: StudyTransaction) -> int:
    amount = tx.study.definition.cost_per_complete
    return to_millionths(amount) if amount else 0


def has_place(tx: StudyTransaction) -> bool:
    """For one more complete."""
    return extent.free_places(tx) >= 1 and (not price(tx) or leases.spendable(tx) >= price(tx))


def full_quota(tx: StudyTransaction, cells: Iterable[str]) -> str | None:
    sums, most = tx.tallies.interviews, tx.study.quota_sizes
    return next(
        (each for each in cells if sums.complete_in.get(each, 0) + sums.held_in.get(each, 0) >= most[each]), None
    )


def give_up(tx: StudyTransaction, record: Record, unit: int | None) -> None:
    """They have broken off at this unit. They can go on later, if there is still room."""
    if record.person.disposition in ACTIVE:
        tx.progress(record, disposition="broke_off", quotas=None, price=None, left_at=unit)


def end(tx: StudyTransaction, record: Record, disposition: Disposition) -> None:
    """They are not wanted, so they are asked nothing more, and do not count."""
    for assignment in list(record.assignments.values()):
        if assignment.state in ("open", "expired"):
            leases.withdraw(tx, record, assignment)
    tx.progress(record, disposition=disposition, qualified=False, quotas=None, price=None, left_at=None)


def complete(tx: StudyTransaction, record: Record) -> None:
    """Of someone who holds a place."""
    closed = [each for each in record.assignments.values() if each.state == "closed"]
    seconds = planned = None
    if any(each.shown for each in closed) and all(each.source == "field" for each in closed):
        seconds = tx.now - min(each.assigned_at for each in closed)
    if record.person.offer:
        planned = sum(tx.study.units[each.unit].seconds for each in closed) + tx.study.check_seconds
    tx.progress(record, disposition="complete", seconds=seconds, planned=planned)
    tx.charge_complete(record.person, record.person.price or 0)


def recount(tx: StudyTransaction, changed: set[str]) -> None:
    """Put everyone who holds or fills a place into those of the `changed` quotas that they now match."""
    after = 0
    while page := queries.people_after(tx.connection, tx.row.pk, after):
        after = page[-1].person
        for record in tx.by_number(each.person for each in page if each.disposition in (*ACTIVE, "complete")).values():
            _, cells, _ = facts_of(tx.study, record, record.person.disposition == "complete").screening()
            kept = [each for each in record.person.quotas or () if each not in changed]
            tx.progress(record, quotas=kept + [each for each in cells if each in changed] or None)
