"""Who is using the dashboard: a key exchanged for a cookie, and a check that each form came from our own page."""

import hmac
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from fieldwise.auth import sessions
from fieldwise.auth.access import TheStore
from fieldwise.auth.callers import Caller, Role
from fieldwise.auth.sessions import COOKIE
from fieldwise.errors import FieldwiseError, Forbidden, NotFound, Unauthorized
from fieldwise.http.bodies import FIELD_CALL_BYTES, UPLOAD_BYTES, limited
from fieldwise.records.store import Store
from fieldwise.scheduling.priority import give_way
from fieldwise.web import pages
from fieldwise.web.dashboard.cache import Cache, Kept

T = TypeVar("T")

HOME = "/dashboard"
STUDY = HOME + "/studies/{study_id}"
MOST_FIELDS = 20_000
_OURS = re.compile(r"/dashboard(/[\w.~%-]+)*(\?[!-\[\]-~]*)?", re.ASCII)


def explain(request: Request, error: FieldwiseError) -> Response:
    if isinstance(error, Unauthorized):
        lost = (
            "Your session had ended, so that was not done. Sign in, and do it again."
            if request.method == "POST"
            else ""
        )
        address = f"{request.url.path}?{request.url.query}" if request.url.query else request.url.path
        return pages.page("dashboard/signin.html", 401, problem=lost, then=address)
    user = getattr(request.state, "user", None)
    if user and user.only_checks and request.url.path == STUDY.format(study_id=user.key.study):
        return pages.redirect(HOME)  # A link to the study leads a checker to their own page.
    problem = "There is no such study or page. Check the address." if isinstance(error, NotFound) else error.detail
    return pages.page("dashboard/problem.html", error.status, problem=problem, user=user)


router = pages.page_router(explain)


@dataclass(frozen=True)
class User:
    """On one page."""

    key: Caller
    csrf: str
    request: Request

    @property
    def admin(self) -> bool:
        return self.key.is_admin

    @property
    def only_checks(self) -> bool:
        return self.key.role is Role.CHECKER

    @property
    def store(self) -> Store:
        store: Store = self.request.app.state.store
        return store

    @property
    def study_id(self) -> str:
        return str(self.request.path_params.get("study_id", ""))

    def kept(self, name: str, make: Callable[[], T]) -> Kept[T]:
        cache: Cache = self.request.app.state.dashboards
        return cache.get(self.study_id, name, self.key, make, is_poll="x-poll" in self.request.headers)

    def page(self, name: str, status: int = 200, /, **context: Any) -> Response:
        common: dict[str, Any] = {"user": self, "tab": name, "problem": "", "view_query": ""}
        common["done"] = self.request.query_params.get("done", "")
        if self.study_id:
            with self.store.read(self.study_id) as reader:
                common |= {
                    "study": reader.study,
                    "state": reader.row.state,
                    "here": STUDY.format(study_id=self.study_id),
                }
        give_way()
        return pages.page(f"dashboard/{name}.html", status, **common | context)

    def go(self, page: str = "", study_id: str | None = None) -> Response:
        return pages.redirect(STUDY.format(study_id=study_id or self.study_id) + page)


def _signed_in(request: Request, store: TheStore) -> User:
    token = request.cookies.get(COOKIE, "")
    user = request.state.user = User(sessions.key_of(store, token), sessions.signed(token, "csrf"), request)
    user.key.require((Role.ANALYST, Role.CHECKER), request.path_params.get("study_id"))
    return user


Anyone = Annotated[User, Depends(_signed_in)]


def _user(user: Anyone) -> User:
    if user.only_checks:
        raise Forbidden("This key is for checking open answers, and opens no other page.")
    return user


def _checker(user: Anyone) -> User:
    if not (user.admin or user.only_checks):
        raise Forbidden("Open answers can name people. Sign in with a checker's key, or the admin key.")
    return user


TheUser = Annotated[User, Depends(_user)]
TheChecker = Annotated[User, Depends(_checker)]


def _admin(user: TheUser) -> User:
    if not user.admin:
        raise Forbidden("Only an admin can do this. Sign in with the admin key.")
    return user


TheAdmin = Annotated[User, Depends(_admin)]


async def _form(request: Request, user: Anyone) -> AsyncIterator[FormData]:
    limit = UPLOAD_BYTES if user.admin else FIELD_CALL_BYTES
    async with limited(request, limit).form(max_files=1, max_fields=MOST_FIELDS, max_part_size=limit) as form:
        if not hmac.compare_digest(str(form.get("csrf")).encode(), user.csrf.encode()):
            raise Forbidden("This form is out of date or came from another site. Reload the page, and try again.")
        yield form


TheForm = Annotated[FormData, Depends(_form)]


@router.get("/")
def root() -> Response:
    return pages.redirect(HOME)


@router.get(HOME + "/signin")
def show(study: str = "") -> Response:
    return pages.page("dashboard/signin.html", problem="", then=STUDY.format(study_id=study) if study else HOME)


@router.post(HOME + "/signin")
async def sign_in(request: Request, store: TheStore) -> Response:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Forbidden("Sign in from this service's own page.")
    async with limited(request, FIELD_CALL_BYTES).form(max_files=0) as form:
        secret = str(form.get("key", "")).strip()
        then = str(form.get("then", ""))
    try:
        token = await run_in_threadpool(sessions.start, store, secret)
    except (Unauthorized, Forbidden) as error:
        problem = "That is not a valid key for an admin, an analyst or a checker."
        return pages.page("dashboard/signin.html", error.status, problem=problem, then=then)
    response = pages.redirect(then if _OURS.fullmatch(then) and not then.endswith("/signout") else HOME)
    pages.set_cookie(request, response, COOKIE, token, "/", sessions.SECONDS)  # A preview needs it too.
    return response


@router.post(HOME + "/signout")
def sign_out(request: Request, store: TheStore, form: TheForm) -> Response:
    sessions.end(store, request.cookies[COOKIE])
    response = pages.redirect(HOME + "/signin")
    response.delete_cookie(COOKIE)
    return response
