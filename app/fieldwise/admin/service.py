"""Create and change studies. Each change is one transaction, with its line in the audit log."""

import secrets
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.errors import UNKNOWN_FIELD, Conflict, Invalid, quoted, validated
from fieldwise.panels import rounds
from fieldwise.predictions import versions
from fieldwise.records.rows import StudyRow
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
from fieldwise.routing import serving
from fieldwise.studies.schemas import Adjustable, AuditEntry, Definition, NewQuestions, State, StudySummary
from fieldwise.studies.study import Predictors
from fieldwise.values import from_millionths, timestamp, to_millionths

Edit = Callable[[StudyTransaction, dict[str, Any]], None]


def create(store: Store, definition: Definition, actor: str) -> dict[str, Any]:
    serving.check(store.settings, definition)
    rounds.check(store.settings, definition)
    predictors = Predictors(versions=[versions.named_by(definition, store.settings)])
    study_row = vars(
        StudyRow(0, definition.id, secrets.token_hex(16), time.time(), budget=to_millionths(definition.budget))
    )
    del study_row["pk"]
    try:
        with store.database.write() as connection:
            pk = connection.scalar(sa.insert(tables.studies).values(study_row).returning(tables.studies.c.pk))
            stored = {
                "definition": definition.model_dump(mode="json"),
                "predictors": predictors.model_dump(mode="json"),
            }
            connection.execute(sa.insert(tables.definitions).values(study=pk, edition=0, **stored))
            entry = {"at": time.time(), "actor": actor, "action": "create", "detail": {"budget": definition.budget}}
            connection.execute(sa.insert(tables.audit).values(study=pk, **entry))
    except sa.exc.IntegrityError:
        raise Conflict(f"id: there is already a study {quoted(definition.id)}; choose another id") from None
    return read(store, definition.id)


def read(store: Store, study_id: str) -> dict[str, Any]:
    with store.read(study_id) as reader:
        return reader.study.definition.model_dump(mode="json", exclude_none=True) | {"state": reader.row.state}


def listing(store: Store, only: str | None) -> list[StudySummary]:
    studies, title = tables.studies.c, tables.definitions.c.definition["title"].as_string()
    query = sa.select(studies.id, title, studies.state, studies.budget, studies.spent).join(tables.definitions)
    with store.database.read() as connection:
        rows = connection.execute(query.where(studies.id == only if only else sa.true()).order_by(studies.pk)).all()
    return [
        StudySummary(id=name, title=title, state=state, budget=from_millionths(budget), spent=from_millionths(spent))
        for name, title, state, budget, spent in rows
    ]


def _edit(store: Store, study_id: str, edit: Edit) -> None:
    """Apply an edit to the definition, which must then pass every check that a new one would."""
    with store.write(study_id) as tx:
        draft = tx.study.definition.model_dump()
        edit(tx, draft)
        definition = validated(Definition, draft)
        if (definition.model, definition.history_size) != (
            tx.study.definition.model,
            tx.study.definition.history_size,
        ):
            serving.check(store.settings, definition)
        versions.revise(tx, definition, store.settings)
        tx.row.budget = to_millionths(definition.budget)


def set_budget(store: Store, study_id: str, budget: float, actor: str) -> None:
    def edit(tx: StudyTransaction, draft: dict[str, Any]) -> None:
        tx.audit(actor, "budget", before=draft["budget"], after=budget)
        draft["budget"] = budget

    _edit(store, study_id, edit)


def set_weights(store: Store, study_id: str, weights: dict[str, float], actor: str) -> None:
    def edit(tx: StudyTransaction, draft: dict[str, Any]) -> None:
        before = {}
        for name, weight in weights.items():
            question = draft["questions"][tx.study.question_number(name, "weights")]
            before[name], question["weight"] = question["weight"], weight
        tx.audit(actor, "weights", before=before, after=weights)

    _edit(store, study_id, edit)


def set_costs(store: Store, study_id: str, costs: dict[str, float], actor: str) -> None:
    def edit(tx: StudyTransaction, draft: dict[str, Any]) -> None:
        before, modules = {}, {module["id"]: module for module in draft["modules"]}
        for name, cost in costs.items():
            unit = tx.study.units[tx.study.unit_number(name, "costs")]
            question = draft["questions"][unit.questions[0]]
            is_module = draft["unit"] == "module" and question["module"]
            before[name] = from_millionths(unit.cost)
            (modules.setdefault(name, {"id": name}) if is_module else question)["cost"] = cost
        draft["modules"] = list(modules.values())
        tx.audit(actor, "costs", before=before, after=costs)

    _edit(store, study_id, edit)


def adjust(store: Store, study_id: str, patch: dict[str, Any], actor: str) -> None:
    for name in patch.keys() - Adjustable.model_fields.keys():
        fixed = name in Definition.model_fields
        raise Invalid(f"{quoted(name)[1:-1]}: {'it cannot be changed by PATCH' if fixed else UNKNOWN_FIELD}")

    def edit(tx: StudyTransaction, draft: dict[str, Any]) -> None:
        tx.audit(actor, "settings", before={name: draft[name] for name in patch}, after=patch)
        patched = _merged(draft, patch)
        draft.clear()
        draft.update(patched)

    _edit(store, study_id, edit)


def _merged(target: Any, patch: Any) -> Any:
    """JSON Merge Patch (RFC 7396). Null removes a field, so a setting goes back to its default."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value)
    return merged


def add_questions(store: Store, study_id: str, new: NewQuestions, actor: str) -> None:
    def edit(tx: StudyTransaction, draft: dict[str, Any]) -> None:
        if draft["panel"]:
            raise Invalid("questions: a panel's model is trained on its questions; start a new panel to add any")
        draft["questions"] += [question.model_dump() for question in new.questions]
        draft["modules"] += [module.model_dump() for module in new.modules]
        tx.audit(actor, "add questions", ids=[question.id for question in new.questions])

    _edit(store, study_id, edit)


def set_state(store: Store, study_id: str, state: State, actor: str) -> None:
    with store.write(study_id) as tx:
        if tx.row.state == "closed" != state:
            raise Conflict("the study is closed for good; to field more, create a new one")
        if tx.row.state != state:
            action = {"open": "resume", "paused": "pause", "closed": "close"}[state]
            tx.audit(actor, action, before=tx.row.state, after=state)
            tx.row.state = state


def audit_log(store: Store, study_id: str) -> list[AuditEntry]:
    audit = tables.audit
    with store.read(study_id) as reader:
        rows = reader.connection.execute(sa.select(audit).where(audit.c.study == reader.row.pk).order_by(audit.c.pk))
        return [AuditEntry(at=timestamp(r.at), actor=r.actor, action=r.action, detail=r.detail) for r in rows]
