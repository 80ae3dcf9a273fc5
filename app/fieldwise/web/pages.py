"""Rendering pages. Templates escape everything, and the content policy would stop any script that slipped through."""

import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from fieldwise.analysis.withholding import IN_WORDS, MODEL_ALONE
from fieldwise.errors import FieldwiseError, invalid
from fieldwise.http.addresses import base_url
from fieldwise.http.parameters import Parameters
from fieldwise.values import DISAGREES, MODELLED, UNCHECKED, as_text, figure, timestamp

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}

# The API's words for the commonest slips, and a form's.
_FOR_A_FORM = [
    (r"link\.(\w+)_url: String should match pattern '\^https[^;]*", r"The address for \1 must start with https://"),
    (r"id: String should match pattern [^;]*", "An id has only letters, digits, dots, hyphens and underscores"),
    (r"questions\.\d+\.options\.\d+\.value: [^;]*", "Give every option a number as its value"),
    (r"^(html|labels|text): ", ""),
    (r"^questions\.\d+\.nets\.(.+?): ", r"The net \1 needs it: "),
    (r"banners\.(.+?)\.(banner|where): ", r"The saved banner \1, which you can delete under Tables, needs it: "),
]

static = StaticFiles(directory=Path(__file__).with_name("static"))
templates = jinja2.Environment(
    loader=jinja2.PackageLoader("fieldwise.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["plain"] = as_text
templates.filters["minutes"] = lambda seconds: f"{round(seconds) // 60}:{round(seconds) % 60:02} min"
templates.filters["amount"] = lambda number: f"{number:,.6f}".rstrip("0").rstrip(".")
templates.globals["zip"] = zip
templates.globals["WITHHELD"] = IN_WORDS
templates.globals["MODELLED"] = MODELLED
templates.globals["DISAGREES"] = DISAGREES
templates.globals["MODEL_ALONE"] = MODEL_ALONE
templates.globals["UNCHECKED"] = UNCHECKED
templates.filters["timestamp"] = timestamp
templates.filters["figure"] = figure


def _for_a_form(text: str) -> str:
    for pattern, words in _FOR_A_FORM:
        text = re.sub(pattern, words, text)
    return text


templates.filters["for_a_form"] = _for_a_form


def page(template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(context), status, HEADERS)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, HEADERS)


def page_router(on_error: Callable[[Request, FieldwiseError], Response], any_parameters: bool = False) -> APIRouter:
    """Make routes whose errors are pages too. A public link needs `any_parameters`, since panels add their own."""

    class PageRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()
            parameters = Parameters(self)

            async def explained(request: Request) -> Response:
                try:
                    if not any_parameters:
                        parameters.check(request)
                    return await handler(request)
                except RequestValidationError as error:
                    return on_error(request, invalid(error.errors()))
                except FieldwiseError as error:
                    response = on_error(request, error)
                    if error.retry_after:
                        response.headers["retry-after"] = str(error.retry_after)
                    return response

            return explained

    return APIRouter(route_class=PageRoute, include_in_schema=False)


def set_cookie(request: Request, response: Response, name: str, value: str, path: str, seconds: int) -> None:
    secure = base_url(request).startswith("https:")
    response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")
