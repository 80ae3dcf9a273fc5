"""A call loop keeps a share of one model's concurrency busy, for whichever studies have predictions due."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fieldwise.errors import NotFound, Unavailable
from fieldwise.predictions import outbox
from fieldwise.predictions.caller import Caller
from fieldwise.predictions.jobs import CLAIM_SECONDS, Job
from fieldwise.predictions.rates import Gate
from fieldwise.predictions.replies import Result
from fieldwise.records.store import Store

WIDTH = 16  # calls at once
LIFE_SECONDS = 120  # then it makes way for other models' loops
LOOK_SECONDS = 0.25
GIVE_WAY_SECONDS = 0.01  # for each study that is waiting
GATHER_SECONDS = 0.025  # replies this close together are stored in one transaction


def widths(concurrency: int) -> list[int]:
    loops = -(-concurrency // WIDTH)
    return [len(range(number, concurrency, loops)) for number in range(loops)]


@dataclass
class ModelShare:
    """What one model's loops in a worker share, and what outlives them."""

    name: str
    gate: Gate
    last_turns: dict[str, float] = field(default_factory=dict)  # by study


class CallLoop:
    def __init__(
        self, store: Store, shared: ModelShare, width: int, stopping: asyncio.Event, crowd: Callable[[], int]
    ) -> None:
        self._store, self._width, self._stopping, self._crowd = store, width, stopping, crowd
        self._name, self._last_turns = shared.name, shared.last_turns
        self._calls: dict[asyncio.Task[Result], Job] = {}
        self._at_gate: set[Job] = set()
        self._studies: set[str] = set()
        self._caller = Caller(shared.name, shared.gate)

    async def run(self, studies_waiting: Callable[[], list[str]]) -> None:
        began = renewed = time.monotonic()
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
                    await asyncio.wait(self._calls, timeout=GATHER_SECONDS * (10 if self._crowd() else 1))
                    await self._settle()
                if now - renewed > CLAIM_SECONDS / 3:
                    renewed = now
                    for study_id in {job.study_id for job in self._calls.values()}:
                        jobs = [job for job in self._calls.values() if job.study_id == study_id]
                        await self._in_thread(outbox.renew, study_id, self._name, jobs)

    async def _fill(self) -> None:
        """The study that has waited longest goes next, so that a large backlog does not hold up a small study."""
        for _ in range(len(self._studies)):
            free = self._width - len(self._calls)
            if not free:
                return
            await self._give_way()
            study_id = min(self._studies, key=lambda each: self._last_turns.get(each, 0))
            self._last_turns[study_id] = time.monotonic()
            jobs, seen = await self._in_thread(outbox.claim, study_id, self._name, free) or ([], 0)
            self._at_gate.update(jobs)
            self._calls |= {asyncio.create_task(self._call(job)): job for job in jobs}
            if not seen:
                self._studies.remove(study_id)
            if self._calls and self._crowd() > 1:
                return

    async def _give_way(self) -> None:
        """Each study needs a transaction of its own, so when many have respondents waiting here, they go first."""
        await asyncio.sleep(min(GIVE_WAY_SECONDS * max(self._crowd() - 1, 0), 1))

    async def _call(self, job: Job) -> Result:
        # Calls that all start at once would hold up the field calls that share this event loop.
        gap = GIVE_WAY_SECONDS if self._crowd() else 0
        return await self._caller.call(job.request, gap, lambda: self._at_gate.discard(job))

    def _abandon_unsent(self) -> None:
        for task, job in self._calls.items():
            if job in self._at_gate:
                task.cancel()

    async def _settle(self) -> None:
        """Results are paid for, so they wait here for as long as the database is down."""
        done: dict[str, list[asyncio.Task[Result]]] = {}
        for task, job in self._calls.items():
            if task.done():
                done.setdefault(job.study_id, []).append(task)
        for study_id, tasks in done.items():
            results = [(self._calls[t], Result("unsent", "unsent") if t.cancelled() else t.result()) for t in tasks]
            try:
                await asyncio.to_thread(outbox.settle, self._store, study_id, self._name, results)
            except NotFound:
                pass
            except Unavailable:
                if not self._stopping.is_set():
                    await asyncio.sleep(1)
                    continue
            for task in tasks:
                self._at_gate.discard(self._calls.pop(task))

    async def _in_thread(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await asyncio.to_thread(action, self._store, *arguments)
        except (NotFound, Unavailable):
            return None
