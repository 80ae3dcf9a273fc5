"""Find speeders and straight-liners. Nobody is excluded until an admin says so."""

from itertools import groupby
from statistics import median
from typing import Literal

from pydantic import BaseModel, Field

from fieldwise.fielding import exclusions
from fieldwise.fielding.schemas import Excluded, Exclusion
from fieldwise.records import queries
from fieldwise.records.rows import Record
from fieldwise.records.store import Store, StudyReader
from fieldwise.studies.study import Study
from fieldwise.values import Schema

SPEEDING = 1 / 3  # A speeder takes less than this share of the median time, which is the usual rule in the trade.
LEAST_TIMED = 10  # The median time is believed once there are this many completes.
BATTERY = 5  # A battery is this many questions in a row on one scale, which has at least LEAST_POINTS.
LEAST_POINTS = 4
Flag = Literal["speeder", "straight_liner"]


class Suspect(BaseModel):
    respondent_id: str
    flags: list[Flag]
    seconds: float | None


class Suspects(BaseModel):
    suspects: list[Suspect]


class ExcludeSuspects(Schema):
    flags: list[Flag] = Field(["speeder", "straight_liner"], min_length=1)
    refund: bool = False


def suspects(reader: StudyReader) -> Suspects:
    """List the speeders and straight-liners.

    Times are taken against each person's own planned length, since interviews differ.
    """
    study = reader.study
    people = []
    scales = {
        n: tuple(option.shown for option in question.scored)
        for n, question in study.predicted.items()
        if not question.nominal
    }
    for record in queries.all_records(reader.connection, study.pk):
        person = record.person
        if person.disposition == "complete" and person.exclusion is None:
            planned = person.planned or sum(study.seconds[number] for number in record.answers)
            pace = person.seconds / planned if person.seconds is not None and planned else None
            people.append((person, pace, _straight_lines(study, scales, record)))
    paces = [pace for _, pace, _ in people if pace is not None]
    fastest = SPEEDING * median(paces) if len(paces) >= LEAST_TIMED else 0
    flagged = []
    for person, pace, straight in people:
        flags: dict[Flag, bool] = {"speeder": pace is not None and pace < fastest, "straight_liner": straight}
        if raised := [flag for flag, applies in flags.items() if applies]:
            flagged.append(
                Suspect(respondent_id=person.id, flags=raised, seconds=person.seconds and round(person.seconds, 1))
            )
    return Suspects(suspects=flagged)


def _straight_lines(study: Study, scales: dict[int, tuple[str, ...]], record: Record) -> bool:
    """Whether they met a battery, and gave one answer throughout each that they met."""
    answered = [number for number in sorted(record.answers) if record.answers[number].value is not None]
    batteries = []
    for (_, scale), numbers in groupby(answered, lambda number: (study.questions[number].module, scales.get(number))):
        values = [record.answers[number].value for number in numbers]
        if scale and len(scale) >= LEAST_POINTS and len(values) >= BATTERY:
            batteries.append(values)
    return bool(batteries) and all(len(set(values)) == 1 for values in batteries)


def exclude(store: Store, study_id: str, request: ExcludeSuspects, actor: str) -> Excluded:
    with store.read(study_id) as reader:
        remaining = suspects(reader).suspects
    total = 0
    for flag in dict.fromkeys(request.flags):
        ids = [suspect.respondent_id for suspect in remaining if flag in suspect.flags]
        remaining = [suspect for suspect in remaining if flag not in suspect.flags]
        if ids:
            exclusion = Exclusion.model_construct(
                respondent_ids=ids, reason=flag.replace("_", "-"), refund=request.refund
            )
            total += exclusions.exclude_many(store, study_id, exclusion, actor).excluded
    return Excluded(excluded=total, unknown=[])
