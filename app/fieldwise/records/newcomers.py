"""Store many new people's imported answers at once.

Most units have no logic of their own, and every answer to them is stored in the same way. So people who gave the same
answer share one row object, which is tallied once for them all and written with one statement for the whole table.
Their records are whole all the same, so screeners, quotas and endings read them as they read any other.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from fieldwise.db import tables
from fieldwise.db.bulk import insert_alike
from fieldwise.questionnaire.answers import BLANK, NONE_TICKED, OMITTED, Given
from fieldwise.records import contributions
from fieldwise.records.rows import ACTIVE, IMPORTED, Answer, Assignment, Person, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study


class SharedAnswer(Answer):
    """An answer that stands for those of several people. Like the next class, it cannot be saved by itself."""


class SharedAssignment(Assignment):
    pass


def plain_units(study: Study) -> set[int]:
    """Find the units that everyone is shown whole, and whose answers set off nothing else."""
    special = study.stopped | (study.pooled if study.queue else set())
    return {
        number
        for number, unit in enumerate(study.units)
        if study.skip_logic.plain[number] and not unit.ask_if and special.isdisjoint(unit.questions)
    }


@dataclass
class _Arrival:
    """One person's shared rows, by their places in the lists of `Newcomers`."""

    person: Person
    answers: list[int] = field(default_factory=list)
    assignments: list[int] = field(default_factory=list)


class Newcomers:
    """The new people of one transaction. Add each within `arriving`, and then `write` them all."""

    def __init__(self, tx: StudyTransaction) -> None:
        self._tx = tx
        self._plain = plain_units(tx.study)
        self._arrivals: list[_Arrival] = []
        self._answers: list[SharedAnswer] = []
        self._answer_places: list[dict[Given, int]] = [{} for _ in tx.study.questions]
        # Each assignment is listed with whether its people answered anything in it.
        self._assignments: list[tuple[SharedAssignment, bool]] = []
        self._assignment_places: dict[tuple[int, float | None, bool], int] = {}

    @contextmanager
    def arriving(self, person_id: str) -> Iterator[None]:
        """Surround the storing of someone new. Their units are tallied once, when it is known whether they count."""
        tx = self._tx
        tx.arriving = person_id
        yield
        tx.arriving = None
        if record := tx.find(person_id):
            for unit, assignment in record.assignments.items():
                if type(assignment) is Assignment:
                    contributions.add_unit(tx.tallies, tx.study, record, unit, 1)

    def close_plain(
        self, record: Record, units: list[int], given: Mapping[int, Given], probabilities: Mapping[int, float | None]
    ) -> list[int]:
        """Store and close the plain ones among these units of someone who is arriving, and return the others."""
        study_units = self._tx.study.units
        arrival = _Arrival(record.person)
        self._arrivals.append(arrival)
        for unit in filter(self._plain.__contains__, units):
            is_answered = False
            for number in study_units[unit].questions:
                answer = given.get(number, OMITTED)
                try:
                    place = self._answer_places[number][answer]
                except (KeyError, TypeError):
                    place = self._new_answer(record.person, number, answer)
                shared = record.answers[number] = self._answers[place]
                arrival.answers.append(place)
                is_answered |= not shared.skip
            kind = (unit, probabilities.get(unit), is_answered)
            place = self._assignment_places[kind] if kind in self._assignment_places else self._new_assignment(*kind)
            record.assignments[unit] = self._assignments[place][0]
            arrival.assignments.append(place)
        return [unit for unit in units if unit not in self._plain]

    def _new_answer(self, person: Person, number: int, given: Given) -> int:
        """Add a row. One that holds a list or an object is not shared, since it cannot be looked up."""
        if not isinstance(given.value, list | dict):
            self._answer_places[number][given] = len(self._answers)
        if given == BLANK and number in self._tx.study.tick_alls:
            given = NONE_TICKED
        self._answers.append(SharedAnswer.of(person, number, 0, given, "import", self._tx.now))
        return len(self._answers) - 1

    def _new_assignment(self, unit: int, probability: float | None, is_answered: bool) -> int:
        tx = self._tx
        size = len(tx.study.units[unit].questions)
        price = tx.study.units[unit].cost
        shared = SharedAssignment(tx.row.pk, 0, unit, "", "closed", "import", size, price, tx.now, tx.now, tx.now)
        shared.probability = probability
        place = self._assignment_places[unit, probability, is_answered] = len(self._assignments)
        self._assignments.append((shared, is_answered))
        return place

    def write(self) -> None:
        self._tally()
        self._charge()
        self._insert()

    def _tally(self) -> None:
        tallies = self._tx.tallies
        study = self._tx.study
        alike: dict[tuple[bool, ...], list[_Arrival]] = {}
        for arrival in self._arrivals:
            person = arrival.person
            standing = (person.counts(study), person.exclusion is None, person.disposition in ACTIVE)
            alike.setdefault(standing, []).append(arrival)
        for (counts, *_), arrivals in alike.items():
            answers = Counter(chain.from_iterable(arrival.answers for arrival in arrivals if counts))
            for place, people in answers.items():
                contributions.add_answer(tallies, study, self._answers[place], people)
            for place, people in Counter(chain.from_iterable(arrival.assignments for arrival in arrivals)).items():
                assignment, is_answered = self._assignments[place]
                contributions.add_assignment(tallies, assignment, arrivals[0].person, people, counts, is_answered)

    def _charge(self) -> None:
        prices = [assignment.price for assignment, _ in self._assignments]
        for arrival in self._arrivals:
            self._tx.charge_person(arrival.person, IMPORTED, sum(map(prices.__getitem__, arrival.assignments)))

    def _insert(self) -> None:
        connection = self._tx.connection
        people = [{"person": arrival.person.person} for arrival in self._arrivals]
        answers = [vars(answer) for answer in self._answers]
        insert_alike(connection, tables.answers, people, answers, [arrival.answers for arrival in self._arrivals])
        # An assignment's name is as long as any other's. It starts with a part for its person, and ends with its unit.
        named = [person | {"id": f"a{random.getrandbits(48):012x}"} for person in people]
        assignments = [vars(shared) | {"id": f"{shared.unit:03x}"} for shared, _ in self._assignments]
        places = [arrival.assignments for arrival in self._arrivals]
        insert_alike(connection, tables.assignments, named, assignments, places, joined="id")


def of(tx: StudyTransaction) -> Newcomers:
    return tx.features.get(Newcomers, lambda: Newcomers(tx))


def write(tx: StudyTransaction) -> None:
    """Write a transaction's newcomers, and drop them, since they hold on to the transaction."""
    of(tx).write()
    tx.features.drop(Newcomers)
