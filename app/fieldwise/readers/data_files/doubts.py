"""Notes on the guesses that decide who is in a base."""

from collections.abc import Iterator, Mapping

from fieldwise.errors import listed, quoted
from fieldwise.questionnaire.ticks import MARKS, as_mark
from fieldwise.readers.questionnaires import Fields
from fieldwise.spreadsheets.data_files import DataFile, Variable
from fieldwise.spreadsheets.reading import key
from fieldwise.values import as_number

MOST_LABELS = 30
NO_MULTI = (
    "are neither ticks nor mentions. Ticks are 1 and 0, or labelled as yes and no; among mentions, nobody has the same "
    "answer twice"
)
SAME_PEOPLE = "an id that the wave before has too is taken for the same person. If it is not, set id_column to none"
SERIAL_IDS = (
    "these ids seem only to number the rows, so the study's id is put before each, and nobody is taken to be in both "
    "waves. If the same id is the same person, name the column as id_column"
)


def about_missing(data: DataFile, missing: Mapping[str, Mapping[str, str]]) -> Iterator[tuple[str, str]]:
    """Name the values that are taken as missing although the file does not say so. `missing` has each column's."""
    by_label: dict[str, list[str]] = {}
    for name, cells in missing.items():
        variable = data.variables[name]
        guessed = [cell for cell in cells if cell in variable.counts and cell not in variable.missing]
        codes = [cell for cell in guessed if cell not in variable.labels and not variable.is_text]
        if codes:
            yield name, f"taken as missing, since they stand apart from its answers: {listed(codes)}"
        for cell in (cell for cell in guessed if cell not in codes):
            by_label.setdefault(variable.shown(cell), []).append(name)
    if by_label:
        labels = [f"{quoted(label)} in {listed(names)}" for label, names in by_label.items()]
        more = "; …" if labels[MOST_LABELS:] else ""
        yield "missing values", f"taken as missing, so left out of bases: {'; '.join(labels[:MOST_LABELS])}{more}"


def about_ending(variable: Variable) -> str:
    note = "it is taken to say which rows are finished interviews"
    if key(variable.name) == "finished":
        unfinished = sum(count for cell, count in variable.counts.items() if MARKS.get(as_mark(cell)) is False)
        note += f". Rows that are not, and so do not count: {unfinished:,}"
    return note


def about_ids(variable: Variable, rows: int) -> str | None:
    if extra := rows - len(variable.counts):
        return f"rows that have no id or repeat one, and so are left out: {extra:,}"
    return None


def about_added_points(variable: Variable, options: list[Fields]) -> str | None:
    known = {*variable.counts, *variable.labels.values()}
    added = [option["label"] for option in options if option["label"] not in known]
    if added and not (variable.ends or variable.order):
        return f"nobody chose {listed(added)}, which is taken to be on its scale. If it has none, give it the role list"
    return None


def about_text(variable: Variable) -> str | None:
    """Say why a column that is mostly numbers is not read as one."""
    words = [cell for cell in variable.counts if as_number(cell) is None]
    if words and 4 * sum(map(variable.counts.__getitem__, words)) < sum(variable.counts.values()):
        return (
            f"it is read as text, since beside numbers it has {listed(list(map(quoted, words)))}. Correct those, "
            "or name them as missing and give it the role number"
        )
    return None
