"""Check a draft and launch it; then its link, its keys, and what can be done to the study as a whole."""

import math
from typing import Any

from fastapi import Response

from fieldwise.admin import rehearsal, waves
from fieldwise.admin import service as admin
from fieldwise.auth import service as auth
from fieldwise.auth.routes import NewKey
from fieldwise.errors import Invalid, validated
from fieldwise.http.addresses import base_url
from fieldwise.records import removal
from fieldwise.studies.definitions import State
from fieldwise.studies.study import Study
from fieldwise.values import from_millionths
from fieldwise.web import pages, platforms
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import HOME, STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

STATES: dict[str, State] = {"launch": "open", "pause": "paused", "resume": "open", "close": "closed"}
# This cookie carries a new key across one redirect, so that reloading makes no second key.
NEW_KEY = "fieldwise_new_key"


def _plan(study: Study) -> dict[str, float]:
    """Forecast a study as if everyone were eligible for everything, and rotating units were asked equally often."""
    definition = study.definition
    asked = [unit for number, unit in enumerate(study.units) if study.is_asked(number)]
    core, rotating = (sum(unit.seconds for unit in asked if unit.core is is_core) for is_core in (True, False))
    share = min(study.usual_rotating_seconds / rotating, 1) if rotating else 0
    price = definition.cost_per_complete + sum(
        from_millionths(unit.cost) * (1 if unit.core else share) for unit in asked
    )
    limits = [definition.completes, definition.budget / price if definition.budget is not None and price else None]
    people = math.floor(min((limit for limit in limits if limit is not None), default=0) + 1e-9)
    seconds = core + study.check_seconds
    figures = {"people": people, "cost": people * price, "share": share, "answers": people * share}
    figures |= {"seconds": seconds + share * rotating, "whole": seconds + rotating}
    return figures | {
        f"{name}_margin": min(98 / math.sqrt(max(figures[name], 1)), 50) for name in ("people", "answers")
    }


def _tight_quotas(study: Study) -> list[tuple[list[str], int]]:
    """Find quotas on the same variables that together allow fewer than the completes."""
    totals = [
        (family, sum(study.quota_sizes[name] for name in family)) for family in study.quota_families if family[1:]
    ]
    return [(names, most) for names, most in totals if most < (study.definition.completes or 0)]


def _page(user: User, status: int = 200, **context: Any) -> Response:
    study = user.store.study(user.study_id)
    base = base_url(user.request)
    shown = {"plan": _plan(study), "keys": auth.listing(user.store, study.id), "link": f"{base}/s/{study.id}"}
    qualtrics = platforms.qualtrics_settings(study, base)["text"]
    return user.page(
        "manage",
        status,
        **shown | {"qualtrics": qualtrics, "tight": _tight_quotas(study), "new_key": "", "sent": {}} | context,
    )


@router.get(STUDY + "/manage")
def show(user: TheAdmin, done: str = "") -> Response:
    response = _page(user, new_key=user.request.cookies.get(NEW_KEY, ""))
    response.delete_cookie(NEW_KEY, user.request.url.path)
    return response


def _act(user: User, sent: forms.Typed) -> Response:
    store = user.store
    study_id = user.study_id
    actor = user.key.id
    action = sent.get("action", "")
    response = user.go(f"/manage?done={action}")
    if action in STATES:
        admin.set_state(store, study_id, STATES[action], actor, launch=action == "launch")
    elif action == "key":
        key = validated(NewKey, {"role": sent.get("role"), "label": sent.get("label") or None})
        made = auth.create(store, study_id, key.role, key.label or "", actor, base_url(user.request))
        pages.set_cookie(user.request, response, NEW_KEY, made.link or made.key, user.request.url.path, 60)
    elif action == "revoke":
        auth.revoke(store, study_id, sent.get("key", ""), actor)
    elif action == "rehearse":
        return user.go("/questions", rehearsal.rehearse(store, study_id, actor).id)
    elif action == "wave":
        wave = validated(waves.NextWave, {"id": sent.get("id"), "title": sent.get("title") or None})
        return user.go("/questionnaire?done=wave", waves.next_wave(store, study_id, wave, actor).id)
    elif action == "delete" and sent.get("confirm") == study_id:
        removal.delete(store, study_id)
        return pages.redirect(f"{HOME}?done=delete")
    else:
        raise Invalid(f"Nothing was done. To delete the study, type its id: {study_id}")
    return response


@router.post(STUDY + "/manage")
def act(user: TheAdmin, form: TheForm, done: str = "") -> Response:
    sent = forms.typed(form)
    try:
        return _act(user, sent)
    except forms.MENDABLE as error:
        return _page(user, 422, problem=error.detail, sent=sent)
