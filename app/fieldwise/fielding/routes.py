"""The two routes that platforms call, and the admin's routes for respondents."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from fieldwise.auth import service as auth
from fieldwise.auth.access import PROBLEMS, STUDY, TheCaller, TheStore, bearer, guarded
from fieldwise.auth.callers import Caller, Role
from fieldwise.errors import FieldwiseError, Forbidden, Invalid, Unauthorized
from fieldwise.fielding import exclusions, refusals, webhooks
from fieldwise.fielding.calls import read_fields, read_ticket, ticket_for
from fieldwise.fielding.schemas import AssignmentReply, Call, Excluded, Exclusion, ResponseReply, Webhook, is_test
from fieldwise.fielding.service import FIELD_ROLES, Route, Ticket
from fieldwise.http.bodies import documented
from fieldwise.http.replies import JsonReply, Outcome, problem

# A webhook's body may be this large, since it repeats the questionnaire's words.
WEBHOOK_BYTES = 2**20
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
        match = scope.get("method") == "POST" and self._PATH.fullmatch(scope["path"])
        if not match:
            return await self._app(scope, receive, send)
        route = self._routes[match[2]]
        scope["route"] = route
        reply: Response = await route.endpoint(Request(scope, receive), match[1])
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
        study = await request.app.state.batcher.read(request.app.state.store.study, study_id, True)
    except FieldwiseError:
        return {}
    return {"access-control-allow-origin": origin, "vary": "origin"} if origin in study.definition.cors_origins else {}


async def _serve(request: Request, study_id: str, route: Route) -> Response:
    try:
        secret = bearer(request)
        key = await _key(request, study_id, secret)
        reply = await _submit(request, study_id, await read_ticket(request, route, key), secret)
    except FieldwiseError as error:
        reply = problem(error)
    if "origin" in request.headers:
        reply.headers.update(await _cors(request, study_id))
    return reply


async def _key(request: Request, study_id: str, secret: str) -> Caller:
    """Identify a caller.

    A study's keys can be remembered, since each batch checks them again under the study's lock.
    """
    state = request.app.state
    key: Caller | None = state.field_keys.get(secret) or auth.settings_key(state.store, secret)
    if key is None:
        key = await state.batcher.read(auth.identify_even_if_revoked, state.store, secret, study_id)
        if key.study:
            state.field_keys[secret] = key
    if key.study != study_id:  # The study's own keys are checked in its batch, which lists the refusal.
        key.require(FIELD_ROLES, study_id)
    return key


async def _submit(request: Request, study_id: str, ticket: Ticket, secret: str) -> Response:
    try:
        return JsonReply(await request.app.state.batcher.submit(study_id, ticket))
    except Unauthorized:
        request.app.state.field_keys.pop(secret, None)
        raise


@field.post(STUDY + "/webhooks/{platform}", response_model=ResponseReply, openapi_extra=documented(Webhook))
async def receive_webhook(request: Request, study_id: str, platform: webhooks.Platform) -> Response:
    """Record a response as the platform sends it. A field key goes in `?key=`, or in LimeSurvey's `api_token`."""
    body = await read_fields(request, WEBHOOK_BYTES)
    state = request.app.state
    secret = str(body.get("key") or body.get("api_token") or "").strip()
    try:
        key = await _key(request, study_id, secret := secret or bearer(request))
    except Unauthorized:
        where = "as the plugin's API token" if platform == "limesurvey" else "at the end of the address, as ?key=KEY"
        raise Unauthorized(f"give a field key of this study {where}") from None
    if key.role is not Role.FIELD:
        raise Forbidden("a webhook's address is seen by others, so it takes only a key with the role field")
    study = await state.batcher.read(state.store.study, study_id, True)
    fields: dict[str, Any] = {}
    ending = None
    try:
        fields, ending, fault = webhooks.read(study, platform, body)
        if fault:
            raise fault
        values = {"answers": webhooks.as_values(study, platform, fields.get("answers", {})), "answer_format": "value"}
        if not (fields.get("respondent_id") or is_test(fields)):
            raise Invalid("store the link's respondent_id in a hidden field of that name", "respondent_id")
        call = ticket_for(request, "responses", key, fields | values).call
    except Invalid as error:
        call = Call(respondent_id="test", test=True) if is_test(fields) else error
    ticket = Ticket("responses", key, call, fields, is_webhook=True, ending=ending)
    return await _submit(request, study_id, ticket, secret)


@router.post(STUDY + "/exclusions")
def exclude_respondents(study_id: str, body: Exclusion, store: TheStore, caller: TheCaller) -> Excluded:
    return exclusions.exclude_many(store, study_id, body, caller.id)


@router.delete(STUDY + "/exclusions/{respondent_id:path}")
def undo_exclusion(study_id: str, respondent_id: str, store: TheStore, caller: TheCaller) -> Outcome:
    exclusions.restore(store, study_id, respondent_id, caller.id)
    return Outcome(status="restored")


@router.get(STUDY + "/refusals")
def list_refused_calls(
    study_id: str, store: TheStore, limit: Annotated[int, Query(ge=1, le=10_000)] = 200
) -> refusals.Refusals:
    return refusals.Refusals(refusals=refusals.listing(store, study_id, limit))


@router.delete(STUDY + "/refusals")
def clear_refused_calls(study_id: str, store: TheStore, caller: TheCaller) -> Outcome:
    refusals.clear(store, study_id, caller.id)
    return Outcome(status="cleared")
