"""One form for all of a study's settings. Only what was edited is sent on, and either all of it is saved or none."""

import csv
import io
import json
from itertools import pairwise
from operator import itemgetter
from typing import Any

from fastapi import Response

from fieldwise.admin import service as admin
from fieldwise.errors import Invalid, validated
from fieldwise.imports import margins
from fieldwise.spreadsheets.reading import File
from fieldwise.studies import commands
from fieldwise.studies.definitions import SUPPLIED, Link
from fieldwise.studies.layout import Layout
from fieldwise.values import as_text
from fieldwise.web import pages
from fieldwise.web.dashboard import forms, merging
from fieldwise.web.dashboard.forms import Typed
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

TEXTS = ("title", "order", "model", "instructions")
NUMBERS = ("completes", "cost_per_complete", "per_respondent")
OF_LINK = ("consent", "complete_url", "screen_out_url", "quota_full_url", "declined_url", "survey_url", "language")
TICKS = ("hosted", "no_back", "make_quotas")
TABLES = {"group": ("name", "value", "when"), "quota": ("id", "when", "max")}
SPARE_ROWS = 2


def _as_typed(study: Layout) -> Typed:
    definition = study.definition
    link = study.definition.link
    population = io.StringIO()
    fields: dict[str, Any] = {name: getattr(definition, name) for name in (*TEXTS, *NUMBERS, "budget")}
    fields["minutes"] = definition.interview_seconds and round(definition.interview_seconds / 60, 6)
    fields["per_respondent"] = None if definition.interview_seconds else definition.per_respondent
    fields["margin"] = definition.target_margin and round(100 * definition.target_margin, 6)
    fields["llm_money"] = definition.llm_budget.money
    fields["hosted"] = "on" if link else ""
    fields["options"] = merging.options_fingerprint(study)
    fields["no_back"] = "on" if link and not link.back else ""
    fields |= {f"link.{name}": getattr(link or Link(), name) for name in OF_LINK}
    fields |= {"attributes": ", ".join(definition.attributes), "screen_out_if": "\n".join(definition.screen_out_if)}
    shares = ((name, *pair) for name, by_value in definition.population.items() for pair in by_value.items())
    csv.writer(population, lineterminator="\n").writerows(
        (name, value, as_text(share)) for name, value, share in shares
    )
    fields |= {"population": population.getvalue(), "make_quotas": ""}
    fields |= {
        f"weight.{number}": question.weight
        for number, question in enumerate(study.questions)
        if number in study.unit_of and not question.is_screen
    }
    groups = [
        {"name": name, "value": value, "when": when}
        for name, group in definition.groups.items()
        for value, when in group.items()
    ]
    quotas = [{"id": quota.id, "when": quota.when, "max": str(quota.max)} for quota in definition.quotas]
    fields |= forms.as_rows("group", groups + [{"name": "", "value": "", "when": ""}] * 2 * SPARE_ROWS)
    fields |= forms.as_rows("quota", quotas + [{"id": "", "when": "", "max": ""}] * SPARE_ROWS)
    return {name: (as_text(value) or "").replace("\r\n", "\n").strip() for name, value in fields.items()}


def _page(user: User, sent: Typed, was: str, status: int = 200, **context: Any) -> Response:
    counts = {table: _size(sent, table) for table in TABLES}
    models = [*user.store.settings.models, SUPPLIED]
    return user.page("settings", status, sent=sent, was=was, counts=counts, models=models, **{"warnings": []} | context)


def _warnings(user: User) -> list[str]:
    with user.store.read(user.study_id) as reader:
        study = reader.study
        row = reader.row
        warnings = {
            "The study is closed, so this changes only its analysis.": row.state == "closed",
            "Every weight is 0, so nothing is asked.": not any(unit.weight for unit in study.units),
            "The budget is below what is spent, so nobody new is let in.": row.spent > row.budget
            and study.definition.budget is not None,
        }
    return [text for text, applies in warnings.items() if applies]


@router.get(STUDY + "/settings")
def show(user: TheAdmin, done: str = "") -> Response:
    sent = _as_typed(user.store.study(user.study_id))
    return _page(user, sent, json.dumps(sent), warnings=_warnings(user))


def _scaled(text: str, factor: float) -> Any:
    number = forms.number(text)
    return round(number * factor, 9) if isinstance(number, int | float) else number


def _patch(sent: Typed, edited: set[str], tables: dict[str, list[Typed]]) -> dict[str, Any]:
    patch: dict[str, Any] = {name: sent[name] or None for name in edited.intersection(TEXTS)}
    patch |= {name: forms.number(sent[name]) for name in edited.intersection(NUMBERS)}
    if sent["minutes"] and sent["per_respondent"] and {"minutes", "per_respondent"} <= edited:
        raise Invalid("Give either the minutes or the number of rotating units, and empty the other.")
    others = {
        "minutes": {"interview_seconds": _scaled(sent["minutes"], 60)}
        | ({"per_respondent": None} if sent["minutes"] and "per_respondent" not in edited else {}),
        "margin": {"target_margin": _scaled(sent["margin"], 0.01)},
        "llm_money": {"llm_budget": {"money": forms.number(sent["llm_money"])}},
        "screen_out_if": {"screen_out_if": [line for line in sent["screen_out_if"].splitlines() if line.strip()]},
    }
    if "per_respondent" in edited and "minutes" not in edited:
        patch["interview_seconds"] = None
    for name in edited & others.keys():
        patch |= others[name]
    link: dict[str, Any] = {name: sent[f"link.{name}"] or None for name in OF_LINK if f"link.{name}" in edited}
    if "no_back" in edited:
        link["back"] = not sent["no_back"]
    if link and not sent["hosted"]:
        raise Invalid("Tick “Give the study a public link” too, or its settings would not be kept.")
    if link or "hosted" in edited:
        patch["link"] = link if sent["hosted"] else None
    if "quota" in tables:
        patch["quotas"] = [row | {"max": forms.number(row["max"])} for row in tables["quota"]]
    return patch


