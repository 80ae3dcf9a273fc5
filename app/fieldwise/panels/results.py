"""What a panel's routes give: its rounds, its shares and its members' predicted answers."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

from fieldwise.analysis.disclosure import TOO_FEW, min_base
from fieldwise.auth.callers import Caller
from fieldwise.db import tables
from fieldwise.errors import Forbidden
from fieldwise.panels import beliefs, queries, schemas
from fieldwise.panels.beliefs import Beliefs
from fieldwise.panels.training import kinds, panel_of
from fieldwise.questionnaire.question import Question
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.values import timestamp

READ_SECONDS = 10  # A read waits this long for the workers.


def status(reader: StudyReader, caller: Caller) -> schemas.PanelStatus:
    study = reader.study
    c = tables.panels.c
    stored = reader.connection.execute(sa.select(c.state, c.detail).where(c.study == study.pk)).first()
    state, detail = stored or ("untrained" if kinds(panel_of(study)) else "ready", None)
    rounds = [
        schemas.Round(
            number=panel_round.number,
            question_id=study.questions[panel_round.question].id,
            state="closed" if panel_round.closed_at else "open",
            expected_gain=panel_round.gain,
            invited=panel_round.invited,
            answered=reader.tallies.unit(study.unit_of[panel_round.question]).answered,
            opened_at=timestamp(panel_round.opened_at),
            closed_at=panel_round.closed_at and timestamp(panel_round.closed_at),
            shares=panel_round.shares and _disclosed(schemas.Shares(**panel_round.shares), min_base(study, caller)),
        )
        for panel_round in queries.rounds(reader.connection, study.pk)
    ]
    members = reader.tallies.people("upload").n + reader.tallies.people("respondent").n
    return schemas.PanelStatus(state=state, detail=detail, members=members, rounds=rounds)


def _disclosed(shares: schemas.Shares, least: int) -> schemas.Shares:
    return shares if shares.members >= least else schemas.Shares(members=shares.members, targets=[], reason=TOO_FEW)


def _predicted(question: Question, chances: Array) -> schemas.Predicted:
    options = [
        schemas.Chance(value=option.value, label=option.shown, probability=round(chance, 6))
        for option, chance in zip(question.scored, chances.tolist(), strict=True)
    ]
    return schemas.Predicted(question_id=question.id, value=options[chances.argmax()].value, options=options)


def shares_of(believed: Beliefs, after_round: int | None = None) -> schemas.Shares:
    predictions = believed.predictions(after_round)
    targets = [_predicted(question, chances.mean(axis=0, dtype=float)) for question, chances in predictions]
    return schemas.Shares(members=len(believed.roll.members), targets=targets)


def shares(store: Store, study_id: str, caller: Caller) -> schemas.Shares:
    believed = beliefs.of(store, study_id)
    predicted = beliefs.when_predicted(store, study_id, lambda: shares_of(believed), READ_SECONDS)
    return _disclosed(predicted, min_base(believed.reader.study, caller))


def members(store: Store, study_id: str, caller: Caller, offset: int, limit: int) -> schemas.MemberPage:
    """List members' predictions.

    A member's predictions follow from their own answers, so they are kept from an analyst as those are.
    """
    believed = beliefs.of(store, study_id)
    if min_base(believed.reader.study, caller) > 1:
        return schemas.MemberPage(members=[], next_offset=None, reason=TOO_FEW)
    predictions = beliefs.when_predicted(store, study_id, believed.predictions, READ_SECONDS)
    ids = believed.roll.ids
    page = [
        schemas.Member(id=ids[row], targets=[_predicted(question, chances[row]) for question, chances in predictions])
        for row in range(offset, min(offset + limit, len(ids)))
    ]
    return schemas.MemberPage(members=page, next_offset=offset + limit if offset + limit < len(ids) else None)


def member_table(store: Store, study_id: str, caller: Caller) -> Iterator[Sequence[Any]]:
    """Export members' predictions.

    The model runs before the first row is asked for, so that a failure is an error reply.
    """
    believed = beliefs.of(store, study_id)
    if min_base(believed.reader.study, caller) > 1:
        raise Forbidden("each row is about one person; use an admin key, or ask an admin to set min_base to 1")
    predictions = beliefs.when_predicted(store, study_id, believed.predictions, READ_SECONDS)
    rows = (
        (member, question.id, option.value, option.shown, round(float(chances[row, place]), 6))
        for row, member in enumerate(believed.roll.ids)
        for question, chances in predictions
        for place, option in enumerate(question.scored)
    )
    return chain([("member_id", "question_id", "value", "label", "model_based_probability")], rows)
