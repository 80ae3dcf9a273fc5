"""What analysts ask for, and what they get."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from fieldwise.borrowing.stored import BorrowingStatus
from fieldwise.errors import Invalid
from fieldwise.questionnaire.measures import Figure
from fieldwise.stats.estimators import ESTIMATORS, EstimatorName
from fieldwise.values import Name, Schema, Text

Pluses = BeforeValidator(lambda name: "ppi++" if name == "ppi  " else name)  # In a URL, + is read as a space.
WeightsChoice = Literal["auto", "raked", "given", "none"]
Trim = Annotated[float, Field(gt=1, le=1e6, description="The largest weight, as a multiple of the mean.")]
OptionKey = Annotated[str | int | float | None, Field(description="For a single choice its label, and else its value.")]
Changed = Literal["scale", "wording", "base"]
Modelled = Annotated[bool, Field(description="Pull each column but the total towards the rest of the table.")]
ModelledBase = Annotated[float | None, Field(description="The plain answers that would be as precise.")]
Disagrees = Annotated[bool, Field(description="The modelled and the ordinary figure differ by more than chance.")]
Filters = Annotated[list[Text], Field(max_length=100, description="ATTRIBUTE:VALUE, or ATTRIBUTE:LOW..HIGH.")]
OptionValues = Annotated[
    list[float], Field(max_length=300, description="Take the share who chose one of these values.")
]


class WeightsRequest(Schema):
    weights: WeightsChoice | None = Field(
        None, description="auto is raked if the study has a population, and else any given."
    )
    margin: list[Text] = Field([], max_length=500, description="ATTRIBUTE:VALUE=SHARE, in place of the study's own.")
    trim: Trim | None = None


class Selection(WeightsRequest):
    confidence: float = Field(0.95, ge=0.5, le=0.9999)
    where: Filters = Field([])


class FiguresRequest(Selection):
    estimator: Annotated[EstimatorName, Pluses] = "stable"
    borrow: bool | None = Field(
        None, description="From the rest of each interview. `stable` and `shrunk` do by default."
    )
    question: list[Name] = Field([], max_length=2000, description="By default, all.")
    dont_know: Literal["out", "in"] = Field("out", description="Of the base of percentages. It is never in a mean's.")

    @property
    def borrows(self) -> bool:
        able = ESTIMATORS[self.estimator].borrows
        if self.borrow and not able:
            raise Invalid(f"the estimator {self.estimator} does not borrow; use stable, or leave this out", "borrow")
        return able and self.borrow is not False


class MeansRequest(FiguresRequest):
    anytime: bool = Field(False, description="Wider intervals that hold however often they are looked at.")
    shares: bool = Field(False, description="The share choosing each option, in place of the mean.")
    top: int | None = Field(None, ge=1, le=300, description="The share choosing one of this many highest values.")
    bottom: int | None = Field(None, ge=1, le=300)

    @property
    def figure(self) -> Figure:
        if sum(map(bool, (self.shares, self.top, self.bottom))) > 1:
            raise Invalid("ask for one of shares, top and bottom at a time", "shares")
        if self.top or self.bottom:
            return Figure("top", self.top) if self.top else Figure("bottom", self.bottom or 0)
        return Figure("shares" if self.shares else "usual")

    @property
    def needs_distributions(self) -> bool:
        return self.figure != Figure()


class EstimatesRequest(MeansRequest):
    by: Name | None = None
    modelled: Modelled = False

    @property
    def needs_distributions(self) -> bool:
        return self.modelled or super().needs_distributions


class TrendRequest(MeansRequest):
    reworded: bool = Field(False, description="Compare questions whose wording or base changed between waves, too.")


class DifferenceRequest(TrendRequest):
    versus: Filters = Field([])
    versus_question: Name | None = None
    versus_study: Name | None = Field(None, description="Another wave. Each is weighted by itself.")


class ModelRequest(Selection):
    estimator: Annotated[Literal["stable", "ppi++", "ppi", "human"], Pluses] = "stable"
    lam: float | None = Field(None, ge=0, le=1, alias="lambda", description="Fixes λ.")

    @model_validator(mode="after")
    def _check_lambda(self) -> Self:
        if self.lam is not None and self.estimator in ("ppi", "human"):
            raise ValueError("the estimators ppi and human have their own lambda; leave out one or the other")
        return self


class RegressionRequest(ModelRequest):
    question: Name
    kind: Literal["linear", "logistic"] = "linear"
    on: list[Name] = Field([], max_length=20, description="Attributes.")
    categorical: list[Name] = Field([], max_length=20, description="Those whose numbers are only codes.")
    option: OptionValues = Field([])

    @model_validator(mode="after")
    def _check_categorical(self) -> Self:
        if not set(self.categorical) <= set(self.on):
            raise ValueError("categorical must name attributes that are in `on`")
        return self


class Interval(BaseModel):
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Subject(BaseModel):
    question_id: str
    group: str | None = None
    option: OptionKey = None
    n: int = 0


@dataclass(slots=True)  # A reply has thousands, and checking each as a model took as long as estimating it.
class EstimateRow:
    question_id: str
    group: str | None
    option: OptionKey
    n: int
    estimate: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    n_paired: int
    n_pool: int
    human_mean: float | None
    human_ci_low: float | None
    human_ci_high: float | None
    lam: Annotated[float | None, Field(serialization_alias="lambda")]
    difficulty: float | None
    effective_n: float | None
    effective_base: Annotated[float | None, Field(description="Kish's, if weighted.")]
    reason: str | None
    field_share: Annotated[float | None, Field(description="Of the eligible respondents, those who had a chance.")]
    beta: Annotated[float | None, Field(description="The slope on the borrowed predictions; 0 if none were used.")]
    label: Annotated[str | None, Field(description="Of the option, or the net.")]
    adjustment: Annotated[float | None, Field(description="What was added to keep it in range, and shares adding up.")]
    n_checked: Annotated[int | None, Field(description="Of a coded question's answers, those that people checked.")]


@dataclass(slots=True)
class ModelledRow(EstimateRow):
    """If it is `modelled`, so are its estimate, standard error and interval. `direct` is the ordinary estimate."""

    modelled: bool
    direct: float | None
    direct_std_error: float | None
    direct_ci_low: float | None
    direct_ci_high: float | None
    modelled_base: ModelledBase
    disagrees: Disagrees


class Difference(Interval, Subject):
    versus_question_id: str
    versus_n: int
    n_shared: int
    reason: str | None = None
    label: str | None = None
    changed: Changed | None = Field(None, description="Between two waves.")


class Weighting(BaseModel):
    effective_base: float
    largest_weight: float
    largest_gap: float | None = Field(None, description="From a margin; above 0 if trimming kept one from being met.")


class MarginRow(BaseModel):
    variable: str
    value: str | None = Field(description="Null for people who have none, whose share is kept.")
    label: str
    n: int
    target: float
    unweighted: float
    achieved: float


class WeightsReport(Weighting):
    respondents: int
    design_effect: float = Field(description="Kish's.")
    smallest_weight: float
    steps: list[str]
    notes: list[str]
    margins: list[MarginRow]


class AnalysisReply(BaseModel):
    estimator: EstimatorName
    confidence: float
    weighting: Weighting | None = None
    notes: list[str] = []


class MeansReply(AnalysisReply):
    anytime: bool
    borrowing: BorrowingStatus | None = Field(None, description="Null unless the estimator borrows.")


class Estimates(MeansReply):
    estimates: list[EstimateRow] | list[ModelledRow]


class Differences(MeansReply):
    differences: list[Difference]


class Coefficient(Interval):
    term: str
    human: Interval
    reason: str | None = None


class FittedModel(AnalysisReply):
    name: str = Field(description="The question, or the conjoint.")
    kind: str
    n: int
    n_paired: int
    n_pool: int
    lam: float | None = Field(None, serialization_alias="lambda")
    reference: dict[str, str] = Field({}, description="Each categorical attribute's level that has no term.")
    coefficients: list[Coefficient] = []
    covariance: list[list[float | None]] | None = None
    reason: str | None = None
    detail: str | None = None


class Conjoints(BaseModel):
    conjoints: list[FittedModel]


class UnitForecast(BaseModel):
    id: str
    answers_needed: int
    budget_needed: float


class ForecastRequest(Schema):
    margin: float | None = Field(None, ge=0.0001, lt=1, description="As a share of each question's range.")
    where: Filters = Field([])
    share: float | None = Field(None, gt=0, le=1, description="Of that subgroup among completes, if not yet known.")
    weights: WeightsChoice = "auto"
    trim: Trim | None = None
    figures: Literal["reported", "all"] = Field("reported", description="all is every row of the topline.")


class QuestionForecast(BaseModel):
    id: str
    n: int
    margin: float | None = Field(description="That of its least precise figure now, as a share of the range.")
    answers_needed: int


class Length(BaseModel):
    minutes: float
    completes_needed: int


class Forecast(BaseModel):
    margin: float
    budget_needed: float = Field(description="Beyond what is spent.")
    shortfall: float = Field(description="Beyond the present budget.")
    completes_needed: int = Field(description="Beyond those made, at the present length and rates.")
    minutes: float
    lengths: list[Length] = Field(description="The same for other lengths of interview.")
    share: float
    units: list[UnitForecast]
    questions: list[QuestionForecast]
    weighting: Weighting | None
    notes: list[str]


class SavedBySource(BaseModel):
    """How much more the same total error would have needed. Below 0, the other way would have done better."""

    adapting: float | None = Field(description="With the policy uniform. Null in a study with a `target`.")
    borrowing: float = Field(description="From attributes and other answers.")
    predictions: float = Field(description="From the LLM, beyond borrowing and before its cost.")


class Savings(SavedBySource):
    """In money."""

    completes: SavedBySource
    predictions_cost: float = Field(description="At the operator's prices.")