def _commands(
    study: Layout, sent: Typed, edited: set[str], tables: dict[str, list[Typed]], is_draft: bool
) -> list[commands.Command]:
    whole: dict[str, Any] = {}
    if "attributes" in edited:
        if not is_draft:
            raise Invalid("The study has been launched, so its attributes can no longer change.")
        whole["attributes"] = forms.names(sent["attributes"])
    if "group" in tables:
        whole["groups"] = {}
        for row in tables["group"]:
            name = row["name"]
            if row.get("value") in whole["groups"].setdefault(name, {}):
                raise Invalid(f"The group {name} has the value {row['value']} twice. Join its conditions with or.")
            whole["groups"][name][row.get("value")] = row.get("when")
    if "population" in edited:
        text = sent["population"]
        header = (
            ""
            if text.casefold().startswith("variable")
            else ("\t" if "\t" in text else ",").join(margins.COLUMNS) + "\n"
        )
        names = [*study.variables, *whole.get("attributes", ()), *whole.get("groups", ())]
        whole["population"] = margins.read(names, File((header + text).encode(), "Population"))[0] if text else {}
    steps: list[commands.Command] = [validated(commands.SetVariables, whole)] if whole else []
    if patch := _patch(sent, edited, tables):
        steps.append(validated(commands.ChangeSettings, patch))
    if "budget" in edited:
        steps.append(validated(commands.SetBudget, {"budget": forms.number(sent["budget"])}))
    numbers = [int(name[7:]) for name in edited if name.startswith("weight.")]
    if weights := {study.questions[n].id: forms.number(sent[f"weight.{n}"]) for n in numbers}:
        steps.append(validated(commands.SetWeights, {"weights": weights}))
    if sent["make_quotas"]:
        steps.append(commands.QuotasFromPopulation(slack=0.1))
    return steps


class _SavedForm(commands.Command):
    """It is worked out afresh if another change gets in first, so that neither is lost."""

    was: Typed
    typed: Typed
    is_draft: bool

    def applied_to(self, study: Layout) -> commands.DefinitionChange:
        now = _as_typed(study)
        was = self.was
        sent = now | was | self.typed
        edited = {name for name in was if sent[name] != was[name] and (name in now or name.startswith(tuple(TABLES)))}
        for name in edited.intersection(now):
            if not name.startswith(tuple(TABLES)):
                what = f"the setting “{name.removeprefix('link.').partition('.')[0].replace('_', ' ')}”"
                merging.require_unchanged(what, was[name], sent[name], now[name])
        tables = {
            table: _merged_table(table, was, sent, now)
            for table in TABLES
            if any(name.startswith(f"{table}.") for name in edited)
        }
        if any(name.endswith(".when") or name in ("screen_out_if", "population") for name in edited):
            merging.require_same_options(study, was)
        steps = _commands(study, sent, edited, tables, self.is_draft)
        if not steps:
            return commands.DefinitionChange(study.definition, commands.NOTHING, {})
        return commands.SeveralCommands.model_construct(steps=steps).applied_to(study)


def _table(fields: Typed, table: str, size: int) -> list[Typed]:
    """Read a form's table with its empty rows. A group's name may be written only on its first row."""
    rows = [{column: fields.get(f"{table}.{row}.{column}", "") for column in TABLES[table]} for row in range(size)]
    for above, row in pairwise(row for row in rows if table == "group" and any(row.values())):
        row["name"] = row["name"] or above["name"]
    return rows


def _size(fields: Typed, table: str) -> int:
    return sum(name.startswith(f"{table}.") for name in fields) // len(TABLES[table])


def _merged_table(table: str, was: Typed, sent: Typed, now: Typed) -> list[Typed]:
    size = _size(was, table)
    current = [row for row in _table(now, table, _size(now, table)) if any(row.values())]
    key = itemgetter("id") if table == "quota" else itemgetter("name", "value")
    return merging.merged_rows(table, _table(was, table, size), _table(sent, table, size), current, key)


@router.post(STUDY + "/settings")
def save(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    with user.store.read(user.study_id) as reader:
        study = reader.study
        is_draft = reader.row.state == "draft" and not reader.row.people
    # A box that is not ticked is left out of a form.
    typed = dict.fromkeys(TICKS, "") | forms.typed(form)
    was = forms.as_opened(typed)
    try:
        saved = admin.run(user.store, study.id, _SavedForm(was=was, typed=typed, is_draft=is_draft), user.key.id)
    except forms.MENDABLE as error:
        single = {name: value for name, value in _as_typed(study).items() if not name.startswith(tuple(TABLES))}
        return _page(user, single | was | typed, json.dumps(was), 422, problem=f"Nothing was saved. {error.detail}")
    return user.go(f"/settings?done={'saved' if saved else 'unchanged'}")
