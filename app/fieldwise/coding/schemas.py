"""What admins and checkers send about open answers, and what they get."""

from typing import Annotated

from pydantic import BaseModel, Field

from fieldwise.questionnaire.codeframes import MAX_CODES, Code, Description, Nets, Values
from fieldwise.values import Count, Name, Schema

MOST_AT_ONCE = 100_000


class SetCoding(Schema):
    model: Name | None = Field(
        None, description="A name from the operator's settings, supplied, or null. If left out, it stays as it is."
    )
    codes: list[Code] | None = Field(None, max_length=MAX_CODES, description="If left out, they stay as they are.")
    nets: Nets | None = Field(None, description="If left out, they stay, less any codes that have gone.")
    reworded: Values = Field([], description="Codes whose words have changed, and whose meaning has not.")
    merged: dict[int, Values] = Field({}, max_length=MAX_CODES, description="For a code, those that it takes in.")


class Merge(Schema):
    codes: Values = Field(min_length=1)
    into: Count
    label: Name | None = None


class NewCode(Schema):
    label: Name
    description: Description = ""


class DraftRequest(Schema):
    model: Name | None = Field(None, description="By default the question's, or the study's, or else `default`.")
    most_codes: Annotated[Count, Field(ge=2, le=60)] = 20
    answers: Annotated[Count, Field(ge=1, le=1000)] = Field(200, description="At most this many are sent.")


class Drafted(BaseModel):
    codes: list[Code]
    model: str
    answers_sent: int


class SuppliedCodes(Schema):
    respondent_id: Name
    codes: Values
    unsure: bool = False


class Supply(Schema):
    predictions: list[SuppliedCodes] = Field(min_length=1, max_length=MOST_AT_ONCE)


class NextChecks(Schema):
    count: Annotated[Count, Field(ge=1, le=1000)] = 1
    question: Name | None = Field(None, description="By default, the UCB index chooses for each answer.")


class OfAnswer(Schema):
    question_id: Name
    respondent_id: Name


class NewCheck(OfAnswer):
    codes: Values
    edition: Count | None = Field(None, description="Of the codeframe that the checker saw, if that is known.")


class NewChecks(Schema):
    checks: list[NewCheck] = Field(min_length=1, max_length=MOST_AT_ONCE)


class ToCheck(BaseModel):
    question_id: str
    respondent_id: str
    text: str
    earlier_codes: list[int] | None = Field(None, description="A person's, if the codeframe has changed since.")
    new_codes: list[int] | None = Field(None, description="Those that were added or changed since.")


class Handed(BaseModel):
    answers: list[ToCheck]
    editions: dict[str, int] = Field(description="Of each question's codeframe, which can be sent with a check.")


class LeftOut(BaseModel):
    respondent_id: str
    reason: str


class Stored(BaseModel):
    stored: int
    left_out: list[LeftOut] = []
    ignored_columns: list[str] = []
    notes: list[str] = []


class Cost(BaseModel):
    """What it will take for the model to code the answers that there are now. Each later one costs a call."""

    calls: int
    input_tokens_per_call: int
    money_per_call: float | None = Field(description="Null if the model has no prices.")
    money: float | None
    within_budget: bool
    prompt: str = Field(description="All that is sent, with a stand-in for the answer.")


class Codebook(BaseModel):
    question_id: str
    model: str | None
    edition: int
    codes: list[Code]
    nets: dict[str, list[int]]


class Changed(Codebook):
    dry_run: bool
    cost: Cost | None = Field(description="Null unless a model is to be called.")
    ignored_columns: list[str] = []
    notes: list[str]


class CodeErrors(BaseModel):
    """Among the checks of answers that the model coded."""

    value: int
    label: str
    agreed: int
    missed: int = Field(description="The person chose it, and the model did not.")
    added: int = Field(description="The model chose it, and the person did not.")
    instead: str | None = Field(description="The code that the model most often added where it missed this one.")


class Progress(Codebook):
    answers: int
    coded_by_model: int
    waiting_for_model: int
    model_stopped: str | None = Field(description="Why, if answers are waiting and no calls are being made.")
    failed: int
    checked: int
    to_check_again: int = Field(description="Checked before a code was added or changed.")
    waiting_checks: int = Field(description="These count once the answers handed out before them are checked.")
    has_enough_checks: bool
    margin: float | None = Field(description="That of the least precise code's share, at 95%.")
    least_margin: float | None = Field(description="What it would be if every answer were checked.")
    wanted_margin: float
    checks_needed: int | None = Field(description="Beyond those made. Null if no number of checks would reach it.")
    agreement: float | None = Field(
        description="The share of answers to which the model gives the same codes as a person."
    )
    errors: list[CodeErrors]
    notes: list[str]


class Codings(BaseModel):
    questions: list[Progress]


class CodedAnswer(BaseModel):
    respondent_id: str
    text: str
    model_codes: list[int] | None
    unsure: bool
    checked_codes: list[int] | None


class CodedAnswerList(BaseModel):
    count: int
    answers: list[CodedAnswer]
