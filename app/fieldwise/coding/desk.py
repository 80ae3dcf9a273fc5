"""What one browser is working on: the answer that it holds, and the last that it checked."""

from typing import NamedTuple

import sqlalchemy as sa

from fieldwise.coding import answers, checks, handing_out
from fieldwise.coding.schemas import NextChecks, ToCheck
from fieldwise.db import tables
from fieldwise.predictions import codes
from fieldwise.records.code_rows import Checks, digest_of
from fieldwise.records.store import Store, StudyReader

rows = tables.checks.c


class Compared(NamedTuple):
    """A check that has been made, beside the model's codes."""

    answer: ToCheck
    by_model: list[int] | None


def _latest(reader: StudyReader, holder: str, *conditions: sa.ColumnElement[bool]) -> tuple[Checks, ToCheck] | None:
    """Find the last row that a browser has touched, unless its answer has been corrected or has left the figures."""
    query = sa.select(tables.checks).where(rows.study == reader.row.pk, rows.holder == holder, *conditions)
    found = reader.connection.execute(query.order_by(rows.tick.desc()).limit(1)).first()
    if found is None:
        return None
    row = Checks(*found)
    answer = answers.by_number(reader, row.question, [row.person]).get(row.person)
    if answer is None or digest_of(reader.study, answer.text) != row.digest:
        return None
    return row, checks.to_check(reader.study, row, answer)


def current(store: Store, study_id: str, question_id: str | None, holder: str) -> ToCheck | None:
    """Give a browser the answer that it holds, so that loading the page again skips none. Or else give it the next."""
    with store.read(study_id) as reader:
        held = _latest(reader, holder, rows.held_until > reader.now)
    if held and question_id in (None, held[1].question_id):
        return held[1]
    if held:
        release(store, study_id, holder)
    handed = handing_out.next_answers(store, study_id, NextChecks(question=question_id), holder)
    return handed[0] if handed else None


def release(store: Store, study_id: str, holder: str) -> None:
    """Put the answers that a browser holds back at the front of the queue."""
    with store.write(study_id) as tx:
        held = sa.update(tables.checks).where(rows.study == tx.row.pk, rows.holder == holder, rows.held_until > 0)
        tx.connection.execute(held.values(held_until=0, tick=tx.next_tick()))


def last_checked(store: Store, study_id: str, holder: str) -> Compared | None:
    with store.read(study_id) as reader:
        last = _latest(reader, holder, rows.held_edition == 0)
        if last is None or not last[0].history:
            return None
        row, answer = last
        model = codes.rows
        query = sa.select(model.edition, model.codes).where(model.study == row.study, model.person == row.person)
        is_coded = (model.question == row.question) & (model.digest == row.digest) & (model.edition > 0)
        coded = reader.connection.execute(query.where(is_coded)).first()
        return Compared(answer, reader.study.coded[row.question].present_values(*coded) if coded else None)


def looked_up(store: Store, study_id: str, question_id: str, respondent_id: str) -> ToCheck:
    """Give an admin an answer that they have chosen."""
    with store.read(study_id) as reader:
        number = answers.coded_question(reader.study, question_id)
        answer = answers.of_respondent(reader, number, respondent_id)
        unchecked = Checks(reader.row.pk, answer.person, number, digest_of(reader.study, answer.text))
        row = checks.stored_checks(reader, number, [answer.person]).get(answer.person, unchecked)
        return checks.to_check(reader.study, row if row.digest == unchecked.digest else unchecked, answer)
