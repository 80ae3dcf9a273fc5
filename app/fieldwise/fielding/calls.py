"""Read a field call from JSON, a form, the query string, or any mix of them."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

from fieldwise.auth.callers import Caller
from fieldwise.errors import FieldwiseError, Invalid, quoted, validated
from fieldwise.fielding.schemas import Call, is_test, nested
from fieldwise.fielding.service import Route, Ticket
from fieldwise.http.bodies import FIELD_CALL_BYTES, limited, parse_json


async def read_ticket(request: Request, route: Route, key: Caller) -> Ticket:
    try:
        fields = await read_fields(request)
        if header := request.headers.get("idempotency-key"):
            fields.setdefault("idempotency_key", header)
        return ticket_for(request, route, key, fields)
    except FieldwiseError as error:
        return Ticket(route, key, error)


def ticket_for(request: Request, route: Route, key: Caller, fields: dict[str, Any]) -> Ticket:
    call: Call | FieldwiseError
    try:
        fields = nested(fields)
        call = Call(respondent_id="test", test=True) if is_test(fields) else validated(Call, fields)
    except FieldwiseError as error:
        call = error
    return Ticket(route, key, call, fields, (request.scope.get("client") or ("",))[0])


async def read_fields(request: Request, limit: int = FIELD_CALL_BYTES) -> dict[str, Any]:
    request = limited(request, limit)
    pairs: list[tuple[str, Any]] = _decoded(request.scope["query_string"])
    kind = request.headers.get("content-type", "")
    if kind.startswith("multipart/form-data"):
        try:
            async with request.form(max_files=0, max_fields=5000) as form:
                return gathered(pairs + list(form.multi_items()))
        except HTTPException as error:
            raise Invalid(f"not a valid form ({error.detail})", "body") from None
    body = (await request.body()).strip()
    # Some platforms label JSON as a form or as plain text.
    if body and ("json" in kind or body.startswith(b"{")):
        sent = parse_json(body)
        if not isinstance(sent, dict):
            raise Invalid("send a JSON object with a respondent_id", "body")
        return gathered(pairs + list(sent.items())) if pairs else sent
    return gathered(pairs + _decoded(body))


def _decoded(encoded: bytes) -> list[tuple[str, Any]]:
    try:
        return list(parse_qsl(encoded.decode(), keep_blank_values=True, errors="strict")) if encoded else []
    except UnicodeDecodeError:
        raise Invalid("a form or query string must be in UTF-8", "body") from None


def gathered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Keep one value for each name. Several answers to one question become a list, as a form's tick boxes do."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        earlier = fields.get(name, "")
        if earlier in ("", value):
            fields[name] = value
        elif name in ("exclude", "clear") and isinstance(value, str) and isinstance(earlier, str):
            fields[name] = f"{earlier},{value}"
        elif name.startswith("answers.") and isinstance(value, str) and isinstance(earlier, str | list):
            fields[name] = [*(earlier if isinstance(earlier, list) else [earlier]), value] if value else earlier
        elif value != "" and name.partition(".")[0] in Call.model_fields:
            raise Invalid(f"{quoted(name)}: it is given twice with different values; send it once")
    return fields
