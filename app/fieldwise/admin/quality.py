"""Find speeders and straight-liners. Nobody is excluded until an admin says so."""

from statistics import median
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fieldwise.fielding import exclusions
from fieldwise.fielding.schemas import Excluded, Exclusion
from fieldwise.records import queries
from fieldwise.records.scan import Scan
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.arrays import Array
from fieldwise.values import Schema

SPEEDING = 1 / 3  # A speeder takes less than this share of the median time, which is the usual rule in the trade.
LEAST_TIMED = 10  # The median time is believed once there are this many completes.
BATTERY = 5  # A battery is this many questions in a row on one scale, which has at least LEAST_POINTS.
LEAST_POINTS = 4
NO_BATTERY = -1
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
    # Questions that share a module and a scale have the same number here.
    kinds = [(question.module, scales.get(number)) for number, question in enumerate(study.questions)]
    numbers = {kind: number for number, kind in enumerate(kinds) if len(kind[1] or ()) >= LEAST_POINTS}
    battery_of = np.array([numbers.get(kind, NO_BATTERY) for kind in kinds])
    for page in queries.pages_of_people(reader.connection, study.pk):
        completes = [person for person in page if person.disposition == "complete" and person.exclusion is None]
        whose, question, value = Scan(reader).stored(np.array([person.person for person in completes], int))
        seconds = np.bincount(whose, np.array(study.seconds)[question], page[-1].person + 1)
        is_number = ~np.isnan(value)
        straight = _straight_liners(whose[is_number], battery_of[question[is_number]], value[is_number])
        for person in completes:
            planned = person.planned or seconds[person.person]
            pace = person.seconds / planned if person.seconds is not None and planned else None
            people.append((person, pace, person.person in straight))
    paces = [pace for _, pace, _ in people if pace is not None]
    fastest = SPEEDING * median(paces) if len(paces) >= LEAST_TIMED else 0
    flagged = []
    for person, pace, is_straight in people:
        flags: dict[Flag, bool] = {"speeder": pace is not None and pace < fastest, "straight_liner": is_straight}
        if raised := [flag for flag, applies in flags.items() if applies]:
            flagged.append(
                Suspect(respondent_id=person.id, flags=raised, seconds=person.seconds and round(person.seconds, 1))
            )
    return Suspects(suspects=flagged)


def _straight_liners(person: Array, battery: Array, value: Array) -> set[int]:
    """Find those who met a battery, and gave one answer throughout each that they met.

    The arrays have an entry for each answer, in order of person and question.
    """
    if not len(person):
        return set()
    starts = np.flatnonzero(np.diff(person, prepend=-1) | np.diff(battery, prepend=NO_BATTERY))
    is_battery = (battery[starts] != NO_BATTERY) & (np.diff(starts, append=len(person)) >= BATTERY)
    varies = np.maximum.reduceat(value, starts) > np.minimum.reduceat(value, starts)
    return set(person[starts[is_battery]].tolist()) - set(person[starts[is_battery & varies]].tolist())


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
