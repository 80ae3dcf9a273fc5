"""What a study has spent on models, and which of them are failing. It is kept in the study's row."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from fieldwise.predictions.replies import Result
from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.schemas import Definition
from fieldwise.values import timestamp


class Trouble(BaseModel):
    cause: str = ""
    streak: int = 0  # failures since the last success
    until: float = 0  # no calls before this
    rate_limited: bool = False  # which passes by itself


class Usage(BaseModel):
    calls: int = 0
    money: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    outcomes: dict[str, int] = {}
    last_error: dict[str, str] | None = None
    troubles: dict[str, Trouble] = {}
    router_notice: str | None = None
    backfilled: int | None = None  # while a new version catches up, the last person seen to

    def count(self, outcome: str) -> None:
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def charge(self, model: Model, result: Result) -> None:
        """A call is counted when it is claimed, and given back here if the provider did not bill it."""
        self.calls -= not result.billed
        self.input_tokens += result.input_tokens
        self.output_tokens += result.output_tokens
        self.money += model.price(result.input_tokens, result.output_tokens)

    def hold(self, model: str, cause: str, seconds: float, rate_limited: bool = False) -> None:
        now, trouble = time.time(), self.troubles.setdefault(model, Trouble())
        trouble.cause, trouble.until = cause, max(trouble.until, now + seconds)
        trouble.rate_limited = rate_limited
        self.last_error = {"at": timestamp(now), "model": model, "cause": cause}

    def held(self) -> dict[str, Trouble]:
        """Models that were held and have not answered since."""
        return {name: trouble for name, trouble in self.troubles.items() if trouble.until}

    def is_held(self, model: str, now: float) -> bool:
        return model in self.troubles and self.troubles[model].until > now

    def room(self, source: StudyTransaction | StudyReader, pool: bool) -> int:
        """Calls left. The pool must leave what the rest of the field needs for pairs, up to half the budget."""
        study_row, study = source.row, source.study
        budget, kept = study.definition.llm_budget, 0.0
        if pool and study_row.state != "closed":
            kept = max(study_row.free, 0) * len(study.unit_of) / sum(unit.cost for unit in study.units)
        price = self.money / self.calls if self.calls else 0
        if self.money + min(kept * price, budget.money / 2) >= budget.money:
            return 0
        return max(budget.calls - self.calls - int(min(kept, budget.calls / 2)), 0)

    def exhausted(self, source: StudyTransaction | StudyReader) -> bool:
        return not self.room(source, pool=True)

    def report(self, definition: Definition) -> dict[str, Any]:
        spent = self.model_dump(include={"calls", "input_tokens", "output_tokens", "outcomes", "last_error"})
        held = {name: trouble.cause for name, trouble in self.held().items()}
        budget = definition.llm_budget.model_dump()
        return {"model": definition.model, **spent, "money": round(self.money, 9), "budget": budget, "held": held}


@contextmanager
def changing_usage(tx: StudyTransaction) -> Iterator[Usage]:
    usage = Usage.model_validate(tx.row.usage)
    yield usage
    tx.row.usage = usage.model_dump()
