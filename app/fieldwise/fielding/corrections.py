"""Give a correction its full effect: on what a person was asked, on what is still to be asked, and on their place.

Whatever changes a person's answers, attributes or arms takes a `Before` first, and calls `follow` afterwards.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from fieldwise.fielding import elsewhere, gates, interviews, leases, places
from fieldwise.fielding.realigning import Rerouting
from fieldwise.interview import order
from fieldwise.interview.facts import Facts
from fieldwise.questionnaire.answers import Given
from fieldwise.records import remaining
from fieldwise.records.rows import ACTIVE, TURNED_DOWN, Answer, Disposition, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling.interface import Draw
from fieldwise.studies.study import Study


@dataclass(slots=True)
class Before:
    """A person's answers, attributes and arms before a change."""

    answers: dict[int, Answer]
    attributes: dict[str, str]
    arms: dict[str, list[str]]

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(dict(record.answers), record.person.latest_attributes, record.person.arms or {})

    def facts(self, study: Study, record: Record) -> Facts:
        """Return what conditions would have read before the change."""
        person = replace(record.person, attributes=self.attributes, later_attributes=None, arms=self.arms)
        return places.facts_of(study, Record(person, record.assignments, self.answers))

    def changes(self, study: Study, record: Record, posted: Collection[int]) -> set[str]:
        """Name the variables that have been corrected since."""
        person = record.person
        changed = {name for name, value in person.latest_attributes.items() if value != self.attributes.get(name)}
        for experiment in study.definition.experiments:
            if (person.arms or {}).get(experiment.id) != self.arms.get(experiment.id):
                changed.update(experiment.names)
        # A first answer counts as a change if it has come later than something that may read it. Where modules are
        # shuffled, that is the author's own doing.
        furthest = -1 if study.skip_logic.reorders else max(self.answers, default=-1)
        is_late = record.is_corrected or person.disposition == "complete"
        for number in record.answers.keys() - self.answers.keys():
            if is_late or number < furthest:
                changed.add(study.questions[number].id)
        for number in self.answers.keys() & posted:
            earlier = self.answers[number]
            if record.value(number) != (None if earlier.source == "off_route" else earlier.given.value):
                changed.add(study.questions[number].id)
        return changed


@dataclass
class Effects:
    """What a correction led to. Questions are given by number."""

    set_aside: list[int]  # The answers to these no longer count.
    due: list[int]  # These now apply, and have no answer.
    turned_down: Disposition | None = None
    returned: bool = False


def follow(
    tx: StudyTransaction, record: Record, before: Before, given: Mapping[int, Given], may_return: bool = False
) -> Effects | None:
    """Carry a change through, and return its effects, or None if it corrected nothing.

    Only a file or an admin `may_return` someone who was turned down.
    """
    changed = before.changes(tx.study, record, given)
    restated = {number for number, answer in given.items() if answer.value is not None}
    settled = gates.settle(tx, record, answered=restated)
    if not changed and not settled and not (may_return and record.person.former):
        return None
    was = before.facts(tx.study, record)
    return follow_variables(tx, record, changed, restated | settled, may_return, was, settled)


def follow_variables(
    tx: StudyTransaction,
    record: Record,
    changed: set[str],
    restated: Collection[int],
    may_return: bool,
    was: Facts | None = None,
    unrouted: Collection[int] = (),
) -> Effects:
    """Carry through a change to these variables.

    `restated` are the questions whose answers are known to hold after the change. `was` is how things stood.
    The questions that are `unrouted` are followed whether or not they read anything that has changed.
    """
    rerouting = Rerouting(tx, record, set(changed), restated, was)
    if unrouted or not changed.isdisjoint(tx.study.skip_logic.read_by_any):
        rerouting.follow(unrouted)
    effects = Effects(rerouting.set_aside, rerouting.due)
    if record.person.disposition in TURNED_DOWN:
        effects.returned = may_return and _bring_back(tx, record, was)
    elif may_return or not rerouting.changed.isdisjoint(tx.study.skip_logic.read_by_screening):
        effects.turned_down = _screen_again(tx, record)
    return effects


