"""Stored statistics: each is a sum, over people, of what their record contributes.

A change subtracts a record's contribution, edits the record and adds it again, so revising, excluding and erasing
need no code of their own. The sums are whole numbers, in steps of 2⁻⁶², which makes them exact: they do not
depend on the order of events, and removing an outlier leaves no rounding error behind.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable

from fieldwise.records.rows import Assignment, Person, Record
from fieldwise.studies.study import Study
from fieldwise.values import as_number

ONE = 2**62
BUCKETS = 61  # attribute values are counted by hash, so that free text cannot grow the row without limit

Sums = defaultdict[str, int]


class Tallies:
    """Named rows of sums.

    people:ORIGIN        people, and their attributes, histories and eligibility
    unit:U               draws by outcome
    answers:Q            answers
    predicted:Q:VERSION  predictions: paired, asked, and in each origin's pool
    jobs:Q:VERSION       prediction rows by state, and those in each origin's pool
    """

    def __init__(self) -> None:
        self.rows: dict[str, Sums] = {}
        self.unsaved: set[str] = set()
        self.changed: set[str] = set()  # since the allocator last looked

    def __getitem__(self, name: str) -> Sums:
        return self.rows.get(name) or defaultdict(int)

    def load(self, rows: Iterable[tuple[str, dict[str, int]]]) -> None:
        for name, sums in rows:
            self.rows[name] = defaultdict(int, sums)
            self.changed.add(name)

    def stored_form(self, name: str) -> dict[str, int]:
        return {key: value for key, value in self[name].items() if value}

    def _edit(self, name: str) -> Sums:
        self.unsaved.add(name)
        self.changed.add(name)
        return self.rows.get(name) or self.rows.setdefault(name, defaultdict(int))

    def add_record(self, study: Study, record: Record, sign: int = 1) -> None:
        self.add_person(record.person, sign)
        predicted = (study.unit_of[question] for question in record.predictions)
        for unit in {*record.assignments, *predicted}:
            self.add_unit(study, record, unit, sign)

    def add_person(self, person: Person, sign: int) -> None:
        if person.exclusion is not None:
            self._edit("people:excluded")["n"] += sign
            return
        sums = self._edit(f"people:{person.origin}")
        sums["n"] += sign
        sums["stated"] += sign * (person.ineligible is not None)
        sums["weighted"] += sign * (person.weight is not None)
        for unit in person.ineligible or ():
            sums[f"ineligible:{unit}"] += sign
        if person.history:
            sums["history"] += sign
        for name, value in person.attributes.items():
            sums[f"has:{name}"] += sign
            sums[f"{zlib.crc32(value.encode()) % BUCKETS}:{name}"] += sign
            number = as_number(value) if value[0] in "0123456789-." else None
            if number is not None and abs(number) < 1e15:
                _add(sums, f"number:{name}", [round(number * 1000)], sign)

    def add_unit(self, study: Study, record: Record, unit: int, sign: int) -> None:
        """What one unit's assignment, answers and predictions contribute."""
        person, assignment = record.person, record.assignments.get(unit)
        counted, answered = person.exclusion is None, False
        given = set(assignment.questions(study)) if assignment and assignment.asked else set()
        for number in study.units[unit].questions:
            answer, question = record.answers.get(number), study.questions[number]
            y = None
            if answer and counted:
                answered |= not answer.skip
                if answer.usable is None:
                    self._edit(f"answers:{number}")["skipped"] += sign
                elif answer.source != "round":  # a panel's hand-picked members are not a random sample
                    y = _whole(question.on_unit_scale(answer.usable))
                    sums = self._edit(f"answers:{number}")
                    _add(sums, "y", y, sign)
                    sums["cubes"] += sign * y[0] ** 3
            asked = number in given
            for version, prediction in record.predictions.get(number, {}).items():
                jobs = self._edit(f"jobs:{number}:{version}")
                jobs[prediction.state] += sign
                part = None if not counted else "asked" if asked else person.origin if person.eligible(unit) else None
                if part and part != "asked":
                    jobs[f"{part}.{prediction.state}"] += sign
                if part and prediction.value is not None:
                    f = _whole(question.on_unit_scale(prediction.value, prediction.distribution))
                    _add_predicted(self._edit(f"predicted:{number}:{version}"), part, f, y, sign)
        if assignment:
            self._add_assignment(assignment, counted, answered, sign)

    def drop_pending(self, question: int, version: int) -> None:
        """For when a version's pending rows are deleted all at once."""
        for name in ("pending", "respondent.pending", "upload.pending"):
            if self[f"jobs:{question}:{version}"][name]:
                self._edit(f"jobs:{question}:{version}")[name] = 0

    def _add_assignment(self, assignment: Assignment, counted: bool, answered: bool, sign: int) -> None:
        sums = self._edit(f"unit:{assignment.unit}")
        sums["drawn"] += sign
        if assignment.asked:
            sums["assigned"] += sign
        if assignment.state in ("open", "expired"):
            sums[assignment.state] += sign
        elif assignment.state == "closed":
            sums["excluded" if not counted else "answered" if answered else "skipped"] += sign
            sums["late"] += sign * assignment.late
            sums["spent"] += sign * assignment.price * (not assignment.refunded)


def _whole(values: list[float]) -> list[int]:
    return [round(value * ONE) for value in values]


def _add(sums: Sums, part: str, values: list[int], sign: int) -> None:
    sums[f"{part}.n"] += sign
    for place, value in enumerate(values):
        if value:
            sums[f"{part}.sum{place}"] += sign * value
            sums[f"{part}.squares{place}"] += sign * value * value


def _add_predicted(sums: Sums, part: str, f: list[int], y: list[int] | None, sign: int) -> None:
    _add(sums, part, f, sign)
    if y is not None:
        _add(sums, "paired_y", y, sign)
        _add(sums, "paired_f", f, sign)
        for place, (one, other) in enumerate(zip(y, f, strict=True)):
            sums[f"products{place}"] += sign * one * other


def centred(sums: Sums, part: str, place: int = 0, one: int = ONE) -> tuple[float, float, float]:
    """The count, mean and sum of squares about the mean. The subtraction is exact, so nothing cancels."""
    n = sums.get(f"{part}.n", 0)
    if not n:
        return 0, 0, 0
    total = sums.get(f"{part}.sum{place}", 0)
    return n, total / (n * one), (n * sums.get(f"{part}.squares{place}", 0) - total**2) / (n * one**2)
