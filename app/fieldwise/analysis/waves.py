"""Compare a tracker's waves. Each is estimated and weighted by itself, and people in both are allowed for."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from fieldwise.analysis import hidden, rows, withholding
from fieldwise.analysis.books import SMALL_BASE, Book, BookWithTrend, Change, Point, Series, TablesRequest, Trend
from fieldwise.analysis.differences import Side
from fieldwise.analysis.figures import Method, estimated
from fieldwise.analysis.means import notes_on, plan_for, wanted
from fieldwise.analysis.people import People
from fieldwise.analysis.quantities import Quantity
from fieldwise.analysis.representation import Representation
from fieldwise.analysis.schemas import (
    Changed,
    Difference,
    DifferenceRequest,
    Differences,
    FiguresRequest,
    Interval,
    TrendRequest,
    Weighting,
)
from fieldwise.auth.callers import Caller, Role
from fieldwise.db import tables
from fieldwise.errors import Forbidden, Invalid, NotFound, listed
from fieldwise.questionnaire.conditions import parse
from fieldwise.questionnaire.measures import Measure, Unsure
from fieldwise.questionnaire.question import Question
from fieldwise.records import frame_cache
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

# A figure is named by its question's id and its option.
FigureName = tuple[str, float | str | None]


class _Figure(NamedTuple):
    measure: Measure
    label: str | None
    meaning: object  # If this differs between two waves, the figure takes in other options or other codes.
    interval: Interval
    base: float
    side: Side  # Its arrays are about the people who are in more than one wave.


@dataclass
class Wave:
    study: Study
    weighting: Weighting | None
    notes: list[str]
    cut_by: list[str]
    cut_by_codes: list[frozenset[str]]  # These are what the codes in its filters stand for.
    partial: set[str]  # Many of the eligible had no chance of these questions.
    figures: dict[FigureName, _Figure]

    def point(self, name: FigureName, small_base: int = SMALL_BASE) -> Point:
        figure = self.figures.get(name)
        if figure is None:
            return Point(study=self.study.id, reason="not_asked")
        n = figure.side.n
        reason = figure.side.reason
        is_small = figure.base < small_base - 1e-6
        return Point(study=self.study.id, n=n, reason=reason, small=is_small, **dict(figure.interval))


def chain(store: Store, study_id: str) -> list[str]:
    """List the study and those that it follows, with the first wave first."""
    waves = [study_id]
    while (earlier := store.study(waves[0]).definition.follows) and earlier not in waves:
        try:
            created = _times(store, earlier)[0]
        except NotFound:
            break
        if created > _times(store, waves[0])[1]:  # The wave was deleted, and its id has been used again.
            break
        waves.insert(0, earlier)
    return waves


def _times(store: Store, study_id: str) -> tuple[float, float]:
    """Return when a study was created, and when it last chose which study it follows. A restore keeps both."""
    audit = tables.audit.c
    with store.read(study_id) as reader:
        replaced = sa.select(sa.func.max(audit.at)).where(audit.study == reader.row.pk, audit.action == "replace")
        return reader.row.created_at, reader.connection.scalar(replaced) or reader.row.created_at


def _numbers(store: Store, study_id: str) -> dict[str, int]:
    """Return the number of each of a study's people, by their id."""
    with store.analysis.take(study_id), store.read(study_id) as reader:
        people = tables.people.c
        return dict(
            reader.connection.execute(sa.select(people.id, people.person).where(people.study == reader.row.pk)).all()
        )


def wave_of(
    frame: Frame,
    request: TrendRequest,
    table: TablesRequest | None,
    asked: Collection[Question],
    followed: Array,
    caller: Caller,
) -> Wave:
    """Estimate one wave's figures for the questions that the last wave `asked`.

    For each person who is in several waves, `followed` has their number in this one, or 0. With a `table`, the figures
    are the rows of each question's table, in place of the request's figure.
    """
    people = People(frame, request, caller)
    study = frame.study
    cut = people.cut(request.where)
    names = {question.id for question in asked}
    questions = {number for number in study.tabled if study.questions[number].id in names}
    filters = [people.variables.split(text, "where") for text in request.where]
    cut_by = [name for name, _ in filters]
    cut_by_codes = [
        study.coded[number].meanings(study.coded[number].codeframe.named(value))
        for name, value in filters
        for number in people.variables.coded([name])
    ]
    represented = Representation([cut], questions)
    notes = people.notes + represented.notes() if table else notes_on(people, represented, request)
    partial = {study.questions[number].id for number in questions if represented.is_partial(number)}
    wave = Wave(study, people.weighting, notes, cut_by, cut_by_codes, partial, {})
    if not questions:
        return wave
    shown: dict[Quantity, str | None]
    if table:
        box = table.box if table.box > 1 else 0  # A box of one option has the name of that option's row.
        table_rows = rows.TableRows(
            study, questions, request.dont_know == "in", box, {q.id for q in asked if q.is_scale}
        )
        plan = table_rows.plan
        shown = {
            heading.quantity: heading.label for headings in table_rows.by_question.values() for heading in headings
        }
    else:
        plan = plan_for(study, questions, request)
        shown = {
            quantity: quantity.measure.option
            for number in plan.questions
            for quantity in plan.of(number, request.figure)
        }
    figures = estimated([cut], plan.families, Method.of(request))
    for quantity, label in shown.items():
        place = figures.places[quantity]
        side = Side.of(figures, cut, quantity, followed)
        ends = withholding.given(side.reason, [array[0, place] for array in figures.cells.ends])
        interval = Interval(**dict(zip(Interval.model_fields, ends, strict=False)))
        name = study.questions[quantity.number].id, quantity.measure.key
        base = float(figures.cells.base[0, place])
        wave.figures[name] = _Figure(quantity.measure, label, _meaning(study, quantity), interval, base, side)
    wave.notes += withholding.notes_on(figures.cells.reason)
    return wave


