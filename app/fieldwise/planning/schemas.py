"""What a plan is asked for, and what it gives."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from fieldwise.errors import FieldError
from fieldwise.questionnaire.question import Report
from fieldwise.studies.definitions import STUDY_ID
from fieldwise.values import Count, Name, Number, Schema, Text, require_unique

Minutes = Annotated[Number, Field(gt=0, le=600)]


class Price(Schema):
    minutes: Minutes
    price: Annotated[Number, Field(gt=0, le=1e6)] = Field(description="For one complete of that length.")


class WantedMargin(Schema):
    margin: Annotated[Number, Field(ge=0.002)] = Field(description="As a share of the range: 0.03 is ±3 points.")
    where: list[Text] = Field([], max_length=10, description="VARIABLE:VALUE, for a subgroup.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.margin > 0.3:
            raise FieldError("margin", "give it as a share, of at most 0.3; for ±3 points, write 0.03")
        return self

    @property
    def who(self) -> str:
        return " and ".join(self.where) or "everyone"


class PlanRequest(Schema):
    prices: list[Price] = Field(max_length=20)
    margins: list[WantedMargin] = Field(min_length=1, max_length=20)
    minutes: Minutes | None = Field(None, description="The last interview's mean length. By default its words tell.")
    report: Report | None = Field(None, description="The figure of each scale that must be within the margins.")
    core: list[Name] | None = Field(None, max_length=200, description="Units to ask everyone, in place of ours.")
    id: str | None = Field(None, pattern=STUDY_ID, description="The draft's.")
    model: Name | None = Field(None, description="An LLM in the operator's settings, to price a pilot with.")
    run_pilot: bool = Field(False, description="Make the pilot's calls, and pay for them.")
    modelled: bool = Field(False, description="Count on modelled figures to reach the subgroups' margins.")
    seed: Count = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_unique("prices", "the length", (price.minutes for price in self.prices))
        self.prices.sort(key=lambda price: price.minutes)
        if len(self.prices) < 2:
            raise FieldError("prices", "give the price of a complete at two lengths or more")
        if (np.diff([price.price for price in self.prices]) < 0).any():
            raise FieldError("prices", "a longer interview costs less than a shorter one here; check them")
        if self.modelled and not any(wanted.where for wanted in self.margins):
            raise FieldError("modelled", "the total is never modelled, so give a margin for a subgroup")
        if self.run_pilot and not self.model:
            raise FieldError("run_pilot", "name the model to try")
        return self

    def price_at(self, minutes: float) -> float:
        """Read a price off the straight lines between those given.

        A shorter interview than any costs the lowest, which is taken as the supplier's least. Beyond the longest, the
        last line goes on.
        """
        before, last = self.prices[-2:]
        slope = (last.price - before.price) / (last.minutes - before.minutes)
        within = np.interp(minutes, [price.minutes for price in self.prices], [price.price for price in self.prices])
        price = float(within + slope * max(minutes - last.minutes, 0))
        return round(price, 2 if price >= 1 else 4)


class Priced(BaseModel):
    """One way to reach the margins."""

    minutes: float = Field(description="The mean length of an interview.")
    completes: int
    price: float = Field(description="For one complete.")
    cost: float


class PricedLength(BaseModel):
    fieldwise: Priced
    plain_split: Priced


class Promise(BaseModel):
    where: list[str]
    wanted: float
    margin: float = Field(description="The widest to expect among the questions that are held to it.")
    modelled_margin: float | None = Field(description="The same for modelled figures, in a subgroup that has them.")
    modelled_times: float | None = Field(description="The median modelled figure is worth this many times its base.")
    question_id: str = Field(description="The question that is likeliest to have it.")
    questions: int = Field(description="How many are held to it.")


class Core(BaseModel):
    units: list[str] = Field(description="Those that best predict the rest, or those that were named.")
    explains: float = Field(description="The share of the others' variance, beyond what attributes explain.")
    is_used: bool
    cost_with: float | None = Field(description="The cheapest split's, with this core.")
    cost_without: float | None


class PilotCost(BaseModel):
    model: str
    calls: int
    money: float | None = Field(description="About what the calls will cost, if the model has prices.")


class LlmVerdict(BaseModel):
    verdict: Literal["pays", "does_not_pay", "unclear"]
    predictions: int = Field(description="How many usable ones it was judged on.")
    explains: float = Field(description="The share of the variance that borrowing leaves.")
    explains_se: float
    price: float = Field(description="For one prediction.")
    saves: float = Field(description="On completes, in the cheapest split.")
    costs: float = Field(description="For that split's predictions.")
    total: float


class PricedPlan(BaseModel):
    people: int = Field(description="In the last wave.")
    is_weighted: bool
    splitting_pays: bool
    cheapest: Priced
    everything: Priced
    plain_split: Priced | None = Field(description="The cheapest with equal chances, and no borrowing.")
    lengths: list[PricedLength]
    promises: list[Promise]
    core: Core
    pilot: PilotCost | None = None
    llm: LlmVerdict | None = None
    summary: list[str] = Field([], description="The findings, in sentences.")
    notes: list[str]
    draft: dict[str, Any] = Field(description="A definition to create.")

    @property
    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Cost against length, for a plot. Both splits end at the whole questionnaire, where all designs meet."""
        end = (self.everything.minutes, self.everything.cost)
        ours = [(length.fieldwise.minutes, length.fieldwise.cost) for length in self.lengths]
        plain = [(length.plain_split.minutes, length.plain_split.cost) for length in self.lengths]
        level = [(minutes, self.everything.cost) for minutes, _ in ours[:1]]
        return {"Fieldwise": [*ours, end], "A plain split": [*plain, end], "Asking everything": [*level, end]}
