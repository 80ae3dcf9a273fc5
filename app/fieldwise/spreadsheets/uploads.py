"""Take a file from a request. A route does so only after the key has been checked."""

from typing import Annotated, Any

from fastapi import Request
from pydantic import Field
from starlette.datastructures import UploadFile

from fieldwise.errors import Invalid, quoted
from fieldwise.spreadsheets.reading import File
from fieldwise.values import Name

_FILE = {"type": "object", "required": ["file"], "properties": {"file": {"type": "string", "format": "binary"}}}


def with_file(body: dict[str, Any] | None = None) -> dict[str, Any]:
    content = body["requestBody"]["content"] if body else {}
    return {"requestBody": {"required": True, "content": content | {"multipart/form-data": {"schema": _FILE}}}}


def is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "")


async def uploaded(request: Request, encoding: str | None) -> File:
    """Read a multipart `file`, or the body itself."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return File(await request.body(), "file", encoding)
    async with request.form(max_files=1, max_fields=10) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise Invalid("attach the file as a multipart field named file", "file")
        for name in form.keys() - {"file"}:
            raise Invalid(f"{quoted(name)}: the form takes only the file; put options in the query string")
        return File(await file.read(), repr(file.filename or "file")[1:-1][:100], encoding)


Encoding = Annotated[Name | None, Field(description="Such as cp1250. By default it is detected.")]
