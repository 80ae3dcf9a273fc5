"""Group commit: whatever is waiting for a study goes into its next transaction, with no timer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fieldwise.errors import FieldwiseError, Unavailable
from fieldwise.fielding import service
from fieldwise.fielding.replies import Reply
from fieldwise.fielding.service import Ticket
from fieldwise.records.store import Store

BATCH = 256
LOOP_TURNS = 3  # from a socket being readable to its call being queued
STUDIES_QUEUED = 10  # the whole process may hold this many full queues

Waiting = list[tuple[Ticket, "asyncio.Future[Reply]"]]


class Batcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        # A study has one batch here at a time and threads take them in order, so a busy study cannot starve the rest.
        self._threads = ThreadPoolExecutor(1 if store.database.sqlite else 4, "field")
        self._queues: dict[str, Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.waiting = 0

    def studies_waiting(self) -> int:
        return len(self._queues)

    async def submit(self, study_id: str, ticket: Ticket) -> Reply:
        """Returns only after the transaction has committed."""
        limit, queue = self._store.settings.queue_limit, self._queues.get(study_id)
        if len(queue or ()) >= limit or self.waiting >= STUDIES_QUEUED * limit:
            raise Unavailable("too many calls are waiting; it is safe to repeat this one")
        if queue is None:
            queue = self._queues[study_id] = []
            task = asyncio.create_task(self._drain(study_id, queue))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        queue.append((ticket, future))
        self.waiting += 1
        return await future

    async def _drain(self, study_id: str, queue: Waiting) -> None:
        loop = asyncio.get_running_loop()
        while await _gathered(queue):
            batch, queue[:BATCH] = queue[:BATCH], []
            results = await loop.run_in_executor(self._threads, self._run, study_id, [ticket for ticket, _ in batch])
            self.waiting -= len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        del self._queues[study_id]

    def _run(self, study_id: str, tickets: list[Ticket]) -> list[Reply | Exception]:
        try:
            return service.handle(self._store, study_id, tickets)
        except FieldwiseError as error:
            return [type(error)(error.message, error.field) for _ in tickets]
        except Exception as error:
            # A fault that one call brings out must not fail the others.
            return [error] if len(tickets) == 1 else [self._run(study_id, [ticket])[0] for ticket in tickets]

    async def close(self) -> None:
        await asyncio.gather(*self._tasks)
        self._threads.shutdown()


async def _gathered(queue: Waiting) -> bool:
    """Let the loop send its replies and read the calls that have arrived, so that it does not fight the next batch
    for the interpreter. This waits for nothing: it ends as soon as the loop has found no more calls."""
    before = -1
    while before < len(queue) < BATCH:
        before = len(queue)
        for _ in range(LOOP_TURNS):
            await asyncio.sleep(0)
    return bool(queue)