def _meaning(study: Study, quantity: Quantity) -> object:
    """Return what a figure takes in: the options of a box or a net, or what the codes of an open question stand for."""
    if coding := study.coded.get(quantity.number):
        return coding.meanings(quantity.measure.option_values)
    return getattr(quantity.measure, "chosen", None)


def _read(
    store: Store, ids: list[str], request: TrendRequest, table: TablesRequest | None, caller: Caller
) -> list[Wave]:
    """Estimate each wave. The frames are read one at a time, since each has a lock."""
    for study_id in ids:
        caller.require((Role.ANALYST,), study_id)
    numbers = [_numbers(store, study_id) for study_id in ids]
    last = store.study(ids[-1])
    waves_of_person = Counter(name for number_of in numbers for name in number_of)
    shared = [name for name, count in waves_of_person.items() if count > 1]
    asked = [last.questions[number] for number in wanted(last, request)]
    waves = []
    for study_id, number_of in zip(ids, numbers, strict=True):
        followed = np.array([number_of.get(name, 0) for name in shared], int)  # Nobody has the number 0.
        with frame_cache.reading(store, study_id, bool(table) or request.needs_distributions) as frame:
            try:
                waves.append(wave_of(frame, request, table, asked, followed, caller))
            except Invalid as error:
                raise Invalid(f"in {study_id}, {error.message}", error.field) from None
    for earlier in waves[:-1]:
        _rename_codes(earlier, waves[-1].study)
    return waves


def _rename_codes(wave: Wave, last: Study) -> None:
    """Name a wave's codes by the values that they have in the last wave. One that has no like there is dropped."""
    for question_id, coding in wave.study.codings.by_question.items():
        if latest := last.codings.by_question.get(question_id):
            figures = {value: wave.figures.pop((question_id, value), None) for value in coding.codeframe.values}
            for value, earlier in latest.counterparts(coding).items():
                if figure := figures[earlier]:
                    wave.figures[question_id, value] = figure


def _scale(question: Question) -> object:
    """Return what must be the same for two questions to have the same scale."""
    options = sorted((option.value, option.shown.split(), option.missing) for option in question.options)
    return question.model_dump(include={"kind", "min", "max", "total", "nominal"}), options


def _meanings(study: Study, names: Iterable[str]) -> dict[str, object]:
    """Return what each variable's values stand for, in a form that can be compared between waves."""
    meanings: dict[str, object] = {}
    for variable in (study.variables[name] for name in names if name in study.variables):
        if variable.source == "group":
            meanings[variable.name] = study.definition.groups[variable.name], _meanings(study, variable.reads)
        elif variable.source == "answer":
            meanings[variable.name] = _scale(study.questions[variable.questions[0]])
        elif variable.source == "arm":
            meanings[variable.name] = {arm.id: arm.sets.get(variable.name) for arm in variable.experiments[0].arms}
    return meanings


def _aspects(wave: Wave, name: str) -> dict[Changed, object] | None:
    """Return what must be the same for a question to be compared between waves, with the gravest first."""
    study = wave.study
    definition = study.definition
    if name not in study.question_numbers:
        return None
    question = study.questions[study.question_numbers[name]]
    ask_if = next((module.ask_if for module in definition.modules if module.id == question.module), None)
    conditions = sorted(filter(None, (ask_if, *question.conditions.values(), *definition.screen_out_if)))
    read = [*wave.cut_by, *(variable for text in conditions for variable in parse(text).reads)]
    return {
        "scale": _scale(question),
        "wording": (question.text.split(), question.html, question.fills, _meanings(study, question.pipes)),
        "base": (conditions, _meanings(study, read), wave.cut_by_codes),
    }


