"""What a study has spent on models. It is kept in the study's row."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from fieldwise.predictions.holds import Holds, ModelError
from fieldwise.predictions.replies import Result
from fieldwise.records.remaining import answers_left
from fieldwise.records.store import StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.settings import Model
from fieldwise.studies.definitions import Definition, LlmBudget


class LlmStatus(BaseModel):
    model: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    outcomes: dict[str, int]
    last_error: ModelError | None
    money: float
    budget: LlmBudget
    held: dict[str, str]


class Usage(BaseModel):
    calls: int = 0
    money: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    outcomes: dict[str, int] = {}

    def count(self, outcome: str) -> None:
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def charge(self, model: Model, result: Result) -> None:
        """Add a call's tokens and money.

        A call is counted when it is claimed, and given back here if the provider did not bill it.
        """
        self.calls -= not result.billed
        self.input_tokens += result.input_tokens
        self.output_tokens += result.output_tokens
        self.money += model.price(result.input_tokens, result.output_tokens)

    def room(self, source: StudyTransaction | StudyReader, pool: bool) -> int:
        """Count the calls that are left. The pool must leave what the rest of the field needs for pairs, up to half."""
        study_row = source.row
        study = source.study
        budget = study.definition.llm_budget
        kept = 0.0
        if pool and study_row.state != "closed":
            kept = answers_left(source)
        price = self.money / self.calls if self.calls else 0
        if self.money + min(kept * price, budget.money / 2) >= budget.money:
            return 0
        return max(budget.calls - self.calls - int(min(kept, budget.calls / 2)), 0)

    def exhausted(self, source: StudyTransaction | StudyReader) -> bool:
        return not self.room(source, pool=True)

    def report(self, definition: Definition, holds: Holds) -> LlmStatus:
        return LlmStatus(
            **self.model_dump(exclude={"money"}),
            model=definition.model,
            last_error=holds.last_error,
            money=round(self.money, 9),
            budget=definition.llm_budget,
            held={name: trouble.cause for name, trouble in holds.held().items()},
        )


@contextmanager
def changing_usage(tx: StudyTransaction) -> Iterator[Usage]:
    usage = Usage.model_validate(tx.row.usage)
    yield usage
    tx.row.usage = usage.model_dump()
