"""Who had a chance of a question. Where some of the eligible had none, its figures describe only the others."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.people import Cut
from fieldwise.questionnaire.conditions import Condition
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.records.sources import sources_of
from fieldwise.records.unasked import gates_first, let_in_by_a_correction, never_met, read_by
from fieldwise.stats.arrays import Array

LEAST_FIELD_SHARE = 0.9


class _Reach(NamedTuple):
    """How everyone stood to a question. Arrays are indexed by person."""

    # This is 1 or 0 where it is known. Someone who never met a question that decides it counts as a part of a person:
    # the share of the others who are eligible.
    eligible: Array
    had_chance: Array

    @property
    def missed(self) -> Array:
        return np.asarray((self.eligible > 0) & ~self.had_chance)


class _Known(dict[int, _Reach | None]):
    """The reach of each question that has been worked out, by the question's number."""


def _reach(frame: Frame, number: int) -> _Reach | None:
    """Return a question's reach, or None if all who are eligible had a chance."""
    known = frame.derived.get(_Known)
    if number not in known:
        for question in gates_first(frame, number, known):
            reach = _reach_after_gates(frame, question)
            known[question] = reach if reach and reach.missed.any() else None
    return known[number]


def _reach_after_gates(frame: Frame, number: int) -> _Reach | None:
    """Work out a question's reach, or return None if nobody missed it or a gate.

    A gate is a question that its conditions read. The reach of each gate must be known already.
    """
    rows = weighed(frame, number)
    late = _let_in_too_late(frame, number)
    unit_condition, own_condition = frame.study.conditions_of(number)
    eligible = rows.eligible | late
    had_chance = rows.represented & ~late
    # Someone in a file who broke off is no gap in the design, as long as the file has the question.
    sources = sources_of(frame)
    if (broke_off := frame.unfinished & (sources.source >= 0)).any():
        eligible &= had_chance | ~broke_off | sources.without(number)
    missed_unit_gate = _missed_a_gate(frame, unit_condition)
    missed_own_gate = _missed_a_gate(frame, own_condition)
    if not ((eligible & ~had_chance) | missed_unit_gate | missed_own_gate).any():
        return None
    # A file that lacks a gate has no answers behind it either, which does not show that its people were not eligible.
    eligible |= missed_own_gate & sources.open_to_unit(number)
    if unit_condition:
        # An import leaves a unit open to people whose answers cannot decide it, but they are not known to be eligible.
        eligible &= frame.holds(unit_condition) | had_chance | ~missed_unit_gate
    for_unit = _filled_in(eligible, is_unknown=missed_unit_gate & ~(eligible & had_chance), among=frame.respondent)
    if not own_condition:
        return _Reach(for_unit, had_chance)

    # A follow-up applies to only some of its unit's people, and those who never met its gate could be among them.
    applies = frame.holds(own_condition)
    is_unknown = missed_own_gate | never_met(frame, read_by(frame, own_condition))
    is_unknown[rows.column.person[rows.column.responded]] = False
    for_question = for_unit * _filled_in(applies, is_unknown, among=eligible)
    return _Reach(for_question, had_chance & (applies | ~missed_own_gate))


def _missed_a_gate(frame: Frame, condition: Condition | None) -> Array:
    """Say, by person, who had no chance of some question that a condition reads."""
    missed = np.zeros(len(frame.counted), bool)
    known = frame.derived.get(_Known)
    for number in read_by(frame, condition):
        if gate := known.get(number):
            missed |= gate.missed
    return missed


def _filled_in(holds: Array, is_unknown: Array, among: Array) -> Array:
    """Where a condition is unknown, fill in the share for whom it holds, of those `among` whom it is known."""
    known = among & ~is_unknown
    return np.where(is_unknown, holds[known].mean() if known.any() else 1.0, holds)


def _let_in_too_late(frame: Frame, number: int) -> Array:
    """Mark the people whom a correction made eligible for the question, and who have not come back for it."""
    late = let_in_by_a_correction(frame, number)
    if not late.any():
        return late
    # Those who were corrected before the draw had their chance, and the answers of some stand for the rest.
    rows = weighed(frame, number)
    has_answered = rows.column.responded & late[rows.column.person]
    if 2 * rows.answers[has_answered].sum() >= late.sum():
        return np.zeros(len(late), bool)
    late[rows.column.person[has_answered]] = False
    return late


def field_shares(cut: Cut, numbers: Collection[int]) -> dict[int, float]:
    """Find, for each question, the share of a column's eligible people who had a chance of it and of the cut."""
    frame = cut.people.frame
    members = cut.members
    partial = list(filter(None, (_reach(frame, gate) for gate in cut.rests_on)))
    if not partial:
        return {number: _share(_reach(frame, number), members) for number in numbers}
    missed = np.any([gate.missed for gate in partial], axis=0)
    of_all = _Reach(np.prod([gate.eligible for gate in partial], axis=0), ~missed)
    # It is not known which column those who missed the cut are in, so each is taken to lack its part of them.
    candidates = _candidates(cut)
    members = members[~missed[members]]
    shares = {}
    for number in numbers:
        reach = _reach(frame, number)
        eligible = reach.eligible if reach else weighed(frame, number).eligible
        # A person may count as partly eligible for the cut, and for the question. For both, we take the smaller part,
        # which is exact where one is a follow-up to the other.
        for_both = (gate._replace(eligible=np.minimum(gate.eligible, eligible)) for gate in (*partial, of_all))
        of_cut = min(_share(gate, candidates) for gate in for_both)
        shares[number] = of_cut * _share(reach, members) if eligible[cut.members].any() else 1.0
    return shares


def _share(reach: _Reach | None, among: Array) -> float:
    """Find the share of the eligible, among these people, who had a chance."""
    if reach is None:
        return 1.0
    eligible = reach.eligible[among]
    had_chance = reach.had_chance[among]
    return float(eligible[had_chance].sum() / eligible.sum()) if eligible.any() else 1.0


def _candidates(cut: Cut) -> Array:
    """Say, by person, who fits a column in all but the questions that some people had no chance of."""
    people = cut.people
    fits = people.frame.counted.copy()
    for filters in cut.filters:
        known = [part for part in filters if not any(_reach(people.frame, n) for n in people.questions_behind([part]))]
        fits &= people.variables.fitting(known, "where")
    return fits
