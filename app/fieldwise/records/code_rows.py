"""The rows that are kept about an open answer: a model's codes for it, and people's checks of it.

Each holds a digest of the text that it is about. So when an answer is corrected, its rows no longer apply, whichever
way the correction came.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from fieldwise.studies.study import Study


def digest_of(study: Study, text: str) -> int:
    """Hash a text under the study's secret, to a whole number above 0 that both databases can hold."""
    hashed = hashlib.blake2b(text.encode(), key=study.secret.encode(), person=b"open answer", digest_size=8)
    return int.from_bytes(hashed.digest()) >> 1 | 1


@dataclass
class ModelCodes:
    study: int
    person: int
    question: int
    digest: int
    tick: int = 0
    state: Literal["pending", "done", "failed"] = "pending"
    queue: str = ""  # This is the model that it waits for, or last waited for.
    due: float = 0  # While a worker has the row, this is when its claim runs out.
    attempts: int = 0
    outcome: str | None = None
    # The rest describe its codes, which stay in use while it waits for newer ones.
    model: str | None = None
    edition: int = 0  # This is the edition of the codeframe that they are from, or 0 if there are none.
    codes: list[int] = field(default_factory=list)
    unsure: bool = False


class Check(TypedDict):
    """One person's codes for an answer."""

    codes: list[int]
    edition: int
    tick: int
    drawn: bool  # The queue had handed the answer out. Otherwise somebody chose it.
    by: str  # This is the id of the checker's key.


@dataclass
class Checks:
    """An answer's place in the queue, and its checks."""

    study: int
    person: int
    question: int
    digest: int
    tick: int = 0
    rate: float = 0  # This and the next two are 0 until it joins the queue. See `stats.priority`.
    place: float = 0
    entered: int = 0
    held_until: float = 0  # Nobody else is given it before this time.
    held_edition: int = 0  # It was handed out under this edition of the codeframe. This is 0 again once it is checked.
    holder: str | None = None  # This stands for the browser that was last given it.
    history: list[Check] = field(default_factory=list)  # The last one stands.
