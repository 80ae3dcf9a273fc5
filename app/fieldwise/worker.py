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

from fieldwise.analysis import outlook, targets
from fieldwise.borrowing import refits
from fieldwise.coding import queueing
from fieldwise.db.tables import studies
from fieldwise.errors import Busy, NotFound, Unavailable
from fieldwise.fielding import expiry
from fieldwise.imports import applying
from fieldwise.logs import log
from fieldwise.panels import rounds, training
from fieldwise.predictions import call_loop, calling, planner, rates, waiting
from fieldwise.predictions.jobs import CLAIM_SECONDS
from fieldwise.records import purging, removal
from fieldwise.records.store import FORGET_SECONDS, Store
from fieldwise.routing import serving
from fieldwise.scheduling.priority import give_way
from fieldwise.studies.predictors import PREPARE

SWEEP_SECONDS = 0.25
LOOPS_AT_ONCE = 32
REST = 9  # A study's chore rests this many times as long as it took.
BUSY_REST = 5  # The rest is this many times longer while respondents are waiting in this process.
LONGEST_REST = 30

_TO_PLAN = sa.select(studies.c.id).where(studies.c.planned != studies.c.tick)
_TO_CODE = sa.select(studies.c.id).where(queueing.IS_DUE)
_TO_EXPIRE = sa.select(studies.c.id).where(studies.c.next_expiry <= sa.bindparam("now"))
_TO_FOLLOW = sa.select(studies.c.id).where(outlook.HAS_PROGRESSED)
_TO_TRAIN = sa.select(studies.c.id).where(training.IS_DUE)


