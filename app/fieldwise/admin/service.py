"""Create and change studies. Each change is one transaction, with its line in the audit log."""

import sqlalchemy as sa

from fieldwise.admin import rechecks
from fieldwise.coding import queueing
from fieldwise.db import tables
from fieldwise.errors import Conflict, Invalid, NotFound, quoted
from fieldwise.fielding import recounting, stopping
from fieldwise.panels import rounds
from fieldwise.predictions import versions
from fieldwise.records import check
from fieldwise.records.rows import StudyRow
from fieldwise.records.store import Store
from fieldwise.records.transaction import Edition, StudyTransaction
from fieldwise.routing import serving
from fieldwise.studies import logic_checks
from fieldwise.studies.codings import Codings
from fieldwise.studies.commands import NOTHING, Command, DefinitionChange
from fieldwise.studies.definitions import Definition, State
from fieldwise.studies.layout import Layout
from fieldwise.studies.predictors import Predictors
from fieldwise.studies.replies import AuditEntry, StudyReply, StudySummary
from fieldwise.studies.study import Study
from fieldwise.values import from_millionths, timestamp, to_millionths


def _checked(store: Store, definition: Definition, before: Definition | None = None) -> Predictors:
    study = Layout(definition)
    logic_checks.check(study)
    logic_checks.check_change(Layout(before) if before else None, study)
    logic_checks.check_margins(Layout(before) if before else None, study, is_fielded=None)
    serving.check(store.settings, definition)
    rounds.check(store.settings, definition)
    # The wave that it follows is checked only when first named, since it may be deleted later.
    if definition.follows and not (before and before.follows == definition.follows):
        wave_before(store, definition.follows)
    return Predictors(versions=[versions.named_by(definition, store.settings)])


def wave_before(store: Store, study_id: str) -> Definition:
    try:
        return store.study(study_id).definition
    except NotFound:
        raise Invalid(f"there is no study {quoted(study_id)}", "follows") from None


def _codings(store: Store, definition: Definition, keeps_models: bool) -> Codings:
    """Carry over the codeframes of the wave before, for the open questions that this one has too."""
    before = store.study(definition.follows).codings.by_question if definition.follows and not definition.panel else {}
    ids = (definition.questions[number].id for number in Layout(definition).open_questions_named(before))
    return Codings(by_question={name: before[name].carried_over(keeps_models) for name in ids})


def create(
    store: Store, definition: Definition, actor: str, draft: bool = False, keeps_coding_models: bool = False
) -> StudyReply:
    """Create a study. A wave keeps the models that coded the last one's open answers only if that is asked for."""
    predictors = _checked(store, definition)
    codings = _codings(store, definition, keeps_coding_models)
    study_row = vars(StudyRow(0, definition.id, store.chance.study_secret(), store.clock(), budget=_budget(definition)))
    study_row["state"] = "draft" if draft else "open"
    if any(coding.called_model for coding in codings.by_question.values()):
        study_row["coded"] = queueing.FROM_THE_START
    del study_row["pk"]
    try:
        with store.database.write() as connection:
            pk = connection.scalar(sa.insert(tables.studies).values(study_row).returning(tables.studies.c.pk))
            stored = {
                "definition": definition.model_dump(mode="json"),
                "predictors": predictors.model_dump(mode="json"),
                "codings": codings.model_dump(mode="json"),
            }
            connection.execute(sa.insert(tables.definitions).values(study=pk, edition=0, **stored))
            entry = {"at": store.clock(), "actor": actor, "action": "create", "detail": {"budget": definition.budget}}
            connection.execute(sa.insert(tables.audit).values(study=pk, **entry))
    except sa.exc.IntegrityError:
        raise Conflict(f"there is already a study {quoted(definition.id)}; choose another id", "id") from None
    return read(store, definition.id)


def replace(store: Store, study_id: str, definition: Definition, actor: str, seen: Study | None = None) -> StudyReply:
    """Replace a draft's whole definition. If it was made from the study as `seen`, any change since then refuses it."""
    if definition.id != study_id:
        raise Invalid(f"it must stay {quoted(study_id)}", "id")
    before = seen or store.study(study_id)
    predictors = _checked(store, definition, before.definition)
    edition = Edition.of(definition, before)
    with store.write(study_id) as tx:
        if not _is_unchanged(tx.study, before):
            raise Conflict("someone else has just changed this draft; look at it, and try again")
        if tx.row.state != "draft" or tx.row.people or tx.row.erased:
            raise Conflict("only a draft with no people in it can be replaced; use PATCH, or next-wave")
        tx.audit(actor, "replace")
        tx.revise(edition, predictors)
        tx.row.budget = _budget(definition)
        # With a new secret, every process takes it for a new study, and drops what it kept of the old one.
        renewed = sa.update(tables.studies).values(secret=store.chance.study_secret())
        tx.connection.execute(renewed.where(tables.studies.c.pk == tx.row.pk))
    return read(store, study_id)


