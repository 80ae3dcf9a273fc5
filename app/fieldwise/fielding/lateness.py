"""When leases often run out and are then answered, their money is held until the answers have had time."""

from dataclasses import asdict, dataclass, field, replace
from statistics import median_high
from typing import Self

import sqlalchemy as sa

from fieldwise.db.tables import assignments
from fieldwise.records.rows import Assignment, StudyRow
from fieldwise.studies.study import Study

FEWEST_LATE = 3
# Answers are often late if this share of the lapsed leases got one. It is low because, early on, most late answers are
# still to come.
OFTEN = 0.1
RECENT = 20  # The delays of this many late answers are remembered.


@dataclass(frozen=True)
class Lateness:
    expired: int = 0
    late: int = 0
    recent: list[float] = field(default_factory=list)  # These are in seconds after the lease ran out.

    @classmethod
    def of(cls, study_row: StudyRow) -> Self:
        return cls(**study_row.lateness or {})

    def wait(self, study: Study) -> float:
        """Say for how many seconds after a lease runs out to hold its money.

        The lease and this wait add up to twice the time that a late answer usually takes.
        """
        if self.late < max(FEWEST_LATE, OFTEN * self.expired):
            return 0
        return study.definition.lease_seconds + 2 * median_high(self.recent)


def count_expiry(study_row: StudyRow) -> None:
    lateness = Lateness.of(study_row)
    study_row.lateness = asdict(replace(lateness, expired=lateness.expired + 1))


def count_late(study_row: StudyRow, seconds: float) -> None:
    lateness = Lateness.of(study_row)
    study_row.lateness = asdict(replace(lateness, late=lateness.late + 1, recent=[*lateness.recent, seconds][-RECENT:]))


def awaited(connection: sa.Connection, study_row: StudyRow, study: Study, now: float) -> int:
    """Add up the money that is held for leases that have run out."""
    if not (wait := Lateness.of(study_row).wait(study)):
        return 0
    columns = assignments.c
    # A literal is needed to match the partial index.
    expired = (columns.study == study_row.pk) & sa.text("state = 'expired'")
    return int(
        connection.scalar(sa.select(sa.func.sum(columns.price)).where(expired, columns.expires_at > now - wait)) or 0
    )


def awaited_for(assignment: Assignment, study_row: StudyRow, study: Study, now: float) -> int:
    is_awaited = assignment.state == "expired" and assignment.expires_at > now - Lateness.of(study_row).wait(study)
    return assignment.price if is_awaited else 0
