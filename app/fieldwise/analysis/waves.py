"""Compare a tracker's waves. Each is estimated and weighted by itself, and people in both are allowed for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from fieldwise.analysis.books import SMALL_BASE, Change, Point, Series, Trend
from fieldwise.analysis.crosstabs import Cut, Family, Result, Tabulator
from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.means import items_for, wanted
from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import Changed, Difference, DifferenceRequest, Differences, TrendRequest, Weighting
from fieldwise.auth.service import Key
from fieldwise.db import tables
from fieldwise.errors import Invalid, NotFound
from fieldwise.questionnaire.conditions import parse
from fieldwise.questionnaire.measures import Figure, Measure, Share
from fieldwise.questionnaire.question import Question
from fieldwise.records import frames
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store
from fieldwise.stats import intervals
from fieldwise.stats.arrays import Array
from fieldwise.studies.study import Study

Name = tuple[str, float | str | None]  # of a figure: its question's id, and its option


@dataclass
class _Figure:
    measure: Measure
    result: Result
    answered: Array  # among the people who are in more than one wave


@dataclass
class Wave:
    study: Study
    least: int
    weighting: Weighting | None
    cut_by: list[str]
    figures: dict[Name, _Figure]

    def point(self, name: Name, small_base: int = SMALL_BASE) -> Point:
        point, figure = Point(study=self.study.id), self.figures.get(name)
        if figure is None:
            return point.model_copy(update={"reason": "not_asked"})
        result, point.n = figure.result, int(figure.result.n[0])
        point.reason = (
            "no_answers" if not point.n else TOO_FEW if too_few(point.n, self.least, result.base[0]) else None
        )
        point.small = bool(result.base[0] < small_base - 1e-6)
        if not point.reason:
            (point.estimate, point.ci_low, point.ci_high), point.std_error = result.ends[:, 0], result.error[0]
        return point


def chain(store: Store, study_id: str) -> list[str]:
    """The study and those that it follows, the first wave first."""
    found = [store.study(study_id)]
    while found[0].definition.follows:
        try:
            earlier = store.study(found[0].definition.follows)
        except NotFound:
            break
        if earlier.pk >= found[0].pk:  # it was deleted, and its id used again
            break
        found.insert(0, earlier)
    return [study.id for study in found]


def _numbers(store: Store, study_id: str) -> dict[str, int]:
    with store.analysis.take(study_id), store.read(study_id) as reader:
        people = tables.people.c
        return dict(
            reader.connection.execute(sa.select(people.id, people.person).where(people.study == reader.row.pk)).all()
        )


def wave_of(
    frame: Frame,
    request: TrendRequest,
    figures: list[Figure],
    names: set[str],
    followed: Array,
    viewer: Key | None = None,
) -> Wave:
    """Of the questions in `names`. `followed` has this wave's number, or 0, for each person who is in several."""
    people, study = People(frame, request, viewer).cut_by(request.where), frame.study
    # With none in common, one section still says who the wave's people are.
    questions = [number for number in study.items if study.questions[number].id in names] or [min(study.items)]
    member, families = people.matching(request.where), [Family(items_for(study, each, questions)) for each in figures]
    kept = [{item for item in each.items if study.questions[item.number].id in names} for each in families]
    wave, tabulator = (
        Wave(
            study,
            people.least,
            people.weighting,
            [people.variables.split(each, "where")[0] for each in request.where],
            {},
        ),
        Tabulator(people, [Cut(people, member)], request, request.anytime),
    )
    for results in tabulator.results(families, kept, followed):
        for (number, measure), result in results.items():
            column = frame.columns[number]
            answered = np.isin(followed, column.person[column.answered]) & member[followed]
            wave.figures.setdefault((study.questions[number].id, measure.key), _Figure(measure, result, answered))
    return wave


def _read(store: Store, ids: list[str], request: TrendRequest, figures: list[Figure], viewer: Key) -> list[Wave]:
    """One frame at a time, since each has a lock. `question` names those of the last wave."""
    for study_id in ids:
        viewer.require(("analyst",), study_id)
    numbers, last = [_numbers(store, study_id) for study_id in ids], store.study(ids[-1])
    shared = [name for name, count in Counter(name for each in numbers for name in each).items() if count > 1]
    names, waves = {last.questions[number].id for number in wanted(last, request)}, []
    for study_id, own in zip(ids, numbers, strict=True):
        followed = np.array([own.get(name, 0) for name in shared], int)  # nobody has the number 0
        with frames.reading(store, study_id, figures != [Figure()]) as frame:
            try:
                waves.append(wave_of(frame, request, figures, names, followed, viewer))
            except Invalid as error:
                raise Invalid(f"in {study_id}: {error.detail}") from None
    return waves


def _scale(question: Question) -> object:
    options = sorted((each.value, each.shown.split(), each.missing) for each in question.options)
    return question.model_dump(include={"kind", "min", "max", "total", "nominal"}), options


