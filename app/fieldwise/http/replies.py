"""JSON replies, and the one shape of an error."""

from typing import Any
from urllib.parse import quote

import pydantic_core
from pydantic import BaseModel
from starlette.responses import JSONResponse

from fieldwise.errors import FIELD_HEADER, FieldwiseError


class JsonReply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return pydantic_core.to_json(content, inf_nan_mode="null")


class Outcome(BaseModel):
    """Of an action that has nothing more to report."""

    status: str


class Problem(BaseModel):
    error: str
    detail: str


def problem(error: FieldwiseError) -> JsonReply:
    headers = {"retry-after": str(error.retry_after)} if error.retry_after else {}
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    if error.field:
        headers[FIELD_HEADER] = quote(error.field)
    return JsonReply({"error": error.code, "detail": error.detail}, error.status, headers)
