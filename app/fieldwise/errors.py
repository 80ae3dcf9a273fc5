"""Errors that a user can act on. Each says what is wrong and how to fix it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

M = TypeVar("M", bound=BaseModel)

UNKNOWN_FIELD = "unknown field; remove it or check its spelling"


class FieldwiseError(Exception):
    status = 400
    code = "bad_request"
    retry_after: int | None = None

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail


class Unauthorized(FieldwiseError):
    status, code = 401, "unauthorized"


class Forbidden(FieldwiseError):
    status, code = 403, "forbidden"


class NotFound(FieldwiseError):
    status, code = 404, "not_found"


class Conflict(FieldwiseError):
    status, code = 409, "conflict"


class Erased(FieldwiseError):
    status, code = 410, "erased"


class TooLarge(FieldwiseError):
    status, code = 413, "too_large"


class Invalid(FieldwiseError):
    status, code = 422, "invalid"


class RateLimited(FieldwiseError):
    status, code, retry_after = 429, "rate_limited", 30


class Unavailable(FieldwiseError):
    status, code, retry_after = 503, "unavailable", 1


def quoted(value: object) -> str:
    """A user's value, short enough for a message and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def describe(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's first few complaints, each after the name of its field."""
    lines = []
    for problem in list(problems)[:5]:
        field = ".".join(quoted(part).strip("'") for part in problem["loc"] if part not in ("body", "query"))
        unknown = problem["type"] == "extra_forbidden"
        message = UNKNOWN_FIELD if unknown else problem["msg"]
        lines.append(f"{field or 'body'}: {message.removeprefix('Value error, ')}")
    return "; ".join(lines)


def validated(model: type[M], data: object, where: str = "") -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid(where + describe(error.errors())) from None
