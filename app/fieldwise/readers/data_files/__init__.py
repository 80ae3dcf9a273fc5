"""Guess a questionnaire from a data file, and say what each column is taken to be. See docs/loading.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pydantic import BaseModel

from fieldwise.errors import Invalid, listed, quoted
from fieldwise.readers.data_files import batteries, codes, doubts, earlier, questions, roles
from fieldwise.readers.data_files.corrections import NONE, Corrections, Role
from fieldwise.readers.questionnaires import Fields, Questionnaire, free_name
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets.data_files import DataFile, Variable, VariableSet
from fieldwise.studies.definitions import MAX_ATTRIBUTES, Definition

_ORDERS: dict[Role, bool] = {"scale": True, "list": False}


class ColumnGuess(BaseModel):
    name: str
    label: str
    role: Role
    question: str | None = None  # This is the id of its question, which for a multi-select is not its own name.
    grid: str | None = None
    reason: str | None = None  # This says why it is left out.
    answers: int  # This many rows have a value in it that is not missing.
    values: str  # These are its first few values, with their labels, or its range.
    missing: dict[str, str] = {}  # These are its missing values, with their labels.


@dataclass
class Guess:
    data: DataFile
    questionnaire: Questionnaire = field(default_factory=Questionnaire)
    columns: dict[str, ColumnGuess] = field(default_factory=dict)
    has_serial_ids: bool = False  # The wave before may have the same ids, for other people.

    def only(self, role: Role) -> str | None:
        """Name the column that has a role such as the id's, if any has."""
        return next(iter(self.named(role)), None)

    def named(self, role: Role) -> list[str]:
        return [name for name, column in self.columns.items() if column.role == role]


def guess(data: DataFile, corrections: Corrections, before: Definition | None = None) -> Guess:
    """Read a data file's questions, as the wave after `before` if that is given.

    This leaves in `data.sets` just those sets that have become multi-selects.
    """
    if not data.rows:
        raise Invalid(f"{data.name}: it has no rows of data")
    _refuse_rotated(data)
    corrections.set_missing(data)
    corrections.set_values(data)
    reader = _Reader(data, corrections)
    reader.read(before)
    if not any(question.get("kind") != "text" for question in reader.result.questions):
        raise Invalid(f"{data.name}: none of its columns is a question that can be estimated")
    guessed = Guess(data, reader.result, {name: reader.columns[name] for name in data.variables})
    if before and (ids := guessed.only("id")):
        guessed.has_serial_ids = ids not in corrections.roles(data) and roles.is_serial(data.variables[ids])
        reader.result.note(ids, doubts.SERIAL_IDS if guessed.has_serial_ids else doubts.SAME_PEOPLE)
    return guessed


def _refuse_rotated(data: DataFile) -> None:
    """Refuse our own export of a study whose questions rotated, since its figures need a weight for each unit."""
    for name, variable in data.variables.items():
        is_a_chance = name.startswith("probability") and roles.is_about_the_draw(variable, data)
        if is_a_chance and variable.counts.keys() - {"1"}:
            raise Invalid(
                f"{data.name}: this is an export of a study whose questions rotated, so each has weights of its "
                "own. Use that study, or make a copy of it and import the file there"
            )


