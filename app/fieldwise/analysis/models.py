"""Regressions on attributes, and conjoint partworths."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from fieldwise.analysis import hidden, withholding
from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.people import People
from fieldwise.analysis.representation import Representation
from fieldwise.analysis.schemas import Coefficient, Conjoints, FittedModel, Interval, ModelRequest, RegressionRequest
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.conditions import parse
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.measures import Measure
from fieldwise.questionnaire.question import Question
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.stats import models
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.model_data import ModelData, Unfit
from fieldwise.studies.layout import Item
from fieldwise.values import as_number

RARE = "(too few)"
MOST_TERMS = 100
MOST_CELLS = 20_000_000  # The limit is on rows times terms.

DETAILS = {
    "no_answers": "Nobody has answered yet.",
    "too_few_answers": "There are too few answers for this many terms.",
    TOO_FEW: "It would show what a few people answered.",
    "no_variation": "The answers leave nothing unexplained, so no interval can be given.",
    "singular": "These terms do not vary, or cannot be told apart: {}.",
    "separated": "These terms predict some answers perfectly, so they have no finite estimate: {}.",
}


@dataclass
class Terms:
    """A model that is ready to be fitted, with the names of its terms."""

    data: ModelData
    names: list[str]
    questions: list[int]
    reference: dict[str, str] = field(default_factory=dict)
    scale: tuple[float, float] = (0, 1)
    # These terms rest on too few people to be shown. If the intercept is among them, no term is shown.
    withheld: set[int] = field(default_factory=set)


class _Cases(NamedTuple):
    """A question's rows: everyone asked, and the pool. `y` and `f` are NaN where there is none."""

    person: Array
    weight: Array
    asked: Array
    y: Array
    f: Array
    f_weight: Array


def _cases(people: People, item: Item, keep: Array) -> _Cases:
    design = weighed(people.frame, item.number)
    measure = item.measure
    rows = keep[design.column.person] & (design.column.asked | (design.predictions > 0))
    column = design.column.where(rows)
    weight = people.weight[design.column.person[rows]]
    y = measure.of(column.y)
    f = measure.on_unit_scale(column.f, column.distribution)
    return _Cases(column.person, weight * design.answers[rows], column.asked, y, f, weight * design.predictions[rows])


def regression(frame: Frame, request: RegressionRequest, caller: Caller) -> FittedModel:
    number = frame.study.tabled_number(request.question, "question")
    if number in frame.coded:
        raise Invalid(
            "a regression cannot allow for the checking of an open question; use by or differences", "question"
        )
    people = People(frame, request, caller)
    item = Item(number, outcome(frame.study.questions[number], request))
    return _report(request.question, regression_terms(people, item, request), people, request)


def outcome(question: Question, request: RegressionRequest) -> Measure:
    """Find the measure of the question that a regression is to explain."""
    values = set(request.option)
    if isinstance(question, Compound):
        chosen = [measure for measure in question.measures if {measure.value} == values]
        if not chosen or (request.kind == "logistic" and chosen[0].levels != 2):
            raise Invalid(f"give the value of one option of {quoted(question.id)}; only a tick is logistic", "option")
        return chosen[0]
    if not values and request.kind == "logistic" and len(question.scored) == 2:
        values = {max(question.places)}
    if not values and request.kind == "linear" and len(question.measures) == 1:
        return question.measures[0]
    if not values or not values < question.places.keys() or not isinstance(question, SingleQuestion):
        raise Invalid(
            f"give the values of the options of {quoted(question.id)} that count as yes, and not all", "option"
        )
    return question.share([option for option in question.scored if option.value in values])


