"""What a file of answers says about who was asked which units: its probabilities, and what its blanks mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from fieldwise.db.tables import people
from fieldwise.errors import Invalid, listed, quoted
from fieldwise.imports.staging import Entry, answered
from fieldwise.records.sources import MANY_BLANKS, MANY_EXCLUDED, SMALL_FILE
from fieldwise.records.store import StudyReader
from fieldwise.spreadsheets.numbers import NumberColumn
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.studies.study import Study

LEAST_PROBABILITY = 1e-6
# Two files' shares of blanks differ if they are apart by this ratio, and by this many standard errors.
UNLIKE = 1.5
CONVINCING = 4


class Probabilities:
    """The columns probability.UNIT, as our own wide exports have them."""

    def __init__(self, study: Study, table: Spreadsheet) -> None:
        self._study = study
        self._table = table
        self.places: dict[int, int] = {}  # These are kept by unit.
        for number, unit in enumerate(study.units):
            # The study that wrote the file may have drawn a whole module where this one draws its questions.
            names = filter(None, (unit.id, study.questions[unit.questions[0]].module))
            if (place := self._column(*names)) is not None:
                self.places[number] = place
            elif (place := self._column(*(study.questions[question].id for question in unit.questions))) is not None:
                cause = f"this study asks {quoted(unit.id)} as a whole, so it takes one probability for it"
                raise table.column_error(place, f"{cause}; make the study with the units that the file has")
        self._numbers = {place: NumberColumn(table, place) for place in self.places.values()}

    def _column(self, *names: str) -> int | None:
        """Find a unit's column of probabilities. A program that has no dots in its names writes an underscore."""
        spellings = [f"probability{mark}{name}" for name in names for mark in "._"]
        spellings = [spelling for spelling in spellings if spelling not in self._study.variables]
        return next(iter(self._table.columns(spellings).values()), None)

    def add_to(self, entry: Entry, row: int, cells: list[str]) -> None:
        if not self.places:
            return
        unticked = {self._study.unit_of[number] for number in entry.get("unticked", ())}
        unticked = {unit for unit in unticked & self.places.keys() if cells[self.places[unit]]}
        for unit in sorted((units_answered(self._study, entry) | unticked) & self.places.keys()):
            place = self.places[unit]
            probability = self._numbers[place].read(row, cells[place])
            if probability is None or not (LEAST_PROBABILITY <= probability <= 1 or probability == 0):
                cause = "this person has answers there, so give their chance of being asked, from 0 to 1"
                raise self._table.error(row, cause, place)
            # A probability of 0 means that no chance is known.
            entry.setdefault("probabilities", []).append((unit, probability or None))

    def check(self, entries: Collection[Entry], people: int) -> None:
        """Refuse probabilities by which a unit's answers would stand for far more than all these `people`."""
        weights: defaultdict[int, list[float]] = defaultdict(list)
        for unit, probability in (pair for entry in entries for pair in entry.get("probabilities", ())):
            weights[unit] += [1 / probability] if probability else []
        for unit, unit_weights in weights.items():
            total = sum(unit_weights)
            error = math.sqrt(sum(weight * (weight - 1) for weight in unit_weights))
            if total > UNLIKE * people and total - people > CONVINCING * error:
                raise self._table.column_error(
                    self.places[unit],
                    f"by these chances the answers stand for {total:,.0f} people, and there are {people:,}; "
                    "correct them, or add the rows of those who were not asked",
                )


def units_answered(study: Study, entry: Entry) -> set[int]:
    return study.units_of(answered(entry))


def check_blanks(reader: StudyReader, table: Spreadsheet, entries: Collection[Entry]) -> list[str]:
    """Refuse a file whose blanks could mean "not asked" or "not eligible", where that would change the figures.

    Otherwise this gives the notes for the report. `entries` are those of the people who are new to the study.
    """
    study = reader.study
    if not reader.row.people:
        return []
    rows = [units_answered(study, entry) for entry in entries if entry.get("finished", True) and "ended" not in entry]
    rows = [units for units in rows if units]
    counts = Counter(unit for units in rows for unit in units)
    # A unit's own condition says who is eligible for it.
    filled = {
        unit: n / len(rows) for unit, n in counts.items() if study.rotating[unit] and not study.units[unit].ask_if
    }
    sparse = sorted(unit for unit, share in filled.items() if share < 1 - MANY_BLANKS)
    if not filled:
        return []
    is_fielded = (people.c.study == reader.row.pk) & people.c.file.is_(None) & people.c.disposition.is_not(None)
    if reader.connection.scalar(sa.select(sa.exists().where(is_fielded))):
        sums = reader.tallies.interviews
        doubtful = [
            unit for unit in sparse if sums.ineligible.get(unit, 0) > MANY_EXCLUDED * sum(sums.offered.values())
        ]
    else:
        doubtful = [unit for unit, share in filled.items() if _is_unlike(reader, unit, share, len(rows))]
        sparse = []
    if doubtful:
        name = quoted(study.units[min(doubtful)].id)
        raise Invalid(
            f"{table.name}: a blank in {name} could mean that it was not asked, or that the person was not eligible "
            "for it. Beside the study's other respondents these give different figures, so set blanks to not_asked "
            "or not_eligible"
        )
    if not sparse:
        return []
    return [
        f"A blank in {listed([study.units[unit].id for unit in sparse])} is read as not asked, so the file's answers "
        "stand for all of its people. If it means that they were not eligible, import again with blanks set to "
        "not_eligible."
    ]


def _is_unlike(reader: StudyReader, unit: int, share: float, size: int) -> bool:
    """Whether the files before this one had the unit filled in for a very different share of their people."""
    earlier = reader.tallies.people("respondent")
    if min(earlier.n, size) < SMALL_FILE or not (earlier_share := 1 - earlier.ineligible.get(unit, 0) / earlier.n):
        return False
    both = (earlier_share * earlier.n + share * size) / (earlier.n + size)
    error = math.sqrt(both * (1 - both) * (1 / earlier.n + 1 / size))
    return (
        max(earlier_share / share, share / earlier_share) > UNLIKE and abs(earlier_share - share) > CONVINCING * error
    )