class _Reader:
    def __init__(self, data: DataFile, corrections: Corrections) -> None:
        self._data = data
        self._corrections = corrections
        self._stated = corrections.roles(data)
        self._endings = roles.ending_columns(data.variables.values())
        self.result = Questionnaire(encoding=data.encoding)
        self.columns: dict[str, ColumnGuess] = {}
        self._made: dict[str, Fields] = {}  # These are the questions, by the name of their first variable.

    def read(self, before: Definition | None) -> None:
        data = self._data
        for variable in data.variables.values():
            if variable.unclear and self._stated.get(variable.name) not in ("ignore", "text", "id"):
                raise variable.unclear
        stated_sets = self._corrections.sets(data)
        in_stated_set = {name for members in stated_sets.values() for name in members.members}
        headings = {name: members.label for members in data.sets.values() for name in members.members}
        self._find_id_and_weight()
        for variable in giving_way(data.variables.values()):
            if variable.name not in self.columns and variable.name not in in_stated_set:
                self._set_aside(variable)
        self._find_sets(stated_sets)
        for variable in giving_way(self._left()):
            self._make_single(variable)
        self._check_stated_values()
        self._find_grids(headings)
        if before:
            self._take_earlier_scales(before)
        missing = {name: column.missing for name, column in self.columns.items()}
        for about, note in (*data.notes, *doubts.about_missing(data, missing)):
            self.result.note(about, note)
        for name in data.variables:
            if name in self._made and not self.result.add(self._made[name], missing_stated=True):
                for column in self.columns.values():
                    if column.question == self._made[name]["id"]:
                        column.role = "ignore"
                        column.question = None
                        column.reason = self.result.skipped[-1]["reason"]

    def _left(self) -> list[Variable]:
        return [variable for name, variable in self._data.variables.items() if name not in self.columns]

    def _take(self, variable: Variable, role: Role, question: str | None = None) -> None:
        self.columns[variable.name] = _described(variable, role, question)

    def _ignore(self, variable: Variable, reason: str) -> None:
        self._take(variable, "ignore")
        self.columns[variable.name].reason = reason
        self.result.skip(variable.name, reason)

    def _find_id_and_weight(self) -> None:
        data = self._data
        stated = {role: name for name, role in self._stated.items()}
        ids = stated.get("id") or (None if self._corrections.id_column == NONE else roles.id_column(data))
        if ids and self._stated.get(ids, "id") == "id":
            self._take(data.variables[ids], "id")
            if note := doubts.about_ids(data.variables[ids], len(data.rows)):
                self.result.note(ids, note)
        else:
            self.result.note("ids", "no column is taken for the respondents' ids, so the rows are numbered")
        candidates = [name for name in roles.weight_columns(data) if name not in self._stated]
        is_declined = self._corrections.weight_column == NONE
        weight = stated.get("weight") or (None if is_declined else roles.likeliest_weight(data, candidates))
        others = [name for name in candidates if name != weight]
        for name in others:
            self._ignore(data.variables[name], "it looks like a survey weight, and is not the one in use")
        if weight:
            self._take(data.variables[weight], "weight")
            choice = f"; set weight_column to use {listed(others)} instead" if others else ""
            self.result.note(weight, f"it is taken for the survey weight{choice}")
        elif not is_declined:
            self.result.note("weights", "no column looks like a survey weight, so figures are not weighted")

    def _set_aside(self, variable: Variable) -> None:
        """Deal with a variable if it is no question."""
        role = self._stated.get(variable.name)
        if role == "ignore":
            self._ignore(variable, "it was to be left out")
        elif role == "ending" or (not role and variable.name in self._endings):
            self._take(variable, "ending")
            self.result.note(variable.name, doubts.about_ending(variable))
        elif not role and (reason := _reason_to_ignore(variable, self._data)):
            self._ignore(variable, reason)
        elif role == "attribute" or (not role and roles.is_attribute(variable) and self._has_room_for_attributes):
            self._take(variable, "attribute")
            self.result.attributes.append(variable.name)

    @property
    def _has_room_for_attributes(self) -> bool:
        return len(self.result.attributes) < MAX_ATTRIBUTES

    def _find_sets(self, stated: dict[str, VariableSet]) -> None:
        data = self._data
        declared, data.sets = data.sets, {}
        for name, members in stated.items():
            self._make_multi(name, members, is_stated=True)
        for name, members in declared.items():
            if all(member not in self.columns and member not in self._stated for member in members.members):
                self._make_multi(name, members, is_stated=False)
        in_a_set = {member for members in declared.values() for member in members.members}
        free = [variable for variable in self._left() if variable.name not in {*self._stated, *in_a_set}]
        for run in giving_way(batteries.runs(free)):
            options = [variable for variable in run if batteries.tick_of(variable)]
            # The rest of a run may be the texts beside its options.
            if len(options) > 1 and all(variable.is_text for variable in run if variable not in options):
                name = batteries.stem_of(run[0]) or f"{run[0].name}_set"
                self._make_multi(name, VariableSet("", [variable.name for variable in options]), is_stated=False)

    def _make_multi(self, name: str, members: VariableSet, is_stated: bool) -> None:
        data = self._data
        variables = [data.variables[member] for member in members.members]
        ticks = [members.tick or batteries.tick_of(variable, is_known_to_be_one=is_stated) for variable in variables]
        marks = [tick for tick in ticks if tick]
        name = free_name(name, {*data.variables, *data.sets})
        if len(marks) < len(ticks):
            if not batteries.are_mentions(variables):
                if is_stated:
                    raise Invalid(f"the columns of {quoted(name)} {doubts.NO_MULTI}", "multi")
                return
            question = questions.mentions(name, members.label, variables)
        elif is_stated or batteries.have_one_base(variables, marks):
            question = questions.ticks(name, members.label, variables, marks)
            if not batteries.marks_unticked(variables, marks):
                self.result.note(
                    name,
                    "only ticks are written in it, so its base is those who ticked something, unless unticked is none",
                )
            elif not batteries.have_one_base(variables, marks):
                self.result.note(name, "some who answered have no value for an option, and count as not ticking it")
        else:
            self.result.note(name, "its options were put to different people, so each is a question with its own base")
            return
        data.sets[name] = members
        self._made[variables[0].name] = question
        for variable in variables:
            self._take(variable, "multi", name)

    def _make_single(self, variable: Variable) -> None:
        role = self._stated.get(variable.name)
        meanings = codes.of(variable)
        is_open = variable.is_text and not (meanings.is_number or questions.has_few_values(variable))
        if (
            role in (None, "multi")
            and not variable.order
            and (question := questions.listed_ticks(variable, is_known_to_be=bool(role)))
        ):
            role = "multi"
            self.result.note_values(variable.name, "it lists these options", question["options"])
        elif role == "multi":
            raise Invalid(f"{quoted(variable.name)} lists no options; to join several columns, use multi", "column")
        elif role == "text" or (not role and is_open):
            if not role and (note := doubts.about_text(variable)):
                self.result.note(variable.name, note)
            role = "text"
            question = questions.text(variable)
        elif len(meanings.scored) < 2:
            self._ignore(variable, "it has fewer than two different answers that are not missing")
            return
        elif role == "number" or (not role and meanings.is_number):
            role = "number"
            question = questions.number(variable)
        else:
            role = role or "choice"
            question = questions.choice(variable, _ORDERS.get(role))
            if note := doubts.about_added_points(variable, question["options"]):
                self.result.note(variable.name, note)
            if variable.is_text and not variable.labels and question["ordered"] is not False:
                self.result.note_values(variable.name, "its answers are words, which are numbered", question["options"])
        self._take(variable, role, variable.name)
        self._made[variable.name] = question

    def _check_stated_values(self) -> None:
        for name, variable in self._data.variables.items():
            if (variable.ends or variable.order) and self.columns[name].role not in ("number", "choice", *_ORDERS):
                raise Invalid(f"{quoted(name)} is not read as a number or a choice, so give it such a role", "values")
            answers = (cell for cell in codes.of(variable).scored if cell in variable.counts) if variable.ends else ()
            for cell in (cell for cell in answers if not variable.is_within_ends(cell)):
                raise self._data.error(
                    variable, cell, f"{quoted(cell)} is out of range; widen it, or name that as missing"
                )

    def _take_earlier_scales(self, before: Definition) -> None:
        known = {question.id: question for question in before.questions}
        changed = []
        widened = []
        for name, question in self._made.items():
            if question["id"] in known:
                scale = earlier.scale_from(known[question["id"]], question, self._data.variables[name])
                stated = {"ordered": question["ordered"]} if self._stated.get(name) in _ORDERS else {}
                question |= (scale or {}) | stated
                widened += [question["id"]] if scale and "max" in scale else []
                changed += [question["id"]] if scale is None else []
        if widened:
            self.result.note("trends", f"taken to have the same range and unit as in {before.id}: {', '.join(widened)}")
        if changed:
            self.result.note(
                "trends",
                f"no change will be tested for {', '.join(changed)}, whose options or range differ from those in "
                f"{before.id}. If they were the same, load both waves with their values stated",
            )

    def _find_grids(self, headings: dict[str, str]) -> None:
        """Make a grid of each run of choices that have the same options. `headings` are the labels of declared sets."""

        def scale(variable: Variable) -> object:
            question = self._made[variable.name]
            scored = [option for option in question.get("options", ()) if not option.get("missing")]
            return scored if scored and question.get("kind") != "multi" else variable.name

        taken = {*self._data.variables, *self._data.sets}
        for run in batteries.runs([self._data.variables[name] for name in self._data.variables if name in self._made]):
            for rows in (list(alike) for _, alike in groupby(run, scale)):
                if len(rows) > 1:
                    taken.add(name := free_name(batteries.stem_of(rows[0]) or f"{rows[0].name}_grid", taken))
                    self._make_grid(name, rows, headings.get(rows[0].name, ""))

    def _make_grid(self, name: str, variables: Sequence[Variable], label: str) -> None:
        heading, rows = batteries.heading_and_rows(variables, with_ends=False)
        for variable, row in zip(variables, rows, strict=True):
            question = self._made[variable.name]
            text = question["text"] if question["text"].endswith(row) else f"{question['text']} {row}"
            text = f"{label} {text}" if label and not heading else text
            question |= {"module": name, "grid": name, "row": row, "text": text}
            self.columns[variable.name].grid = name


