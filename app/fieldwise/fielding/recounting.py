"""Put the people who are in a study already into its new or changed quotas.

Completes are nearly all of them, and are sorted before the study is locked. Under the lock they are moved in bulk, and
only those who are under way, or have changed meanwhile, are read again.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.fielding import places
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.conditions import parse
from fieldwise.records.rows import ACTIVE
from fieldwise.records.scan import Scan
from fieldwise.records.store import StudyReader
from fieldwise.records.tallies import InterviewTally, bump
from fieldwise.records.transaction import StudyTransaction
from fieldwise.scheduling.priority import giving_way
from fieldwise.studies.study import Study

PEOPLE_AT_ONCE = 2000


class Move(NamedTuple):
    before: tuple[str, ...]
    after: tuple[str, ...]
    is_tallied: bool  # Someone who is excluded keeps their quotas, and fills no place in them.


@dataclass
class Recount:
    changed: set[str]
    tick: int  # The completes were read as they stood at this tick.
    moves: dict[Move, list[int]] = field(default_factory=dict)


def prepare(reader: StudyReader, study: Study, changed: set[str]) -> Recount:
    """Find which completes the `changed` quotas will move. `study` is the study as it will be."""
    recount = Recount(changed, reader.row.tick)
    conditions = {quota.id: parse(quota.when) for quota in study.definition.quotas if quota.id in changed}
    names = sorted(study.skip_logic.sources(name for condition in conditions.values() for name in condition.reads))
    questions = sorted({number for name in names for number in study.variables[name].questions})
    matches: dict[str, list[str]] = {}  # People who have the same values match the same quotas.
    for person, answers in _completes(reader, questions) if changed else ():
        attributes = person.later_attributes or person.attributes
        values = repr((list(map(attributes.get, names)), answers, person.arms))
        if values not in matches:
            facts = Facts(study, attributes, answers.get, lambda _: True, person.arms or {})
            matches[values] = [name for name, condition in conditions.items() if facts.verdict(condition)]
        before = tuple(person.quotas or ())
        if (after := tuple(_with(before, changed, matches[values]))) != before:
            recount.moves.setdefault(Move(before, after, person.exclusion is None), []).append(person.person)
    return recount


def _completes(reader: StudyReader, questions: list[int]) -> Iterator[tuple[Any, dict[int, Any]]]:
    """Yield part of each complete's row, and their answers to these questions."""
    c = tables.people.c
    query = sa.select(c.person, c.exclusion, c.quotas, c.attributes, c.later_attributes, c.arms)
    query = query.where(c.study == reader.row.pk, c.disposition == "complete")
    for start in range(1, reader.row.people + 1, PEOPLE_AT_ONCE):
        numbers = np.arange(start, start + PEOPLE_AT_ONCE)
        said = Scan(reader).latest(numbers, questions)
        some = query.where(c.person.between(start, start + PEOPLE_AT_ONCE - 1))
        for person in giving_way(reader.connection.execute(some).all()):
            yield person, {number: values.get(person.person) for number, values in said.items()}


def _with(quotas: Collection[str], changed: set[str], matched: list[str]) -> list[str]:
    return [quota for quota in quotas if quota not in changed] + [quota for quota in matched if quota in changed]


def apply(tx: StudyTransaction, recount: Recount) -> None:
    """Carry out a recount. Call this before any person is read in the transaction."""
    if not recount.changed:
        return
    c = tables.people.c
    for move, people in recount.moves.items():
        moved = 0
        for start in range(0, len(people), PEOPLE_AT_ONCE):
            unchanged = (
                c.study == tx.row.pk,
                c.tick <= recount.tick,
                c.person.in_(people[start : start + PEOPLE_AT_ONCE]),
            )
            update = sa.update(tables.people).where(*unchanged).values(quotas=list(move.after) or None)
            moved += tx.connection.execute(update).rowcount
        for quotas, sign in ((move.before, -1), (move.after, 1)) if move.is_tallied else ():
            for quota in quotas:
                bump(tx.tallies.edit(InterviewTally).complete_in, quota, sign * moved)
    is_left = c.disposition.in_(ACTIVE) | ((c.disposition == "complete") & (c.tick > recount.tick))
    for record in tx.by_number(
        tx.connection.scalars(sa.select(c.person).where(c.study == tx.row.pk, is_left))
    ).values():
        matched = places.facts_of(tx.study, record, record.person.disposition == "complete").screening().quotas
        tx.progress(record, quotas=_with(record.person.quotas or (), recount.changed, matched) or None)
