"""People to review for exclusion, those who are excluded, and the calls that were refused."""

from typing import Any

import sqlalchemy as sa
from fastapi import Response

from fieldwise.admin import quality
from fieldwise.db.tables import people
from fieldwise.errors import Invalid, NotFound, validated
from fieldwise.fielding import exclusions, refusals
from fieldwise.fielding.schemas import Exclusion
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

MOST_SHOWN = 500


def _suspects(user: User) -> list[quality.Suspect]:
    with user.store.files.take(user.study_id), user.store.read(user.study_id) as reader:
        return quality.suspects(reader).suspects


def _page(user: User, status: int = 200, **context: Any) -> Response:
    with user.store.read(user.study_id) as reader:
        query = sa.select(people.c.id, people.c.exclusion).where(people.c.study == reader.row.pk)
        excluded = reader.connection.execute(
            query.where(people.c.exclusion.is_not(None)).order_by(people.c.tick.desc())
        ).all()
    suspects = user.kept("suspects", lambda: _suspects(user)).value
    refused = refusals.listing(user.store, user.study_id, 50)
    return user.page(
        "people",
        status,
        suspects=suspects,
        excluded=excluded,
        refusals=refused,
        most=MOST_SHOWN,
        **{"sent": {}} | context,
    )


@router.get(STUDY + "/people")
def show(user: TheAdmin, done: str = "") -> Response:
    return _page(user)


@router.post(STUDY + "/people")
def act(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    store = user.store
    study_id = user.study_id
    actor = user.key.id
    sent = forms.typed(form)
    try:
        if "restore" in sent:
            exclusions.restore(store, study_id, sent["restore"], actor)
            return user.go("/people?done=restore")
        if sent.get("action") == "clear":
            refusals.clear(store, study_id, actor)
            return user.go("/people?done=clear")
        ids = [*map(str, form.getlist("person")), *filter(None, map(str.strip, sent.get("ids", "").splitlines()))]
        if not ids:
            raise Invalid("Tick someone, or type an id.")
        request = {"respondent_ids": ids, "reason": sent.get("reason") or "excluded", "refund": "refund" in sent}
        report = exclusions.exclude_many(store, study_id, validated(Exclusion, request), actor)
        if report.unknown:
            sent["ids"] = "\n".join(report.unknown)
            raise Invalid(f"Excluded {report.excluded:,}. The ids left in the box are not in the study.")
    except (*forms.MENDABLE, NotFound) as error:
        return _page(user, 422, problem=error.detail, sent=sent)
    return user.go("/people?done=exclude")
