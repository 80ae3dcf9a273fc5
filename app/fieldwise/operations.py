"""Health checks and metrics."""

from typing import Literal

import redis
import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from pydantic import BaseModel

from fieldwise.auth.access import PROBLEMS, TheStore, guarded
from fieldwise.db.tables import definitions, predictions, prompts, studies
from fieldwise.http.replies import JsonReply
from fieldwise.predictions import sharing
from fieldwise.predictions.holds import Holds
from fieldwise.predictions.personal import PENDING
from fieldwise.predictions.usage import Usage
from fieldwise.values import MILLIONTHS

health = APIRouter(tags=["operations"], responses=PROBLEMS)
router = guarded("operations")


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class Ready(Alive):
    database: Literal["ok"] = "ok"
    queue: str


@health.get("/healthz", response_model=Alive)
async def alive() -> Response:
    return JsonReply({"status": "ok"})


@health.get("/readyz")
def ready(store: TheStore) -> Ready:
    """Ready means that the database answers. Fielding does not need Redis, so its state is only reported."""
    with store.database.read(field=True) as connection:
        connection.execute(sa.select(studies.c.pk).limit(1))
    queue = "in process"
    if store.settings.redis_url:
        try:
            with redis.Redis.from_url(
                store.settings.redis_url, socket_timeout=1, socket_connect_timeout=1, retry=None
            ) as client:
                queue = "ok" if client.ping() else "down"
        except redis.RedisError:
            queue = "down"
    return Ready(queue=queue)


@router.get("/metrics", response_class=Response)
def metrics(request: Request, store: TheStore) -> Response:
    """This process's requests, and figures from the database that are the same in every process."""
    registry = CollectorRegistry()
    Gauge("fieldwise_calls_waiting", "Field calls queued here", registry=registry).set(
        request.app.state.batcher.waiting
    )
    names = ("budget", "spent", "reserved", "predictions_pending", "llm_calls", "llm_money", "models_held")
    gauges = [Gauge(f"fieldwise_{name}", name.replace("_", " "), ["study"], registry=registry) for name in names]
    pending = sa.select(sa.func.count()).where(PENDING, predictions.c.study == studies.c.pk).scalar_subquery()
    shared = sa.select(sa.func.count()).where(sharing.PENDING, prompts.c.study == studies.c.pk).scalar_subquery()
    with store.database.read() as connection:
        for row in connection.execute(sa.select(studies, (pending + shared).label("pending")).join(definitions)):
            usage = Usage.model_validate(row.usage)
            money = (amount / MILLIONTHS for amount in (row.budget, row.spent, row.reserved))
            for gauge, value in zip(
                gauges, (*money, row.pending, usage.calls, usage.money, len(Holds.of(row.holds).held())), strict=True
            ):
                gauge.labels(row.id).set(value)
    return Response(
        generate_latest(request.app.state.registry) + generate_latest(registry), media_type=CONTENT_TYPE_LATEST
    )
