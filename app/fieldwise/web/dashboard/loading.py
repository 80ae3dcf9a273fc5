"""Make a study from a data file, after its user has seen and corrected what was guessed."""

from contextlib import suppress
from typing import Any

from fastapi import Response

from fieldwise.admin import loading
from fieldwise.errors import validated
from fieldwise.readers.data_files.corrections import NONE
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import HOME, TheAdmin, TheForm, explain
from fieldwise.web.dashboard.studies import free_id

router = pages.page_router(explain)

PAGE = HOME + "/load"
ROLES = {
    "choice": "One choice",
    "scale": "One choice, with an order",
    "list": "One choice, with no order",
    "number": "Number",
    "text": "Open text",
    "multi": "Multi-select",
    "attribute": "Attribute",
    "id": "Respondent's id",
    "weight": "Survey weight",
    "ending": "Who finished",
    "ignore": "Left out",
}


def _corrections(sent: forms.Typed) -> dict[str, Any]:
    """Read the table of columns, in which a blank leaves the guess as it is."""
    columns = forms.rows(sent, "columns")
    sets: dict[str, list[str]] = {}
    for column in (column for column in columns if column.get("multi")):
        sets.setdefault(column["multi"], []).append(column.get("name", ""))
    missing = {column.get("name"): column["missing"] for column in columns if column.get("missing")}
    return {
        "column": [f"{column.get('name')}={column['role']}" for column in columns if column.get("role")],
        "missing": [f"{name}={'' if cells == NONE else cells}" for name, cells in missing.items()],
        "values": [f"{column.get('name')}={column['values']}" for column in columns if column.get("values")],
        "multi": [f"{name}={'|'.join(members)}" for name, members in sets.items()],
    }


@router.get(PAGE)
def show(user: TheAdmin) -> Response:
    return user.page("load", sent={}, loaded=None)


@router.post(PAGE)
def load(user: TheAdmin, form: TheForm) -> Response:
    sent = forms.typed(form)
    fields: dict[str, Any] = {name: sent[name] for name in ("id", "title", "follows", "unticked") if sent.get(name)}

    def tried(corrections: dict[str, Any], dry_run: bool) -> loading.Loaded:
        file = forms.file_in(form)
        named = {"id": free_id(user, sent.get("title") or file.name.rpartition(".")[0]), "dry_run": dry_run}
        return loading.load(user.store, file, validated(loading.Load, named | fields | corrections), user.key.id)

    try:
        loaded: loading.Loaded | None = tried(_corrections(sent), sent.get("action") != "load")
    except forms.MENDABLE as error:
        loaded = None
        with suppress(*forms.MENDABLE):  # The table comes back too, so that the correction can be mended.
            loaded = tried({}, dry_run=True)
        return user.page("load", 422, sent=sent, loaded=loaded, roles=ROLES, problem=error.detail)
    return user.page("load", sent=sent, loaded=loaded, roles=ROLES)
