"""What the cells mean in a tick-all that has a column for each option. A cell that is not understood is refused."""

from collections import Counter
from collections.abc import Collection

from fieldwise.errors import quoted
from fieldwise.imports.cells import Maker
from fieldwise.imports.headers import words
from fieldwise.questionnaire.labels import says_other
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Question
from fieldwise.questionnaire.ticks import MARKS, Marks, as_mark
from fieldwise.spreadsheets.reading import Spreadsheet
from fieldwise.values import as_number


def read(
    question: Question, table: Spreadsheet, places: dict[float, int], ticked: str | None, maker: Maker
) -> dict[float, Marks]:
    """Say what each distinct cell of each option's column means. `ticked` is what the user says that a tick is."""
    cells = {value: table.first_rows(place) for value, place in places.items()}
    spellings = {value: {as_mark(cell) for cell in column} for value, column in cells.items()}
    columns_with = Counter(spelling for column in spellings.values() for spelling in column)
    doubtful = _doubtful(columns_with)
    known = {spelling: mark for spelling, mark in MARKS.items() if spelling not in doubtful}
    known |= _stated(ticked, columns_with)
    marks: dict[float, Marks] = {}
    for option in question.options:
        own = _own_ticks(option, spellings[option.value], columns_with, known, maker)
        marks[option.value] = {}
        for cell, row in cells[option.value].items():
            if as_mark(cell) not in own and as_mark(cell) not in known:
                raise table.error(
                    row,
                    f"it is unclear whether {quoted(cell)} is a tick in {question.id}. Write 1 and 0, or set ticked to "
                    "the value that is one",
                    places[option.value],
                )
            marks[option.value][cell] = as_mark(cell) in own or known[as_mark(cell)]
    return marks


def _as_name(text: str) -> str:
    """Reduce a label to its words. A number keeps its sign, so -1 is not the option 1."""
    spelling = as_mark(text)
    return spelling if as_number(text) is not None else words(spelling) or spelling


def _stated(ticked: str | None, spellings: Collection[str]) -> Marks:
    """Take the value that the user has named as the tick, and the one other value in a question's columns as none.

    One file's questions may be written in different ways. So this leaves alone a question that lacks the named value
    and has only well-known ones, such as 1 and 0, and a question that has over two values.
    """
    if ticked is None:
        return {}
    tick = as_mark(ticked)
    values = {spelling for spelling in spellings if spelling == tick or MARKS.get(spelling, True) is not None}
    is_plain = tick not in values and values <= MARKS.keys() and (len(spellings) > 1 or MARKS.get(tick))
    return {} if is_plain or len(values | {tick}) > 2 else {value: value == tick for value in values}


def _doubtful(spellings: Collection[str]) -> set[str]:
    """Find the values that are usually plain, but would make nothing a tick here, or everything."""
    meanings = {MARKS.get(spelling, True) for spelling in spellings}
    if "-1" in spellings and len(spellings) > 1 and True not in meanings:  # Access writes -1 for yes.
        return {"-1"}
    return {"x"} if "x" in spellings and len(spellings) == 2 and meanings == {True} else set()


def _own_ticks(option: Option, column: set[str], columns_with: Counter[str], known: Marks, maker: Maker) -> set[str]:
    """Find the ticks that only this option's column could have: its own label or code, or what was typed beside it."""
    if any(known.get(spelling) for spelling in column):
        return set()
    unknown = column - known.keys()
    if option.specify or says_other(option.label):
        typed = {text for text in unknown if columns_with[text] == 1}
        if typed:
            return typed
    texts = option.written("label")
    if any(not known.get(spelling, True) for spelling in columns_with):  # Otherwise a 2 might be the only "no".
        texts += [*option.written("code"), *option.written("value")]
    names = {_as_name(text) for text in texts}
    # "No" and 0 can be an option's own name, but not where other columns use them for the lack of a tick.
    own = {
        spelling
        for spelling in column
        if spelling and _as_name(spelling) in names
        if columns_with[spelling] == 1 or spelling in unknown
    }
    if own or maker != "qualtrics":
        return own
    # Qualtrics writes nothing in a choice's column but its label, which may since have been reworded, or piped into.
    return {text for text in unknown if as_number(text) is None and columns_with[text] == 1}
