"""The request for a table book, and the parts of a book and of a trend."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from fieldwise.analysis.schemas import (
    AnalysisReply,
    Changed,
    Disagrees,
    FiguresRequest,
    Interval,
    MeansReply,
    Modelled,
    ModelledBase,
    WeightsReport,
)
from fieldwise.borrowing.stored import BorrowingStatus
from fieldwise.stats.letters import Correction
from fieldwise.values import Name, Text

SMALL_BASE = 30

RowKind = Literal["option", "dont_know", "net", "top", "bottom", "mean", "quantile"]


class TablesRequest(FiguresRequest):
    banner: list[Text] = Field([], max_length=50, description="A variable, or OUTER>INNER to nest; repeat it.")
    saved: Name | None = Field(None, description="One of the study's `banners`. Any banner and where are added to it.")
    box: int = Field(2, ge=1, le=100, description="The size of the top and bottom boxes.")
    correction: Correction = Field("none", description="For the comparisons within one row and variable.")
    small_base: int = Field(SMALL_BASE, ge=2, le=10_000, description="An effective base below this is not tested.")
    modelled: Modelled = False

    def total_alone(self) -> Self:
        """Return the request without its columns, and so with nothing to model."""
        return self.model_copy(update={"banner": [], "modelled": False})


class Column(BaseModel):
    letter: str
    variable: str | None = None
    value: str | None = None
    label: str
    n: int = Field(description="Respondents.")


@dataclass(slots=True)  # A pydantic model takes five times the memory, and a book has many of these.
class Cell:
    n: int
    above: Annotated[list[str], Field(description="The columns of the same variable that it is significantly above.")]
    reason: str | None = None
    estimate: float | None = None
    std_error: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(slots=True)
class ModelledCell(Cell):
    """If it is `modelled`, so are its estimate, standard error and interval. `above` is always of the `direct` ones."""

    modelled: bool = False
    direct: float | None = None
    direct_std_error: float | None = None
    direct_ci_low: float | None = None
    direct_ci_high: float | None = None
    modelled_base: ModelledBase = None
    disagrees: Disagrees = False


class Base(BaseModel):
    n: int
    effective: float
    small: bool


class BaseWithModelled(Base):
    modelled: ModelledBase = Field(description="The median of what the column's modelled figures are worth.")


class Row(BaseModel):
    label: str
    kind: RowKind
    is_share: bool
    cells: list[Cell | ModelledCell]
    bases: list[Base | BaseWithModelled] | None = Field(
        None, description="Its own, if it is of those shown an option, or in a summary."
    )


class Table(BaseModel):
    question_id: str
    text: str
    base: str
    bases: list[Base | BaseWithModelled]
    n_checked: list[int] | None = Field(None, description="For a coded question: each column's checked answers.")
    rows: list[Row]


class Summary(BaseModel):
    grid: str
    text: str
    rows: list[Row]


class Book(AnalysisReply):
    who: str = Field(description="The filter, in words.")
    effective_base: float = Field(description="Of those respondents.")
    modelled: bool = Field(False, description="It was asked for, and some columns can be modelled.")
    columns: list[Column]
    tables: list[Table]
    summaries: list[Summary]
    correction: Correction
    weights: WeightsReport | None
    borrowing: BorrowingStatus | None = None


class Change(Interval):
    significant: bool
    n_shared: int


class Point(Interval):
    study: str
    n: int = 0
    reason: str | None = None
    small: bool = Field(False, description="A change to or from a small base is never called significant.")
    changed: Changed | None = Field(None, description="Since the wave before.")
    change: Change | None = Field(None, description="From the wave before.")


class Series(BaseModel):
    question_id: str
    text: str
    option: str | int | float | None
    label: str | None
    is_share: bool
    base: Literal["question", "all", "shown"] = Field(description="Its answers, with don't-knows, or those shown it.")
    points: list[Point]


class Trend(MeansReply):
    waves: list[str]
    series: list[Series]


class BookWithTrend(Book):
    """For a page or a workbook, which show both as of one moment."""

    trend: Trend | None = None
    no_trend: str = ""  # This says why there is no trend, if the study has earlier waves.
