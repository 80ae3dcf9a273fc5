"""Request ids, metrics and the access log. URLs can hold ids and answers, so only a route's pattern is kept."""

import asyncio
import itertools
import re
import secrets
import time
from functools import lru_cache

from prometheus_client import CollectorRegistry, Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fieldwise.errors import Unavailable
from fieldwise.http.replies import JsonReply, problem
from fieldwise.logs import log

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
REQUESTS_AT_ONCE = 300  # This leaves out the field's calls, which have their own queue and count.
PAGES_AT_ONCE = 2000
STALLED_SECONDS = 300  # A download that has taken nothing for this long is cut off, which frees its file.
UNCOUNTED = ("/next-assignment", "/responses", "/formbricks", "/limesurvey", "/healthz", "/readyz")
RESPONDENTS = ("/s/", "/static/")
_ID = re.compile(rb"[\w.-]{1,64}")


class Observer:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._prefix = secrets.token_hex(4)
        self._serial = itertools.count(1)
        self._busy = [0, 0]
        labels = ("method", "route", "status")
        seconds = Histogram("fieldwise_request_seconds", "Time to reply", labels, buckets=SECONDS, registry=registry)
        self._seconds = lru_cache(maxsize=1024)(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        request_id = given.decode() if _ID.fullmatch(given) else f"{self._prefix}-{next(self._serial)}"
        began = time.perf_counter()
        status = 0

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            if not message.get("more_body"):
                return await send(message)
            try:
                return await asyncio.wait_for(send(message), STALLED_SECONDS)
            except TimeoutError:
                raise ClientDisconnect from None

        counted = not scope["path"].endswith(UNCOUNTED)
        is_page = scope["path"].startswith(RESPONDENTS)
        self._busy[is_page] += counted
        try:
            overloaded = counted and self._busy[is_page] > (PAGES_AT_ONCE if is_page else REQUESTS_AT_ONCE)
            app = problem(Unavailable("too many requests at once; try again")) if overloaded else self._app
            await app(scope, receive, stamped)
        except ClientDisconnect:
            status = 499
        except Exception:
            log.exception("request failed", request_id=request_id)
            if not status:
                detail = f"a fault in Fieldwise; its log has the request id {request_id}"
                await JsonReply({"error": "internal", "detail": detail}, 500)(scope, receive, stamped)
        finally:
            self._busy[is_page] -= counted
        seconds = time.perf_counter() - began
        route = getattr(scope.get("route"), "path", "unknown")
        self._seconds(scope["method"], route, status).observe(seconds)
        # Field calls and reads that succeed are too many to log by default; the metrics count them.
        write = log.info if status >= 400 or (counted and scope["method"] != "GET") else log.debug
        write(
            "request",
            request_id=request_id,
            method=scope["method"],
            route=route,
            status=status,
            ms=round(seconds * 1000, 1),
        )
        return None
