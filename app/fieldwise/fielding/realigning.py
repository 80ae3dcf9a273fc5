"""After a correction, bring a person's stored answers into line with the route that they now have."""

from collections.abc import Collection
from typing import Any

from fieldwise.fielding import leases, paging, places, profiles
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import BLANK, DUE, NOT_SHOWN, OMITTED, Given, options_in
from fieldwise.questionnaire.conditions import Condition, equal, parse
from fieldwise.records.rows import Assignment, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers


class Rerouting:
    """One pass in authored order, which is enough because a condition reads only what comes before it."""

    def __init__(
        self, tx: StudyTransaction, record: Record, changed: set[str], restated: Collection[int], was: Facts | None
    ) -> None:
        self._tx = tx
        self._study = tx.study
        self._record = record
        self._facts = places.facts_of(tx.study, record)
        self._was = was
        self._restated = restated
        self._corrected = frozenset(changed)
        self.changed = changed  # This grows as answers are set aside or brought back.
        self.set_aside: list[int] = []
        self.due: list[int] = []

    def follow(self, unrouted: Collection[int]) -> None:
        study = self._study
        for unit, definition in enumerate(study.units):
            has_unrouted = any(study.unit_of[number] == unit for number in unrouted)
            is_touched = definition.ask_if is not None and (has_unrouted or self._touches(definition.ask_if.reads))
            has_moved = is_touched and self._follow_unit(unit)
            if has_unrouted and self._is_invited(unit):  # It turns out that they were shown it after all.
                self._open(unit)
                has_moved = True
            for number in definition.questions:
                is_touched = has_moved or not self.changed.isdisjoint(study.skip_logic.read_by.get(number, ()))
                if (is_touched or number in unrouted) and number in self._record.answers:
                    with self._tx.changing(self._record, unit):
                        self._follow_question(number)
                if has_moved:
                    self.changed.add(study.questions[number].id)

    def _touches(self, names: Collection[str]) -> bool:
        return not self.changed.isdisjoint(self._study.skip_logic.sources(names))

    # Units

    def _follow_unit(self, unit: int) -> bool:
        """Open or shut a unit if the person's eligibility for it has changed, and say whether it has."""
        record = self._record
        condition = self._study.conditional[unit]
        person = record.person
        assignment = record.assignments.get(unit)
        has_rows = not record.answers.keys().isdisjoint(self._study.units[unit].questions)
        applies = self._facts.allows(condition) if has_rows else self._facts.verdict(condition) is not False
        if not applies and (person.eligible(unit) or (assignment and assignment.asked and not self._is_shut(unit))):
            self._shut(unit)
            return True
        if not applies or person.eligible(unit) or unit in (person.barred or ()):
            return False
        # Someone who is known only from a file is ineligible for whatever it left blank, whether or not that applied.
        if person.offer is None and not has_rows and not self._was_ruled_out(condition):
            return False
        self._open(unit)
        return True

    def _was_ruled_out(self, condition: Condition) -> bool:
        """Whether a condition failed before this change. Values that came only now, in a later file, held all along."""
        was = self._was
        if was is None or was.allows(condition):
            return False
        questions = (number for name in self._corrected for number in self._study.variables[name].questions)
        # A blank may have hidden the unit, unless it is only where they had broken off.
        was_blank = self._record.person.disposition != "broke_off" and any(map(self._record.earlier.get, questions))
        return was_blank or any(was.value(name) is not None for name in self._corrected)

    def _is_invited(self, unit: int) -> bool:
        assignment = self._record.assignments.get(unit)
        return assignment is not None and assignment.state == "invited"

    def _is_shut(self, unit: int) -> bool:
        assignment = self._record.assignments.get(unit)
        is_given = assignment is not None and assignment.asked and bool(assignment.questions(self._study))
        return not self._record.person.eligible(unit) and not is_given

    def _shut(self, unit: int) -> None:
        """Take a person out of those who were asked a unit. What it cost stays spent."""
        tx = self._tx
        record = self._record
        assignment = record.assignments.get(unit)
        offer = record.person.offer
        if offer and record.person.has_drawn and assignment is None and self._study.rotating[unit]:
            tx.progress(record, offer=offer | {"had_chance": sorted({*offer.get("had_chance", ()), unit})})
        profiles.set_eligible(tx, record, unit, False)
        if assignment and assignment.state in ("open", "expired"):
            leases.withdraw(tx, record, assignment)
        if assignment and assignment.state == "closed":
            with tx.changing(record, unit):
                assignment.stopped = list(self._study.units[unit].questions)
                tx.save(assignment)

    def _open(self, unit: int) -> None:
        """Make a person eligible for a unit.

        Nobody draws again, so a rotating unit that they had no chance of is given with a probability of 1.
        """
        tx = self._tx
        study = self._study
        record = self._record
        person = record.person
        assignment = record.assignments.get(unit)
        questions = study.units[unit].questions
        profiles.set_eligible(tx, record, unit, True)
        answered = [n for n in questions if n in record.answers and record.answers[n].given.value is not None]
        if answered or (assignment and assignment.state == "closed"):
            with tx.changing(record, unit):
                assignment = assignment or tx.add_draw(record, unit, "screened", "import")
                leases.ask(tx, record, assignment, answered)
                if assignment.state != "closed":
                    assignment.position = assignment.position or 1 + record.last_position
                    leases.close(tx, record, assignment)
                for number in set(assignment.questions(study)) - record.answers.keys():
                    paging.write(tx, record, number, NOT_SHOWN, "off_route")
            return
        had_chance = person.offer is not None and unit in person.offer.get("had_chance", ())
        is_past = person.has_drawn or person.disposition == "complete"
        is_past |= not samplers.kind_of(study).owed(study, record.assignments)
        is_past |= unit in study.opening and any(other > unit for other in record.assignments)
        if is_past and not had_chance and study.is_asked(unit) and not (assignment and assignment.asked):
            with tx.changing(record, unit):
                self._invite(assignment or tx.add_draw(record, unit, "screened", "field"))

    def _invite(self, assignment: Assignment) -> None:
        """Add a unit to a person's interview, before the units that were written after it."""
        record = self._record
        later = [
            other.position for other in record.assignments.values() if other.position and other.unit > assignment.unit
        ]
        position = min(later, default=1 + record.last_position)
        for other in record.assignments.values():
            if other.position and other.position >= position:
                other.position += 1
                self._tx.save(other)
        assignment.state = "invited"
        assignment.source = "field"
        assignment.shown = False
        assignment.position = position
        assignment.probability = assignment.probability or 1
        self._tx.save(assignment)
        questions = self._study.units[assignment.unit].questions
        self.due += [n for n in questions if n not in record.answers and not self._study.questions[n].is_screen]

    # Questions

    def _follow_question(self, number: int) -> None:
        study = self._study
        record = self._record
        question = study.questions[number]
        row = record.answers[number]
        before = record.value(number)
        assignment = record.assignments.get(study.unit_of[number])
        given = row.given if row.given.value is None or number in self._restated else self._what_still_holds(number)
        is_given = assignment is not None and (assignment.asked or assignment.is_follow_up)
        is_given = is_given and not self._is_shut(study.unit_of[number])
        source = row.source
        if not (assignment and is_given and self._facts.shows(number)):
            given = NOT_SHOWN if given.value is None else given
            source = "off_route"
        elif given.value is not None:
            source = assignment.source if source == "off_route" else source
        elif given in (NOT_SHOWN, DUE) or source == "off_route":
            is_beside_option = not question.is_screen and study.definition.leader_of(question) is not question
            given = OMITTED if is_beside_option else DUE
            source = assignment.source if is_beside_option else "off_route"
        if (given, source) == (row.given, row.source):
            return
        paging.write(self._tx, record, number, given, source)
        if record.value(number) != before:
            self.changed.add(question.id)
        if before is not None and record.value(number) is None:
            self.set_aside.append(number)
        if given == DUE and not question.is_screen:
            self.due.append(number)

    def _what_still_holds(self, number: int) -> Given:
        """Return what is left of an answer after the change.

        Nothing is left if the question piped an answer that has changed. An option that is hidden now is no longer
        chosen.
        """
        question = self._study.questions[number]
        given = self._record.answers[number].given
        if self._pipes_have_changed(number):
            return NOT_SHOWN
        conditions = {option.value: parse(option.ask_if) for option in question.options if option.ask_if}
        hidden = {
            value
            for value, condition in conditions.items()
            if self._touches(condition.reads) and not self._facts.allows(condition)
        }
        chosen = options_in(given.value) if hidden else []
        if hidden.isdisjoint(chosen):
            return given
        left = [value for value in chosen if value not in hidden]
        return Given(left) if left and question.is_list else NOT_SHOWN

    def _pipes_have_changed(self, number: int) -> bool:
        """Whether an answer that was piped into this question has been corrected.

        A corrected attribute or arm does not change what the person was shown, and nor does an answer that is late.
        """
        study = self._study
        was = self._was
        names = (name for name in study.skip_logic.piped_into(number) if study.variables[name].questions)
        piped = {name: was.value(name) for name in names} if was else {}
        piped = {name: value for name, value in piped.items() if value is not None or self._was_skipped(name)}
        return any(not _same(value, self._facts.value(name)) for name, value in piped.items())

    def _was_skipped(self, name: str) -> bool:
        """Whether they left it blank before its present answer, so that what piped it was shown without it."""
        return any(self._record.earlier.get(n, [])[-1:] == [BLANK] for n in self._study.variables[name].questions)


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) or (isinstance(one, str) and equal(one, other))
