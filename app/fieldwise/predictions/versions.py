"""Predictor versions. Anything that could change a prediction starts a new one, and versions are never mixed."""

import sqlalchemy as sa

from fieldwise.db.tables import predictions
from fieldwise.predictions.usage import Usage
from fieldwise.records.book import Book
from fieldwise.settings import Settings
from fieldwise.studies.schemas import ROUTER, SUPPLIED, Definition
from fieldwise.studies.study import Frozen, Predictor, Predictors


def named_by(definition: Definition, settings: Settings) -> Predictor | None:
    """The predictor that a definition asks for, if the operator's settings can provide it."""
    if definition.model is None:
        return None
    if definition.model != SUPPLIED and not definition.model.startswith(ROUTER):
        settings.model(definition.model)
    return Predictor(model=definition.model, instructions=definition.instructions, history_size=definition.history_size)


def revise(book: Book, definition: Definition, settings: Settings) -> None:
    """Store a changed definition, with a new version if it names another predictor."""
    fields = {"model", "instructions", "history_size"}
    before = book.study.definition
    if definition.model_dump(include=fields) == before.model_dump(include=fields) or not (
        definition.model or before.model
    ):
        book.revise(definition)
    else:
        start(book, definition, named_by(definition, settings))


def start(book: Book, definition: Definition, predictor: Predictor | None) -> None:
    """Each question keeps its present version until the planner finds that the new one has caught up."""
    study, usage = book.study, Usage.model_validate(book.head.usage)
    in_use = {question: study.active_version(question) for question in study.items}
    active = {q: version for q, version in in_use.items() if predictor and book.tallies[f"jobs:{q}:{version}"]["done"]}
    book.flush()
    book.connection.execute(
        sa.delete(predictions).where(predictions.c.study == study.pk, predictions.c.state == "pending")
    )
    for question in study.items:
        book.tallies.drop_pending(question, study.version)
    usage.backfilled, usage.troubles, usage.router_notice = 0, {}, None
    book.head.usage = usage.model_dump()
    book.revise(definition, Predictors(versions=[*study.predictors.versions, predictor], active=active))


def freeze(book: Book, name: str, frozen: Frozen) -> None:
    predictors = book.study.predictors.model_copy(deep=True)
    current = predictors.versions[-1]
    assert current
    current.frozen[name] = frozen
    book.revise(predictors=predictors)


def pin(book: Book, name: str, fresh: Frozen) -> Frozen | None:
    """Fix what a name means at its first use. None if it has changed since, which starts a new version.

    Call this before loading any records.
    """
    predictor = book.study.predictor
    assert predictor
    frozen = predictor.frozen.get(name)
    if frozen and frozen.fingerprint == fresh.fingerprint:
        return frozen
    if frozen and frozen.settled:
        book.audit("worker", "new predictor version", cause=f"the operator's settings for {name} have changed")
        start(book, book.study.definition, predictor.model_copy(update={"frozen": {}}))
        return None
    freeze(book, name, fresh)
    return fresh