def go_on(tx: StudyTransaction, record: Record) -> None:
    """After a correction that did not come from their own call, see that someone under way holds a lease."""
    if record.person.disposition in ACTIVE:
        interviews.advance(tx, record, asking=False)


def _verdict(tx: StudyTransaction, record: Record, as_complete: bool) -> tuple[Disposition | None, list[str]]:
    """Say what stops a person now, if anything does, and for a complete list the quotas that they match."""
    person = record.person
    if places.facts_of(tx.study, record).screening().screened_out:
        return "screened_out", []
    if not as_complete:
        return None, []
    quotas = places.facts_of(tx.study, record, finished=True).screening().quotas
    lacks_place = person.disposition != "complete" and remaining.free_places(tx) < 1
    lacks_place |= person.former == "full" and not places.has_place(tx)  # Their price is still to be paid.
    lacks_room = lacks_place or places.full_quota(tx, set(quotas).difference(person.quotas or ()))
    return "over_quota" if lacks_room and person.exclusion is None else None, quotas


def _screen_again(tx: StudyTransaction, record: Record) -> Disposition | None:
    """Screen a person again, and return what they are turned down as, if they are.

    A complete moves to the quotas that they now match.
    """
    disposition = record.person.disposition
    if disposition in (None, "declined"):
        return None
    verdict, quotas = _verdict(tx, record, as_complete=disposition == "complete")
    if verdict:
        tx.progress(record, former="broke_off" if disposition in ACTIVE else disposition)
        places.end(tx, record, verdict)
    elif disposition == "complete":
        tx.progress(record, quotas=quotas or None)
    return verdict


def _bring_back(tx: StudyTransaction, record: Record, was: Facts | None) -> bool:
    """Bring back someone whom our rules no longer turn down, and say whether that happened.

    This never overrules another platform.
    """
    person = record.person
    facts = places.facts_of(tx.study, record)
    if not person.former and not (was and _was_ours_and_has_changed(record, was, facts)):
        return False
    if person.former == "full" and person.exclusion is not None:  # They cannot take a place until they are restored.
        return False
    verdict, quotas = _verdict(tx, record, as_complete=person.former in ("complete", "full"))
    if verdict:
        places.end(tx, record, verdict)
    elif person.former == "complete":
        tx.progress(record, disposition="complete", qualified=True, quotas=quotas or None, former=None)
    else:
        has_finished = person.former == "full"
        tx.progress(record, disposition="broke_off", qualified=facts.screening().is_decided, former=None)
        if has_finished:
            elsewhere.settle(tx, record, "complete")
        else:
            tx.progress(record, was_brought_back=True)
            _give_back_units(tx, record)
    return person.disposition not in TURNED_DOWN


def _give_back_units(tx: StudyTransaction, record: Record) -> None:
    """Return what was cut short or withdrawn when a person was turned down, to answer when they come back."""
    study = tx.study
    person = record.person
    eligible = [assignment for assignment in record.assignments.values() if person.eligible(assignment.unit)]
    closed = (assignment for assignment in eligible if assignment.state == "closed")
    units = [assignment.unit for assignment in closed if not set(assignment.questions(study)) <= record.answers.keys()]
    if person.has_drawn:
        drawn = [
            Draw(assignment.unit, assignment.probability)
            for assignment in eligible
            if assignment.state == "screened" and assignment.probability
        ]
        units += [draw.unit for draw in order.shown(study, drawn, tx.rng, person.arms, person.rank)]
    for unit in units:
        with tx.changing(record, unit):
            leases.mark_lapsed(tx, record, record.assignments[unit])


def _was_ours_and_has_changed(record: Record, was: Facts, facts: Facts) -> bool:
    """Whether one of the study's own rules stopped them, on an answer that has been corrected now."""
    failed, quotas, _ = was.screening()
    if record.person.disposition == "screened_out":
        return failed
    return bool(set(quotas) - set(facts.screening().quotas))
