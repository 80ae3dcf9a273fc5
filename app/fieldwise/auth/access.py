"""Who may call a route. The key is checked before any of the body is read."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from fieldwise.auth import service
from fieldwise.auth.callers import Caller, Role
from fieldwise.errors import FieldwiseError, Invalid, Unauthorized
from fieldwise.http.bodies import JSON_BYTES, limited, parse_json
from fieldwise.http.parameters import Parameters
from fieldwise.http.replies import Problem
from fieldwise.records.store import Store

STUDY = "/v1/studies/{study_id}"
SLOW_BYTES = 2**15
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": "What is wrong and how to fix it"} for status in ("4XX", "503")
}

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized(service.BAD_KEY)
    return secret.strip()


def guarded(tag: str, *roles: Role, limit: int = JSON_BYTES) -> APIRouter:
    """Make a router for the admin, and for `roles` within their own study."""

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Handler:
            handler = super().get_route_handler()
            parameters = Parameters(self)
            takes_body = self.body_field is not None or "requestBody" in (self.openapi_extra or {})

            async def checked(request: Request) -> Response:
                key = await run_in_threadpool(service.identify, request.app.state.store, bearer(request))
                key.require(roles, request.path_params.get("study_id"))
                request.state.key = key
                parameters.check(request)
                request = limited(request, limit)
                if not takes_body and (await request.body()).strip() not in (b"", b"{}"):
                    raise Invalid("this route takes none; leave it out", "body")
                return await with_checked_body(handler, request, self.body_field is not None)

            return checked

    return APIRouter(tags=[tag], route_class=GuardedRoute, responses=PROBLEMS)


async def with_checked_body(handler: Handler, request: Request, declared: bool) -> Response:
    """Run a handler, and name any fault in its body.

    FastAPI reports any failure to read a body as a bare 400, so this finds the cause.
    """
    body = await request.body() if declared and "json" in request.headers.get("content-type", "") else None
    if body is not None:
        parse_json(body)
    try:
        if body and len(body) > SLOW_BYTES:  # FastAPI checks a body on the event loop, so this one gets its own
            return await run_in_threadpool(asyncio.run, handler(request))
        return await handler(request)
    except Exception as error:
        if isinstance(error.__cause__, FieldwiseError):
            raise error.__cause__ from None
        raise


async def _store(request: Request) -> Store:
    return request.app.state.store  # type: ignore[no-any-return]


async def _key(request: Request) -> Caller:
    return request.state.key  # type: ignore[no-any-return]


TheStore = Annotated[Store, Depends(_store)]
TheCaller = Annotated[Caller, Depends(_key)]
