"""FastAPI passes over a parameter that a route does not have, and all but the last of a repeat. We refuse them."""

from collections import Counter
from typing import Any, get_origin

from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import Request

from fieldwise.errors import Invalid, quoted


class Parameters:
    """Those that a route takes in its query string."""

    def __init__(self, route: APIRoute) -> None:
        self._kinds: dict[str, Any] = {}
        for parameter in route.dependant.query_params:
            kind = parameter.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                self._kinds |= {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
            else:
                self._kinds[parameter.alias] = kind

    def check(self, request: Request) -> None:
        for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
            if name not in self._kinds:
                known = f"it takes {', '.join(self._kinds)}" if self._kinds else "it takes none"
                raise Invalid(f"{quoted(name)}: this route has no such parameter; {known}")
            if count > 1 and get_origin(self._kinds[name]) is not list:
                raise Invalid(f"{name}: it is given {count} times, and takes one value; send it once")
