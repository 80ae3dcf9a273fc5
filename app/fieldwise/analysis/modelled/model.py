"""Fit the model to a table's columns, and give their modelled figures.

The model sees every question of the study, and one variable's columns at a time. So a figure does not depend on which
questions were asked for, on the other variables of the banner, or on the reader's key.
"""

from itertools import groupby

import numpy as np
from scipy import sparse

from fieldwise.analysis.figures import Figures, Method, estimated, uncompared
from fieldwise.analysis.modelled.cells import Comparison, ModelledCells
from fieldwise.analysis.modelled.parts import Fitted, Part
from fieldwise.analysis.modelled.questions import ModelledQuestion
from fieldwise.analysis.modelled.reading import Ordinary, Reader
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import DONT_KNOW, SHARES, USUAL, Plan, Quantity
from fieldwise.errors import TooLarge
from fieldwise.modelling import factors, gaps
from fieldwise.modelling.correlations import Correlations
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import Layout

# This bounds the columns times the rows of all the study's questions.
MOST_CELLS = 200_000


def is_experiment(study: Layout, variable: str) -> bool:
    """Whether a banner's variable reads an experiment's arms. Pulling those together would hide the effect."""
    return any(study.variables[name].experiments for name in study.nested(variable) if name in study.variables)


def require_room(cuts: list[Cut]) -> None:
    study = cuts[0].people.study
    if len(cuts) * sum(len(study.questions[number].scored) or 1 for number in study.items) > MOST_CELLS:
        cause = f"the model reads every question, and with these columns they make over {MOST_CELLS:,} cells"
        raise TooLarge(f"{cause}; use fewer columns", "modelled")


class Model:
    def __init__(self, cuts: list[Cut], method: Method, figures: Figures | None = None) -> None:
        """Fit the model. The first cut is the total, and a later one is modelled if it names its variable.

        `figures` are those of the same cuts and method. They are used if they have all that the model reads.
        """
        study = cuts[0].people.study
        plan = Plan(study, study.items, [SHARES, DONT_KNOW, USUAL])
        if figures is None or any(family not in figures.families for family in plan.families):
            figures = estimated(uncompared(cuts), plan.families, method)
        self._study = study
        self._columns = len(cuts)
        self._confidence = method.confidence
        reader = Reader(cuts, figures)
        self._questions = {number: ModelledQuestion(reader, plan, number) for number in giving_way(plan.questions)}
        parts = [part for question in self._questions.values() for part in question.parts]
        self._fitted = _fitted(cuts, parts, reader.membership)

    def cells(self, quantities: list[Quantity], ordinary: Figures, columns: slice = slice(None)) -> ModelledCells:
        """Give the modelled figures of some quantities, wherever their `ordinary` figures may be shown.

        `columns` says which of the model's columns those figures are of.
        """
        runs = groupby(quantities, lambda quantity: quantity.number)
        by_question = [self._figures(number, list(run)) for number, run in giving_way(runs)]
        worth = {number: question.total_worth for number, question in self._questions.items()}
        numbers = [quantity.number for quantity in quantities]
        comparison = Comparison(
            [quantity.measure for quantity in quantities],
            Fitted(*(np.hstack(arrays)[columns] for arrays in zip(*by_question, strict=True))),
            ordinary.of(quantities),
            self._confidence,
        )
        return comparison.cells(
            most_worth=np.array([worth.get(number, 0) for number in numbers]),
            is_number=np.array([not self._study.tabled[number].options for number in numbers]),
        )

    def _figures(self, number: int, quantities: list[Quantity]) -> Fitted:
        """Give one question's modelled figures. A coded one has none, since the model knows nothing of its checking."""
        if number in self._study.coded:
            return Fitted(*np.full((len(Fitted._fields), self._columns, len(quantities)), np.nan))
        return self._questions[number].figures(self._fitted, quantities)


def _fitted(cuts: list[Cut], parts: list[Part], membership: sparse.csr_array) -> dict[Part, Fitted]:
    """Model each variable's columns. Any other column, such as the total, has NaN for its variances."""
    ordinary = Ordinary(*map(np.hstack, zip(*(part.ordinary for part in parts), strict=True)))
    counts = [len(part.kinds) for part in parts]
    value = ordinary.value.copy()
    variance = np.full(value.shape, np.nan)
    if sum(counts):
        components = _components(parts, ordinary)
        # Means and common options make the steadiest anchors.
        preference = components.kurtosis + components.kind
        correlations = Correlations([part.scores for part in parts], membership.shape[1], preference)
        mass = np.repeat(np.column_stack([part.mass for part in parts]), counts, axis=1)
        for columns in giving_way(modelled_columns(cuts)):
            observed = _gaps(cuts, columns, ordinary, mass)
            shared = factors.within(correlations, membership[np.array(columns)[observed.informs]])
            shrunk = gaps.shrunk(observed, components, shared)
            value[columns] = ordinary.value[0] + shrunk.gap
            variance[columns] = shrunk.variance
    by_part = (np.split(array, np.cumsum(counts)[:-1], axis=1) for array in (value, variance, ordinary.spread))
    return dict(zip(parts, map(Fitted, *by_part), strict=True))


def modelled_columns(cuts: list[Cut]) -> list[list[int]]:
    """List the places of the columns that can be modelled, variable by variable."""
    study = cuts[0].people.study
    runs = groupby(range(1, len(cuts)), lambda column: cuts[column].variable)
    return [list(columns) for variable, columns in runs if variable and not is_experiment(study, variable)]


def _components(parts: list[Part], ordinary: Ordinary) -> gaps.Components:
    kind = np.concatenate([part.kinds for part in parts])
    fourth_powers = [ratio(np.square(part.scores.values**2).sum(axis=0), len(part.scores.people)) for part in parts]
    kurtosis = np.maximum(np.concatenate(fourth_powers) - 3, 0)
    return gaps.Components(
        kind=kind,
        question=np.repeat(np.arange(len(parts)), [len(part.kinds) for part in parts]),
        kurtosis=kurtosis,
        total_noise=ratio(1, ordinary.worth[0]),
    )


def _gaps(cuts: list[Cut], columns: list[int], ordinary: Ordinary, mass: Array) -> gaps.Gaps:
    # A column that an analyst's key may not see has no bearing on the others, so every key gets the same figures.
    least = cuts[0].people.study.definition.min_base
    informs = np.array([len(cuts[column].respondents) >= least for column in columns])
    members = [cuts[column].members for column, is_seen in zip(columns, informs, strict=True) if is_seen]
    return gaps.Gaps(
        gap=ordinary.value[columns] - ordinary.value[0],
        spread=ordinary.spread[columns],
        worth=ordinary.worth[columns],
        base=ordinary.base[columns],
        share=ratio(mass[columns], mass[0]),
        size=ratio(mass[columns], mass[0].max()),
        informs=informs,
        are_disjoint=bool(members) and np.bincount(np.concatenate(members)).max(initial=0) <= 1,
    )
