"""Turn a data file's variables into a table for a study, by their labels and missing values."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fieldwise.db.engine import to_json
from fieldwise.errors import Invalid, listed, quoted
from fieldwise.imports import headers
from fieldwise.questionnaire.answers import AnswerFormat, NotAnAnswer
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Question
from fieldwise.questionnaire.ticks import MARKS, as_mark
from fieldwise.readers.data_files import batteries, codes, roles
from fieldwise.readers.data_files.corrections import NONE
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets.data_files import DataFile, Variable
from fieldwise.spreadsheets.reading import Spreadsheet, key
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study
from fieldwise.values import as_number

WEIGHT = "respondent_weight"


def weight_column(data: DataFile, named: str | None, study: Study) -> str | None:
    """Find the column of survey weights: the one that the user named, or else the likeliest that is no question."""
    if named:
        return None if named == NONE and NONE not in data.variables else data.variable(named, "weight_column").name
    if WEIGHT in data.variables:  # In our own exports, the other weights are made from this one.
        return WEIGHT if data.variables[WEIGHT].counts else None
    taken = {key(name) for name in study.variables}
    return roles.likeliest_weight(data, [name for name in roles.weight_columns(data) if key(name) not in taken])


class _Table:
    def __init__(self, study: Study, data: DataFile, answer_format: AnswerFormat | None) -> None:
        self._study = study
        self._data = data
        self._format = answer_format or "auto"
        self.columns: dict[str, Array] = {}
        self.stored: set[str] = set()
        self.notes: list[str] = []
        self._blanked: list[str] = []
        self._relabelled: list[str] = []

    def fill(self, variables: list[Variable], as_they_are: Collection[str | None]) -> None:
        study = self._study
        sets = {number: members for number, question in enumerate(study.questions) if (members := self._set(question))}
        in_sets = {variable.name for members in sets.values() for variable in members}
        variables = [variable for variable in variables if variable.name not in in_sets]
        # SPSS has an underscore for any other mark in a name.
        ids = {re.sub(r"\W", "_", name): name for name in study.variables if name not in self._data.variables}
        names = [ids.get(variable.name, variable.name) for variable in variables]
        header = Spreadsheet(self._data.name, names, [], None)
        questions = {place: number for number, place in headers.question_columns(study, header).items()}
        experiments = [experiment.id for experiment in study.definition.experiments]
        worded = header.columns([*study.definition.attributes, *experiments, "Status", "Q_TerminateFlag"]).values()
        for place, (name, variable) in enumerate(giving_way(zip(names, variables, strict=True))):
            if variable.name in as_they_are:
                self.columns[name] = variable.by_row(str)
            elif place in questions:
                self._add_question(name, study.questions[questions[place]], variable)
            else:
                self.columns[name] = self._other(variable, is_worded=place in worded)
        for number, members in giving_way(sets.items()):
            self._add_set(study.questions[number], members)
        if self._blanked:
            self.notes.append(f"Missing values that are no option were read as blank in {listed(self._blanked)}.")
        if self._relabelled:
            names_given = listed(self._relabelled)
            self.notes.append(f"In {names_given}, the file's labels differ from the study's, so values were matched.")

    def _set(self, question: Question) -> list[Variable]:
        """Find the variables of a multi-select, by its options' codes or by the file's own set."""
        data = self._data
        if not question.is_tick_all or question.id in data.variables:
            return []
        named = [option.code or "" for option in question.options]
        if all(name in data.variables for name in named):
            return [data.variables[name] for name in named]
        if found := [name for name in named if name in data.variables]:
            lacking = listed([name for name in named if name not in found])
            raise Invalid(f"{data.name}: it has some options of {question.id}, and no column {lacking}")
        declared = data.sets.get(question.id)
        return [data.variables[name] for name in declared.members] if declared and not declared.tick else []

    def _add_question(self, name: str, question: Question, variable: Variable) -> None:
        if question.is_single_choice:
            values = {cell: option.value for cell, option in self._options(question, variable).items()}
        elif question.options:  # It lists several options in one cell, which is read as any table's is.
            self.columns[name] = self._other(variable, is_worded=variable.is_text)
            return
        else:
            no_answer = variable.missing if question.is_open_text else self._no_answer(variable)
            said = (cell for cell in variable.counts if cell not in no_answer)
            values = {cell: self._read(question, variable, cell) for cell in said}
        self.stored.add(name)
        self.columns[name] = variable.by_row(lambda cell: to_json(values[cell]) if cell in values else "")

    def _no_answer(self, variable: Variable) -> set[str]:
        no_answer = codes.of(variable).no_answer
        if not no_answer.isdisjoint(variable.counts):
            self._blanked.append(variable.name)
        return no_answer

    def _read(self, question: Question, variable: Variable, cell: str) -> Any:
        try:
            return question.read_answer(variable.shown(cell) if question.is_open_text else cell, "value").value
        except NotAnAnswer as error:
            raise self._data.error(variable, cell, str(error)) from None

    def _options(self, question: Question, variable: Variable) -> dict[str, Option]:
        """Match a variable's values to a question's options. Labels are surer than codes, which can change."""
        find = partial(_found, question)
        meanings = codes.of(variable)
        options = {}
        recoded = []
        reworded = []
        for cell in variable.counts:
            label = variable.labels.get(cell, cell if variable.is_text else None)
            by_code = find(cell, "code")
            if label and by_code and headers.words(label) in map(headers.words, by_code.written("label")):
                options[cell] = by_code
            elif label and (by_label := find(label, "label")):
                options[cell] = by_label
                recoded += [cell] if by_code and not variable.is_text else []
            elif cell in meanings.no_answer and not (
                by_code and (by_code.missing or not self._is_stated(variable, cell))
            ):
                self._blanked += [variable.name] if variable.name not in self._blanked[-1:] else []
            else:
                options[cell] = self._option(question, variable, cell, "code" if label else self._format)
                reworded += [cell] if label and as_number(options[cell].shown) is None else []
        if recoded and reworded:
            cause = f"no option of {question.id} is {quoted(variable.shown(reworded[0]))}, and the file's codes differ"
            raise self._data.error(variable, reworded[0], f"{cause} from the study's; add it as an alias")
        self._relabelled += [variable.name] if reworded else []
        return options

    @staticmethod
    def _is_stated(variable: Variable, cell: str) -> bool:
        """Whether the file itself says that a cell is no answer. A mere guess gives way to the study's option."""
        return cell in variable.missing or cell in variable.labels

    def _option(self, question: Question, variable: Variable, cell: str, answer_format: AnswerFormat) -> Option:
        try:
            return question.finder.find(cell, answer_format)
        except NotAnAnswer as error:
            raise self._data.error(variable, cell, str(error)) from None

    def _other(self, variable: Variable, is_worded: bool) -> Array:
        """Write a column's labels where they are what is meant, and otherwise its values."""
        if not (is_worded or variable.labels):
            return variable.by_row(variable.unless_missing)
        meanings = codes.of(variable)
        no_answer = self._no_answer(variable) if is_worded else meanings.no_answer
        are_ticks = all(as_mark(variable.shown(cell)) in MARKS for cell in meanings.scored)
        shown: Callable[[str], str] = variable.shown if are_ticks or (is_worded and not meanings.is_number) else str
        return variable.by_row(lambda cell: "" if cell in no_answer else shown(cell))

    def _add_set(self, question: Question, members: list[Variable]) -> None:
        """Join a multi-select's variables. Someone who has no value in any of them has not answered it."""
        ticked = np.zeros((len(self._data.rows), len(question.options)), bool)
        if question.options[0].code == members[0].name:
            declared = self._data.sets.get(question.id)
            for place, variable in enumerate(members):
                tick = (declared and declared.tick) or batteries.tick_of(variable, is_known_to_be_one=True)
                if not tick:
                    raise Invalid(f"{self._data.name}: it is unclear which value of {quoted(variable.name)} is a tick")
                ticked[:, place] = variable.by_row(tick.__eq__, bool)
        else:
            for variable in members:
                places = {cell: question.options.index(at) for cell, at in self._options(question, variable).items()}
                place_of_row = variable.by_row(lambda cell, places=places: places.get(cell, -1), int)  # type: ignore[misc]
                ticked[place_of_row >= 0, place_of_row[place_of_row >= 0]] = True
        has_answered = np.any([batteries.answered(variable) for variable in members], axis=0) | ticked.any(axis=1)
        values = np.array([option.value for option in question.options])
        lists, which = np.unique(ticked, axis=0, return_inverse=True)
        written = np.array([to_json(values[row].tolist()) for row in lists], object)
        self.columns[question.id] = np.where(has_answered, written[which.ravel()], "")
        self.stored.add(question.id)

    def add_weights(self, variable: Variable) -> None:
        """Add the survey weights. As in SPSS and Stata, someone who has none is left out of weighted figures."""
        for cell in variable.counts.keys() - variable.missing:
            if (weight := as_number(cell)) is None or weight < 0:
                raise self._data.error(variable, cell, f"{quoted(cell)} cannot be a survey weight")
        lacking = variable.by_row(lambda cell: not cell or cell in variable.missing, bool)
        self.columns[WEIGHT] = np.where(lacking, "" if variable.name == WEIGHT else "0", variable.by_row(str))
        self.notes.append(f"Survey weights are from {quoted(variable.name)}.")
        if lacking.any() and variable.name != WEIGHT:
            self.notes.append(f"People with no weight, who are left out of weighted figures: {lacking.sum():,}.")


def _found(question: Question, text: str, answer_format: AnswerFormat) -> Option | None:
    with suppress(NotAnAnswer):
        return question.finder.find(text, answer_format)
    return None


def table_for(
    study: Study,
    data: DataFile,
    ids: str | None,
    weight: str | None,
    answer_format: AnswerFormat | None = None,
    left_out: Collection[str] = (),
) -> Spreadsheet:
    """Make a table of a file's variables, but for those that are `left_out`. `ids` and `weight` name two of them."""
    table = _Table(study, data, answer_format)
    unwanted = {*left_out, weight} - {WEIGHT}
    table.fill([variable for name, variable in data.variables.items() if name not in unwanted], {ids, WEIGHT})
    if weight:
        table.add_weights(data.variables[weight])
    else:
        table.columns |= {WEIGHT: np.full(len(data.rows), "", object)} if WEIGHT in table.columns else {}
    header = list(table.columns)
    cells = zip(*(column.tolist() for column in table.columns.values()), strict=True)
    rows = list(zip(data.rows, map(list, giving_way(cells)), strict=True))
    stored = {place for place, name in enumerate(header) if name in table.stored}
    return Spreadsheet(data.name, header, rows, None, data.encoding, table.notes, stored=stored)