def regression_terms(people: People, item: Item, request: RegressionRequest) -> Terms:
    """Build a regression's rows and terms.

    People who lack an attribute, or have a level that nobody who answered has, are left out on every side.
    """
    keep = people.matching(request.where)
    attributes = {name: people.variables.named(name, "on") for name in request.on}
    for attribute in attributes.values():
        keep &= attribute.codes >= 0
    if only := hidden.own_base(people.study, *item):
        keep &= hindsight.saw(people.frame, only)
    rows = _cases(people, item, keep)
    answered = ~np.isnan(rows.y)
    usable = np.ones(len(rows.y), bool)
    answerers = np.zeros(len(keep), bool)
    answerers[rows.person[answered]] = True
    names = ["intercept"]
    columns = [np.ones(len(rows.y))]
    reference = dict[str, str]()
    withheld: set[int] = set()
    for name, attribute in attributes.items():
        holders = people.variables.holders(name, answerers, "on")
        numbers = np.array([as_number(level) for level in attribute.levels], float)[attribute.codes[rows.person]]
        numbers[np.abs(numbers) > 1e15] = np.nan
        variable = people.study.variables[name]
        question = people.study.questions[variable.questions[0]] if variable.source == "answer" else None
        is_codes = (
            name in request.categorical or variable.source in ("group", "arm") or bool(question and question.options)
        )
        if not is_codes and not np.isnan(numbers[answered]).any():
            # The slope of a number that nearly everyone shares gives away the answers of the rest.
            if 0 < holders.sum() - holders.max(initial=0) < people.least:
                withheld.add(0)
            names.append(name)
            columns.append(np.nan_to_num(numbers))
            usable &= ~np.isnan(numbers)
            continue
        present, place = people.variables.groups(name, answerers, "on", least=1)
        rare = {level for level in present if level and holders[attribute.levels[level]] < people.least}
        levels = sorted(filter(None, present), key=rare.__contains__)
        if rare and levels[0] in rare:
            withheld.add(0)
        if len(names) + len(levels) - 1 > MOST_TERMS or (len(names) + len(levels)) * len(rows.y) > MOST_CELLS:
            raise Invalid(f"{quoted(name)} gives the model too many terms; use attributes with fewer values", "on")
        codes = attribute.codes[rows.person]
        usable &= np.isin(codes, attribute.codes[place >= 0])
        withheld |= {len(names) + offset for offset, level in enumerate(levels[1:]) if level in rare}
        names += [f"{name}:{RARE if level in rare else level}" for level in levels[1:]]
        columns += [codes == attribute.levels[level] for level in levels[1:]]
        if levels and levels[0] not in rare:
            reference[name] = levels[0]
    x = np.column_stack(columns)[usable][:, None, :]
    rows = _Cases(*(array[usable] for array in rows))
    offered = np.ones((len(x), 1), bool)
    pattern = np.arange(len(x))
    block = np.zeros(len(x), int)
    y = rows.y[:, None]
    f = rows.f[:, None]
    data = ModelData(
        request.kind, x, offered, pattern, rows.person, block, rows.weight, rows.asked, y, f, rows.f_weight
    )
    return Terms(data, names, [item.number], reference, (item.measure.low, item.measure.span), withheld)


def conjoints(frame: Frame, request: ModelRequest, caller: Caller) -> Conjoints:
    people = People(frame, request, caller)
    keep = people.matching(request.where)
    names = frame.study.conjoints
    return Conjoints(conjoints=[_report(name, _conjoint_terms(people, name, keep), people, request) for name in names])


def _conjoint_terms(people: People, name: str, keep: Array) -> Terms:
    """Build a conjoint's rows and terms. Each set of options that was shown in a task is a pattern of the model."""
    study = people.study
    names, tasks = study.tasks(name)
    most_options = max(len(task.features) for task in tasks)
    features = list[Array]()
    offered = list[Array]()
    parts = []
    for place, (number, task) in enumerate(zip(study.conjoints[name], tasks, strict=True)):
        rows, shown = _choices(people, number, keep)
        # With this pattern added, a task that has no answers has a pattern too.
        all_options = np.ones(len(task.features), bool)
        sets, set_of_row = np.unique(np.vstack([all_options, shown]), axis=0, return_inverse=True)
        pattern = len(features) + set_of_row.ravel()[1:]
        sets[~sets.any(axis=1)] = True  # An empty set has no usable answers, and must not divide by 0.

        # A task with fewer options than the largest is filled up with options that are not offered.
        spare = most_options - len(task.features)
        features += [np.pad(task.features, ((0, spare), (0, 0)))] * len(sets)
        sets, chosen, predicted = (np.pad(array, ((0, 0), (0, spare))) for array in (sets, rows.y, rows.f))
        offered += list(sets)
        block = np.full(len(chosen), place)
        parts.append((pattern, rows.person, block, rows.weight, rows.asked, chosen, predicted, rows.f_weight))
    by_row = map(np.concatenate, zip(*parts, strict=True))
    return Terms(ModelData("conjoint", np.array(features), np.array(offered), *by_row), names, study.conjoints[name])


