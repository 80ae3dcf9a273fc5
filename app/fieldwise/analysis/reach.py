"""Who had a chance of a question. Where some of the eligible had none, its figures describe only the others."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fieldwise.analysis import hidden
from fieldwise.analysis.people import Cut
from fieldwise.analysis.unasked import never_met
from fieldwise.errors import listed
from fieldwise.questionnaire.conditions import Condition, parse
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array

LEAST_FIELD_SHARE = 0.9


class _Reach(NamedTuple):
    """By person. Someone who never met a question that decides it is eligible in part, as the others are on average."""

    eligible: Array
    had_chance: Array

    @property
    def missed(self) -> Array:
        return np.asarray((self.eligible > 0) & ~self.had_chance)


class _Known(dict[int, _Reach | None]):
    """By question."""


def _reach(frame: Frame, number: int) -> _Reach | None:
    """None if all who are eligible had a chance."""
    known = frame.derived.get(_Known)
    if number not in known:
        for each in sorted(_with_gates(frame, number, known)):
            found = _worked_out(frame, each)
            known[each] = found if found and found.missed.any() else None
    return known[number]


def _with_gates(frame: Frame, number: int, known: Collection[int]) -> set[int]:
    """A question, and those not yet `known` that decide who is asked it, however indirectly."""
    found, waiting = {number}, [number]
    while waiting:
        for condition in _conditions(frame, waiting.pop()):
            gates = {gate for gate in _gates(frame, condition) if gate not in known and gate not in found}
            found |= gates
            waiting += gates
    return found


def _conditions(frame: Frame, number: int) -> tuple[Condition | None, Condition | None]:
    """That of the question's unit, and its own."""
    study, own = frame.study, frame.study.questions[number].ask_if
    return study.units[study.unit_of[number]].ask_if, parse(own) if own else None


def _gates(frame: Frame, condition: Condition | None) -> set[int]:
    return frame.study.questions_read(condition) & frame.columns.keys() if condition else set()


def _worked_out(frame: Frame, number: int) -> _Reach | None:
    rows, late = weighed(frame, number), _let_in_too_late(frame, number)
    of_unit, own = _conditions(frame, number)
    eligible, had_chance = rows.eligible | late, rows.represented & ~late
    missed_for_unit, missed_for_own = _missed_any(frame, of_unit), _missed_any(frame, own)
    if not ((eligible & ~had_chance) | missed_for_unit | missed_for_own).any():
        return None
    if of_unit:  # an import leaves a unit open to those whose answers cannot decide it
        eligible &= frame.holds(of_unit) | had_chance | ~missed_for_unit
    found = _filled_in(eligible, is_unknown=missed_for_unit, among=frame.respondent)
    if own:
        applies, is_unknown = frame.holds(own), missed_for_own.copy()
        for gate in _gates(frame, own):
            is_unknown |= never_met(frame, gate)
        found *= _filled_in(applies, is_unknown, among=eligible)
        had_chance &= applies | ~missed_for_own
    return _Reach(found, had_chance)


def _missed_any(frame: Frame, condition: Condition | None) -> Array:
    """By person, who had no chance of some question that a condition reads. Those are worked out first."""
    found, known = np.zeros(len(frame.counted), bool), frame.derived.get(_Known)
    for number in _gates(frame, condition):
        if gate := known.get(number):
            found |= gate.missed
    return found


def _filled_in(holds: Array, is_unknown: Array, among: Array) -> Array:
    """Those for whom a condition fails for want of an answer get the share for whom it holds `among` the rest."""
    known = among & ~is_unknown
    return np.where(is_unknown & ~holds, holds[known].mean() if known.any() else 1.0, holds)


