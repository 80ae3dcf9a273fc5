"""What a panel's routes give. Whatever a model inferred says so."""

from typing import Literal

from pydantic import BaseModel

CAVEAT = (
    "Model-based: inferred from members whom the model chose, and earlier respondents. These are not survey estimates."
)


class Inferred(BaseModel):
    model_based: Literal[True] = True
    note: str = CAVEAT
    reason: str | None = None  # This says why there are no figures.


class Chance(BaseModel):
    value: float
    label: str
    probability: float


class Predicted(BaseModel):
    question_id: str
    value: float  # This is the value of the likeliest option.
    options: list[Chance]


class Shares(Inferred):
    members: int
    targets: list[Predicted]


class Member(BaseModel):
    id: str
    targets: list[Predicted]


class MemberPage(Inferred):
    members: list[Member]
    next_offset: int | None


class Round(BaseModel):
    number: int
    question_id: str
    state: Literal["open", "closed"]
    expected_gain: float
    invited: int
    answered: int
    opened_at: str
    closed_at: str | None
    shares: Shares | None


class Invitations(Round):
    invitations: list[str]


class PanelStatus(BaseModel):
    state: Literal["untrained", "training", "ready", "failed"]
    detail: str | None
    members: int
    rounds: list[Round]
    notes: list[str] = []  # The notes are on a training file that has just been read.
