"""A study, as it is read."""

from typing import Any

from pydantic import BaseModel

from fieldwise.studies.definitions import Definition, State


class StudyReply(Definition):
    """The definition as it stands now, and the state."""

    state: State


class StudySummary(BaseModel):
    id: str
    title: str
    state: State
    budget: float
    spent: float


class StudyList(BaseModel):
    studies: list[StudySummary]


class AuditEntry(BaseModel):
    at: str
    actor: str
    action: str
    detail: dict[str, Any]


class AuditLog(BaseModel):
    entries: list[AuditEntry]
