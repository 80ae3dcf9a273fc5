"""Group commit: whatever is waiting, for any study, goes into the next transaction, with no timer."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from fieldwise.db.engine import FIELD_READERS, FIELD_WRITERS, WAIT_SECONDS
from fieldwise.errors import FieldwiseError, Unavailable
from fieldwise.fielding import service
from fieldwise.fielding.replies import Reply
from fieldwise.fielding.service import Results, Ticket
from fieldwise.records.store import Store
from fieldwise.scheduling.priority import respondent_waiting

T = TypeVar("T")

BATCH = 256
# The event loop takes this many turns from a socket being readable to its call being queued.
LOOP_TURNS = 3
# The whole process may hold this many full queues.
STUDIES_QUEUED = 10
ALONE_AT_ONCE = 6
WORTH_HALVING = 16  # A batch of more studies than this is split between two writers.


class QueuedCall(NamedTuple):
    ticket: Ticket
    reply: "asyncio.Future[Reply]"
    since: float


class Batcher:
    """Queues field calls and commits them in batches, on threads that no other request can take."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # On PostgreSQL, one batch is worked out while the server writes another.
        self._at_once = 1 if store.database.sqlite else FIELD_WRITERS
        self._together = ThreadPoolExecutor(self._at_once, "field")
        self._alone = ThreadPoolExecutor(ALONE_AT_ONCE, "field-alone")
        self._readers = ThreadPoolExecutor(FIELD_READERS, "field-read")
        self._queues: dict[str, list[QueuedCall]] = {}  # The study that has waited longest is first.
        # These batches are under way. A study has only one at a time, so that its calls keep their order.
        self._batches: dict[str, list[QueuedCall]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = 0
        self._is_watching = False
        self.waiting = 0

    def is_busy(self) -> bool:
        return bool(self.waiting)

    async def read(self, action: Callable[..., T], *arguments: Any) -> T:
        with respondent_waiting():
            return await asyncio.get_running_loop().run_in_executor(self._readers, action, *arguments)

    async def submit(self, study_id: str, ticket: Ticket) -> Reply:
        """Queue a call, and return its reply only after its transaction has committed."""
        limit = self._store.settings.queue_limit
        if len(self._queues.get(study_id, ())) >= limit or self.waiting >= STUDIES_QUEUED * limit:
            raise Unavailable("too many calls are waiting; it is safe to repeat this one")
        loop = asyncio.get_running_loop()
        call = QueuedCall(ticket, loop.create_future(), time.monotonic())
        self._queues.setdefault(study_id, []).append(call)
        self.waiting += 1
        self._wake()
        if not self._is_watching:
            self._is_watching = True
            loop.call_later(WAIT_SECONDS, self._give_up_on_overdue)
        with respondent_waiting():
            return await call.reply

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _wake(self) -> None:
        if self._draining < self._at_once:
            self._draining += 1
            self._start(self._drain())

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while study_ids := await self._gathered():
            tickets = {study_id: [call.ticket for call in self._batches[study_id]] for study_id in study_ids}
            results = await loop.run_in_executor(self._together, self._run_together, tickets)
            for study_id in study_ids:
                if study_id in results:
                    self._finish(study_id, results[study_id])
                else:  # Someone else holds it, and the others must not wait for that.
                    self._start(self._wait_alone(study_id))
        self._draining -= 1

    async def _gathered(self) -> list[str]:
        """Form the next batches, and return their studies.

        The loop first sends its replies and reads the calls that have arrived, so that it does not fight the next batch
        for the interpreter. This sets no timer: it ends as soon as the loop has found no more calls.
        """
        before = -1
        while before < self.waiting < BATCH:
            before = self.waiting
            for _ in range(LOOP_TURNS):
                await asyncio.sleep(0)
        ready = [study_id for study_id in self._queues if study_id not in self._batches][:BATCH]
        if self._draining > 1 and not self._batches and len(ready) > WORTH_HALVING:
            ready = ready[: len(ready) // 2]
        room = BATCH
        for place, study_id in enumerate(sorted(ready, key=lambda name: len(self._queues[name]))):
            queue = self._queues.pop(study_id)
            share = room // (len(ready) - place)
            self._batches[study_id] = queue[:share]
            room -= len(self._batches[study_id])
            if queue[share:]:
                self._queues[study_id] = queue[share:]
        return ready

    async def _wait_alone(self, study_id: str) -> None:
        tickets = [call.ticket for call in self._batches[study_id]]
        loop = asyncio.get_running_loop()
        self._finish(study_id, await loop.run_in_executor(self._alone, self._run_alone, study_id, tickets))
        self._wake()

    def _finish(self, study_id: str, results: Results) -> None:
        batch = self._batches.pop(study_id)
        self.waiting -= len(batch)
        for call, result in zip(batch, results, strict=True):
            if call.reply.done():
                continue
            if isinstance(result, Exception):
                call.reply.set_exception(result)
            else:
                call.reply.set_result(result)

    def _give_up_on_overdue(self) -> None:
        """Fail the calls that have waited too long, wherever they wait.

        One whose transaction has begun may yet be stored, as may any call that gets no reply.
        """
        since = time.monotonic() - WAIT_SECONDS
        for calls in (*self._queues.values(), *self._batches.values()):
            for call in (call for call in calls if call.since <= since and not call.reply.done()):
                call.reply.set_exception(Unavailable("the database is busy; it is safe to repeat the call"))
        left = {name: [call for call in calls if call.since > since] for name, calls in self._queues.items()}
        self._queues = {name: calls for name, calls in left.items() if calls}
        self.waiting = sum(map(len, (*self._queues.values(), *self._batches.values())))
        self._is_watching = bool(self.waiting)
        if self.waiting:
            asyncio.get_running_loop().call_later(0.25, self._give_up_on_overdue)

    def _run_together(self, tickets: dict[str, list[Ticket]]) -> dict[str, Results]:
        try:
            return service.handle_together(self._store, tickets)
        except Unavailable as error:
            return {study_id: [Unavailable(error.message) for _ in calls] for study_id, calls in tickets.items()}
        except Exception:  # Each call is then run alone, which finds whose fault it is.
            return {}

    def _run_alone(self, study_id: str, tickets: list[Ticket]) -> Results:
        try:
            return service.handle(self._store, study_id, tickets)
        except FieldwiseError as error:
            return [type(error)(error.message, error.field) for _ in tickets]
        except Exception as error:
            # A fault that one call brings out must not fail the others.
            return [error] if len(tickets) == 1 else [self._run_alone(study_id, [ticket])[0] for ticket in tickets]

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        for threads in (self._together, self._alone, self._readers):
            threads.shutdown()
