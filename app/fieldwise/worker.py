"""Background work. The database says what there is to do; the queue only shares it among the workers."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from docket import Docket
from docket import Worker as DocketWorker

from fieldwise.db.tables import studies
from fieldwise.errors import NotFound, Unavailable
from fieldwise.estimates import outlook, targets
from fieldwise.fielding import leases
from fieldwise.files import imports
from fieldwise.logs import log
from fieldwise.panels import training
from fieldwise.predictions import lane, outbox, planner, rates
from fieldwise.records import removal
from fieldwise.records.store import Store
from fieldwise.routing import serving
from fieldwise.studies.study import PREPARE

SWEEP_SECONDS = 0.2
LANES_AT_ONCE = 32
REST = 9  # times as long as a study's chore took


class Worker:
    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings
        self.stopping = asyncio.Event()
        self._waiting: list[tuple[str, str]] = []
        self._limiter = rates.limiter(self._settings.redis_url)
        self._gates: dict[str, rates.Gate] = {}

    async def run(self) -> None:
        """Until `stopping` is set; calls in flight are then finished and stored."""
        chores: dict[Callable[[], None], float] = {
            self._plan: SWEEP_SECONDS,
            self._expire_leases: 1,
            self._follow: 0.5,
            self._route: SWEEP_SECONDS / 2,
            self._train: 1,
            self._recover: 2,
        }
        # Threads of their own, so that a long chore takes none from the calls to models.
        with ThreadPoolExecutor(len(chores), "chore") as threads:
            in_thread = partial(asyncio.get_running_loop().run_in_executor, threads)
            await asyncio.gather(
                self._repeat(self._work_queue, 1),
                *(self._repeat(partial(in_thread, chore), seconds) for chore, seconds in chores.items()),
            )

    async def _repeat(self, action: Callable[[], Awaitable[None]], seconds: float) -> None:
        while not self.stopping.is_set():
            pause = seconds
            try:
                await action()
            except Unavailable:
                pause = 1
            except Exception:
                log.exception("background work failed, and will be tried again")
                pause = 2
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), pause)

    async def _work_queue(self) -> None:
        url = self._settings.redis_url or f"memory://{secrets.token_hex(8)}"
        async with Docket("fieldwise", url, execution_ttl=timedelta(0)) as docket:
            docket.register(self.predict, names=["predict"])
            timing = {
                "redelivery_timeout": timedelta(seconds=outbox.CLAIM_SECONDS),
                "reconnection_delay": timedelta(seconds=1),
            }
            async with DocketWorker(docket, concurrency=LANES_AT_ONCE, **timing) as worker:  # type: ignore[arg-type]
                running = asyncio.create_task(worker.run_forever())
                dispatching = asyncio.create_task(self._repeat(partial(self._dispatch, docket), SWEEP_SECONDS))
                await asyncio.wait([running, dispatching], return_when=asyncio.FIRST_COMPLETED)
                dispatching.cancel()
            await running

    async def _dispatch(self, docket: Docket) -> None:
        """A lane's key is unique in the queue, so all workers together keep to a model's concurrency."""
        self._waiting = await asyncio.to_thread(outbox.waiting, self._store, time.time())
        for name in {name for name, _ in self._waiting} - {PREPARE}:
            model = self._settings.models.get(name)
            for number, width in enumerate(lane.widths(model.concurrency if model else 1)):
                await docket.add("predict", key=f"{name}:{number}")(name, width)

    async def predict(self, name: str, width: int) -> None:
        gate = self._gates.setdefault(name, rates.Gate(name, self._limiter))
        one = lane.Lane(self._store, name, width, gate, self.stopping)
        await one.run(lambda: [study_id for queue, study_id in self._waiting if queue == name])

    def _expire_leases(self) -> None:
        for study_id in self._studies(studies.c.next_expiry <= time.time()):
            with suppress(NotFound):
                leases.expire_all(self._store, study_id)

    def _plan(self) -> None:
        self._each(studies.c.planned != studies.c.tick, planner.plan)

    def _route(self) -> None:
        for queue, study_id in self._waiting:
            if queue == PREPARE:
                with suppress(NotFound):
                    serving.prepare(self._store, study_id)

    def _train(self) -> None:
        for study_id in self._studies(training.is_due()):
            with suppress(NotFound):
                training.run(self._store, study_id)

    def _follow(self) -> None:
        self._each(outlook.has_progressed(), outlook.record, targets.refresh)

    def _each(self, condition: sa.ColumnElement[bool], *steps: Callable[[Store, str], None]) -> None:
        """Studies take turns, and this work leaves most of the time to the field."""
        for study_id in self._studies(condition):
            began = time.monotonic()
            try:
                for step in steps:
                    step(self._store, study_id)
            except NotFound:
                continue
            except Unavailable:
                raise
            except Exception:  # one study's fault must not stop the others' work
                log.exception("background work on a study failed", study=study_id)
            rested = time.monotonic() + (time.monotonic() - began) * REST
            while time.monotonic() < rested and not self.stopping.is_set():
                time.sleep(0.01)
            if self.stopping.is_set():
                return

    def _studies(self, condition: sa.ColumnElement[bool]) -> list[str]:
        with self._store.database.read() as connection:
            return list(connection.scalars(sa.select(studies.c.id).where(condition)))

    def _recover(self) -> None:
        imports.recover(self._store)
        removal.recover(self._store)
