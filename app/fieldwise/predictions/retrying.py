"""Queue a study's failed predictions again, and lift any hold."""

import sqlalchemy as sa

from fieldwise.predictions import codes, holds, sharing
from fieldwise.predictions.personal import rows
from fieldwise.records.store import Store

PEOPLE_AT_ONCE = 500


def retry_failed(store: Store, study_id: str, actor: str) -> int:
    total = 0
    after = 0
    while True:
        with store.write(study_id) as tx:
            study = tx.study
            failed = (rows.study == study.pk) & (rows.version == study.version) & (rows.state == "failed")
            query = sa.select(rows.person).where(failed, rows.person > after).order_by(rows.person)
            people = tx.connection.scalars(query.limit(PEOPLE_AT_ONCE)).all()
            for record in tx.by_number(people).values():
                with tx.changing(record):
                    for by_version in record.predictions.values():
                        if (row := by_version.get(study.version)) and row.state == "failed":
                            row.state = "pending"
                            row.attempts = 0
                            row.due = 0
                            row.outcome = None
                            tx.save(row)
                            total += 1
            if not people:
                total += sharing.retry_failed(tx) + codes.retry_failed(tx)
                holds.lift_all(tx)
                tx.audit(actor, "retry predictions", predictions=total)
                return total
        after = people[-1]
