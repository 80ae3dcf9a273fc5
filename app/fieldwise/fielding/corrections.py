"""Give a correction its full effect: on what a person was asked, on what is still to be asked, and on their place.

Whatever changes a person's answers, attributes or arms takes a `Before` first, and calls `follow` afterwards.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fieldwise.fielding import interviews, leases, paging, places, profiles
from fieldwise.questionnaire.answers import DUE, NOT_SHOWN, OMITTED, Given
from fieldwise.questionnaire.conditions import parse
from fieldwise.records import extent
from fieldwise.records.rows import ACTIVE, TURNED_DOWN, Answer, Assignment, Disposition, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study


@dataclass(slots=True)
class Before:
    answers: dict[int, Answer]
    attributes: dict[str, str]
    arms: dict[str, list[str]]
    failed_screener: bool

    @classmethod
    def of(cls, study: Study, record: Record) -> Self:
        person = record.person
        failed = person.disposition == "screened_out" and places.facts_of(study, record).screening()[0]
        return cls(dict(record.answers), person.latest_attributes, person.arms or {}, failed)

    def changes(self, study: Study, record: Record, posted: Collection[int]) -> set[str]:
        """The variables that have been corrected since."""
        person = record.person
        changed = {name for name, value in person.latest_attributes.items() if value != self.attributes.get(name)}
        for experiment in study.definition.experiments:
            if (person.arms or {}).get(experiment.id) != self.arms.get(experiment.id):
                changed.update(experiment.names)
        # After a correction, a first answer can come later than the questions that read it.
        is_out_of_turn = record.is_corrected or person.disposition == "complete"
        for number in posted:
            earlier = self.answers.get(number)
            value = earlier.given.value if earlier and earlier.source != "off_route" else None
            if (earlier or is_out_of_turn) and value != record.value(number):
                changed.add(study.questions[number].id)
        return changed


@dataclass
class Effects:
    """The questions are by number."""

    set_aside: list[int] = field(default_factory=list)  # answers that no longer count
    due: list[int] = field(default_factory=list)  # questions that now apply, and have no answer
    turned_down: Disposition | None = None
    returned: bool = False


def follow(
    tx: StudyTransaction, record: Record, before: Before, given: Mapping[int, Given], may_return: bool = False
) -> Effects | None:
    """None if nothing was corrected. Only a file or an admin `may_return` someone who was turned down."""
    changed = before.changes(tx.study, record, given)
    if not changed and not (may_return and record.person.former):
        return None
    restated = {number for number, answer in given.items() if answer.value is not None}
    return follow_variables(tx, record, changed, restated, may_return, before.failed_screener)


def follow_variables(
    tx: StudyTransaction,
    record: Record,
    changed: set[str],
    restated: Collection[int],
    may_return: bool,
    failed_screener: bool = False,
) -> Effects:
    """`restated` are the questions whose answers are known to hold after the change."""
    route = _Route(tx, record, set(changed), restated)
    if not changed.isdisjoint(tx.study.routing.read_by_any):
        route.follow()
    if may_return or not route.changed.isdisjoint(tx.study.routing.read_by_screening):
        _screen_again(tx, record, route.effects, may_return, failed_screener)
    return route.effects


def go_on(tx: StudyTransaction, record: Record) -> None:
    """After a correction that did not come from their own call, see that someone under way holds a lease."""
    if record.person.disposition in ACTIVE:
        interviews.advance(tx, record, asking=False)


class _Route:
    """One pass in authored order, which is enough because a condition reads only what comes before it."""

    def __init__(self, tx: StudyTransaction, record: Record, changed: set[str], restated: Collection[int]) -> None:
        self._tx, self._study, self._record = tx, tx.study, record
        self._facts, self._restated = places.facts_of(tx.study, record), restated
        self.changed, self.effects = changed, Effects()

    def follow(self) -> None:
        study = self._study
        for unit, each in enumerate(study.units):
            is_touched = each.ask_if is not None and self._touches(each.ask_if.reads)
            has_moved = is_touched and self._follow_unit(unit)
            for number in each.questions:
                is_touched = has_moved or not self.changed.isdisjoint(study.routing.read_by.get(number, ()))
                if is_touched and number in self._record.answers:
                    with self._tx.changing(self._record, unit):
                        self._follow_question(number)
                if has_moved:
                    self.changed.add(study.questions[number].id)

    def _touches(self, names: Collection[str]) -> bool:
        return not self.changed.isdisjoint(self._study.routing.sources(names))

    # Units

    def _follow_unit(self, unit: int) -> bool:
        """Whether they have become eligible for it, or have stopped being so."""
        record, condition = self._record, self._study.conditional[unit]
        person, assignment = record.person, record.assignments.get(unit)
        has_rows = not record.answers.keys().isdisjoint(self._study.units[unit].questions)
        applies = self._facts.allows(condition) if has_rows else self._facts.verdict(condition) is not False
        if not applies and (person.eligible(unit) or (assignment and assignment.asked and not self._is_shut(unit))):
            self._shut(unit)
            return True
        is_only_from_files = person.offer is None and not has_rows
        if applies and not person.eligible(unit) and unit not in (person.barred or ()) and not is_only_from_files:
            self._open(unit)
            return True
        return False

    def _is_shut(self, unit: int) -> bool:
        assignment = self._record.assignments.get(unit)
        is_given = assignment is not None and assignment.asked and bool(assignment.questions(self._study))
        return not self._record.person.eligible(unit) and not is_given

    def _shut(self, unit: int) -> None:
        """What it cost stays spent. They are no longer among those who were asked it."""
        tx, record = self._tx, self._record
        assignment, offer = record.assignments.get(unit), record.person.offer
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
        """Nobody draws again. A rotating unit that they had no chance of is given with a probability of 1."""
        tx, study, record = self._tx, self._study, self._record
        person, assignment, questions = record.person, record.assignments.get(unit), study.units[unit].questions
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
        is_past = person.has_drawn or (unit in study.opening and any(other > unit for other in record.assignments))
        if is_past and not had_chance and study.is_asked(unit) and not (assignment and assignment.asked):
            with tx.changing(record, unit):
                self._invite(assignment or tx.add_draw(record, unit, "screened", "field"))

    def _invite(self, assignment: Assignment) -> None:
        """It goes before the units that were written after it."""
        record = self._record
        later = [each.position for each in record.assignments.values() if each.position and each.unit > assignment.unit]
        position = min(later, default=1 + record.last_position)
        for other in record.assignments.values():
            if other.position and other.position >= position:
                other.position += 1
                self._tx.save(other)
        assignment.state, assignment.source, assignment.shown = "invited", "field", False
        assignment.position, assignment.probability = position, assignment.probability or 1
        self._tx.save(assignment)
        questions = self._study.units[assignment.unit].questions
        self.effects.due += [n for n in questions if n not in record.answers and not self._study.questions[n].is_screen]

    # Questions

    def _follow_question(self, number: int) -> None:
        study, record = self._study, self._record
        question, row, before = study.questions[number], record.answers[number], record.value(number)
        assignment = record.assignments.get(study.unit_of[number])
        given = row.given if row.given.value is None or number in self._restated else self._what_still_holds(number)
        is_given = assignment is not None and (assignment.asked or assignment.is_follow_up)
        is_given = is_given and (
            record.person.eligible(study.unit_of[number]) or not self._is_shut(study.unit_of[number])
        )
        source = row.source
        if not (assignment and is_given and self._facts.shows(number)):
            given, source = NOT_SHOWN if given.value is None else given, "off_route"
        elif given.value is not None:
            source = assignment.source if source == "off_route" else source
        elif given in (NOT_SHOWN, DUE) or source == "off_route":
            is_beside_option = not question.is_screen and study.definition.leader_of(question) is not question
            given, source = (OMITTED, assignment.source) if is_beside_option else (DUE, "off_route")
        if (given, source) == (row.given, row.source):
            return
        paging.write(self._tx, record, number, given, source)
        if record.value(number) != before:
            self.changed.add(question.id)
        if before is not None and record.value(number) is None:
            self.effects.set_aside.append(number)
        if given == DUE and not question.is_screen:
            self.effects.due.append(number)

    def _what_still_holds(self, number: int) -> Given:
        """Nothing, if the question piped a choice that has changed. An option that is hidden now is not chosen."""
        study = self._study
        question, given = study.questions[number], self._record.answers[number].given
        for name in self.changed.intersection(study.routing.pipes.get(number, ())):
            variable = study.variables[name]
            if variable.source == "answer" and study.questions[variable.questions[0]].options:
                return NOT_SHOWN
        conditions = {option.value: parse(option.ask_if) for option in question.options if option.ask_if}
        hidden = {
            value
            for value, condition in conditions.items()
            if self._touches(condition.reads) and not self._facts.allows(condition)
        }
        chosen = _options_in(given.value) if hidden else []
        if hidden.isdisjoint(chosen):
            return given
        left = [value for value in chosen if value not in hidden]
        return Given(left) if left and question.is_list else NOT_SHOWN


def _options_in(value: Any) -> list[float]:
    if isinstance(value, dict):
        return [float(key) for key in value]
    return value if isinstance(value, list) else [value]


def _screen_again(
    tx: StudyTransaction, record: Record, effects: Effects, may_return: bool, failed_screener: bool
) -> None:
    """A complete moves to the quotas that they now match, and is over quota if one of those has no room."""
    person = record.person
    is_out = person.disposition in TURNED_DOWN
    if person.disposition in (None, "declined") or (is_out and not (may_return and (person.former or failed_screener))):
        return
    standing = person.former if is_out else person.disposition
    verdict: Disposition | None = "screened_out" if places.facts_of(tx.study, record).screening()[0] else None
    quotas: list[str] = []
    if not verdict and standing == "complete":
        quotas = places.facts_of(tx.study, record, finished=True).screening()[1]
        lacks_place = is_out and extent.free_places(tx) < 1
        lacks_room = lacks_place or places.full_quota(tx, set(quotas).difference(person.quotas or ()))
        verdict = "over_quota" if lacks_room and person.exclusion is None else None
    if verdict:
        if not is_out:
            effects.turned_down = verdict
            tx.progress(record, former="complete" if standing == "complete" else "broke_off")
        places.end(tx, record, verdict)
    elif standing == "complete":
        tx.progress(record, disposition="complete", qualified=True, quotas=quotas or None, former=None)
        effects.returned = is_out
    elif is_out:
        decided = places.facts_of(tx.study, record).screening()[2]
        tx.progress(record, disposition="broke_off", qualified=decided, former=None)
        effects.returned = True
