"""Who had a chance of a question. Where some of the eligible had none, its figures describe only the others."""

from collections.abc import Collection, Sequence

import numpy as np

from fieldwise.analysis import hidden
from fieldwise.analysis.people import Cut
from fieldwise.errors import listed
from fieldwise.questionnaire.conditions import parse
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array

LEAST_FIELD_SHARE = 0.9


class _Known(dict[int, tuple[Array, Array] | None]):
    """By question."""


def _reach(frame: Frame, number: int) -> tuple[Array, Array] | None:
    """By person, who is eligible, and who of them had a chance. None if they all had."""
    known = frame.derived.get(_Known)
    if number not in known:
        found, late = weighed(frame, number), _let_in_too_late(frame, number)
        eligible, had_chance = found.eligible | late, found.represented & ~late
        known[number] = (eligible, had_chance) if (eligible & ~had_chance).any() else None
    return known[number]


def _let_in_too_late(frame: Frame, number: int) -> Array:
    """Those to whom a correction has made the question apply, and who have not come back for it."""
    unit, question = frame.study.units[frame.study.unit_of[number]], frame.study.questions[number]
    late = np.zeros(len(frame.counted), bool)
    conditions = list(filter(None, (unit.ask_if, parse(question.ask_if) if question.ask_if else None)))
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
    missed = np.any([eligible & ~had_chance for eligible, had_chance in partial], axis=0)
    of_all = np.all([eligible for eligible, _ in partial], axis=0), ~missed
    # It is not known which column those who missed the cut are in, so each is taken to lack its part of them.
    candidates, members, found = _candidates(cut), members[~missed[members]], {}
    for number in numbers:
        eligible = candidates & weighed(frame, number).eligible
        of_cut = min(_share(each, eligible) for each in (*partial, of_all))
        found[number] = of_cut * _share(_reach(frame, number), members)
    return found


def _share(reach: tuple[Array, Array] | None, among: Array) -> float:
    """Of those of these people who are eligible, the share who had a chance."""
    if reach is None:
        return 1.0
    eligible, had_chance = (each[among] for each in reach)
    return float(had_chance[eligible].mean()) if eligible.any() else 1.0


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