def read(store: Store, study_id: str) -> StudyReply:
    with store.read(study_id) as reader:
        return StudyReply.model_construct(**dict(reader.study.definition), state=reader.row.state)


def listing(store: Store, only: str | None) -> list[StudySummary]:
    studies = tables.studies.c
    title = tables.definitions.c.definition["title"].as_string()
    query = sa.select(studies.id, title, studies.state, studies.budget, studies.spent).join(tables.definitions)
    with store.database.read() as connection:
        rows = connection.execute(query.where(studies.id == only if only else sa.true()).order_by(studies.pk)).all()
    return [
        StudySummary(id=name, title=title, state=state, budget=from_millionths(budget), spent=from_millionths(spent))
        for name, title, state, budget, spent in rows
    ]


def run(store: Store, study_id: str, command: Command, actor: str) -> bool:
    """Run a command, and return False if it had nothing to change.

    It is checked before the study is locked, and again if another change came first.
    """
    while True:
        study = store.study(study_id)
        change = command.applied_to(study)
        if change.action == NOTHING:
            return False
        if _tried(store, study, change, actor):
            return True


def _tried(store: Store, study: Study, change: DefinitionChange, actor: str) -> bool:
    before = study.definition
    definition = change.definition
    edition = Edition.of(definition, study)
    logic_checks.check(edition.study, before)
    logic_checks.check_change(study, edition.study)
    if definition.model != before.model or definition.history_size != before.history_size:
        serving.check(store.settings, definition)
    reports_anew = any(edition.study.reported[number] != measures for number, measures in study.reported.items())
    # All that reads every person is worked out before the study is locked, so that no respondent waits for it.
    with store.read(study.id) as reader:
        if not _is_unchanged(reader.study, study):
            return False
        recount = recounting.prepare(reader, edition.study, rechecks.changed_quotas(study, edition.study))
        recheck = rechecks.prepare(reader, study, edition.study)
        retally = check.Retally(reader, edition.study) if reports_anew else None
        with store.write(study.id) as tx:
            if not _is_unchanged(tx.study, study):
                return False
            tx.audit(actor, change.action, **change.detail)
            _store_change(store, tx, change, edition)
            if retally:
                retally.apply(tx)
            recounting.apply(tx, recount)
            if rescreened := rechecks.after_change(tx, study, recheck):
                tx.audit(actor, "screeners", **rescreened)
    return True


def _is_unchanged(now: Study, earlier: Study) -> bool:
    return now.is_of(earlier.pk, earlier.secret) and now.edition == earlier.edition


def _store_change(store: Store, tx: StudyTransaction, change: DefinitionChange, edition: Edition) -> None:
    sums = tx.tallies.interviews
    logic_checks.check_margins(tx.study, edition.study, bool(sums.offered) if any(sums.dispositions.values()) else None)
    if change.action == "wording" and tx.study.queue:  # A model would be asked something else from now on.
        versions.start(tx, versions.named_by(change.definition, store.settings), edition)
    else:
        versions.revise(tx, edition, store.settings)
    tx.row.budget = _budget(change.definition)


def _budget(definition: Definition) -> int:
    """Return the budget in millionths. With none given, it is what the completes will cost, and it limits nothing."""
    if definition.budget is None:
        return min((definition.completes or 0) * to_millionths(definition.cost_per_complete), to_millionths(1e9))
    return to_millionths(definition.budget)


def set_state(store: Store, study_id: str, state: State, actor: str, launch: bool = False) -> None:
    with store.write(study_id) as tx:
        before = tx.row.state
        if before == "closed" and state != "closed":
            raise Conflict("the study is closed for good; to field more, create a new one")
        if before != state and state != "closed" and launch != (before == "draft"):
            raise Conflict("the study is launched already; resume it" if launch else "the study is a draft; launch it")
        if before != state:
            action = "launch" if launch else {"open": "resume", "paused": "pause", "closed": "close"}[state]
            cause = stopping.cause_of_stop(tx) if state == "closed" else None
            tx.audit(actor, action, before=before, after=state, **({"early_stop": cause} if cause else {}))
            tx.row.state = state
    if state == "closed":
        store.forget(study_id)


def audit_log(store: Store, study_id: str) -> list[AuditEntry]:
    audit = tables.audit
    with store.read(study_id) as reader:
        rows = reader.connection.execute(sa.select(audit).where(audit.c.study == reader.row.pk).order_by(audit.c.pk))
        return [AuditEntry(at=timestamp(r.at), actor=r.actor, action=r.action, detail=r.detail) for r in rows]
