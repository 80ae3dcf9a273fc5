"""Compare a study's stored statistics and money with its rows, and rebuild them."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.records import contributions, queries
from fieldwise.records.store import StudyReader
from fieldwise.records.tallies import Tallies, name_of
from fieldwise.records.transaction import StudyTransaction


def _from_rows(source: StudyReader | StudyTransaction) -> tuple[Tallies, int, int]:
    """Work out the tallies, the money spent and the money reserved from the rows alone."""
    tallies = Tallies()
    reserved = 0
    ledger = tables.ledger.c
    for record in queries.all_records(source.connection, source.row.pk):
        contributions.add_record(tallies, source.study, record)
        reserved += record.reserved
    spent = source.connection.scalar(sa.select(sa.func.sum(ledger.amount)).where(ledger.study == source.row.pk))
    return tallies, int(spent or 0), reserved


def differences(reader: StudyReader) -> list[str]:
    """Name the stored figures that do not match the rows."""
    tallies, spent, reserved = _from_rows(reader)
    keys = {*tallies.rows, *reader.tallies.rows}
    wrong = sorted(name_of(key) for key in keys if tallies.get(*key) != reader.tallies.get(*key))
    if spent != reader.row.spent:
        wrong.append("spent")
    if reserved != reader.row.reserved:
        wrong.append("reserved")
    return wrong


def rebuild(tx: StudyTransaction) -> None:
    tallies, tx.row.spent, tx.row.reserved = _from_rows(tx)
    # A row that should not exist is emptied rather than deleted, so that other processes see the change.
    for key in {*tallies.rows, *tx.tallies.rows}:
        tx.tallies.replace(key, tallies.get(*key))
    tx.row.next_expiry = tx.now
