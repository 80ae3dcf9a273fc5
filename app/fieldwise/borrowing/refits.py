"""Refit each study's borrowing as its rows change. Run as a module, this makes one fit for a worker."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from fieldwise import logs
from fieldwise.borrowing import measuring, stored
from fieldwise.borrowing.model.training import LEAST_PEOPLE
from fieldwise.db import tables
from fieldwise.db.bulk import upsert
from fieldwise.errors import NotFound, Unavailable
from fieldwise.logs import log
from fieldwise.records.frame_cache import FrameCache
from fieldwise.records.store import Store, StudyReader
from fieldwise.settings import Settings

# A fit to more rows than this has a process of its own, which gives way to the field and returns its memory.
SMALL = 25_000
# After a fit, a study rests for this many times as long as the fit took.
REST = 9
CLAIM_SECONDS = 15
RETRY_SECONDS = 60
PUT_OFF = 75  # This is the exit code of a fit that did not fail, but could not be made now.

_fit = tables.fits.c
_study = tables.studies.c
_CHANGED = (
    sa.select(_study.id, _study.pk, _study.tick)
    .join(tables.definitions)
    .outerjoin(tables.fits)
    .where(_study.tick > sa.func.coalesce(_fit.tick, 0), sa.func.coalesce(_fit.claimed_until, 0) < sa.bindparam("now"))
    .where((_study.state == "closed") | (sa.func.coalesce(_fit.rests_until, 0) < sa.bindparam("now")))
    .order_by(_study.state != "closed", sa.func.coalesce(_fit.rests_until, 0))
)
_NONE_YET = {"tick": 0, "people": 0, "rests_until": 0, "other_answers": True} | dict.fromkeys(
    ("failure", "gains", "model")
)


class FitResult(BaseModel):
    tick: int
    people: int
    other_answers: bool = True
    gains: list[list[float]] | None = None
    model: str | None = None


class Failed(Exception):
    """A fit failed. The message is shown in status."""


def compute(store: Store, study_id: str) -> FitResult:
    """Fit a study. This reads a frame of its own, so that no analyst waits for it."""
    with store.read(study_id) as reader:
        study = reader.study
        result = FitResult(tick=reader.row.tick, people=reader.tallies.people("respondent").n)
        if sum(reader.tallies.answers(n).y.n for n in study.items.keys() - study.core_questions) < LEAST_PEOPLE:
            return result
        shares = any(study.reported[number] != study.questions[number].measures for number in study.items)
        frame = FrameCache().frame(reader, distributions=shares)
    fitted = measuring.fit(frame)
    result.model = fitted.frame.model
    result.other_answers = fitted.other_answers
    result.gains = fitted.gains and [shares_left.tolist() for shares_left in fitted.gains]
    return result


class Refits:
    def __init__(self, store: Store, stopping: Callable[[], bool], rest: Callable[[float], None]) -> None:
        """Set up a worker's refits. After each small fit, `rest` is given the seconds that it took in this process."""
        self._store = store
        self._stopping = stopping
        self._rest = rest
        self._current: dict[int, int] = {}  # This holds the tick at which each study was found to need no fit.

    def due(self) -> list[str]:
        with self._store.database.read() as connection:
            changed = connection.execute(_CHANGED, {"now": self._store.clock()}).all()
        return [study.id for study in changed if self._current.get(study.pk) != study.tick]

    def run(self, study_id: str) -> None:
        with self._store.read(study_id) as reader:
            if stored.status(reader).current:
                self._current[reader.row.pk] = reader.row.tick
                return
            is_small = _rows(reader) <= SMALL
        if not self._claim(study_id, reader):
            return
        began = self._store.clock()
        saved = dict[str, Any](claimed_until=0)
        try:
            result = compute(self._store, study_id) if is_small else self._in_own_process(study_id, reader)
            saved |= result.model_dump() | {
                "failure": None,
                "rests_until": self._store.clock() + REST * (self._store.clock() - began),
            }
        except (NotFound, Unavailable):
            pass
        except Exception as error:
            log.exception("a fit for borrowing failed", study=study_id)
            cause = str(error) if isinstance(error, Failed) else type(error).__name__
            # The last fit is dropped too, since it may hold people who have since been excluded.
            saved = _NONE_YET | {"failure": cause, "claimed_until": self._store.clock() + RETRY_SECONDS}
        self._update(reader, saved)
        if is_small:
            self._rest(self._store.clock() - began)

    def _claim(self, study_id: str, reader: StudyReader) -> bool:
        with self._store.write(study_id) as tx:
            until = tx.connection.scalar(sa.select(_fit.claimed_until).where(_fit.study == tx.row.pk))
            if tx.row.pk != reader.row.pk or (until or 0) > tx.now:
                return False
            self._until = tx.now + CLAIM_SECONDS
            claim = {"study": tx.row.pk, "claimed_until": self._until}
            if until is None:
                upsert(tx.connection, tables.fits, [_NONE_YET | claim])
            else:
                tx.connection.execute(sa.update(tables.fits).where(_fit.study == tx.row.pk).values(claim))
        return True

    def _update(self, reader: StudyReader, values: dict[str, Any]) -> bool:
        """Save values under our claim.

        This returns False if the claim has been lost, as it is when someone is erased.
        """
        is_our_claim = (_fit.study == reader.row.pk) & (_fit.claimed_until == self._until)
        with self._store.database.write() as connection:
            kept = connection.execute(sa.update(tables.fits).where(is_our_claim).values(values)).rowcount > 0
        self._until = values["claimed_until"]
        return kept

    def _in_own_process(self, study_id: str, reader: StudyReader) -> FitResult:
        environment = os.environ | {"FIELDWISE_DATABASE_URL": self._store.settings.database_url, "OMP_NUM_THREADS": "1"}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, study_id], stdout=subprocess.PIPE, env=environment
        ) as child:
            try:
                with suppress(AttributeError, OSError):  # Not every system has priorities.
                    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
                output = self._wait_for(child, reader)
            finally:
                child.kill()
        if child.returncode == PUT_OFF or self._stopping():
            raise Unavailable("the fit was put off")
        if child.returncode:
            raise Failed("its process was killed, perhaps for lack of memory" if child.returncode < 0 else "an error")
        return FitResult.model_validate_json(output)

    def _wait_for(self, child: subprocess.Popen[bytes], reader: StudyReader) -> bytes:
        while not self._stopping():
            with suppress(subprocess.TimeoutExpired):
                return child.communicate(timeout=0.5)[0]
            is_running_out = self._until - self._store.clock() < CLAIM_SECONDS / 2
            if is_running_out and not self._update(reader, {"claimed_until": self._store.clock() + CLAIM_SECONDS}):
                break
        raise Unavailable("the fit was put off")


def _rows(reader: StudyReader) -> int:
    study = reader.study
    tallies = reader.tallies
    asked = sum(tallies.unit(number).drawn * len(unit.questions) for number, unit in enumerate(study.units))
    return max(asked, reader.row.people, sum(tallies.jobs(number, study.version).total for number in study.items))


def _main(study_id: str) -> int:
    logs.configure("error")
    store = Store(Settings.model_construct(database_url=os.environ["FIELDWISE_DATABASE_URL"]))
    try:
        sys.stdout.buffer.write(compute(store, study_id).model_dump_json().encode())
    except (NotFound, Unavailable, KeyboardInterrupt):
        return PUT_OFF
    except Exception:
        log.exception("a fit for borrowing failed in its own process", study=study_id)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
