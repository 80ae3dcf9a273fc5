"""What a survey platform sends, and what it gets back."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.answers import AnswerFormat
from fieldwise.questionnaire.placeholders import is_unresolved
from fieldwise.studies.definitions import MAX_QUESTIONS
from fieldwise.values import Name, Schema, Text, as_text

MAX_HISTORY = 1000
# MTurk sends this in a preview.
NOT_A_PERSON = "ASSIGNMENT_ID_NOT_AVAILABLE"
NOTICE = "Only if there is something to say: what a correction led to, or why a part of the call had no effect."
FLAT = ("attributes", "answers", "variables")

AssignmentStatus = Literal[
    "assigned", "test", "closed", "paused", "finished", "screened_out", "over_quota", "full", "declined"
]
ResponseStatus = Literal["recorded", "duplicate", "revised", "ignored", "test"]


def _listed(value: Any) -> Any:
    """Read a list, or the comma-separated text that a form must send in its place."""
    if isinstance(value, str):
        return [part for part in value.split(",") if part.strip()]
    return value


def _blank_as_none(value: Any) -> Any:
    return None if as_text(value) == "" else value


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "1", "yes", "on")


Blankable = BeforeValidator(_blank_as_none)


class EarlierAnswer(Schema):
    question: Text
    answer: Text


class Profile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    attributes: dict[str, Any] = Field(default_factory=dict, description="Undeclared ones are only named in status.")
    history: Annotated[list[EarlierAnswer] | None, Blankable] = Field(None, max_length=MAX_HISTORY)
    exclude: Annotated[list[Name] | None, BeforeValidator(_listed)] = Field(None, max_length=MAX_QUESTIONS)
    weight: Annotated[float | None, Blankable] = Field(None, ge=0, le=1e9, description="A survey weight.")


class Call(Profile):
    """Either field route. Other fields are named in status and not refused, since a platform's webhook adds its own."""

    respondent_id: Name
    assignment_id: Annotated[Name | None, Blankable] = None
    answers: dict[str, Any] = Field(default_factory=dict, max_length=MAX_QUESTIONS)
    clear: Annotated[list[Name] | None, BeforeValidator(_listed)] = Field(
        None, max_length=MAX_QUESTIONS, description="Questions whose earlier answers are taken back."
    )
    variables: dict[str, Any] = Field(default_factory=dict, description="Arms, if the platform has drawn them itself.")
    answer_format: Annotated[AnswerFormat | None, Blankable] = Field(None, description="For this call's answers.")
    token: Annotated[Name | None, Blankable] = Field(None, description="With a public key: the respondent's token.")
    idempotency_key: Annotated[Name | None, Blankable] = Field(None, description="The same in each repeat of a call.")
    answered_at: Annotated[datetime | None, Blankable] = Field(None, description="ISO 8601, or seconds since 1970.")
    finished: Annotated[bool, BeforeValidator(_is_true)] = Field(False, description="They were shown all their units.")
    declined: Annotated[bool, BeforeValidator(_is_true)] = Field(False, description="They would not consent.")
    test: Annotated[bool, BeforeValidator(_is_true)] = False


class Webhook(BaseModel):
    """The platform's own body."""

    model_config = ConfigDict(extra="allow")


class AssignmentReply(BaseModel):
    status: AssignmentStatus
    assignment_id: str
    unit: str
    units: list[str] = Field(description="All those still to come, this one first, once the draw is made.")
    units_text: str = Field(description="The same as |a|b|, for platforms that can only search a text.")
    expires_at: str
    questions: list[dict[str, Any]]
    variables: dict[str, Any] = Field(description="The person's arms, and what they set.")
    progress: float = Field(description="The share of the interview that is done, roughly.")
    token: str = Field(description="With a public key: send it back in this respondent's later calls.")
    response_status: ResponseStatus | Literal[""] = Field(description="What became of answers sent with this call.")
    notice: str = Field("", description=NOTICE)


class ResponseReply(BaseModel):
    status: ResponseStatus
    late: bool
    notice: str = Field("", description=NOTICE)


class Exclusion(Schema):
    respondent_ids: list[Name] = Field(min_length=1, max_length=10_000)
    reason: Name = "excluded"
    refund: bool = Field(False, description="Return what their answers cost to the budget.")


class Excluded(BaseModel):
    excluded: int
    unknown: list[str]


def nested(fields: dict[str, Any]) -> dict[str, Any]:
    """Gather flat keys such as `answers.fare` under their parents."""
    call = {name: value for name, value in fields.items() if not (name in FLAT and value in (None, ""))}
    for name, value in fields.items():
        parent, dot, child = name.partition(".")
        if dot and parent in FLAT:
            known = call.setdefault(parent, {})
            if not isinstance(known, dict) or known.setdefault(child, value) != value:
                raise Invalid(f"{quoted(name)}: it is also given, differently, under {parent}; send it once")
    return call


def is_test(fields: dict[str, Any]) -> bool:
    """Whether a call is a preview, or comes from a test button that has sent its piped text unresolved."""
    respondent = str(fields.get("respondent_id"))
    return (
        is_unresolved(respondent)
        or NOT_A_PERSON in (respondent, fields.get("assignmentId"), fields.get("assignment_id"))
        or str(fields.get("Q_CHL")).lower() in ("preview", "test")
        or _is_true(fields.get("test"))
    )
