"""Means and shares: overall, in subgroups and weighted."""

import dataclasses

import numpy as np

from fieldwise.analysis import hidden, rows, withholding
from fieldwise.analysis.disclosure import TOO_FEW
from fieldwise.analysis.figures import Cells, Method, estimated
from fieldwise.analysis.modelled import estimates as modelled
from fieldwise.analysis.modelled.model import require_room
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import Plan
from fieldwise.analysis.representation import Representation
from fieldwise.analysis.schemas import (
    EstimateRow,
    Estimates,
    EstimatesRequest,
    FiguresRequest,
    MeansRequest,
    ModelledRow,
)
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid, TooLarge
from fieldwise.records.frame import Frame
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array
from fieldwise.studies.layout import Layout

MOST_ROWS = 100_000
NONE = np.array(None)
SHOWN_IF_WITHHELD = (
    "question_id",
    "group",
    "option",
    "label",
    "n",
    "n_paired",
    "n_pool",
    "n_checked",
    "reason",
    "modelled",
    "disagrees",
)


def wanted(study: Layout, request: FiguresRequest) -> set[int]:
    """Return the numbers of the questions that a request names, or else of all that are estimated."""
    return {study.tabled_number(name, "question") for name in request.question} or set(study.tabled)


def plan_for(study: Layout, questions: set[int], request: MeansRequest) -> Plan:
    return Plan(study, questions, [request.figure], request.dont_know == "in")


def notes_on(people: People, represented: Representation, request: MeansRequest) -> list[str]:
    effect = "a mean or a box of them is only of their codes; ask for shares, or say that they are ordered"
    questions = represented.questions
    notes = people.notes + represented.notes() + hidden.about_bases(people.study, questions)
    return notes + ([] if request.shares else rows.about_order(people.study, questions, effect))


def estimates(frame: Frame, request: EstimatesRequest, caller: Caller) -> Estimates:
    if request.modelled and not request.by:
        raise Invalid("the total is never modelled, so add by, or leave this out", "modelled")
    if request.modelled and request.anytime:
        raise Invalid("a modelled interval does not hold however often it is looked at; leave one out", "anytime")
    people = People(frame, request, caller)
    questions = wanted(frame.study, request)
    groups = people.groups(request.where, request.by)
    plan = plan_for(frame.study, questions, request)
    if len(groups) * sum(len(plan.of(number, request.figure)) for number in questions) > MOST_ROWS:
        raise TooLarge(f"the table would have over {MOST_ROWS:,} rows; narrow it with question or where", "by")
    represented = Representation([cut for _, cut in groups], questions)
    notes = notes_on(people, represented, request)
    to_model = None
    if request.modelled and request.by:
        to_model = modelled.cuts_of(people.cut(request.where), groups, request.by)
        require_room(to_model)
    estimate_rows, on_modelling = _rows(groups, plan, represented, request, to_model) if groups else ([], [])
    return Estimates(
        **request.model_dump(include={"estimator", "confidence", "anytime"}),
        estimates=estimate_rows,
        weighting=people.weighting,
        notes=notes + on_modelling + withholding.notes_on(np.array([row.reason for row in estimate_rows], object)),
    )


def _rows(
    groups: list[tuple[str | None, Cut]],
    plan: Plan,
    represented: Representation,
    request: EstimatesRequest,
    to_model: list[Cut] | None,
) -> tuple[list[EstimateRow], list[str]]:
    """Make a reply's rows. Each field is built as one array, since a reply can have many thousands of rows.

    `to_model` are the total and the groups, if the figures are to be modelled. The notes on that come second.
    """
    cuts = [cut for _, cut in groups]
    method = Method.of(request)
    people = cuts[0].people
    figures = estimated(cuts, plan.families, method)
    human = figures
    cells = figures.cells
    has_codes = method.uses_codes and not people.study.coded.keys().isdisjoint(plan.questions)
    if np.nansum(cells.lam + cells.beta) or has_codes or request.estimator not in ("stable", "human"):
        human = estimated(cuts, plan.families, method.of_answers_alone())
    subjects = []
    for number in giving_way(plan.questions):
        question_id = people.study.questions[number].id
        quantities = plan.of(number, request.figure)
        options = [(figures.places[quantity], quantity.measure.key, quantity.measure.option) for quantity in quantities]
        for column, (name, _) in enumerate(groups):
            about = question_id, name, represented.field_shares[column][number], column
            subjects += [(*about, *option) for option in options]
    names = "question_id", "group", "field_share", "column", "place", "option", "label"
    fields: dict[str, Array] = dict(zip(names, np.array(subjects, object).reshape(-1, len(names)).T, strict=True))
    where = fields.pop("column").astype(int), fields.pop("place").astype(int)
    is_weighted = bool(people.weighting or people.are_a_subsample)
    by_cell = _fields(cells, human.cells, is_weighted)
    notes = list[str]()
    if to_model:
        reported = [quantity for number in plan.questions for quantity in plan.of(number, request.figure)]
        changed, notes = modelled.fields(to_model, reported, figures, method)
        by_cell |= changed
    fields |= {name: array[where] for name, array in by_cell.items()}
    if request.by:  # A group with no name is of the people with rare values.
        fields["reason"][_is_none(fields["group"]) & (fields["n"] > 0)] = TOO_FEW
    return _as_rows(fields, ModelledRow if to_model else EstimateRow), notes


def _fields(cells: Cells, human: Cells, is_weighted: bool) -> dict[str, Array]:
    """Gather the fields of the rows, each as an array by column and quantity."""
    names = "n", "n_paired", "n_pool", "reason", "lam", "beta", "difficulty", "effective_n", "adjustment"
    fields = {name: getattr(cells, name) for name in names}
    fields |= dict(zip(("estimate", "std_error", "ci_low", "ci_high"), cells.ends, strict=True))
    of_answers = {"human_mean": human.ends.value, "human_ci_low": human.ends.low, "human_ci_high": human.ends.high}
    fields |= {name: np.where(np.isnan(array), NONE, array) for name, array in of_answers.items()}
    fields["n_checked"] = np.where(cells.n_checked < 0, NONE, cells.n_checked)
    return fields | {"effective_base": np.where(is_weighted | ~cells.is_even, cells.base, NONE)}


def _as_rows(fields: dict[str, Array], kind: type[EstimateRow]) -> list[EstimateRow]:
    """Make the rows from an array for each of their fields. A row that has a reason loses its figures.

    The model's own share of a code keeps its estimate, and nothing else.
    """
    is_given = _is_none(fields["reason"])
    has_estimate = is_given | (fields["reason"] == withholding.MODEL_ALONE)
    is_single = is_given & np.isnan(fields["difficulty"])
    fields["reason"][is_single] = "one_answer"
    fields["difficulty"] = np.where(is_single, NONE, fields["difficulty"])
    for name in fields.keys() - SHOWN_IF_WITHHELD:
        fields[name] = np.where(has_estimate if name in ("estimate", "direct") else is_given, fields[name], NONE)
    return list(map(kind, *(fields[column.name].tolist() for column in dataclasses.fields(kind))))


def _is_none(values: Array) -> Array:
    return np.asarray(values == NONE)