def point_of(wave: Wave, before: Wave | None, name: FigureName, reworded: bool, small_base: int = SMALL_BASE) -> Point:
    """Give a wave's figure, with its change from the wave before if the two can be compared."""
    point = wave.point(name, small_base)
    if before is None:
        return point
    one = wave.figures.get(name)
    other = before.figures.get(name)
    earlier = before.point(name, small_base)
    now = _aspects(wave, name[0])
    then = _aspects(before, name[0])
    point.changed = next((aspect for aspect in now if now[aspect] != then[aspect]), None) if now and then else None
    if one and other and one.meaning != other.meaning:
        point.changed = "scale"
    if one and other and not point.changed and name[0] in wave.partial | before.partial:
        point.changed = "base"
    comparable = point.changed is None or (point.changed != "scale" and reworded)
    if one and other and comparable and not point.reason and not earlier.reason:
        change = one.side.less(other.side)
        assert change.ci_low is not None and change.ci_high is not None
        significant = not (change.ci_low <= 0 <= change.ci_high or point.small or earlier.small)
        point.change = Change(**dict(change), significant=significant, n_shared=one.side.n_shared(other.side))
    return point


def with_trend(book: Book, store: Store, study_id: str, table: TablesRequest, caller: Caller) -> BookWithTrend:
    """Add to a book the trend of its rows, if the study has earlier waves. `table` is the book's request."""
    extended = BookWithTrend(**dict(book))
    if len(chain(store, study_id)) > 1:
        request = TrendRequest(**table.model_dump(include=set(FiguresRequest.model_fields)))
        try:
            extended.trend = trend(store, study_id, request, caller, table)
        except (Forbidden, Invalid) as error:
            extended.no_trend = f"There is no trend: {error.message}."
    return extended


def bases(series: list[Series]) -> list[Point]:
    """Pick for each wave a point whose base is its question's. A few rows can have a narrower or a wider one."""
    answered = [line.points for line in series if line.base != "all"]
    return [max(points, key=lambda point: point.n) for points in zip(*answered, strict=True)]


def trend(
    store: Store, study_id: str, request: TrendRequest, caller: Caller, table: TablesRequest | None = None
) -> Trend:
    """Follow the latest wave's questions through all the waves."""
    waves = _read(store, chain(store, study_id), request, table, caller)
    series = []
    last = waves[-1]
    small_base = table.small_base if table else SMALL_BASE
    for name in sorted(last.figures, key=lambda name: last.study.question_numbers[name[0]]):
        question = last.study.questions[last.study.question_numbers[name[0]]]
        figure = last.figures[name]
        points = [
            point_of(*pair, name, request.reworded, small_base) for pair in zip(waves, [None, *waves[:-1]], strict=True)
        ]
        about = {"question_id": question.id, "text": question.text, "option": name[1], "label": figure.label}
        base = _base(last.study, name, figure)
        series.append(Series(**about, is_share=figure.measure.is_share, base=base, points=points))
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    ids = [wave.study.id for wave in waves]
    return Trend(waves=ids, series=series, weighting=last.weighting, notes=_notes(waves), **settings)


def _base(study: Study, name: FigureName, figure: _Figure) -> Literal["question", "all", "shown"]:
    if hidden.own_base(study, study.question_numbers[name[0]], figure.measure):
        return "shown"
    return "all" if isinstance(figure.measure, Unsure) else "question"


def _notes(waves: list[Wave]) -> list[str]:
    notes = [f"In {wave.study.id}: {note}" for wave in waves for note in wave.notes]
    if len({wave.weighting is None for wave in waves}) > 1:
        plain = listed([wave.study.id for wave in waves if not wave.weighting])
        notes.append(f"Some waves are weighted, and these have nothing to weight by: {plain}.")
    return notes


def differences(store: Store, study_id: str, request: DifferenceRequest, caller: Caller) -> Differences:
    """Take the figures of `versus_study` from those of this study."""
    if request.versus or request.versus_question or request.versus_study == study_id:
        raise Invalid("name another study, and no versus or versus_question; where applies to both", "versus_study")
    before, wave = _read(store, [str(request.versus_study), study_id], request, None, caller)
    found_rows = []
    for name, figure in wave.figures.items():
        point = point_of(wave, before, name, request.reworded)
        earlier = before.point(name)
        about = {
            "question_id": name[0],
            "versus_question_id": name[0],
            "option": name[1],
            "label": figure.measure.option,
        }
        change = point.change.model_dump() if point.change else {"n_shared": 0}
        reason = (
            None if point.change else point.reason or (point.changed and f"{point.changed}_changed") or earlier.reason
        )
        found_rows.append(
            Difference(**about, **change, n=point.n, versus_n=earlier.n, changed=point.changed, reason=reason)
        )
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Differences(differences=found_rows, weighting=wave.weighting, notes=_notes([before, wave]), **settings)