def _reason_to_ignore(variable: Variable, data: DataFile) -> str | None:
    if not variable.counts.keys() - variable.missing:
        return "nobody has an answer in it"
    if variable.is_date:
        return "it holds dates"
    if roles.is_about_the_draw(variable, data):
        return "it says how the study that it came from drew a question"
    if roles.is_platforms_own(variable):
        return "it is the platform's own, and may name people"
    if not roles.is_named_like_an_id(variable):
        return None
    repeats = sum(variable.counts.values()) - len(variable.counts)
    return "it looks like an id" + (f" (rows that repeat one, {repeats:,} in all, still count)" if repeats else "")


def _described(variable: Variable, role: Role, question: str | None) -> ColumnGuess:
    if role in ("id", "weight", "ending", "ignore", "text"):
        return ColumnGuess(
            name=variable.name,
            label=variable.label,
            role=role,
            question=question,
            answers=sum(variable.counts.values()),
            values=f"{len(variable.counts):,} different",
        )
    meanings = codes.of(variable)
    observed = [cell for cell in meanings.scored if cell in variable.counts]
    if role == "number" or (role == "attribute" and meanings.is_number):
        values = " to ".join(observed[:1] + observed[1:][-1:])
    else:
        shown = [cell if variable.shown(cell) == cell else f"{cell} {variable.shown(cell)}" for cell in meanings.scored]
        values = "; ".join(shown[:7]) + ("; …" if shown[7:] else "")
    return ColumnGuess(
        name=variable.name,
        label=variable.label,
        role=role,
        question=question,
        answers=sum(variable.counts[cell] for cell in observed),
        values=values,
        missing={cell: variable.labels.get(cell, "") for cell in (*meanings.missing, *meanings.not_asked)},
    )
