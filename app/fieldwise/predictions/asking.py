"""Ask a model some prompts at once and wait, for work that has no place in a study's outbox."""

import asyncio
from collections.abc import Sequence

from fieldwise.errors import Unavailable
from fieldwise.predictions import calling, providers, rates
from fieldwise.predictions.prompts import Prompt
from fieldwise.predictions.replies import Result
from fieldwise.settings import Settings

ATTEMPTS = 4


class Asker:
    def __init__(self, settings: Settings, name: str) -> None:
        self.name, self.model = name, settings.model(name)
        self._features, self._limiter = list(providers.FEATURES[self.model.provider]), rates.limiter(settings.redis_url)

    def ask(self, prompts: Sequence[Prompt]) -> list[Result]:
        """Each result is done or failed. An endpoint that stays down, or needs its operator, raises Unavailable."""
        results = asyncio.run(self._ask(prompts))
        for result in results:
            if result.action not in ("done", "failed"):
                raise Unavailable(f"the model {self.name} cannot be used: {result.cause}")
        return results

    async def _ask(self, prompts: Sequence[Prompt]) -> list[Result]:
        gate, waiting = rates.Gate(self.name, self._limiter), list(enumerate(prompts))
        results: dict[int, Result] = {}

        async def work() -> None:
            async with calling.new_client() as client:
                while waiting:
                    place, prompt = waiting.pop()
                    for attempt in range(ATTEMPTS + len(self._features)):
                        request = providers.Request(self.model, prompt, list(self._features))
                        await gate.wait(request)
                        result = results[place] = await calling.call(client, request)
                        if result.action == "unsupported":
                            self._features = [each for each in self._features if each != result.outcome]
                        elif result.action == "retry" and attempt < ATTEMPTS - 1:
                            await asyncio.sleep(min(result.wait or 0.25 * 2**attempt, 30))
                        else:
                            break
                    if result.action not in ("done", "failed"):
                        waiting.clear()

        await asyncio.gather(*(work() for _ in range(min(self.model.concurrency, len(prompts)))))
        return [results[place] for place in sorted(results)]
