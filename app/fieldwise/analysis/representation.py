"""Whom a view's figures describe, and the notes that say so where that is not everyone."""

from collections.abc import Collection, Sequence

import numpy as np

from fieldwise.analysis import hidden, reach
from fieldwise.analysis.coded import words
from fieldwise.analysis.people import Cut
from fieldwise.errors import listed
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame


class Representation:
    def __init__(self, cuts: Sequence[Cut], questions: Collection[int]) -> None:
        self._cuts = cuts
        self.questions = questions
        # These are kept by column, and then by question.
        self.field_shares = [reach.field_shares(cut, questions) for cut in cuts]

    def is_partial(self, number: int) -> bool:
        """Whether a question fails to stand for many of the eligible in some column."""
        return self._least_share(number) < reach.LEAST_FIELD_SHARE

    def _least_share(self, number: int) -> float:
        return min(shares[number] for shares in self.field_shares)

    def notes(self) -> list[str]:
        """Write the notes on whom the figures describe, and on how any open questions were coded."""
        if not self._cuts:
            return []
        frame = self._cuts[0].people.frame
        cut_by = {number for cut in self._cuts for number in cut.people.checked_for}
        return self.on_reach() + words.on_questions(frame, self.questions) + words.on_cuts(frame, cut_by)

    def on_reach(self) -> list[str]:
        """Write the notes on the questions that are partial, and on the answers that are left out."""
        frame = self._cuts[0].people.frame
        partial = []
        left_out = []
        in_doubt = []
        for number in sorted(self.questions):
            name = frame.study.questions[number].id
            if self.is_partial(number):
                partial.append(f"{name} ({self._least_share(number):.0%})")
            if count := len(weighed(frame, number).left_out):
                left_out.append(f"{name} ({count:,})")
            if count := _in_doubt(frame, number):
                in_doubt.append(f"{name} ({count:,})")
        notes = []
        if partial:
            where = "In some columns, only" if self._cuts[1:] else "Only"
            both = ", or of one that they are cut by" if any(cut.rests_on for cut in self._cuts) else ""
            notes.append(
                f"{where} a part of the eligible respondents had a chance of these questions{both}, so the figures "
                f"describe only that part: {listed(partial)}."
            )
        if left_out:
            notes.append(
                "Imported answers of people who were not drawn for a question are left out, unless nearly all such "
                f"people have one, since they may not be a random part: {listed(left_out)}."
            )
        if in_doubt:
            notes.append(
                "A correction has left it unknown which options some people were shown, so they are out of those "
                f"options' own bases, and out of partworths: {listed(in_doubt)}."
            )
        return notes


def _in_doubt(frame: Frame, number: int) -> int:
    """Count the answers of people for whom a correction has changed which options apply."""
    question = frame.study.questions[number]
    column = frame.rows_of(number)
    if not any(option.ask_if for option in question.options):
        return 0
    read = hidden.shown_if if getattr(question, "conjoint", None) else hidden.own_base
    conditions = filter(None, (read(frame.study, number, measure) for measure in question.measures))
    changed = [hindsight.is_changed(frame, condition)[column.person[column.responded]] for condition in conditions]
    return int(np.any(changed, axis=0).sum())
