"""Predictor versions. Anything that could change a prediction starts a new one, and versions are never mixed."""

import sqlalchemy as sa

from fieldwise.db.tables import predictions
from fieldwise.predictions import holds
from fieldwise.records import contributions
from fieldwise.records.transaction import Edition, StudyTransaction
from fieldwise.settings import Settings
from fieldwise.studies.definitions import ROUTER, SUPPLIED, Definition
from fieldwise.studies.predictors import PinnedModel, Predictors, PredictorVersion

FIELDS = {"model", "instructions", "history_size", "model_sees"}  # These fields of a definition make its predictor.


def named_by(definition: Definition, settings: Settings) -> PredictorVersion | None:
    """Return the predictor that a definition asks for, if the operator's settings can provide it."""
    if definition.model is None:
        return None
    if definition.model != SUPPLIED and not definition.model.startswith(ROUTER):
        settings.model(definition.model)
    return PredictorVersion(**definition.model_dump(include=FIELDS))


def revise(tx: StudyTransaction, edition: Edition, settings: Settings) -> None:
    """Store a changed definition, with a new version if it names another predictor."""
    before = tx.study.definition
    definition = edition.study.definition
    if definition.model_dump(include=FIELDS) == before.model_dump(include=FIELDS) or not (
        definition.model or before.model
    ):
        tx.revise(edition)
    else:
        start(tx, named_by(definition, settings), edition)


def start(tx: StudyTransaction, predictor: PredictorVersion | None, edition: Edition | None = None) -> None:
    """Start a new predictor version.

    Each question keeps its present version until the planner finds that the new one has caught up.
    """
    study = tx.study
    in_use = {question: study.active_version(question) for question in study.items}
    active = {q: version for q, version in in_use.items() if predictor and tx.tallies.jobs(q, version).count("done")}
    tx.flush()
    tx.connection.execute(
        sa.delete(predictions).where(predictions.c.study == study.pk, predictions.c.state == "pending")
    )
    for question in study.items:
        contributions.drop_pending(tx.tallies, question, study.version)
    tx.row.backfilled = 0
    tx.row.router_notice = None
    holds.lift_all(tx)
    tx.revise(edition, Predictors(versions=[*study.predictors.versions, predictor], active=active))


def repin(tx: StudyTransaction, name: str, pinned: PinnedModel) -> None:
    predictors = tx.study.predictors.model_copy(deep=True)
    current = predictors.versions[-1]
    assert current
    current.pinned[name] = pinned
    tx.revise(predictors=predictors)


def pin(tx: StudyTransaction, name: str, fresh: PinnedModel) -> PinnedModel | None:
    """Fix what a name means at its first use. Return None if it has changed since, which starts a new version.

    Call this before loading any records.
    """
    predictor = tx.study.predictor
    assert predictor
    pinned = predictor.pinned.get(name)
    if pinned and pinned.fingerprint == fresh.fingerprint:
        return pinned
    if pinned and pinned.settled:
        tx.audit("worker", "new predictor version", cause=f"the operator's settings for {name} have changed")
        start(tx, predictor.model_copy(update={"pinned": {}}))
        return None
    repin(tx, name, fresh)
    return fresh
