"""Rounds, and what the model believes. Beliefs are worked out from the stored answers, so they survive anything."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

from fieldwise.db import tables
from fieldwise.db.bulk import among, upsert
from fieldwise.errors import Conflict, FieldwiseError, Invalid, NotFound
from fieldwise.panels import queries, schemas
from fieldwise.panels.elicitation import Elicitor, trainable
from fieldwise.panels.interface import ResponseModel
from fieldwise.panels.language import LanguageModel
from fieldwise.panels.training import kinds, panel_of
from fieldwise.predictions.asking import Asker
from fieldwise.predictions.prompts import Prompt
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import changing_usage
from fieldwise.records.store import Store, View
from fieldwise.settings import Settings
from fieldwise.stats.arrays import Array
from fieldwise.studies.questions import Question
from fieldwise.studies.schemas import Definition
from fieldwise.values import timestamp

_language_models: LRUCache[str, LanguageModel] = LRUCache(32)  # each remembers the calls that it has paid for


def check(settings: Settings, definition: Definition) -> None:
    if panel := definition.panel:
        for kind in kinds(panel):
            trainable(kind)
        if panel.model.startswith("llm:"):
            settings.model(panel.model.removeprefix("llm:"))


def _ask_within_budget(store: Store, study_id: str, asker: Asker, prompts: Sequence[Prompt]) -> list[Result]:
    results: list[Result] = []
    for start in range(0, len(prompts), step := asker.model.concurrency):
        with store.write(study_id) as book, changing_usage(book) as usage:
            if usage.room(book, pool=False) < len(prompts) - start:
                raise Conflict(
                    f"llm_budget: this needs {len(prompts) - start:,} more calls, which it does not allow; raise it"
                )
            usage.calls += len(prompts[start : start + step])
        results += asker.ask(prompts[start : start + step])
        with store.write(study_id) as book, changing_usage(book) as usage:
            for result in results[start:]:
                usage.charge(asker.model, result)
                usage.count(result.outcome)
    return results


@dataclass
class _State:
    view: View
    rounds: Sequence[Any]
    roll: queries.Roll
    elicitor: Elicitor

    @property
    def asked(self) -> list[int]:
        return [each.question for each in self.rounds if each.closed_at]

    def predictions(self) -> list[tuple[Question, Array]]:
        targets = [self.view.study.questions[number] for number in self.elicitor.targets]
        return list(zip(targets, self.elicitor.predict(self.roll.members, self.asked), strict=True))


def _state(store: Store, study_id: str) -> _State:
    with store.read(study_id) as view:
        study, panel, c = view.study, panel_of(view.study), tables.panels.c
        stored = view.connection.scalar(sa.select(c.model).where(c.study == study.pk))
        if kinds(panel) and not stored:
            raise Conflict("the panel's model is not trained yet; POST /panel/training, and watch GET /panel")
        rounds = queries.rounds(view.connection, study.pk)
        roll = queries.roll(view, next((each.question for each in rounds if not each.closed_at), None))
    if not len(roll.members):
        raise Conflict("the panel has no members; upload them to /pool")
    models: dict[str, ResponseModel] = {kind: trainable(kind)(study.questions, stored[kind]) for kind in kinds(panel)}
    if panel.model not in models:
        ask = partial(_ask_within_budget, store, study_id, Asker(store.settings, panel.model.removeprefix("llm:")))
        models[panel.model] = _language_models.setdefault(study.secret, LanguageModel(study.questions, ask))
    targets = [study.question_numbers[name] for name in panel.targets]
    elicitor = Elicitor(
        models[panel.model], models[panel.helper or panel.model], targets, panel.selection, panel.impute
    )
    return _State(view, rounds, roll, elicitor)


def open_round(store: Store, study_id: str, actor: str) -> schemas.Invitations:
    """The choice is made outside any transaction, so the field is held only while the invitations are written."""
    state = _state(store, study_id)
    study, roll, head = state.view.study, state.roll, state.view.head
    if len(state.asked) < len(state.rounds):
        raise Conflict(f"round {len(state.rounds)} is still open; close it first")
    if head.state == "closed":
        raise Conflict("the study is closed for good")
    panel = panel_of(study)
    count = round(panel.share * len(roll.members))
    if not count:
        raise Invalid(f"panel.share: {panel.share:g} of {len(roll.members):,} members is nobody; add members")
    numbers = [study.question_numbers[name] for name in panel.candidates]
    available = {
        q: ~roll.barred[:, study.unit_of[q]] for q in numbers if q not in state.asked and study.questions[q].weight
    }
    if not (available := {question: who for question, who in available.items() if who.any()}):
        raise Conflict("no candidate question is left to ask")
    if not (available := {q: who for q, who in available.items() if study.units[study.unit_of[q]].cost <= head.free}):
        raise Conflict("budget: what is left buys no answer; raise it")
    count = min(count, head.free // max(study.units[study.unit_of[question]].cost for question in available))
    question, rows, gain = state.elicitor.choose(roll.members, state.asked, available, count, np.random.default_rng())
    number, unit = len(state.rounds) + 1, study.unit_of[question]
    with store.write(study_id) as book:
        if len(queries.rounds(book.connection, book.head.pk)) != len(state.rounds) or book.head.pk != head.pk:
            raise Conflict("another round has just been opened; read it with GET /panel")
        invited = [
            each for each in book.by_number(roll.numbers[rows].tolist()).values() if unit not in each.assignments
        ]
        for record in invited:
            with book.changing(record, unit):
                book.add_draw(record, unit, "invited", "round")
        row = {"number": number, "question": question, "gain": gain, "invited": len(invited), "opened_at": book.now}
        upsert(book.connection, tables.rounds, [{"study": study.pk, **row}])
        book.audit(actor, "open round", number=number, question=study.questions[question].id, invited=len(invited))
    return invitations(store, study_id, number)


def close_round(store: Store, study_id: str, number: int, actor: str) -> schemas.Round:
    """Safe to repeat. Someone who is looking at the question can still answer it."""
    with store.write(study_id) as book:
        rounds = queries.rounds(book.connection, book.head.pk)
        stored, c = _round(rounds, number), tables.assignments.c
        ours = (tables.rounds.c.study == book.head.pk) & (tables.rounds.c.number == number)
        if not stored.closed_at:
            waiting = (
                (c.study == book.head.pk) & (c.unit == book.study.unit_of[stored.question]) & c.closed_at.is_(None)
            )
            book.connection.execute(sa.update(tables.assignments).where(waiting).values(closed_at=book.now))
            book.connection.execute(sa.update(tables.rounds).where(ours).values(closed_at=book.now))
            book.audit(actor, "close round", number=number)
    if not stored.shares and number == len(rounds):
        with suppress(FieldwiseError):  # a model that is down must not keep the round open
            found = shares(store, study_id).model_dump()
            with store.write(study_id) as book:
                book.connection.execute(sa.update(tables.rounds).where(ours).values(shares=found))
    with store.read(study_id) as view:
        return status(view).rounds[number - 1]


def _round(rounds: Sequence[Any], number: int) -> Any:
    if not 1 <= number <= len(rounds):
        raise NotFound(f"the study has {len(rounds)} rounds; GET /panel lists them")
    return rounds[number - 1]


def status(view: View) -> schemas.PanelStatus:
    study, c = view.study, tables.panels.c
    stored = view.connection.execute(sa.select(c.state, c.detail).where(c.study == study.pk)).first()
    state, detail = stored or ("untrained" if kinds(panel_of(study)) else "ready", None)
    rounds = [
        schemas.Round(
            number=each.number,
            question_id=study.questions[each.question].id,
            state="closed" if each.closed_at else "open",
            expected_gain=each.gain,
            invited=each.invited,
            answered=view.tallies[f"unit:{study.unit_of[each.question]}"]["answered"],
            opened_at=timestamp(each.opened_at),
            closed_at=each.closed_at and timestamp(each.closed_at),
            shares=each.shares,
        )
        for each in queries.rounds(view.connection, study.pk)
    ]
    members = view.tallies["people:upload"]["n"] + view.tallies["people:respondent"]["n"]
    return schemas.PanelStatus(state=state, detail=detail, members=members, rounds=rounds)


def invitations(store: Store, study_id: str, number: int) -> schemas.Invitations:
    with store.read(study_id) as view:
        found, study, c = _round(status(view).rounds, number), view.study, tables.assignments.c
        drawn = (c.study == study.pk) & (c.unit == study.unit_numbers[found.question_id]) & (c.source == "round")
        people = view.connection.scalars(sa.select(c.person).where(drawn).order_by(c.person)).all()
        rows = among(view.connection, tables.people.c.person, people, study.pk, 3)
    return schemas.Invitations(**vars(found), invitations=[row.id for row in rows])


def _predicted(question: Question, chances: Array) -> schemas.Predicted:
    options = [
        schemas.Chance(value=option.value, label=option.shown, probability=round(chance, 6))
        for option, chance in zip(question.scored, chances.tolist(), strict=True)
    ]
    return schemas.Predicted(question_id=question.id, value=options[chances.argmax()].value, options=options)


def shares(store: Store, study_id: str) -> schemas.Shares:
    state = _state(store, study_id)
    targets = [_predicted(question, chances.mean(axis=0, dtype=float)) for question, chances in state.predictions()]
    return schemas.Shares(members=len(state.roll.members), targets=targets)


def members(store: Store, study_id: str, offset: int, limit: int) -> schemas.MemberPage:
    state = _state(store, study_id)
    predictions, ids = state.predictions(), state.roll.ids
    page = [
        schemas.Member(id=ids[row], targets=[_predicted(question, chances[row]) for question, chances in predictions])
        for row in range(offset, min(offset + limit, len(ids)))
    ]
    return schemas.MemberPage(members=page, next_offset=offset + limit if offset + limit < len(ids) else None)


def member_table(store: Store, study_id: str) -> Iterator[Sequence[Any]]:
    """The model runs before the first row is asked for, so that a failure is an error reply."""
    state = _state(store, study_id)
    predictions = state.predictions()
    rows = (
        (member, question.id, option.value, option.shown, round(float(chances[row, place]), 6))
        for row, member in enumerate(state.roll.ids)
        for question, chances in predictions
        for place, option in enumerate(question.scored)
    )
    return chain([("member_id", "question_id", "value", "label", "model_based_probability")], rows)
