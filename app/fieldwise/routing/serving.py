"""Give each wanted prediction its model and its share of the history, before it joins that model's queue."""

from typing import Any

from fieldwise.errors import Invalid, Unavailable
from fieldwise.predictions import personal, versions
from fieldwise.predictions.holds import Holds, changing_holds
from fieldwise.predictions.jobs import CLAIM_SECONDS
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import changing_usage
from fieldwise.records.rows import PAIRED, POOL, Record
from fieldwise.records.store import Store
from fieldwise.routing import embeddings, router
from fieldwise.routing.router import Router
from fieldwise.settings import Settings
from fieldwise.studies.definitions import ROUTER, SUPPLIED, Definition
from fieldwise.studies.predictors import PREPARE, PinnedModel
from fieldwise.studies.study import Study

# So few are routed at once that they are done before their claim runs out.
AT_ONCE = 200
AT_ONCE_BY_ENCODER = 20

# This is the model's name, and the earlier answers to send if not all.
ModelAndHistory = tuple[str, dict[str, Any] | None]


def router_of(settings: Settings, definition: Definition) -> Router | None:
    name = definition.model or ""
    if not name.startswith(ROUTER):
        return None
    loaded = router.load(settings.routers, name.removeprefix(ROUTER))
    if loaded.card.embeddings not in (None, settings.embeddings.model):
        raise Invalid(
            f"the router needs the embedding model {loaded.card.embeddings}; name it in the settings", "model"
        )
    return loaded


def check(settings: Settings, definition: Definition) -> None:
    """Refuse a predictor that the workers could not serve."""
    loaded = router_of(settings, definition)
    if loaded and definition.history_size is not None:
        raise Invalid("a router chooses it for each prediction; remove it", "history_size")
    for action in loaded.card.actions if loaded else ():
        settings.model(action.model)
    ranks = definition.history_size and definition.model not in (None, SUPPLIED)
    if ranks or (loaded and loaded.card.embeddings):
        embeddings.require(settings.embeddings)


def route(settings: Settings, study: Study, record: Record, question: int) -> ModelAndHistory:
    return _route(settings, study, router_of(settings, study.definition), record, question)


def _route(settings: Settings, study: Study, chooser: Router | None, record: Record, number: int) -> ModelAndHistory:
    """Choose a model and a history. This sees the profile and the question, and never whether the person was asked."""
    question = study.questions[number]
    history = personal.history_of(study, record)
    model = str(study.definition.model)
    size = study.definition.history_size
    if chooser:
        action = chooser.choose(settings.embeddings, question, record.person.attributes, history)
        model = action.model
        size = action.history_size
    if size is None:
        return model, None
    earlier = [answer["question"] for answer in history]
    return model, {"history": embeddings.ranked(settings.embeddings, question.text_or_id, earlier, size)[0]}


def _notice(study: Study, chooser: Router | None) -> str | None:
    if chooser is None:
        return None
    fixed = chooser.card.actions[chooser.card.fixed].name
    if not chooser.card.beats_fixed:
        return f"The router did not beat the best fixed action on held-out people, so {fixed} is used throughout."
    unseen = sum(chooser.place_of(study.questions[number]) is None for number in study.items)
    return f"The router was not trained on {unseen} of the questions, so they use {fixed}." if unseen else None


def prepare(store: Store, study_id: str) -> None:
    try:
        _prepare(store, study_id)
    except (Invalid, Unavailable) as error:
        with store.write(study_id) as tx, changing_holds(tx) as holds:
            holds.hold(PREPARE, error.detail.removeprefix("model: "), CLAIM_SECONDS, tx.now)


def _prepare(store: Store, study_id: str) -> None:
    settings = store.settings
    with store.write(study_id) as tx:
        if tx.study.queue != PREPARE or Holds.of(tx.row.holds).is_held(PREPARE, tx.now):
            return
        loaded = router_of(settings, tx.study.definition)
        # Another router file or embedding model is another predictor.
        fingerprint = f"{loaded and loaded.fingerprint} {settings.embeddings.model}"
        if not versions.pin(tx, PREPARE, PinnedModel(fingerprint=fingerprint, settled=True)):
            return
        most = AT_ONCE_BY_ENCODER if loaded and loaded.encoder else AT_ONCE
        study = tx.study
        due = personal.due(tx, PREPARE, PAIRED, most)
        due += personal.due(tx, PREPARE, POOL, most - len(due))
        for _, claimed in due:
            claimed.due = tx.now + CLAIM_SECONDS
            tx.save(claimed)
    if not due:
        return
    routes = [_route(settings, study, loaded, record, row.question) for record, row in due]
    with store.write(study_id) as tx, changing_usage(tx) as usage, changing_holds(tx) as holds:
        if tx.row.pk != study.pk:
            return
        source = personal.PersonalPredictions(tx, PREPARE)
        wanted = source.still_wanted([personal.key_of(row) for _, row in due])
        for row, (model, chosen) in zip(wanted, routes, strict=True):
            if not row or row.queue != PREPARE:
                continue
            # Whether or not the person has been asked here, so that both sides lose the same kind of prediction.
            if loaded and loaded.has_seen(source.record_of(row).person.id, study.questions[row.question]):
                source.finish(row, Result("failed", "trained_on"))
                usage.count("trained_on")
            else:
                row.queue = model
                row.route = chosen
                row.due = 0
                tx.save(row)
        if tx.study.version == study.version:
            holds.troubles.pop(PREPARE, None)
            tx.row.router_notice = _notice(study, loaded)