class Worker:
    def __init__(self, store: Store, is_busy: Callable[[], bool] = lambda: False) -> None:
        """Set up a worker. `is_busy` says whether field calls are waiting in this process."""
        self._store = store
        self._settings = store.settings
        self._is_busy = is_busy
        self.stopping = asyncio.Event()
        self._waiting: list[tuple[str, str]] = []
        self._loops: set[str] = set()  # These are the loops that run here.
        self._plan_after: dict[str, float] = {}
        self._limiter = rates.limiter(self._settings.redis_url)
        calling.new_client()  # The first is slow to make, so it is made before any respondent is waiting.
        self._shared: dict[str, call_loop.ModelShare] = {}
        self._refits = refits.Refits(store, self.stopping.is_set, self._rest)

    async def run(self) -> None:
        """Work until `stopping` is set, and then finish and store the calls in flight."""
        chores: dict[Callable[[], None], float] = {
            self._plan: 2 * SWEEP_SECONDS,
            self._queue_open_answers: 2 * SWEEP_SECONDS,
            self._route: SWEEP_SECONDS,
            self._expire_leases: 1,
            self._follow: 1,
            self._refit: 1,
            self._train: 2,
            self._recover: 5,
            self._purge: 2,
        }
        # Threads of their own, so that a long chore takes none from the calls to models.
        with ThreadPoolExecutor(len(chores), "chore") as threads:
            in_thread = partial(asyncio.get_running_loop().run_in_executor, threads)
            await asyncio.gather(
                self._repeat(self._work_queue, 1),
                self.tidy(),
                *(self._repeat(partial(in_thread, chore), seconds) for chore, seconds in chores.items()),
            )

    async def tidy(self) -> None:
        """Free what this process keeps of ended studies. A process that does no other background work does this too."""
        await self._repeat(partial(asyncio.to_thread, self._store.forget_ended), FORGET_SECONDS)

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
                "redelivery_timeout": timedelta(seconds=CLAIM_SECONDS),
                "reconnection_delay": timedelta(seconds=1),
                "minimum_check_interval": timedelta(seconds=1),  # A new job still ends the wait at once.
                "scheduling_resolution": timedelta(seconds=5),  # Nothing is scheduled for later.
            }
            async with DocketWorker(docket, concurrency=LOOPS_AT_ONCE, **timing) as worker:  # type: ignore[arg-type]
                running = asyncio.create_task(worker.run_forever())
                dispatching = asyncio.create_task(self._repeat(partial(self._dispatch, docket), SWEEP_SECONDS))
                await asyncio.wait([running, dispatching], return_when=asyncio.FIRST_COMPLETED)
                dispatching.cancel()
            await running

    async def _dispatch(self, docket: Docket) -> None:
        """Queue a call loop for each model that has work.

        A call loop's key is unique in the queue, so all workers together keep to a model's concurrency.
        """
        self._waiting = await asyncio.to_thread(waiting.waiting, self._store, self._store.clock())
        wanted = set()
        for name in {name for name, _ in self._waiting} - {PREPARE}:
            model = self._settings.models.get(name)
            for number, width in enumerate(call_loop.widths(model.concurrency if model else 1)):
                wanted.add(key := f"{name}:{number}")
                if key not in self._loops:
                    await docket.add("predict", key=key)(key, name, width)
        if wanted and wanted <= self._loops:
            await asyncio.sleep(3 * SWEEP_SECONDS)  # They have work, so news of more can wait.

    async def predict(self, key: str, name: str, width: int) -> None:
        shared = self._shared.setdefault(name, call_loop.ModelShare(name, rates.Gate(name, self._limiter)))
        one = call_loop.CallLoop(self._store, shared, width, self.stopping, self._is_busy)
        self._loops.add(key)
        try:
            await one.run(lambda: [study_id for queue, study_id in self._waiting if queue == name])
        finally:
            self._loops.discard(key)

    def _plan(self) -> None:
        def plan(study_id: str) -> None:
            step = rounds.plan if self._store.study(study_id).definition.panel else planner.plan
            self._plan_after[study_id] = step(self._store, study_id) + time.monotonic()

        self._plan_after = {name: after for name, after in self._plan_after.items() if after > time.monotonic()}
        self._each([study_id for study_id in self._due(_TO_PLAN) if study_id not in self._plan_after], plan)

    def _queue_open_answers(self) -> None:
        self._each(self._due(_TO_CODE), partial(queueing.queue_new, self._store))

    def _route(self) -> None:
        to_prepare = [study_id for queue, study_id in self._waiting if queue == PREPARE]
        self._each(to_prepare, partial(serving.prepare, self._store), rests=False)

    def _expire_leases(self) -> None:
        self._each(self._due(_TO_EXPIRE), partial(expiry.expire_all, self._store), rests=False)

    def _follow(self) -> None:
        def follow(study_id: str) -> None:
            outlook.record(self._store, study_id)
            targets.refresh(self._store, study_id)

        self._each(self._due(_TO_FOLLOW), follow)

    def _refit(self) -> None:
        self._each(self._refits.due(), self._refits.run, rests=False)

    def _train(self) -> None:
        self._each(self._due(_TO_TRAIN), partial(training.run, self._store), rests=False)

    def _recover(self) -> None:
        applying.recover(self._store)
        removal.recover(self._store)

    def _purge(self) -> None:
        purging.finish(self._store.database)

    def _due(self, query: sa.Select[str]) -> list[str]:
        with self._store.database.read() as connection:
            return list(connection.scalars(query, {"now": self._store.clock()}))

    def _each(self, study_ids: list[str], chore: Callable[[str], None], rests: bool = True) -> None:
        """Do a chore for each study. Studies take turns, and resting leaves most of the time to the field."""
        for study_id in study_ids:
            give_way()
            # This is the thread's time and not the clock's, since a chore may wait long for its turn.
            began = time.thread_time()
            try:
                chore(study_id)
            except (NotFound, Busy):
                continue
            except Unavailable:
                raise
            except Exception:  # One study's fault must not stop the others' work.
                log.exception("background work on a study failed", study=study_id)
            if rests:
                self._rest(time.thread_time() - began)
            if self.stopping.is_set():
                return

    def _rest(self, worked: float) -> None:
        began = time.monotonic()
        usual = min(worked * REST, LONGEST_REST)
        while not self.stopping.is_set():
            left = began + min(usual * (BUSY_REST if self._is_busy() else 1), LONGEST_REST) - time.monotonic()
            if left <= 0:
                return
            time.sleep(min(left, 0.2))
