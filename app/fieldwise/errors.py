"""Errors that a user can act on. Each says what is wrong and how to fix it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

M = TypeVar("M", bound=BaseModel)

UNKNOWN_FIELD = "unknown field; remove it or check its spelling"
FIELD_HEADER = "x-error-field"
TAG = "kind="  # This marks the step of a path that only says which variant pydantic tried.
NAMED = 10  # A list in a message names at most this many things.


class FieldwiseError(Exception):
    """`field` is the path of what is at fault, such as questions.3.options, where one thing is."""

    status = 400
    code = "bad_request"
    retry_after: int | None = None

    def __init__(self, message: str, field: str | None = None) -> None:
        self.message = message
        self.field = field
        self.detail = f"{field}: {message}" if field else message
        super().__init__(self.detail)


class FieldError(ValueError):
    """For a model's validator, to name the field at fault within the model."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Unauthorized(FieldwiseError):
    status = 401
    code = "unauthorized"


class Forbidden(FieldwiseError):
    status = 403
    code = "forbidden"


class NotFound(FieldwiseError):
    status = 404
    code = "not_found"


class Conflict(FieldwiseError):
    status = 409
    code = "conflict"


class Erased(FieldwiseError):
    status = 410
    code = "erased"


class TooLarge(FieldwiseError):
    status = 413
    code = "too_large"


class Invalid(FieldwiseError):
    status = 422
    code = "invalid"


class RateLimited(FieldwiseError):
    status = 429
    code = "rate_limited"
    retry_after = 30


class Unavailable(FieldwiseError):
    status = 503
    code = "unavailable"
    retry_after = 1


class Busy(Unavailable):
    retry_after = 10


def quoted(value: object) -> str:
    """Quote a user's value for a message, cut short and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(names: list[str]) -> str:
    """List the first few names, and count the rest."""
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def _field_and_message(problem: Mapping[str, Any]) -> tuple[str, str]:
    steps = [str(step) for step in problem["loc"]]
    steps = [quoted(step).strip("'") for step in steps if step not in ("body", "query") and not step.startswith(TAG)]
    if isinstance(cause := problem.get("ctx", {}).get("error"), FieldError):
        steps.append(cause.field)
    message = UNKNOWN_FIELD if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
    return ".".join(steps), message


def invalid(problems: Iterable[Mapping[str, Any]], where: str = "") -> Invalid:
    """Make an error from Pydantic's first few complaints. `where` goes before the first one's field."""
    (field, message), *others = map(_field_and_message, list(problems)[:5])
    message = "; ".join([message, *(f"{name or 'body'}: {text}" for name, text in others)])
    return Invalid(message, (where + field).rstrip(".: ") or "body")


def validated(model: type[M], data: object, where: str = "") -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid(error.errors(), where) from None
