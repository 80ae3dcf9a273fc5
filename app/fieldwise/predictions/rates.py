"""Request and token rates for a model, shared by all workers through Redis."""

import asyncio
import math
import re
import time

import limits
import redis

from fieldwise.predictions.providers import Request

TOKEN_STEPS = 2000  # A moving window stores an entry for each unit, so tokens are counted in larger steps.


def limiter(redis_url: str | None) -> limits.strategies.MovingWindowRateLimiter:
    options = {"socket_timeout": 1.0, "socket_connect_timeout": 1.0} if redis_url else {}
    storage = limits.storage.storage_from_string(re.sub("^unix:", "redis+unix:", redis_url or "memory://"), **options)
    assert isinstance(storage, limits.storage.Storage)
    return limits.strategies.MovingWindowRateLimiter(storage)


class Gate:
    """Calls wait here in turn, so only one of them polls the limiter."""

    def __init__(self, name: str, shared: limits.strategies.MovingWindowRateLimiter) -> None:
        self._name = name
        self._limiter = shared
        self._turn = asyncio.Lock()

    async def wait(self, request: Request, gap: float = 0) -> None:
        """Wait until the rate limits allow a call. `gap` is the least time since the call before."""
        requests = request.model.requests_per_minute
        tokens = request.model.tokens_per_minute
        async with self._turn:
            if gap:
                await asyncio.sleep(gap)
            if tokens:
                steps = min(tokens, TOKEN_STEPS)
                # Providers count the output limit against the rate before they know the output.
                needed = (request.prompt.tokens + request.model.max_output_tokens) * steps / tokens
                await self._take(limits.RateLimitItemPerMinute(steps), "tokens", min(math.ceil(needed), steps))
            if requests:
                # Providers also enforce a minute's limit over shorter spans, so it is not all used at once.
                await self._take(limits.RateLimitItemPerSecond(math.ceil(requests / 60)), "burst", 1)
                await self._take(limits.RateLimitItemPerMinute(requests), "requests", 1)

    async def _take(self, limit: limits.RateLimitItem, kind: str, cost: int) -> None:
        def seconds_to_wait() -> float:
            try:
                if self._limiter.hit(limit, self._name, kind, cost=cost):
                    return 0
                return max(self._limiter.get_window_stats(limit, self._name, kind).reset_time - time.time(), 0.02)
            except redis.RedisError:
                return 1

        while seconds := await asyncio.to_thread(seconds_to_wait):
            await asyncio.sleep(seconds)
