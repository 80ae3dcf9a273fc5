"""What analysts ask for, and what they get."""

from typing import Annotated

from pydantic import BaseModel, Field

from fieldwise.stats.estimators import Estimator
from fieldwise.values import Schema

Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]


class Request(Schema):
    estimator: Estimator = "stable"
    confidence: Confidence = 0.95
    anytime: bool = Field(False, description="Wider intervals that hold however often they are looked at.")


class Row(BaseModel):
    question_id: str
    group: str | None = None
    option: str | None = Field(None, description="The label of the option, or options, whose share this is.")
    n: int = 0
    n_paired: int = 0
    n_pool: int = 0
    human_mean: float | None = None
    human_ci_low: float | None = None
    human_ci_high: float | None = None
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    lam: float | None = Field(None, serialization_alias="lambda")
    difficulty: float | None = None
    effective_n: float | None = None
    reason: str | None = None


class Estimates(BaseModel):
    estimator: Estimator
    confidence: float
    anytime: bool
    estimates: list[Row]
