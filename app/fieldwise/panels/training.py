"""Earlier respondents' answers, and the background job that learns from them. Their ids are never stored."""

import secrets
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import Field

from fieldwise.db.bulk import upsert
from fieldwise.db.tables import panels, studies
from fieldwise.errors import Conflict, FieldwiseError, Invalid, Unavailable, validated
from fieldwise.fielding import answers, profiles
from fieldwise.fielding.schemas import Call
from fieldwise.imports import people, responses
from fieldwise.imports.options import AnswerOptions
from fieldwise.logs import log
from fieldwise.panels.elicitation import trainable
from fieldwise.panels.interface import UNKNOWN, Members
from fieldwise.records.store import Store, StudyReader
from fieldwise.spreadsheets import encodings
from fieldwise.spreadsheets.reading import File
from fieldwise.studies.definitions import Panel
from fieldwise.studies.study import Study
from fieldwise.values import Name, Schema

FEWEST = 20  # Training needs at least this many respondents.
CLAIM_SECONDS = 10

# A respondent has attributes, and a question, a value and a skip for each answer.
Respondent = tuple[dict[str, str], list[tuple[int, float | None, Any]]]


class Earlier(Schema):
    id: Name | None = Field(None, description="Not stored.")
    attributes: dict[str, Any] = Field(default_factory=dict)
    answers: dict[str, Any]


class Training(Schema):
    respondents: list[Earlier]


def panel_of(study: Study) -> Panel:
    if study.definition.panel is None:
        raise Conflict("this study is not a panel; create one whose definition has `panel`")
    return study.definition.panel


def kinds(panel: Panel) -> set[str]:
    """Name the models that must be trained."""
    return {name for name in (panel.model, panel.helper) if name and not name.startswith("llm:")}


def from_json(study: Study, body: Any) -> list[Respondent]:
    earlier_people = []
    for where, _, item in people.listed(body, "respondents"):
        earlier = validated(Earlier, item, where)
        call = Call(respondent_id="earlier", attributes=earlier.attributes, answers=earlier.answers)
        try:
            given = answers.read_all(study, call)
            earlier_people.append(
                (profiles.check(study, call).attributes, [(number, *said) for number, said in given.items()])
            )
        except Invalid as error:
            raise Invalid(where + error.detail) from None
    return earlier_people


def from_table(reader: StudyReader, file: File, options: AnswerOptions) -> tuple[list[Respondent], list[str]]:
    """Read the respondents, and notes on what was assumed or left out."""
    plan = responses.read(reader, file, options)
    notes = plan.notes + encodings.remarks(plan.encoding)
    notes += [f"Left out row {refusal.row}: {refusal.reason}." for refusal in plan.left_out[:20]]
    notes += [f"Columns not read: {', '.join(plan.ignored_columns)}."] if plan.ignored_columns else []
    return [(entry["profile"]["attributes"], entry["values"]) for entry in plan.entries if entry["values"]], notes


def submit(store: Store, study: Study, respondents: list[Respondent], actor: str) -> None:
    """Store the respondents to train on, in place of any earlier training."""
    panel = panel_of(study)
    table = np.full((len(respondents), len(study.questions)), UNKNOWN)
    for row, (_, given) in zip(table, respondents, strict=True):
        for number, value, skip in given:
            if value is not None and not skip:
                row[number] = study.questions[number].places.get(value, UNKNOWN)
    if len(table) < FEWEST:
        raise Invalid(f"a panel needs at least {FEWEST} earlier respondents to learn from", "respondents")
    for name in panel.candidates + panel.targets:
        if (table[:, study.question_numbers[name]] == UNKNOWN).all():
            raise Invalid(f"none has answered {name}; every candidate and target needs earlier answers", "respondents")
    training = {"attributes": [attributes for attributes, _ in respondents], "answers": table.tolist()}
    with store.write(study.id) as tx:
        fresh = {"state": "training", "upload": secrets.token_hex(8), "claimed_until": 0, "detail": None, "model": None}
        upsert(tx.connection, panels, [{"study": tx.row.pk, "training": training, **fresh}])
        tx.audit(actor, "train panel", respondents=len(table))


def earlier(connection: sa.Connection, study: int) -> Members:
    stored = connection.scalar(sa.select(panels.c.training).where(panels.c.study == study))
    if stored is None:
        raise Conflict("the panel has no earlier respondents yet; POST them to /panel/training")
    return Members(stored["attributes"], np.array(stored["answers"], np.int16))


_UNCLAIMED = (panels.c.state == "training") & (panels.c.claimed_until < sa.bindparam("now"))
IS_DUE = studies.c.pk.in_(sa.select(panels.c.study).where(_UNCLAIMED))


def run(store: Store, study_id: str) -> None:
    """Train a panel's models.

    The claim is renewed while the models train, so another worker takes over only if this one dies.
    """
    with store.write(study_id) as tx:
        study = tx.study
        is_of_study = panels.c.study == tx.row.pk
        claim = sa.update(panels).where(is_of_study, _UNCLAIMED).values(claimed_until=tx.now + CLAIM_SECONDS)
        if (upload := tx.connection.scalar(claim.returning(panels.c.upload), {"now": tx.now})) is None:
            return
        known = earlier(tx.connection, study.pk)

    def update(**values: Any) -> None:
        with store.database.write() as connection:
            connection.execute(sa.update(panels).where(is_of_study, panels.c.upload == upload).values(values))

    def learn() -> dict[str, Any]:
        try:
            models = {kind: trainable(kind).train(study.questions, known) for kind in kinds(panel_of(study))}
        except FieldwiseError as error:
            return {"state": "failed", "detail": error.detail}
        except Exception:
            log.exception("a panel could not be trained", study=study_id)
            return {"state": "failed", "detail": "a fault in Fieldwise; the worker's log has more"}
        return {"state": "ready", "model": models}

    with ThreadPoolExecutor(1) as thread:
        learning = thread.submit(learn)
        while not wait([learning], CLAIM_SECONDS / 3).done:
            with suppress(Unavailable):
                update(claimed_until=store.clock() + CLAIM_SECONDS)
    update(**learning.result())
    with store.write(study_id) as tx:  # The write also has a worker plan the panel's predictions.
        tx.audit("worker", "panel trained", state=learning.result()["state"])
