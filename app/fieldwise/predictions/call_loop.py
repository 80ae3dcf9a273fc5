"""A call loop keeps a share of one model's concurrency busy, for whichever studies have predictions due."""

import asyncio
import heapq
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from fieldwise.errors import NotFound, Unavailable
from fieldwise.logs import log
from fieldwise.predictions import outbox
from fieldwise.predictions.gateway import Gateway
from fieldwise.predictions.jobs import CLAIM_SECONDS, Job
from fieldwise.predictions.rates import Gate
from fieldwise.predictions.replies import Result
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction

T = TypeVar("T")

WIDTH = 16  # This many calls run at once.
LEAST_CLAIM = 3  # Where there is room, this many are claimed for a study at a time, since one costs nearly as much.
LIFE_SECONDS = 120  # A loop then makes way for other models' loops.
LOOK_SECONDS = 0.25
GIVE_WAY_SECONDS = 0.025  # This pause comes between calls while respondents are waiting in this process.
GATHER_SECONDS = 0.025  # Replies this close together are stored in one transaction.
BUSY_GATHER_SECONDS = 1


def widths(concurrency: int) -> list[int]:
    loops = -(-concurrency // WIDTH)
    return [len(range(number, concurrency, loops)) for number in range(loops)]


@dataclass
class ModelShare:
    """What one model's loops in a worker share, and what outlives them."""

    name: str
    gate: Gate
    last_turns: dict[str, float] = field(default_factory=dict)  # These are kept by study.


class CallLoop:
    def __init__(
        self, store: Store, shared: ModelShare, width: int, stopping: asyncio.Event, is_busy: Callable[[], bool]
    ) -> None:
        self._store = store
        self._width = width
        self._stopping = stopping
        self._is_busy = is_busy
        self._name = shared.name
        self._last_turns = shared.last_turns
        self._calls: dict[asyncio.Task[Result], Job] = {}
        self._at_gate: set[Job] = set()
        self._studies: set[str] = set()
        self._caller = Gateway(shared.name, shared.gate)

    async def run(self, studies_waiting: Callable[[], list[str]]) -> None:
        began = time.monotonic()
        renewed = began
        looked = -LOOK_SECONDS
        async with self._caller:
            while True:
                now = time.monotonic()
                if self._stopping.is_set():
                    self._abandon_unsent()
                elif now - began < LIFE_SECONDS:
                    if now - looked >= LOOK_SECONDS:
                        self._studies.update(studies_waiting())
                        looked = now
                    await self._fill()
                if not self._calls:
                    if self._studies and now - began < LIFE_SECONDS and not self._stopping.is_set():
                        continue
                    return
                pause = LOOK_SECONDS if len(self._calls) < self._width else 1
                await asyncio.wait(self._calls, timeout=pause, return_when=asyncio.FIRST_COMPLETED)
                if any(task.done() for task in self._calls):
                    await asyncio.wait(self._calls, timeout=BUSY_GATHER_SECONDS if self._is_busy() else GATHER_SECONDS)
                    await self._settle()
                if now - renewed > CLAIM_SECONDS / 3:
                    renewed = now
                    jobs = list(self._calls.values())
                    await self._in_each(
                        {job.study_id for job in jobs}, partial(outbox.renew, name=self._name, jobs=jobs)
                    )

    async def _fill(self) -> None:
        """Start more calls.

        The studies that have waited longest go next, so that a large backlog does not hold up a small study.
        """
        for _ in range(len(self._studies)):
            free = self._width - len(self._calls)
            chosen = heapq.nsmallest(
                -(-free // LEAST_CLAIM), self._studies, lambda study_id: self._last_turns.get(study_id, 0)
            )
            if not chosen:
                return
            self._last_turns.update(dict.fromkeys(chosen, time.monotonic()))
            claim = partial(outbox.claim, settings=self._store.settings, name=self._name, limit=free // len(chosen))
            for study_id, claimed in (await self._in_each(chosen, claim)).items():
                jobs, seen = ([], 0) if isinstance(claimed, Exception) else claimed
                self._at_gate.update(jobs)
                self._calls |= {asyncio.create_task(self._call(job)): job for job in jobs}
                if not seen:
                    self._studies.remove(study_id)

    async def _call(self, job: Job) -> Result:
        # Calls that all start at once would hold up the field calls that share this event loop.
        gap = GIVE_WAY_SECONDS if self._is_busy() else 0
        return await self._caller.call(job.request, gap, lambda: self._at_gate.discard(job))

    def _abandon_unsent(self) -> None:
        for task, job in self._calls.items():
            if job in self._at_gate:
                task.cancel()

    async def _settle(self) -> None:
        """Store the finished calls. Results are paid for, so they wait here for as long as the database is down."""
        done = {task: job for task, job in self._calls.items() if task.done()}
        results = [
            (job, Result("unsent", "unsent") if task.cancelled() else task.result()) for task, job in done.items()
        ]
        settle = partial(outbox.settle, name=self._name, results=results)
        outcomes = await self._in_each({job.study_id for job in done.values()}, settle)
        waiting = {
            name
            for name, outcome in outcomes.items()
            if isinstance(outcome, Unavailable) and not self._stopping.is_set()
        }
        for task in (task for task, job in done.items() if job.study_id not in waiting):
            self._at_gate.discard(self._calls.pop(task))
        if waiting:
            await asyncio.sleep(1)

    async def _in_each(
        self, study_ids: Collection[str], change: Callable[[StudyTransaction], T]
    ) -> dict[str, T | Exception]:
        results = await asyncio.to_thread(self._store.write_each, study_ids, change)
        for study_id, result in results.items():
            if isinstance(result, Exception) and not isinstance(result, NotFound | Unavailable):
                log.error("work on a study's predictions failed", study=study_id, exc_info=result)
        return results
