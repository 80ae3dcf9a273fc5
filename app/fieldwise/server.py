"""The web application, put together."""

import asyncio
import gc
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CollectorRegistry, ProcessCollector
from starlette.exceptions import HTTPException

from fieldwise import operations
from fieldwise.admin import routes as admin
from fieldwise.analysis import routes as analysis
from fieldwise.auth import routes as auth
from fieldwise.coding import routes as coding
from fieldwise.errors import FieldwiseError, Invalid, NotFound, invalid
from fieldwise.exports import routes as exports
from fieldwise.fielding import routes as fielding
from fieldwise.fielding.batcher import Batcher
from fieldwise.http import bodies
from fieldwise.http.observing import REQUESTS_AT_ONCE, Observer
from fieldwise.http.replies import JsonReply, problem
from fieldwise.imports import routes as imports
from fieldwise.panels import routes as panels
from fieldwise.planning import routes as planning
from fieldwise.readers import routes as readers
from fieldwise.records.store import Store
from fieldwise.web import pages, platforms, respondents
from fieldwise.web.dashboard import (
    cache,
    checking,
    data,
    field,
    loading,
    manage,
    people,
    plan,
    questionnaire,
    results,
    settings,
    signin,
    studies,
)
from fieldwise.web.dashboard import coding as coding_pages
from fieldwise.web.dashboard import panels as panel_pages
from fieldwise.worker import Worker

# Longer than proxies keep a connection, so that none uses one as it closes: Caddy 2 minutes, Google's balancers 10.
KEEP_ALIVE_SECONDS = 620
STOP_SECONDS = 20
STACK_BYTES = 2 * 2**20  # Each waiting request has a thread, whose stack counts against a cap on memory.
SWITCH_SECONDS = 0.0002  # A thread that computes can keep the interpreter this long from one that serves the field.

ROUTERS = (
    operations.health,
    fielding.field,
    analysis.router,
    admin.readers,
    admin.router,
    admin.uploads,
    auth.router,
    fielding.router,
    coding.router,
    coding.checkers,
    imports.router,
    readers.router,
    exports.router,
    platforms.router,
    respondents.router,
    *(
        page_module.router
        for page_module in (
            signin,
            studies,
            loading,
            questionnaire,
            settings,
            manage,
            field,
            results,
            coding_pages,
            checking,
            people,
            data,
            plan,
            panel_pages,
        )
    ),
    planning.router,
    panels.router,
    panels.readers,
    operations.router,
)


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        description["components"]["schemas"] = bodies.SCHEMAS | description["components"]["schemas"]
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, methods in description["paths"].items():
            for operation in methods.values():
                operation["security"] = [] if path in ("/healthz", "/readyz") else [{"key": []}]
        return description


def create_app(store: Store, with_worker: bool = True) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A request that waits for its turn does so in its thread, and must leave one for every other.
        anyio.to_thread.current_default_thread_limiter().total_tokens = REQUESTS_AT_ONCE + 20
        worker = Worker(store, app.state.batcher.is_busy)
        working = asyncio.create_task(worker.run() if with_worker else worker.tidy())
        yield
        worker.stopping.set()
        await asyncio.gather(app.state.batcher.close(), working)
        app.state.dashboards.close()
        store.database.close()

    # The interactive pages are left out because they load scripts from a CDN.
    app = Api(title="Fieldwise", version=version("fieldwise"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.store = store
    app.state.batcher = Batcher(store)
    app.state.field_keys = {}
    app.state.dashboards = cache.Cache(store)
    app.state.registry = CollectorRegistry()
    ProcessCollector(registry=app.state.registry)
    app.add_middleware(fielding.Shortcut)
    app.add_middleware(Observer, registry=app.state.registry)
    for kind in (FieldwiseError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", pages.static)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/v1/"):
            return signin.explain(request, NotFound(error.detail))
        code = HTTPStatus(error.status_code).name.lower()
        return JsonReply(
            {"error": code, "detail": f"{error.detail}; /openapi.json describes the routes"},
            error.status_code,
            error.headers,
        )
    if isinstance(error, RequestValidationError):
        unlabelled = isinstance(error.body, bytes)
        error = (
            Invalid("send JSON, with Content-Type: application/json", "body") if unlabelled else invalid(error.errors())
        )
    assert isinstance(error, FieldwiseError)
    return problem(error)


class Server(uvicorn.Server):
    def __init__(self, store: Store, host: str, port: int, with_worker: bool) -> None:
        self._store = store
        app = create_app(store, with_worker)
        super().__init__(
            uvicorn.Config(
                app,
                host,
                port,
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=STOP_SECONDS,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
            )
        )

    async def startup(self, sockets: Any = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # Otherwise each full collection walks every imported module, and stalls a batch.
        gc.set_threshold(20_000, 20, 50)  # A batch makes thousands of objects, and few cycles.
        sys.setswitchinterval(SWITCH_SECONDS)
        threading.stack_size(STACK_BYTES)

    async def shutdown(self, sockets: Any = None) -> None:
        for turns in self._store.turns:
            turns.close()
        await super().shutdown(sockets)
