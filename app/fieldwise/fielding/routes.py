"""The two routes that platforms call, and the admin's routes for respondents."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from fieldwise.auth import service as auth
from fieldwise.auth.access import PROBLEMS, STUDY, Caller, TheStore, bearer, guarded
from fieldwise.errors import FieldwiseError, Forbidden, Unauthorized
from fieldwise.fielding import exclusions, refusals
from fieldwise.fielding.calls import read_ticket
from fieldwise.fielding.schemas import AssignmentReply, Call, Excluded, Exclusion, ResponseReply
from fieldwise.fielding.service import FIELD_ROLES, Route
from fieldwise.http.bodies import documented
from fieldwise.http.replies import JsonReply, Outcome, problem

PREFLIGHT = {
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "600",
}


class Shortcut:
    """Takes field calls straight to their handler. FastAPI's routing and dependencies cost as much as the work."""

    _PATH = re.compile(r"/v1/studies/([^/]+)/(next-assignment|responses)")

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._routes = {
            route.path.rpartition("/")[2]: route
            for route in field.routes
            if isinstance(route, APIRoute) and route.methods == {"POST"}
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope.get("method") == "POST" and self._PATH.fullmatch(scope["path"])
        if not found:
            return await self._app(scope, receive, send)
        route = scope["route"] = self._routes[found[2]]
        reply: Response = await route.endpoint(Request(scope, receive), found[1])
        return await reply(scope, receive, send)


field = APIRouter(tags=["field"], responses=PROBLEMS)
router = guarded("respondents")
_BODY = documented(Call, "application/x-www-form-urlencoded")


@field.post(STUDY + "/next-assignment", response_model=AssignmentReply, openapi_extra=_BODY)
async def next_assignment(request: Request, study_id: str) -> Response:
    """Record any `answers`, then say what to show this respondent. Safe to repeat."""
    return await _serve(request, study_id, "next-assignment")


@field.post(STUDY + "/responses", response_model=ResponseReply, openapi_extra=_BODY)
async def responses(request: Request, study_id: str) -> Response:
    """Record answers. Safe to repeat."""
    return await _serve(request, study_id, "responses")


@field.options(STUDY + "/next-assignment", include_in_schema=False)
@field.options(STUDY + "/responses", include_in_schema=False)
async def preflight(request: Request, study_id: str) -> Response:
    allowed = await _cors(request, study_id)
    if not allowed:
        raise Forbidden("add this page's origin to the study's cors_origins", "origin")
    return Response(status_code=204, headers=allowed | PREFLIGHT)


async def _cors(request: Request, study_id: str) -> dict[str, str]:
    origin = request.headers.get("origin", "")
    try:
        study = await run_in_threadpool(request.app.state.store.study, study_id)
    except FieldwiseError:
        return {}
    return {"access-control-allow-origin": origin, "vary": "origin"} if origin in study.definition.cors_origins else {}


async def _serve(request: Request, study_id: str, route: Route) -> Response:
    state, secret = request.app.state, ""
    # A study's keys can be remembered, because each batch checks them again under the study's lock.
    known: dict[str, auth.Key] = state.field_keys
    try:
        secret = bearer(request)
        key = known.get(secret) or auth.settings_key(state.store, secret)
        if key is None:
            key = await run_in_threadpool(auth.identify_even_if_revoked, state.store, secret, study_id)
            if key.study:
                known[secret] = key
        if key.study != study_id:  # the study's own keys are checked in its batch, which lists the refusal
            key.require(FIELD_ROLES, study_id)
        reply = JsonReply(await state.batcher.submit(study_id, await read_ticket(request, route, key)))
    except FieldwiseError as error:
        if isinstance(error, Unauthorized):
            known.pop(secret, None)
        reply = problem(error)
    if "origin" in request.headers:
        reply.headers.update(await _cors(request, study_id))
    return reply


@router.post(STUDY + "/exclusions")
def exclude_respondents(study_id: str, body: Exclusion, store: TheStore, caller: Caller) -> Excluded:
    return exclusions.exclude_many(store, study_id, body, caller.id)


@router.delete(STUDY + "/exclusions/{respondent_id:path}")
def undo_exclusion(study_id: str, respondent_id: str, store: TheStore, caller: Caller) -> Outcome:
    exclusions.restore(store, study_id, respondent_id, caller.id)
    return Outcome(status="restored")


@router.get(STUDY + "/refusals")
def list_refused_calls(
    study_id: str, store: TheStore, limit: Annotated[int, Query(ge=1, le=10_000)] = 200
) -> refusals.Refusals:
    return refusals.Refusals(refusals=refusals.listing(store, study_id, limit))


@router.delete(STUDY + "/refusals")
def clear_refused_calls(study_id: str, store: TheStore, caller: Caller) -> Outcome:
    refusals.clear(store, study_id, caller.id)
    return Outcome(status="cleared")
