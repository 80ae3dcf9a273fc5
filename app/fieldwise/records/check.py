"""Compare a study's stored statistics and money with its rows, and rebuild them."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records import queries
from fieldwise.records.store import StudyReader
from fieldwise.records.tallies import Tallies
from fieldwise.records.transaction import StudyTransaction


def _from_rows(source: StudyReader | StudyTransaction) -> tuple[Tallies, int, int]:
    tallies, reserved, ledger = Tallies(), 0, tables.ledger.c
    for record in queries.all_records(source.connection, source.row.pk):
        tallies.add_record(source.study, record)
        reserved += sum(each.price for each in record.assignments.values() if each.state == "open")
    spent = source.connection.scalar(sa.select(sa.func.sum(ledger.amount)).where(ledger.study == source.row.pk))
    return tallies, int(spent or 0), reserved


def differences(reader: StudyReader) -> list[str]:
    """The names of the figures that do not match the rows."""
    tallies, spent, reserved = _from_rows(reader)
    names = sorted({*tallies.rows, *reader.tallies.rows})
    wrong = [name for name in names if tallies.stored_form(name) != reader.tallies.stored_form(name)]
    return wrong + ["spent"] * (spent != reader.row.spent) + ["reserved"] * (reserved != reader.row.reserved)


def rebuild(tx: StudyTransaction) -> None:
    tallies, tx.row.spent, tx.row.reserved = _from_rows(tx)
    # A row that should not exist is emptied rather than deleted, so that other processes see the change.
    names = {*tallies.rows, *tx.tallies.rows}
    tx.tallies.load((name, tallies.stored_form(name)) for name in names)
    tx.tallies.unsaved |= names
    tx.row.next_expiry = tx.now
    tx.audit("operator", "rebuild")
