"""Who is using the dashboard: a key exchanged for a cookie, and a check that each form came from our own page."""

import hmac
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from fieldwise.auth import sessions
from fieldwise.auth.access import TheStore
from fieldwise.auth.service import Key
from fieldwise.errors import FieldwiseError, Forbidden, Unauthorized
from fieldwise.files.formats import MAX_BYTES
from fieldwise.http.bodies import FIELD_CALL_BYTES, limited
from fieldwise.studies.definitions import MAX_QUESTIONS, STUDY_ID
from fieldwise.web import pages

HOME = "/dashboard"
COOKIE = "fieldwise_session"


def explain(request: Request, error: FieldwiseError) -> Response:
    if isinstance(error, Unauthorized):
        return pages.page("signin.html", 401, problem="", study_id=request.path_params.get("study_id"))
    return pages.page("problem.html", error.status, problem=error.detail, user=getattr(request.state, "user", None))


router = pages.page_router(explain)


@dataclass(frozen=True)
class User:
    key: Key
    csrf: str

    @property
    def admin(self) -> bool:
        return self.key.role == "admin"

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        return pages.page(template, status, user=self, **context)


def _user(request: Request, store: TheStore) -> User:
    token = request.cookies.get(COOKIE, "")
    user = request.state.user = User(sessions.key_of(store, token), sessions.signed(token, "csrf"))
    user.key.require(("analyst",), request.path_params.get("study_id"))
    return user


TheUser = Annotated[User, Depends(_user)]


async def _form(request: Request, user: TheUser) -> AsyncIterator[FormData]:
    limit = MAX_BYTES + FIELD_CALL_BYTES if user.admin else FIELD_CALL_BYTES
    async with limited(request, limit).form(max_files=1, max_fields=2 * MAX_QUESTIONS + 20) as form:
        if not hmac.compare_digest(str(form.get("csrf")).encode(), user.csrf.encode()):
            raise Forbidden("This form is out of date or came from another site. Reload the page, and try again.")
        yield form


TheForm = Annotated[FormData, Depends(_form)]


@router.get("/")
def root() -> Response:
    return pages.redirect(HOME)


@router.get(HOME + "/signin")
def show(study: str = "") -> Response:
    return pages.page("signin.html", problem="", study_id=study)


@router.post(HOME + "/signin")
async def sign_in(request: Request, store: TheStore, study: str = "") -> Response:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Forbidden("Sign in from this service's own page.")
    async with limited(request, FIELD_CALL_BYTES).form(max_files=0) as form:
        secret = str(form.get("key", "")).strip()
    try:
        token = await run_in_threadpool(sessions.start, store, secret)
    except (Unauthorized, Forbidden) as error:
        return pages.page("signin.html", error.status, problem="That is not a valid admin or analyst key.")
    response = pages.redirect(f"{HOME}/studies/{study}" if re.fullmatch(STUDY_ID, study) else HOME)
    pages.set_cookie(request, response, COOKIE, token, HOME, sessions.SECONDS)
    return response


@router.post(HOME + "/signout")
def sign_out(request: Request, store: TheStore, form: TheForm) -> Response:
    sessions.end(store, request.cookies[COOKIE])
    response = pages.redirect(HOME + "/signin")
    response.delete_cookie(COOKIE, HOME)
    return response
