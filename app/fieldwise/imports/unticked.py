"""A blank cell of a tick-all question is "none of these" if the person was shown the question."""

from collections.abc import Collection

from fieldwise.errors import Invalid, quoted
from fieldwise.fielding.paging import SKIPS_OF_A_BLANK
from fieldwise.imports import staging
from fieldwise.imports.attributes import is_unanswered
from fieldwise.imports.cells import Maker
from fieldwise.imports.options import AnswerOptions
from fieldwise.imports.staging import Entry
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.study import Study

USUALLY_ANSWERED = 0.8  # Below this share of rows, a file's blanks look like questions that were not asked.
ENOUGH_TICKS = 5  # This many rows would not all skip a question.
NOT_SHOWN = "n/a"  # LimeSurvey writes this.


class TickAlls:
    def __init__(
        self,
        study: Study,
        table: Spreadsheet,
        places: dict[int, list[int]],
        probabilities: dict[int, int],
        maker: Maker,
        options: AnswerOptions,
        with_zeros: Collection[int],
    ) -> None:
        """Prepare to read a file's blank tick-alls.

        `places` are each question's columns, as the file has them, and `probabilities` are each unit's. The questions
        `with_zeros` have a mark for each option that was not ticked, so someone who has no marks did not answer.
        """
        self._study = study
        self._table = table
        self._stated = options.unticked
        self._with_zeros = with_zeros if options.unticked != "none" else ()
        self._is_said_to_be_split = options.blanks == "not_asked"
        self._places = {number: columns for number, columns in places.items() if number in study.tick_alls}
        # Our own exports, and Qualtrics' with -99, mark what was seen, so a plain blank in them was not.
        self._marks_seen = maker == "fieldwise" or (maker == "qualtrics" and self._has_minus_99(places))
        self._beyond_opening = {n for n in places if study.is_all_opening or study.unit_of.get(n) not in study.opening}
        self._telling = {
            number
            for number in self._beyond_opening & study.usually_answered
            if study.unit_of[number] not in study.conditional
        }
        self._others = [columns[0] for number, columns in places.items() if number in study.usually_answered]
        # Whoever was given one of these units would have answered something in it.
        self._telling_units = self._rotating_units(places.keys() & study.usually_answered)
        # A column of probabilities shows who was given its unit, unless it is filled in for everyone.
        marks = {unit: place for unit, place in probabilities.items() if "" in table.first_rows(place)}
        self._drawn = {number: marks.get(study.unit_of[number]) for number in self._places}

    def _has_minus_99(self, places: dict[int, list[int]]) -> bool:
        columns = [place for of_question in places.values() for place in of_question] if self._places else []
        return any(is_unanswered(cell) for place in columns for cell in self._table.first_rows(place))

    def add_to(self, entry: Entry, cells: list[str], drawn_units: Collection[int] | None) -> None:
        """Add a row's blank tick-alls to its entry.

        `drawn_units` are those that we gave the person, if we fielded them.
        """
        if not self._places:
            return
        answered = staging.answered(entry)
        telling = (n for n in self._telling if drawn_units is None or self._study.unit_of[n] in drawn_units)
        is_assumed_finished = not answered.isdisjoint(self._beyond_opening) or next(telling, None) is None
        # Someone who drew only tick-alls has nothing to show for it but their probabilities.
        has_probability = any(place is not None and cells[place] != "" for place in self._drawn.values())
        if not (answered or has_probability) and drawn_units is None and self._skipped_the_rest(cells):
            return
        has_finished = entry.get("finished", is_assumed_finished or has_probability) and "ended" not in entry
        for number, places in self._places.items():
            its_cells = [cells[place] for place in places]
            if number in answered or all(cell.casefold() == NOT_SHOWN for cell in its_cells):
                continue
            if any(map(is_unanswered, its_cells)):
                entry["values"].append((number, [], None))
            elif self._was_not_shown(entry, number, cells, is_fielded=drawn_units is not None):
                continue
            elif has_finished or max(answered, default=-1) > number:
                entry.setdefault("unticked", []).append(number)

    def _skipped_the_rest(self, cells: list[str]) -> bool:
        """Whether a row with no answer has left the interview blank, as opposed to having had only tick-alls."""
        is_marked = self._marks_seen or any(is_unanswered(cells[columns[0]]) for columns in self._places.values())
        skipped = [place for place in self._others if not is_marked or is_unanswered(cells[place])]
        return len(skipped) >= SKIPS_OF_A_BLANK

    def _was_not_shown(self, entry: Entry, number: int, cells: list[str], is_fielded: bool) -> bool:
        """Whether the file shows that a blank tick-all was never put to the row's person."""
        if self._marks_seen or self._stated == "not_shown" or number in self._with_zeros:
            return True
        if (drawn := self._drawn[number]) is not None and not cells[drawn]:
            return True
        is_telling = self._study.unit_of[number] in self._telling_units
        return is_telling and not is_fielded and self._may_not_be_given(entry, number)

    def check(self, entries: Collection[Entry], fielded: Collection[str]) -> list[str]:
        """Refuse a file that leaves unclear whether people who were not `fielded` here had a rotating question.

        Otherwise this gives the notes for the report.
        """
        study = self._study
        blank = {number for entry in entries for number in entry.get("unticked", ())}
        doubtful = {
            number
            for entry in entries
            if entry["id"] not in fielded
            for number in entry.get("unticked", ())
            if self._drawn[number] is None and self._may_not_be_given(entry, number)
        }
        if doubtful and not self._stated and (self._is_said_to_be_split or self._looks_split(entries)):
            name = quoted(study.questions[min(doubtful)].id)
            raise Invalid(
                f"{self._table.name}: a blank in {name} could mean that nothing was ticked, or that it was not asked. "
                "If everyone was asked it, set unticked to none. Otherwise write [] for those who ticked nothing, and "
                "set unticked to not_shown"
            )
        if not blank:
            return []
        names = ", ".join(study.questions[number].id for number in sorted(blank)[:20])
        return [
            f"A blank in {names} is read as none of the options, for people who were asked it. If it means that "
            "they were not asked, set unticked to not_shown. A row that only corrects answers leaves it as it is."
        ]

    def _may_not_be_given(self, entry: Entry, number: int) -> bool:
        unit = self._study.unit_of[number]
        is_answered = unit in self._study.units_of(staging.answered(entry))
        return not (self._study.units[unit].core or is_answered)

    def _looks_split(self, entries: Collection[Entry]) -> bool:
        """Whether each person seems to have had only some of the rotating units."""
        study = self._study
        per_person = self._study.definition.per_respondent
        rows = [
            study.units_of(staging.answered(entry))
            for entry in entries
            if entry.get("finished", bool(entry["values"])) and "ended" not in entry
        ]
        tick_alls = self._rotating_units(self._places)
        if telling := self._rotating_units(self._telling):
            is_sparse = sum(len(row & telling) for row in rows) < USUALLY_ANSWERED * len(rows) * len(telling)
            # Where each person gets all but one unit, those who had a tick-all all lack another.
            with_ticks = [row for row in rows if row & (tick_alls - telling)]
            return is_sparse or (len(with_ticks) >= ENOUGH_TICKS and not any(row >= telling for row in with_ticks))
        # The questions that would tell may be in other files.
        rotating = self._rotating_units(study.unit_of)
        if self._rotating_units(study.usually_answered) - self._telling_units and len(rotating) > per_person:
            return True
        most = max((len(row & tick_alls) for row in rows), default=0)
        return len(tick_alls) > most == per_person

    def _rotating_units(self, questions: Collection[int]) -> set[int]:
        return {self._study.unit_of[number] for number in questions if number not in self._study.core_questions}
