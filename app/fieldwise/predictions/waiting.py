"""Find the queues and studies that have predictions due, without scanning any backlog."""

from typing import Any

import sqlalchemy as sa

from fieldwise.db.tables import prompts, studies
from fieldwise.predictions import codes, sharing
from fieldwise.predictions.holds import Holds
from fieldwise.predictions.personal import PENDING, rows
from fieldwise.records.rows import PAIRED, POOL
from fieldwise.records.store import Store


def _waiting_query() -> sa.Select[*tuple[Any, ...]]:
    """Build the query for each study's next queue, and for when its first paired and pool rows fall due."""
    first = sa.select(rows.queue).where(PENDING, rows.study == studies.c.pk, rows.queue > sa.bindparam("after"))
    queue = first.order_by(rows.queue).limit(1).scalar_subquery().label("queue")
    study_rows = sa.select(studies.c.pk, studies.c.id, studies.c.holds, queue).subquery()
    of_queue = sa.select(rows.due).where(PENDING, rows.study == study_rows.c.pk, rows.queue == study_rows.c.queue)
    dues = (
        of_queue.where(rows.priority == priority).order_by(rows.due).limit(1).scalar_subquery()
        for priority in (PAIRED, POOL)
    )
    return sa.select(study_rows.c.id, study_rows.c.holds, study_rows.c.queue, *dues).where(
        study_rows.c.queue.is_not(None)
    )


_WAITING = _waiting_query()
_SHARED_DUE = (
    sa.select(prompts.c.queue)
    .where(sharing.PENDING, prompts.c.study == studies.c.pk, prompts.c.due <= sa.bindparam("now"))
    .limit(1)
    .scalar_subquery()
)
_PANELS_WAITING = sa.select(studies.c.id, studies.c.holds, _SHARED_DUE).where(_SHARED_DUE.is_not(None))
_CODING = sa.select(studies.c.pk, studies.c.id, studies.c.holds).where(studies.c.coded.is_not(None)).subquery()
_FIRST_CODE_DUE = (
    sa.select(codes.rows.queue)
    .where(codes.PENDING, codes.rows.study == _CODING.c.pk, codes.rows.due <= sa.bindparam("now"))
    .where(codes.rows.queue.not_in(sa.bindparam("seen", expanding=True)))
    .limit(1)
    .scalar_subquery()
)
_CODES_WAITING = sa.select(_CODING.c.id, _CODING.c.holds, _FIRST_CODE_DUE).where(_FIRST_CODE_DUE.is_not(None))


def waiting(store: Store, now: float) -> list[tuple[str, str]]:
    """List each queue and study that has rows due and is not held. It takes one query a queue, and scans no backlog."""
    is_free = {}
    after = ""
    with store.database.read() as connection:
        while study_rows := connection.execute(_WAITING, {"after": after}).all():
            after = min(study_row.queue for study_row in study_rows)
            for study_id, holds, queue, *dues in study_rows:
                if any(due is not None and due <= now for due in dues):
                    is_free[queue, study_id] = not Holds.of(holds).is_held(queue, now)
        for study_id, holds, queue in connection.execute(_PANELS_WAITING, {"now": now}):
            is_free[queue, study_id] = not Holds.of(holds).is_held(queue, now)
        seen = list[str]()
        while study_rows := connection.execute(_CODES_WAITING, {"now": now, "seen": seen}).all():
            for study_id, holds, queue in study_rows:
                is_free[queue, study_id] = not Holds.of(holds).is_held(queue, now)
            seen.append(study_rows[0][-1])
    return [pair for pair, free in is_free.items() if free]
