"""Which of a study's models are failing, and until when they are left alone. It is kept in the study's row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel

from fieldwise.records.transaction import StudyTransaction
from fieldwise.values import timestamp


class Trouble(BaseModel):
    cause: str = ""
    streak: int = 0  # This counts the failures since the last success.
    until: float = 0  # No call is made before this time.
    rate_limited: bool = False  # A rate limit passes by itself.
    since: float = 0  # This is when calls were first held for this cause.

    def blame(self, cause: str, rate_limited: bool, now: float) -> None:
        if cause != self.cause or not self.until:
            self.since = now
        self.cause = cause
        self.rate_limited = rate_limited


class ModelError(BaseModel):
    at: str
    model: str
    cause: str


class Holds(BaseModel):
    troubles: dict[str, Trouble] = {}
    last_error: ModelError | None = None
    last_failure: ModelError | None = None  # This is the last error after which a prediction was given up.

    @classmethod
    def of(cls, stored: dict[str, Any] | None) -> Self:
        return cls.model_validate(stored or {})

    def hold(self, model: str, cause: str, seconds: float, now: float, rate_limited: bool = False) -> None:
        trouble = self.troubles.setdefault(model, Trouble())
        trouble.blame(cause, rate_limited, now)
        trouble.until = max(trouble.until, now + seconds)
        self.last_error = ModelError(at=timestamp(now), model=model, cause=cause)

    def give_up(self, model: str, cause: str, now: float) -> None:
        self.last_error = self.last_failure = ModelError(at=timestamp(now), model=model, cause=cause)

    def held(self) -> dict[str, Trouble]:
        """List the models that were held and have not answered since."""
        return {name: trouble for name, trouble in self.troubles.items() if trouble.until}

    def is_held(self, model: str, now: float) -> bool:
        return model in self.troubles and self.troubles[model].until > now


@contextmanager
def changing_holds(tx: StudyTransaction) -> Iterator[Holds]:
    holds = Holds.of(tx.row.holds)
    yield holds
    tx.row.holds = holds.model_dump()


def lift_all(tx: StudyTransaction) -> None:
    with changing_holds(tx) as holds:
        holds.troubles = {}