def _meanings(study: Study, names: Iterable[str]) -> dict[str, object]:
    """What each variable's values stand for."""
    found: dict[str, object] = {}
    for variable in (study.variables[name] for name in names if name in study.variables):
        if variable.source == "group":
            found[variable.name] = study.definition.groups[variable.name], _meanings(study, variable.reads)
        elif variable.source == "answer":
            found[variable.name] = _scale(study.questions[variable.questions[0]])
        elif variable.source == "arm":
            found[variable.name] = {arm.id: arm.sets.get(variable.name) for arm in variable.experiments[0].arms}
    return found


def _aspects(wave: Wave, name: str) -> dict[Changed, object] | None:
    """What must be the same for a question to be compared, the gravest first."""
    study, definition = wave.study, wave.study.definition
    if name not in study.question_numbers:
        return None
    question = study.questions[study.question_numbers[name]]
    module = next((each.ask_if for each in definition.modules if each.id == question.module), None)
    conditions = sorted(filter(None, (module, *question.conditions.values(), *definition.screen_out_if)))
    read = [*wave.cut_by, *(each for text in conditions for each in parse(text).reads)]
    return {
        "scale": _scale(question),
        "wording": (question.text.split(), question.html, question.fills, _meanings(study, question.pipes)),
        "base": (conditions, _meanings(study, read)),
    }


def point_of(wave: Wave, before: Wave | None, name: Name, reworded: bool, small_base: int = SMALL_BASE) -> Point:
    point = wave.point(name, small_base)
    if before is None:
        return point
    one, other, earlier = wave.figures.get(name), before.figures.get(name), before.point(name, small_base)
    ours, theirs = _aspects(wave, name[0]), _aspects(before, name[0])
    point.changed = next((each for each in ours if ours[each] != theirs[each]), None) if ours and theirs else None
    if one and other and getattr(one.measure, "chosen", None) != getattr(other.measure, "chosen", None):
        point.changed = "scale"  # a net has other options in it
    comparable = point.changed is None or (point.changed != "scale" and reworded)
    if one and other and comparable and not point.reason and not earlier.reason:
        a, b = one.result, other.result
        correlation = float(intervals.believed(float(a.influence @ b.influence), min(a.n[0], b.n[0])))
        value, low, high = map(float, intervals.difference(a.ends[:, 0], b.ends[:, 0], correlation))
        error = np.sqrt(a.error[0] ** 2 + b.error[0] ** 2 - 2 * correlation * a.error[0] * b.error[0])
        tested = {
            "significant": not (low <= 0 <= high or point.small or earlier.small),
            "n_shared": (one.answered & other.answered).sum(),
        }
        point.change = Change(estimate=value, std_error=error, ci_low=low, ci_high=high, **tested)
    return point


def trend(
    store: Store,
    study_id: str,
    request: TrendRequest,
    viewer: Key,
    figures: list[Figure] | None = None,
    small_base: int = SMALL_BASE,
) -> Trend:
    """Of the latest wave's questions."""
    waves, series = _read(store, chain(store, study_id), request, figures or [request.figure], viewer), []
    last = waves[-1]
    for name in sorted(last.figures, key=lambda name: last.study.question_numbers[name[0]]):
        question, measure = last.study.questions[last.study.question_numbers[name[0]]], last.figures[name].measure
        points = [
            point_of(*pair, name, request.reworded, small_base) for pair in zip(waves, [None, *waves[:-1]], strict=True)
        ]
        about = {"question_id": question.id, "text": question.text, "option": name[1], "label": measure.option}
        series.append(Series(**about, is_share=isinstance(measure, Share) or question.kind == "multi", points=points))
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Trend(waves=[each.study.id for each in waves], series=series, weighting=last.weighting, **settings)


def differences(store: Store, study_id: str, request: DifferenceRequest, viewer: Key) -> Differences:
    """This study less `versus_study`."""
    if request.versus or request.versus_question or request.versus_study == study_id:
        raise Invalid("name another study, and no versus or versus_question; where applies to both", "versus_study")
    before, wave = _read(store, [str(request.versus_study), study_id], request, [request.figure], viewer)
    rows = []
    for name, figure in wave.figures.items():
        point, earlier = point_of(wave, before, name, request.reworded), before.point(name)
        about = {
            "question_id": name[0],
            "versus_question_id": name[0],
            "option": name[1],
            "label": figure.measure.option,
        }
        found = point.change.model_dump() if point.change else {"n_shared": 0}
        reason = (
            None if point.change else point.reason or (point.changed and f"{point.changed}_changed") or earlier.reason
        )
        rows.append(Difference(**about, **found, n=point.n, versus_n=earlier.n, changed=point.changed, reason=reason))
    settings = request.model_dump(include={"estimator", "confidence", "anytime"})
    return Differences(differences=rows, weighting=wave.weighting, **settings)
