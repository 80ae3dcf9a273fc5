"""Compare a study's stored statistics and money with its rows, and rebuild them."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records import queries
from fieldwise.records.book import Book
from fieldwise.records.store import View
from fieldwise.records.tallies import Tallies


def _from_rows(source: View | Book) -> tuple[Tallies, int, int]:
    tallies, reserved, ledger = Tallies(), 0, tables.ledger.c
    for record in queries.all_records(source.connection, source.head.pk):
        tallies.add_record(source.study, record)
        reserved += sum(each.price for each in record.assignments.values() if each.state == "open")
    spent = source.connection.scalar(sa.select(sa.func.sum(ledger.amount)).where(ledger.study == source.head.pk))
    return tallies, int(spent or 0), reserved


def differences(view: View) -> list[str]:
    """The names of the figures that do not match the rows."""
    tallies, spent, reserved = _from_rows(view)
    names = sorted({*tallies.rows, *view.tallies.rows})
    wrong = [name for name in names if tallies.stored_form(name) != view.tallies.stored_form(name)]
    return wrong + ["spent"] * (spent != view.head.spent) + ["reserved"] * (reserved != view.head.reserved)


def rebuild(book: Book) -> None:
    tallies, book.head.spent, book.head.reserved = _from_rows(book)
    # A row that should not exist is emptied rather than deleted, so that other processes see the change.
    names = {*tallies.rows, *book.tallies.rows}
    book.tallies.load((name, tallies.stored_form(name)) for name in names)
    book.tallies.unsaved |= names
    book.head.next_expiry = book.now
    book.audit("operator", "rebuild")
