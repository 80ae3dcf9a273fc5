"""Opening and closing rounds, and the work that follows them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.auth.callers import SERVICE
from fieldwise.db import tables
from fieldwise.db.bulk import among, upsert
from fieldwise.errors import Conflict, FieldwiseError, Invalid, NotFound
from fieldwise.panels import beliefs, queries, results, schemas
from fieldwise.panels.beliefs import Beliefs, NotPredicted
from fieldwise.panels.elicitation import trainable
from fieldwise.panels.language import ModelFailed
from fieldwise.panels.training import kinds, panel_of
from fieldwise.predictions import planner, sharing
from fieldwise.records.store import Store
from fieldwise.settings import Settings
from fieldwise.stats.arrays import Array
from fieldwise.studies.definitions import Definition

OPEN_SECONDS = 90  # Opening a round gives up after this long with no prediction made. One call may take 60 seconds.


def check(settings: Settings, definition: Definition) -> None:
    if panel := definition.panel:
        for kind in kinds(panel):
            trainable(kind)
        if panel.language_model:
            settings.model(panel.language_model)


def open_round(store: Store, study_id: str, actor: str) -> schemas.Invitations:
    """Open a round.

    The choice is made outside any transaction, so the field is held only while the invitations are written.
    """
    with store.write(study_id) as tx:
        sharing.retry_failed(tx)
    state = beliefs.of(store, study_id)
    study = state.reader.study
    roll = state.roll
    study_row = state.reader.row
    if len(state.asked) < len(state.rounds):
        raise Conflict(f"round {len(state.rounds)} is still open; close it first")
    if study_row.state == "draft":
        raise Conflict("the study is a draft; launch it first")
    if study_row.state == "closed":
        raise Conflict("the study is closed for good")
    panel = panel_of(study)
    count = round(panel.share * len(roll.members))
    if not count:
        raise Invalid(f"{panel.share:g} of {len(roll.members):,} members is nobody; add members", "panel.share")
    numbers = [study.question_numbers[name] for name in panel.candidates]
    available = {
        q: ~roll.barred[:, study.unit_of[q]] for q in numbers if q not in state.asked and study.questions[q].weight
    }
    if not (available := {question: who for question, who in available.items() if who.any()}):
        raise Conflict("no candidate question is left to ask")
    if not (
        available := {q: who for q, who in available.items() if study.units[study.unit_of[q]].cost <= study_row.free}
    ):
        raise Conflict("what is left buys no answer; raise it", "budget")
    count = min(count, study_row.free // max(study.units[study.unit_of[question]].cost for question in available))
    seed = np.random.SeedSequence()  # The seed is the same at each pass, so that each needs the same predictions.

    def choose() -> tuple[int, Array, float]:
        return state.elicitor.choose(roll.members, state.asked, available, count, np.random.default_rng(seed))

    question, rows, gain = beliefs.when_predicted(store, study_id, choose, OPEN_SECONDS, may_order=True)
    number = len(state.rounds) + 1
    unit = study.unit_of[question]
    with store.write(study_id) as tx:
        if len(queries.rounds(tx.connection, tx.row.pk)) != len(state.rounds) or tx.row.pk != study_row.pk:
            raise Conflict("another round has just been opened; read it with GET /panel")
        invited = [
            member for member in tx.by_number(roll.numbers[rows].tolist()).values() if unit not in member.assignments
        ]
        for record in invited:
            with tx.changing(record, unit):
                tx.add_draw(record, unit, "invited", "round")
        row = {"number": number, "question": question, "gain": gain, "invited": len(invited), "opened_at": tx.now}
        upsert(tx.connection, tables.rounds, [{"study": study.pk, **row}])
        tx.audit(actor, "open round", number=number, question=study.questions[question].id, invited=len(invited))
    return invitations(store, study_id, number)


def close_round(store: Store, study_id: str, number: int, actor: str) -> schemas.Round:
    """Close a round. This is safe to repeat, and someone who is looking at the question can still answer it."""
    with store.write(study_id) as tx:
        rounds = queries.rounds(tx.connection, tx.row.pk)
        stored = _round(rounds, number)
        c = tables.assignments.c
        is_this_round = (tables.rounds.c.study == tx.row.pk) & (tables.rounds.c.number == number)
        if not stored.closed_at:
            waiting = (c.study == tx.row.pk) & (c.unit == tx.study.unit_of[stored.question]) & c.closed_at.is_(None)
            tx.connection.execute(sa.update(tables.assignments).where(waiting).values(closed_at=tx.now))
            tx.connection.execute(sa.update(tables.rounds).where(is_this_round).values(closed_at=tx.now))
            tx.audit(actor, "close round", number=number)
    if not stored.shares:
        with suppress(FieldwiseError):  # A model that is down must not keep the round open; a worker will see to it.
            state = beliefs.of(store, study_id)
            beliefs.when_predicted(
                store, study_id, lambda: _store_shares(store, state), results.READ_SECONDS, may_order=True
            )
    with store.read(study_id) as reader:
        return results.status(reader, SERVICE).rounds[number - 1]


def _store_shares(store: Store, state: Beliefs) -> None:
    """Store the shares of each closed round that has none."""
    study = state.reader.study
    c = tables.rounds.c
    for panel_round in state.rounds:
        if panel_round.closed_at and not panel_round.shares:
            shares = results.shares_of(state, panel_round.number).model_dump()
            with store.write(study.id) as tx:
                statement = sa.update(tables.rounds).where(
                    c.study == study.pk, c.number == panel_round.number, c.shares.is_(None)
                )
                tx.connection.execute(statement.values(shares=shares))


def plan(store: Store, study_id: str) -> float:
    """Order the predictions that reads will need, and give closed rounds their shares. This is a worker's step."""
    with store.read(study_id) as reader:
        tick = reader.row.tick
        predicts = panel_of(reader.study).language_model
        rounds = queries.rounds(reader.connection, reader.row.pk)
        lacking = any(panel_round.closed_at and not panel_round.shares for panel_round in rounds)
    if predicts or lacking:
        try:
            state = beliefs.of(store, study_id)
            state.predictions()
            _store_shares(store, state)
        except NotPredicted as missing:
            beliefs.order(store, study_id, missing.prompts)
        except (Conflict, Invalid, ModelFailed):  # Status and reads say what is wrong.
            pass
    with store.write(study_id) as tx:
        planner.mark_planned(tx, tick)
    return 0


def _round(rounds: Sequence[Any], number: int) -> Any:
    if not 1 <= number <= len(rounds):
        raise NotFound(f"the study has {len(rounds)} rounds; GET /panel lists them")
    return rounds[number - 1]


def invitations(store: Store, study_id: str, number: int) -> schemas.Invitations:
    with store.read(study_id) as reader:
        panel_round = _round(results.status(reader, SERVICE).rounds, number)
        study = reader.study
        c = tables.assignments.c
        drawn = (c.study == study.pk) & (c.unit == study.unit_numbers[panel_round.question_id]) & (c.source == "round")
        people = reader.connection.scalars(sa.select(c.person).where(drawn).order_by(c.person)).all()
        rows = among(reader.connection, tables.people.c.person, people, study.pk, through="id")
    return schemas.Invitations(**vars(panel_round), invitations=[row.id for row in rows])