def _choices(people: People, number: int, keep: Array) -> tuple[_Cases, Array]:
    """Gather a task's rows, with a column of `y` and of `f` for each option, and say which options each was shown."""
    question = people.study.questions[number]
    frame = people.frame
    by_option = [_cases(people, Item(number, measure), keep) for measure in question.measures]
    rows = by_option[0]
    chosen = np.column_stack([option.y for option in by_option])
    predicted = np.column_stack([option.f for option in by_option])
    shown = np.ones(chosen.shape, bool)
    for place, option in enumerate(question.scored):
        if option.ask_if:
            condition = parse(option.ask_if)
            shown[:, place] = frame.holds(condition)[rows.person]
            chosen[hindsight.is_changed(frame, condition)[rows.person]] = np.nan
    if not shown.all():  # The LLM is shown every option, so it predicts another choice than people made.
        predicted[:] = np.nan
    had_no_choice = shown.sum(axis=1) < 2
    chose_a_hidden_one = ((chosen == 1) & ~shown).any(axis=1)
    chosen[had_no_choice | chose_a_hidden_one] = np.nan
    return rows._replace(y=chosen, f=predicted), shown


def _report(name: str, terms: Terms, people: People, request: ModelRequest) -> FittedModel:
    """Fit a model, with predictions and without, and leave out whatever the caller may not see."""
    data = terms.data
    answered = ~np.isnan(data.y[:, 0])
    predicted = ~np.isnan(data.f[:, 0])
    members = np.flatnonzero(people.matching(request.where))
    cut = people.column(members, request.where, dict.fromkeys(getattr(request, "on", ())))
    model = FittedModel(
        name=name,
        kind=data.family,
        estimator=request.estimator,
        confidence=request.confidence,
        weighting=people.weighting,
        notes=people.notes + Representation([cut], terms.questions).notes(),
        reference=terms.reference,
        n=int(answered.sum()),
        n_paired=int((answered & predicted).sum()),
        n_pool=int((predicted & ~data.asked).sum()),
    )
    weights = np.bincount(data.person[answered], data.weight[answered])
    effective_base = ratio(weights.sum() ** 2, (weights**2).sum()).item()
    if 0 in terms.withheld or too_few(int(np.count_nonzero(weights)), people.least, effective_base):
        model.reason = TOO_FEW
        model.detail = DETAILS[TOO_FEW]
        return model
    if any(weighed(people.frame, number).is_unclear for number in terms.questions):
        model.reason = withholding.UNCLEAR_BLANKS
        model.detail = withholding.NOTES[withholding.UNCLEAR_BLANKS]
        return model
    explained = people.calibration.explained if people.calibration else None
    try:
        fits = [_on_own_scale(models.fit(data, choice, explained), terms) for choice in (_lambda_for(request), 0.0)]
    except Unfit as unfit:
        model.reason = unfit.reason
        model.detail = DETAILS[unfit.reason].format(", ".join(terms.names[t] for t in unfit.terms))
        return model
    model.lam = fits[0].lam
    model.covariance = [
        [None if terms.withheld & {one, other} else value for other, value in enumerate(row)]
        for one, row in enumerate(fits[0].covariance.tolist())
    ]
    for place, term in enumerate(terms.names):
        if place in terms.withheld:
            model.coefficients.append(Coefficient(term=term, human=Interval(), reason=TOO_FEW))
            continue
        interval, human = (_interval(fit, place, request.confidence) for fit in fits)
        model.coefficients.append(Coefficient(term=term, human=human, **interval.model_dump()))
    return model


def _lambda_for(request: ModelRequest) -> float | Literal["stable", "ppi++"]:
    """Return the λ that a request fixes, or else the name of the estimator that chooses it."""
    if request.lam is not None:
        return request.lam
    if request.estimator == "ppi":
        return 1.0
    return 0.0 if request.estimator == "human" else request.estimator


def _on_own_scale(fit: models.Fit, terms: Terms) -> models.Fit:
    low, span = terms.scale
    coefficients = fit.coefficients * span + low * (np.arange(len(terms.names)) == 0)
    return replace(fit, coefficients=coefficients, covariance=fit.covariance * span**2)


def _interval(fit: models.Fit, place: int, confidence: float) -> Interval:
    """Give a coefficient its interval: estimate ± t · standard error, with the fit's degrees of freedom."""
    value = fit.coefficients[place]
    error = np.sqrt(fit.covariance[place, place])
    half = special.stdtrit(fit.dof[place], (1 + confidence) / 2) * error
    return Interval(estimate=value, std_error=error, ci_low=value - half, ci_high=value + half)
