"""A call that a worker has claimed, and what the outbox needs from the rows that calls are made for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fieldwise.predictions.providers import Request
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import Usage
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.predictors import PinnedModel

CLAIM_SECONDS = 10  # A live worker keeps renewing; a dead one's rows fall due after this.


@dataclass(frozen=True, eq=False)
class Job:
    study_id: str
    study: int
    key: Any  # This is the key of its row, within the study.
    request: Request


class Waiting(Protocol):
    """A row that a call is made for."""

    attempts: int

    @property
    def state(self) -> str: ...


class Outbox(Protocol):
    """One study's rows of one kind, within a transaction."""

    def __init__(self, tx: StudyTransaction, name: str) -> None: ...

    @property
    def pinned(self) -> PinnedModel:
        """What the model's name stood for at its first use."""

    def repin(self, pinned: PinnedModel) -> None: ...

    def pin(self, fresh: PinnedModel) -> bool:
        """Call it first. False if there is nothing to claim now, as when the name has come to mean another model."""

    def claim(self, model: Model, usage: Usage, limit: int) -> tuple[list[Job], int]:
        """Claim jobs for up to `limit` due rows, and count the rows that were dealt with in all."""

    def renew(self, keys: Sequence[Any]) -> None: ...

    def still_wanted(self, keys: Sequence[Any]) -> Sequence[Waiting | None]:
        """Return each key's row, if it is still pending.

        A row may have been erased, replaced by a new version, or finished by another worker.
        """

    def release(self, row: Any, due: float) -> None:
        """Give up the claim, so that the row is tried again."""

    def finish(self, row: Any, result: Result) -> None: ...

    def has_logprobs(self) -> bool:
        """Whether any stored prediction was asked for with them."""
