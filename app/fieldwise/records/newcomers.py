"""Store many new people's imported answers at once.

Most units have no logic of their own, and every answer to them is stored in the same way. So people who gave the same
answer share one row object, which is tallied once for them all and written with one statement for the whole table.
Their records are whole all the same, so screeners, quotas and endings read them as they read any other.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, filterfalse, repeat
from operator import getitem
from typing import Any, NamedTuple

from fieldwise.db import tables
from fieldwise.db.bulk import insert_alike
from fieldwise.questionnaire.answers import BLANK, NONE_TICKED, OMITTED, Given
from fieldwise.questionnaire.question import Scalar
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


class _Arrival(NamedTuple):
    """One person's shared rows, by their places in the lists of `Newcomers`."""

    person: Person
    answers: list[int]
    assignments: list[int]


class _Places(dict[Any, int]):
    """The places of rows in a list, by what tells them apart. A row is added when it is first looked for."""

    def __init__(self, add: Callable[[Any], int]) -> None:
        self._add = add

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, self._add(key))


class _CompoundPlaces(_Places):
    """The same for answers that are lists or objects, which cannot be keys."""

    def __getitem__(self, given: Given) -> int:
        if (key := repr(given)) not in self:
            self[key] = self._add(given)
        return super().__getitem__(key)


class Newcomers:
    """The new people of one transaction. Add each within `arriving`, and then `write` them all."""

    def __init__(self, tx: StudyTransaction) -> None:
        self._tx = tx
        self._plain = {unit: tx.study.units[unit].questions for unit in plain_units(tx.study)}
        self._arrivals: list[_Arrival] = []
        self._answers: list[SharedAnswer] = []
        self._answer_places = [
            (_Places if isinstance(question, Scalar) else _CompoundPlaces)(partial(self._add_answer, number))
            for number, question in enumerate(tx.study.questions)
        ]
        self._assignments: list[SharedAssignment] = []
        self._is_answered: list[bool] = []  # This says, for each assignment, whether its people answered anything.
        self._assignment_places = _Places(self._add_assignment)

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
        # This runs for every cell of a file, so it leaves its loops to `map`.
        plain = list(filter(self._plain.__contains__, units))
        questions = list(chain.from_iterable(map(self._plain.__getitem__, plain)))
        said = map(given.get, questions, repeat(OMITTED))
        answer_places = list(map(getitem, map(self._answer_places.__getitem__, questions), said))
        answers = list(map(self._answers.__getitem__, answer_places))
        record.answers.update(zip(questions, answers, strict=True))

        answered = self._tx.study.units_of([answer.question for answer in answers if not answer.skip])
        kinds = zip(plain, map(probabilities.get, plain), map(answered.__contains__, plain), strict=True)
        assignment_places = list(map(self._assignment_places.__getitem__, kinds))
        record.assignments.update(zip(plain, map(self._assignments.__getitem__, assignment_places), strict=True))
        self._arrivals.append(_Arrival(record.person, answer_places, assignment_places))
        return list(filterfalse(self._plain.__contains__, units))

    def _add_answer(self, number: int, given: Given) -> int:
        if given == BLANK and number in self._tx.study.tick_alls:
            given = NONE_TICKED
        self._answers.append(SharedAnswer.of(self._tx.row.pk, 0, number, 0, given, "import", self._tx.now))
        return len(self._answers) - 1

    def _add_assignment(self, kind: tuple[int, float | None, bool]) -> int:
        tx = self._tx
        unit, probability, is_answered = kind
        size = len(tx.study.units[unit].questions)
        price = tx.study.units[unit].cost
        shared = SharedAssignment(tx.row.pk, 0, unit, "", "closed", "import", size, price, tx.now, tx.now, tx.now)
        shared.probability = probability
        self._assignments.append(shared)
        self._is_answered.append(is_answered)
        return len(self._assignments) - 1

    def write(self) -> None:
        self._tally()
        self._charge()
        self._insert()
        # The tables of places refer back to this object, and so would keep every record until a full collection.
        self._answer_places.clear()
        del self._assignment_places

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
                assignment = self._assignments[place]
                is_answered = self._is_answered[place]
                contributions.add_assignment(tallies, assignment, arrivals[0].person, people, counts, is_answered)

    def _charge(self) -> None:
        prices = [assignment.price for assignment in self._assignments]
        for arrival in self._arrivals:
            self._tx.charge_person(arrival.person, IMPORTED, sum(map(prices.__getitem__, arrival.assignments)))

    def _insert(self) -> None:
        connection = self._tx.connection
        people = [{"person": arrival.person.person} for arrival in self._arrivals]
        answers = [vars(answer) for answer in self._answers]
        insert_alike(connection, tables.answers, people, answers, [arrival.answers for arrival in self._arrivals])
        # An assignment's name is as long as any other's. It starts with a part for its person, and ends with its unit.
        named = [person | {"id": f"a{random.getrandbits(48):012x}"} for person in people]
        assignments = [vars(shared) | {"id": f"{shared.unit:03x}"} for shared in self._assignments]
        places = [arrival.assignments for arrival in self._arrivals]
        insert_alike(connection, tables.assignments, named, assignments, places, joined="id")


def of(tx: StudyTransaction) -> Newcomers:
    return tx.features.get(Newcomers, lambda: Newcomers(tx))


def write(tx: StudyTransaction) -> None:
    """Write a transaction's newcomers, and drop them, since they hold on to the transaction."""
    of(tx).write()
    tx.features.drop(Newcomers)
