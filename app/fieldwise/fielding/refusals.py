"""Refused field calls are kept for the admin, because a survey platform shows its errors to nobody."""

from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from fieldwise.db.tables import refusals
from fieldwise.fielding import unread
from fieldwise.questionnaire.kinds.text import LONGEST
from fieldwise.questionnaire.question import Scalar
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study
from fieldwise.values import as_text, timestamp

# Each study keeps this many refusals, and the oldest go first.
KEPT = 10_000
TRIM_EVERY = 100  # They are trimmed once in this many writes.


class Refusal(BaseModel):
    at: str
    route: str
    detail: str
    call: dict[str, Any]


class Refusals(BaseModel):
    refusals: list[Refusal]


def _short(value: Any, size: int = 200) -> str:
    return str(as_text(value) if value is not None else "").replace("\x00", "\\0")[:size]


def _size(study: Study, part: str, name: str) -> int:
    """Say how many characters of a value to keep. Open text, and a list of options, are kept whole."""
    return (
        LONGEST if part == "answers" and not isinstance(study.questions[study.question_numbers[name]], Scalar) else 200
    )


def keep(tx: StudyTransaction, route: str, fields: dict[str, Any], detail: str) -> None:
    """Keep a refused call: its ids, its weight, what the study declares, and whatever else could be an answer."""
    ids = (value for name, value in fields.items() if name.casefold().replace("_", "") == "respondentid")
    study = tx.study
    person_id = _short(fields.get("respondent_id") or next(ids, None))
    if tx.is_erased(person_id):
        return
    call: dict[str, Any] = {"respondent_id": person_id, "assignment_id": _short(fields.get("assignment_id"))}
    for part, declared in (("attributes", study.definition.attributes), ("answers", study.question_numbers)):
        sent = fields[part] if isinstance(fields.get(part), dict) else {}
        call[part] = {name: _short(value, _size(study, part, name)) for name, value in sent.items() if name in declared}
    if not person_id:  # Erasure could never find them.
        call["attributes"] = {}
    if weight := _short(fields.get("weight")):
        call["weight"] = weight
    if answers := unread.find(study, fields).answers:
        call["unread"] = {name: _short(value) for name, value in answers.items()}
    tx.log(refusals, rank=study.rank(person_id), route=route, detail=detail.replace("\x00", "\\0"), call=call)
    if tx.row.tick % TRIM_EVERY == 0:
        is_of_study = refusals.c.study == study.pk
        oldest = sa.select(refusals.c.pk).where(is_of_study).order_by(refusals.c.pk.desc()).offset(KEPT).limit(1)
        tx.connection.execute(sa.delete(refusals).where(is_of_study, refusals.c.pk <= oldest.scalar_subquery()))


def listing(store: Store, study_id: str, limit: int) -> list[Refusal]:
    with store.read(study_id) as reader:
        query = sa.select(refusals).where(refusals.c.study == reader.row.pk).order_by(refusals.c.pk.desc()).limit(limit)
        return [
            Refusal(at=timestamp(row.at), route=row.route, detail=row.detail, call=row.call)
            for row in reader.connection.execute(query)
        ]


def clear(store: Store, study_id: str, actor: str) -> None:
    with store.write(study_id) as tx:
        cleared = tx.connection.execute(sa.delete(refusals).where(refusals.c.study == tx.row.pk)).rowcount
        tx.row.unread = None
        tx.audit(actor, "clear refusals", calls=cleared)
