"""Ask a model some prompts at once and wait, for work that has no place in a study's outbox."""

import asyncio
from collections.abc import Sequence

from fieldwise.errors import Unavailable
from fieldwise.predictions import providers, rates
from fieldwise.predictions.gateway import Gateway
from fieldwise.predictions.prompts import AnyPrompt
from fieldwise.predictions.replies import Result
from fieldwise.settings import Model

ATTEMPTS = 4
LONGEST_WAIT = 30  # The wait is in seconds.


class Asker:
    def __init__(self, name: str, model: Model, redis_url: str | None = None, attempts: int = ATTEMPTS) -> None:
        self.name = name
        self.model = model
        self._attempts = attempts
        self.features = list(providers.FEATURES[model.provider])
        self._limiter = rates.limiter(redis_url)

    def ask(self, prompts: Sequence[AnyPrompt]) -> list[Result]:
        """Ask for predictions.

        Each result is done or failed. An endpoint that stays down, or needs its operator, raises Unavailable.
        """
        results = asyncio.run(self.results(prompts))
        for result in results:
            if result.action not in ("done", "failed"):
                raise Unavailable(f"the model {self.name} cannot be used: {result.cause}")
        return results

    async def results(self, prompts: Sequence[AnyPrompt]) -> list[Result]:
        """Call the model for each prompt, and stop early if the endpoint cannot be used."""
        waiting = list(enumerate(prompts))
        results = dict[int, Result]()

        async def work(caller: Gateway) -> None:
            while waiting:
                place, prompt = waiting.pop()
                result = results[place] = await self._result(caller, prompt)
                if result.action not in ("done", "failed"):
                    waiting.clear()

        async with Gateway(self.name, rates.Gate(self.name, self._limiter)) as caller:
            await asyncio.gather(*(work(caller) for _ in range(min(self.model.concurrency, len(prompts)))))
        return [results[place] for place in sorted(results)]

    async def _result(self, caller: Gateway, prompt: AnyPrompt) -> Result:
        failures = 0
        while True:
            result = await caller.call(request := providers.Request(self.model, prompt, list(self.features)))
            if result.action == "unsupported":
                if request.features == self.features:  # Otherwise another call has changed them already.
                    self.features = providers.after_refusal(self.features, result.outcome)
                continue
            failures += 1
            if result.action != "retry" or failures == self._attempts:
                return result
            await asyncio.sleep(min(result.wait or 2**failures / 8, LONGEST_WAIT))
