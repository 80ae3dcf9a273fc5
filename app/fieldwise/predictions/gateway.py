"""The one path for every call to a model: its rate limit, a connection, the call, and what its reply means."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

import httpx

from fieldwise.logs import log
from fieldwise.predictions import calling
from fieldwise.predictions.providers import Request
from fieldwise.predictions.rates import Gate
from fieldwise.predictions.replies import Result


class Gateway:
    def __init__(self, name: str, gate: Gate) -> None:
        self._name = name
        self._gate = gate
        self._idle: list[httpx.AsyncClient] = []
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def call(self, request: Request, gap: float = 0, on_sending: Callable[[], None] = lambda: None) -> Result:
        """Make one call. `gap` is the least time since the call before."""
        await self._gate.wait(request, gap)
        on_sending()
        # A client for each call at once: a shared pool looks at all its connections several times in every call.
        client = self._idle.pop() if self._idle else await self._cleanup.enter_async_context(calling.new_client())
        try:
            return await calling.call(client, request)
        except Exception:
            log.exception("a model's reply could not be read", model=self._name)
            return Result("retry", "bad_reply", "its reply could not be read", billed=True)
        finally:
            self._idle.append(client)
