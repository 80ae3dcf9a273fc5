"""Request bodies, read within their limits."""

from typing import Any

import pydantic_core
from pydantic import BaseModel
from starlette.requests import Request
from starlette.types import Message, Receive

from fieldwise.errors import Invalid, TooLarge

FIELD_CALL_BYTES = 256 * 2**10
JSON_BYTES = 4 * 2**20
UPLOAD_BYTES = 64 * 2**20
COMPONENT = "#/components/schemas/{model}"
SCHEMAS: dict[str, Any] = {}  # These are the schemas that `documented` has named, which FastAPI does not know of.


def limited(request: Request, limit: int) -> Request:
    """Return the same request, with a body that is refused as soon as it is known to be too large."""

    def refuse() -> TooLarge:
        return TooLarge(f"this route takes at most {limit // 1024:,} KiB; send less at a time", "body")

    if int(request.headers.get("content-length", 0)) > limit:
        raise refuse()
    source: Receive = request.receive
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await source()
        received += len(message.get("body", b""))
        if received > limit:
            raise refuse()
        return message

    return Request(request.scope, receive)


def parse_json(body: bytes, what: str = "body") -> Any:
    """Parse JSON. Nesting past 200 levels and half characters are refused, though json.loads lets both through."""
    try:
        return pydantic_core.from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise Invalid(f"{what}: not valid JSON ({error})") from None


def documented(model: type[BaseModel], *media: str) -> dict[str, Any]:
    """Describe the OpenAPI request body of a route that reads the body itself."""
    schema = model.model_json_schema(ref_template=COMPONENT)
    SCHEMAS.update(schema.pop("$defs", {}) | {model.__name__: schema})
    content = {
        kind: {"schema": {"$ref": COMPONENT.format(model=model.__name__)}} for kind in ("application/json", *media)
    }
    return {"requestBody": {"required": True, "content": content}}
