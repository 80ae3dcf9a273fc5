"""Hand out the next answers to check. Each is held for one checker, and comes without the model's codes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.coded.samples import LEAST_CHECKS, parts_of
from fieldwise.coding import answers, checks
from fieldwise.coding.schemas import NextChecks, ToCheck
from fieldwise.db import tables
from fieldwise.db.bulk import upsert
from fieldwise.errors import Conflict
from fieldwise.records import frame_cache
from fieldwise.records.code_rows import Checks, digest_of
from fieldwise.records.coded import CodedAnswers
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.stats import priority
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.policies import PooledUcb

MOST_TRIES = 20
# Where the model has not coded an answer yet, it is taken to have so many codes, and to be this doubtful.
USUAL_CODES = 2
USUAL_DOUBT = 0.5


class _Line(NamedTuple):
    """One question's queue."""

    number: int
    answers: CodedAnswers
    free: Array  # These are the places of the answers that want a check and that nobody holds, in the queue's order.
    held: int


def next_answers(store: Store, study_id: str, wanted: NextChecks, holder: str | None = None) -> list[ToCheck]:
    """Choose from a snapshot, and take them under the study's lock. Choose again for any that someone else took first.

    `holder` stands for a browser, which can find its answer again.
    """
    with frame_cache.with_reader(store, study_id) as (frame, reader):
        numbers = _questions(reader, wanted.question)
    for number in numbers:
        _join(store, reader, number, frame.coded[number])
    handed = list[ToCheck]()
    for _ in range(MOST_TRIES):
        with frame_cache.with_reader(store, study_id) as (frame, reader):
            lines = [_line(frame, number, reader.now) for number in _questions(reader, wanted.question)]
            order = _order(frame, lines, wanted.count - len(handed), store.chance.generator)
        if not order:
            break
        with store.write(study_id) as tx:
            taken = _take(tx, lines, order, holder) if answers.is_unchanged(tx, reader) else []
        handed += taken
        if len(taken) == len(order):
            break
    return handed


def _questions(reader: StudyReader, question_id: str | None) -> list[int]:
    if question_id:
        return [answers.coded_question(reader.study, question_id)]
    if not reader.study.coded:
        raise Conflict("no question has a codeframe; give one a codeframe first")
    return list(reader.study.coded)


def _rates(coded: CodedAnswers) -> Array:
    is_coded = coded.model_set > 0
    counts = np.array([len(code_set.values) for code_set in coded.code_sets])
    doubt = np.where(is_coded, coded.unsure, np.where(coded.has_failed, 1, USUAL_DOUBT))
    return priority.rates(doubt, np.where(is_coded, counts[coded.model_set], USUAL_CODES), coded.words)


def _join(store: Store, reader: StudyReader, number: int, coded: CodedAnswers) -> None:
    """Give the answers that are not in the queue their rates and their random places, which never change afterwards."""
    rate = _rates(coded)
    for chunk in answers.in_chunks(np.flatnonzero(coded.entered == 0)):
        with store.write(reader.row.id) as tx:
            if not answers.is_unchanged(tx, reader):
                return
            people = coded.person[chunk].tolist()
            stored = checks.stored_checks(tx, number, people)
            place = (1 - tx.rng.random(len(chunk))) / rate[chunk]
            rows = []
            for person, digest, *drawn in zip(
                people, coded.digest[chunk].tolist(), rate[chunk].tolist(), place.tolist(), strict=True
            ):
                row = stored.get(person)
                if row and row.digest != digest and (row.held_until > tx.now or row.tick > reader.row.tick):
                    continue  # A checker is still reading the text that it had before, or it has changed again.
                if row is None or row.digest != digest:
                    row = Checks(tx.row.pk, person, number, digest)
                if not row.entered:
                    row.rate, row.place = drawn
                    row.tick = tx.next_tick()
                    row.entered = row.tick
                    rows.append(row)
            upsert(tx.connection, tables.checks, list(map(vars, rows)))


def _line(frame: Frame, number: int, now: float) -> _Line:
    coded = frame.coded[number]
    is_wanted = (coded.entered > 0) & ~coded.by_people.is_known.all(axis=1)
    is_held = coded.held_until > now
    free = np.flatnonzero(is_wanted & ~is_held)
    return _Line(number, coded, free[np.argsort(coded.place[free])], int((is_wanted & is_held).sum()))


def _order(frame: Frame, lines: list[_Line], count: int, rng: np.random.Generator) -> list[int]:
    """Choose the line for each of the next checks, by the UCB index of the allocation paper.

    Each question first gets enough checks to have intervals at all.
    """
    left = np.array([len(line.free) for line in lines], int)
    if np.count_nonzero(left) <= 1:
        return np.repeat(np.arange(len(lines)), np.minimum(left, count)).tolist()
    need, n = np.array([_need(frame, line) for line in lines]).T
    design = Design.of([2] * len(lines))
    order = []
    for _ in range(min(count, left.sum())):
        order.append(chosen := int(PooledUcb().choose(need, n, left > 0, design, rng, LEAST_CHECKS)))
        left[chosen] -= 1
        n[chosen] += 1
    return order


def _need(frame: Frame, line: _Line) -> tuple[float, float]:
    """Find a question's importance times an upper bound on its difficulty, and the checks that it has or is getting.

    Its difficulty is the variance of the person's ticks less the prediction, summed over the codes. Its checks are
    counted by what they are worth, which falls when new answers come or a code is added.
    """
    parts = parts_of(frame, line.number)
    difficulty = 0.0
    for part in parts.all:
        prediction = part.prediction(uses_model=True)
        is_code = [not measure.is_net for measure in part.measures]
        variance = prediction.errors.variance[is_code].sum()
        checks = prediction.errors.checks
        # Errors are counted like rare events, so this is about two standard errors and one error more.
        difficulty += variance + 2 * np.sqrt(variance / checks) + 1 / checks
    reach = parts.whole.reach
    worth = ratio(1, 1 / reach.worth + ratio(1, reach.base)).item()
    n = worth if parts.whole.has_enough else min(worth, LEAST_CHECKS - 1)
    return frame.study.questions[line.number].weight * difficulty, n + line.held + parts.whole.sample.is_waiting.sum()


def _take(tx: StudyTransaction, lines: list[_Line], order: list[int], holder: str | None) -> list[ToCheck]:
    by_line = {place: iter(_front(tx, lines[place], count, holder)) for place, count in Counter(order).items()}
    return [answer for place in order if (answer := next(by_line[place], None))]


def _front(tx: StudyTransaction, line: _Line, count: int, holder: str | None) -> list[ToCheck]:
    """Hold the answers at the front of a line, but for any that have been taken, checked or corrected meanwhile."""
    study = tx.study
    people = line.answers.person[line.free[:count]].tolist()
    editions = study.coded[line.number].whole_editions()
    stored = checks.stored_checks(tx, line.number, people)
    written = answers.by_number(answers.reader_of(tx), line.number, people)
    rows = []
    for row in (stored[person] for person in people if person in written):
        is_checked = row.history and row.history[-1]["edition"] in editions
        is_same = digest_of(study, written[row.person].text) == row.digest
        if is_same and row.entered and row.held_until <= tx.now and not is_checked:
            checks.hold(tx, row, holder)
            rows.append(row)
    upsert(tx.connection, tables.checks, list(map(vars, rows)))
    return [checks.to_check(study, row, written[row.person]) for row in rows]