def _let_in_too_late(frame: Frame, number: int) -> Array:
    """Those to whom a correction has made the question apply, and who have not come back for it."""
    late = np.zeros(len(frame.counted), bool)
    conditions = list(filter(None, _conditions(frame, number)))
    for condition in conditions:
        late |= hindsight.let_in_late(frame, condition)
    if not late.any():
        return late
    for condition in conditions:
        late &= frame.holds(condition)
    late &= frame.respondent
    # Those who were corrected before the draw had their chance, and the answers of some stand for the rest.
    found = weighed(frame, number)
    has_answered = found.column.responded & late[found.column.person]
    if 2 * found.answers[has_answered].sum() >= late.sum():
        return np.zeros(len(late), bool)
    late[found.column.person[has_answered]] = False
    return late


def field_shares(cut: Cut, numbers: Collection[int]) -> dict[int, float]:
    """For each question, the share of a column's eligible people who had a chance of it and of all that cut it."""
    frame, members = cut.people.frame, cut.members
    partial = list(filter(None, (_reach(frame, each) for each in cut.rests_on)))
    if not partial:
        return {number: _share(_reach(frame, number), members) for number in numbers}
    missed = np.any([each.missed for each in partial], axis=0)
    of_all = _Reach(np.prod([each.eligible for each in partial], axis=0), ~missed)
    # It is not known which column those who missed the cut are in, so each is taken to lack its part of them.
    candidates, members, found = _candidates(cut), members[~missed[members]], {}
    for number in numbers:
        own = _reach(frame, number)
        eligible = candidates & (own.eligible > 0 if own else weighed(frame, number).eligible)
        of_cut = min(_share(each, eligible) for each in (*partial, of_all))
        found[number] = of_cut * _share(own, members)
    return found


def _share(reach: _Reach | None, among: Array) -> float:
    """Of those of these people who are eligible, the share who had a chance."""
    if reach is None:
        return 1.0
    eligible, had_chance = (each[among] for each in reach)
    return float(eligible[had_chance].sum() / eligible.sum()) if eligible.any() else 1.0


def _candidates(cut: Cut) -> Array:
    """By person, who fits a column in all but the questions that some people had no chance of."""
    people, found = cut.people, cut.people.frame.counted.copy()
    for filters in cut.filters:
        known = [each for each in filters if not any(_reach(people.frame, n) for n in people.questions_behind([each]))]
        found &= people.variables.matching(known, "where")
    return found


def notes_on(cuts: Sequence[Cut], questions: Collection[int]) -> list[str]:
    """On the questions that do not stand for everyone in some column, and on answers that are left out."""
    frame, partial, left_out, in_doubt = cuts[0].people.frame, [], [], []
    shares = [field_shares(cut, questions) for cut in cuts]
    for number in sorted(questions):
        name = frame.study.questions[number].id
        if (least := min(each[number] for each in shares)) < LEAST_FIELD_SHARE:
            partial.append(f"{name} ({least:.0%})")
        if count := len(weighed(frame, number).left_out):
            left_out.append(f"{name} ({count:,})")
        if count := _in_doubt(frame, number):
            in_doubt.append(f"{name} ({count:,})")
    notes = []
    if partial:
        where = "In some columns, only" if cuts[1:] else "Only"
        both = ", or of one that they are cut by" if any(cut.rests_on for cut in cuts) else ""
        notes.append(
            f"{where} a part of the eligible respondents had a chance of these questions{both}, so the figures "
            f"describe only that part: {listed(partial)}."
        )
    if left_out:
        notes.append(
            "Imported answers of people who were not drawn for a question are left out, unless nearly all such people "
            f"have one, since they may not be a random part: {listed(left_out)}."
        )
    if in_doubt:
        notes.append(
            "A correction has left it unknown which options some people were shown, so they are out of those options' "
            f"own bases, and out of partworths: {listed(in_doubt)}."
        )
    return notes


def _in_doubt(frame: Frame, number: int) -> int:
    question, column = frame.study.questions[number], frame.columns[number]
    if not any(option.ask_if for option in question.options):
        return 0
    read = hidden.shown_if if getattr(question, "conjoint", None) else hidden.own_base
    conditions = filter(None, (read(frame.study, number, measure) for measure in question.measures))
    changed = [hindsight.is_changed(frame, each)[column.person[column.responded]] for each in conditions]
    return int(np.any(changed, axis=0).sum())
