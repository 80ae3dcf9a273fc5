"""What the blanks of an imported file mean, and so whom its answers stand for. See docs/method.md.

A blank in a rotating unit is "not eligible" if the unit's own condition rules the person out, or if the import said
so. Otherwise it is "not asked", wherever the file's people must be weighed against others.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldwise.records.frame import Frame, Reach
from fieldwise.stats.arrays import Array

# Files with fewer people than this make one source together, since each alone has too few answers.
SMALL_FILE = 50
# If this many people of a file have no answer and none has one, they did not all skip the question.
FEWEST_TO_LACK = 5
# A file still lacks a question until this share of its people have been given an answer.
FEW_ADDED = 0.25
# If under this share of a file's people are blank, it hardly matters what the blanks mean.
MANY_BLANKS = 0.2
# Weights are unequal if their standard deviation is over this share of their mean.
UNEQUAL = 0.15
# This smaller share is enough where the blanks do not look like skips.
UNEQUAL_UNDER_A_LIMIT = 0.03
# If over this share of the people fielded were excluded from a unit, exclusion could be why a file has blanks.
MANY_EXCLUDED = 0.05


class Standing(NamedTuple):
    """How everyone stood to a question. BLANK here means that they were eligible, and were not asked."""

    reach: Array
    # The blanks could as well mean "not eligible", and that would change the figures.
    is_unclear: bool = False


class Sources:
    """Tells apart the sources of a frame's people: our field, and each imported file. Arrays are indexed by person."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._respondent = frame.respondent
        self._from_file = self._respondent & (frame.file[frame.standing] >= 0)
        self._file = (frame.file[frame.standing] + 1) * self._from_file  # It is 0 for those who came otherwise.
        had_any = frame.reach.max(axis=1, initial=0)[frame.standing] > Reach.INELIGIBLE if frame.reach.size else False
        self._fielded = self._respondent & ~self._from_file & had_any
        self._is_stated = frame.says_not_asked[frame.standing]
        # Files that are all there is, and that say nothing of their blanks, are taken as they are.
        self._are_weighed = bool(self._fielded.any() or (self._is_stated & self._from_file).any())
        self._allowed: dict[int, Array] = {}

    @cached_property
    def source(self) -> Array:
        """A number for each person's file, or −1."""
        is_small = np.bincount(self._file)[self._file] < SMALL_FILE
        return np.where(self._from_file, np.where(is_small, 0, self._file), -1)

    @cached_property
    def has_drawn(self) -> Array:
        """Whether each person was given any question by our own draw."""
        has_drawn = np.zeros(len(self._respondent), bool)
        for column in self._frame.columns.values():
            has_drawn[column.person[column.drawn]] = True
        return has_drawn

    def without(self, question: int) -> Array:
        """Say to whom a question applies in a file that has no answer to it, though others have.

        They were not asked it. They would otherwise pass for people who skipped it, or who were not eligible. A file
        goes on lacking a question while only a few of its people have been given an answer since.
        """
        if not self._from_file.any():
            return self._from_file
        files, sources = self._partitions
        by_file = self._in_a_part_without(question, *files)
        by_source = self._in_a_part_without(question, *sources)
        return np.asarray(by_file | by_source | self._still_without(question))

    @cached_property
    def _partitions(self) -> list[tuple[Array, Array]]:
        """Each person's part, and the parts that came from files. The parts are files at first, and then sources.

        Files that are too small to tell by may be enough together, as one source.
        """
        return [(part, np.unique(part[self._from_file])) for part in (self._file, self.source + 1)]

    def _still_without(self, question: int) -> Array:
        """Find the rest of a file that came without a question, if only a few have been given an answer since.

        Those answers came by a correction or from another file, and nothing says that they stand for the rest.
        """
        frame = self._frame
        column = self._frame.rows_of(question)
        if not frame.not_in_file[:, question].any():
            return np.zeros(len(self._file), bool)
        lacking = self._from_file & frame.not_in_file[:, question].take(frame.standing)
        was_asked = column.by_person(column.asked, len(lacking))
        has_answer = column.by_person(column.responded, len(lacking))
        lacking &= self._applies_to(question) & ~has_answer
        # If the file had the rest of its unit, answers are due only from the people who were given that.
        unit = frame.study.units[frame.study.unit_of[question]]
        lacks_unit = np.asarray(frame.not_in_file[:, unit.questions].all(axis=1))
        is_due = lacking & (was_asked | lacks_unit[frame.standing])
        answers = self._in_their_file(has_answer)
        due = self._in_their_file(has_answer | is_due)
        return np.asarray(lacking & (answers > 0) & (answers < FEW_ADDED * due))

    def _in_their_file(self, people: Array) -> Array:
        """Count, for each person, how many of these people their file has."""
        return np.asarray(np.bincount(self._file, people)[self._file])

    def in_a_file_without(self, question: int) -> Array:
        """Say whose file lacks a question, so that nobody's answers stand for its blanks.

        A small file that has nothing of the unit is left to its source, since its people may just not have drawn it.
        """
        column = self._frame.rows_of(question)
        without = self.without(question)
        if not without.any():
            return without
        was_asked = column.by_person(column.asked, len(without))
        return np.asarray(self._in_their_file((without & was_asked) | self._still_without(question)) > 0)

    def _applies_to(self, question: int) -> Array:
        own_condition = self._frame.study.conditions_of(question)[1]
        applies = self.open_to_unit(question)
        return np.asarray(applies & self._frame.holds(own_condition)) if own_condition else applies

    def _in_a_part_without(self, question: int, part: Array, imported_parts: Array) -> Array:
        column = self._frame.rows_of(question)
        has_answers = np.bincount(part[column.person[column.responded]], minlength=part.max() + 1) > 0
        if not has_answers.any() or has_answers[imported_parts].all():
            return np.zeros(len(part), bool)
        lacking = self._from_file & ~has_answers.take(part) & self._applies_to(question)
        unanswered = np.bincount(part, lacking)
        if self._frame.study.rotating[self._frame.study.unit_of[question]]:
            # Where some were given the unit, only they could have skipped the question.
            asked = column.person[column.asked]
            given = np.bincount(part[asked], lacking[asked], len(unanswered))
            unanswered = np.where(given > 0, given, unanswered)
        return np.asarray(lacking & (unanswered[part] >= FEWEST_TO_LACK))

    def open_to_unit(self, question: int) -> Array:
        """Find the people of files whom neither a condition nor their import rules out of a question's unit."""
        unit = self._frame.study.unit_of[question]
        is_open = self._from_file & self._allowed_by_condition(unit)
        if self._frame.study.rotating[unit]:
            is_open &= self._frame.reach_of(question) != Reach.INELIGIBLE
        return np.asarray(is_open)

    def standing(self, question: int) -> Standing:
        if self._are_weighed:
            return self._if_weighed(question)
        reach = self._frame.reach_of(question)
        is_blank = reach == Reach.BLANK
        return Standing(_as_ineligible(reach, is_blank), bool(is_blank.any()) and self._would_be_unequal(question))

    def _would_be_unequal(self, question: int) -> bool:
        """Whether reading blanks as "not asked" would give a question's answers very unequal weights."""
        if not any(unit.ask_if and not unit.core for unit in self._frame.study.units):
            return False
        reach = self._if_weighed(question).reach[self._from_file]
        weights = 1 / self.chance[self._from_file][reach == Reach.UNDRAWN]
        blanks = (reach == Reach.BLANK).sum()
        if not len(weights):
            return False
        spread = weights.std() / weights.mean()
        is_sparse = blanks > MANY_BLANKS * (blanks + len(weights))
        return bool((is_sparse and spread > UNEQUAL) or (self._has_a_limit and spread > UNEQUAL_UNDER_A_LIMIT))

    @cached_property
    def _has_a_limit(self) -> bool:
        """Whether most of the people who were eligible for more units than anyone had were given just that many."""
        eligible, given, most = (counts[self._from_file] for counts in self._counts)
        return bool(2 * ((eligible > most) & (given == most)).sum() > (eligible > most).sum())

    def _if_weighed(self, question: int) -> Standing:
        """Say how everyone stood to a question, if the files' people must be weighed against others."""
        frame = self._frame
        unit = self._frame.study.unit_of[question]
        reach = frame.reach_of(question)
        is_blank = reach == Reach.BLANK
        if not is_blank.any():
            return Standing(reach)
        allowed = self._allowed_by_condition(unit)
        not_asked = is_blank & allowed & self._respondent
        fielded = reach[self._fielded & allowed]
        is_unclear = False
        if (fielded <= Reach.INELIGIBLE).sum() > MANY_EXCLUDED * len(fielded):
            unknown = self._from_file & allowed & ~self._is_stated
            has_answers = (unknown & (reach == Reach.UNDRAWN)).any()
            is_unclear = bool(has_answers and (not_asked & unknown).sum() > MANY_BLANKS * unknown.sum())
            not_asked &= self._is_stated
        return Standing(_as_ineligible(reach, is_blank & ~not_asked), is_unclear)

    def _allowed_by_condition(self, unit: int) -> Array:
        condition = self._frame.study.units[unit].ask_if
        if condition is None:
            return np.ones(len(self._respondent), bool)
        if unit not in self._allowed:
            self._allowed[unit] = self._frame.holds(condition)
        return self._allowed[unit]

    @cached_property
    def chance(self) -> Array:
        """For each person of a file, their chance of any one unit, up to a factor.

        A platform that gives everyone so many units gives a higher chance to those who are eligible for fewer.
        """
        eligible, _, most = self._counts
        return np.asarray(np.minimum(np.maximum(most, 1) / np.maximum(eligible, 1), 1))

    @cached_property
    def _counts(self) -> tuple[Array, Array, Array]:
        """For each person: the units that they were eligible for, those that they had, and the most in their file."""
        study = self._frame.study
        source = self.source + 1
        eligible = np.zeros(len(source))
        given = np.zeros(len(source))
        for unit in np.flatnonzero(study.rotating):
            reach = self._if_weighed(study.units[unit].questions[0]).reach
            is_given = reach == Reach.UNDRAWN
            is_in_file = np.bincount(source, is_given)[source] > 0
            eligible += is_given | ((reach == Reach.BLANK) & is_in_file)
            given += is_given
        most = np.zeros(source.max() + 1)
        np.maximum.at(most, source, given * ~self._frame.unfinished)
        return eligible, given, most[source]


def _as_ineligible(reach: Array, people: Array) -> Array:
    """Mark some people INELIGIBLE. That is 0, and a product is many times as fast as a scattered assignment."""
    return np.asarray(reach * ~people)


def sources_of(frame: Frame) -> Sources:
    """Return a frame's sources, which are worked out once for each state of the study."""
    return frame.worked_out(Sources, Sources)
