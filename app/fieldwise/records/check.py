"""Compare a study's stored statistics and money with its rows, and rebuild them."""

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.bulk import among
from fieldwise.records import contributions, queries
from fieldwise.records.store import StudyReader
from fieldwise.records.tallies import AnswerTally, PredictedTally, Tallies, name_of
from fieldwise.records.transaction import StudyTransaction
from fieldwise.scheduling.priority import giving_way
from fieldwise.studies.study import Study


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


class Retally:
    """The tallies of answers and predictions under another `report`, worked out before the study is locked.

    The reader must stay open until they are applied, since it shows how those who have changed meanwhile stood.
    """

    def __init__(self, reader: StudyReader, study: Study) -> None:
        self._reader = reader
        self._study = study
        self._tallies = Tallies()
        for record in giving_way(queries.all_records(reader.connection, reader.row.pk)):
            contributions.add_record(self._tallies, study, record)

    def apply(self, tx: StudyTransaction) -> None:
        """Call this before any person is changed in the transaction."""
        earlier = self._reader.row
        if tx.row.erased != earlier.erased:  # An erasure leaves no row to show whose it was.
            rebuild(tx)
            return
        c = tables.people.c
        changed = list(tx.connection.scalars(sa.select(c.person).where(c.study == earlier.pk, c.tick > earlier.tick)))
        for connection, sign in ((self._reader.connection, -1), (tx.connection, 1)):
            for record in queries.records(connection, among(connection, c.person, changed, earlier.pk)):
                contributions.add_record(self._tallies, self._study, record, sign)
        for key in {*self._tallies.rows, *tx.tallies.rows}:
            if key[0] in (AnswerTally, PredictedTally):
                tx.tallies.replace(key, self._tallies.get(*key))
