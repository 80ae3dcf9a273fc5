"""One question in the model: the parts that it is made of, and its figures from theirs."""

from collections.abc import Iterator

import numpy as np

from fieldwise.analysis import hidden
from fieldwise.analysis.modelled.parts import Choice, Fitted, Part, Separate
from fieldwise.analysis.modelled.reading import Reader
from fieldwise.analysis.quantities import DONT_KNOW, SHARES, USUAL, Plan, Quantity
from fieldwise.questionnaire.measures import AnyOf, Measure, Unsure
from fieldwise.stats.arrays import Array


class ModelledQuestion:
    """The model always leaves "don't know" out of the base, and has its share beside the others.

    So a question has one set of modelled figures, whichever base a table shows.
    """

    def __init__(self, reader: Reader, plan: Plan, number: int) -> None:
        self._study = reader.study
        self._number = number
        question = self._study.questions[number]
        shares = plan.of(number, SHARES)
        self._measures = [quantity.measure for quantity in shares]
        # A tick-all has a part for each base that its options have.
        self._by_base = dict[str, Part]()
        if question.is_single_choice:
            options = [quantity for quantity in shares if quantity.measure.one_of_set]
            self._by_base[""] = Choice(reader, options, plan.of(number, USUAL)[0] if question.is_scale else None)
        else:
            shares_by_base = dict[str, list[Quantity]]()
            for quantity in shares:
                shares_by_base.setdefault(self._base_of(quantity.measure), []).append(quantity)
            self._by_base |= {base: Separate(reader, quantities) for base, quantities in shares_by_base.items()}
        unsure = plan.of(number, DONT_KNOW)
        self._unsure_measures = [quantity.measure for quantity in unsure]
        self._unsure = Separate(reader, unsure) if unsure else None
        # No column's figure is worth more answers than the total's is.
        self.total_worth = reader.ordinary(shares + unsure).worth[0].max()

    def _base_of(self, measure: Measure) -> str:
        return hidden.own_base_text(self._study, self._number, measure)

    @property
    def parts(self) -> Iterator[Part]:
        yield from self._by_base.values()
        if self._unsure:
            yield self._unsure

    def figures(self, fitted: dict[Part, Fitted], quantities: list[Quantity]) -> Fitted:
        """Work out some of the question's quantities. The value is NaN where there is no modelled figure."""
        scored = [quantity.measure for quantity in quantities if not isinstance(quantity.measure, Unsure)]
        by_measure = self._scored(fitted, scored)
        if not self._unsure:
            return _side_by_side([by_measure[quantity.measure] for quantity in quantities])
        unsure = self._unsure.figures(fitted[self._unsure], self._unsure_measures)
        unsure = unsure._replace(value=unsure.value / np.maximum(unsure.value.sum(axis=1, keepdims=True), 1))
        # If nobody at all is unsure, that share is not modelled, and the other figures need no rescaling.
        of_all = unsure if len(self._unsure.kinds) else unsure._replace(value=np.nan_to_num(unsure.value))
        places = {measure.value: place for place, measure in enumerate(self._unsure_measures)}
        figures = []
        for _, measure, with_unsure in quantities:
            if isinstance(measure, Unsure):
                figure = _one(unsure, places[measure.value])
                if measure.one_of_set:  # It must add up with the options' shares, so it is modelled only if they are.
                    (option,) = self._scored(fitted, self._measures[:1]).values()
                    figure = figure._replace(value=np.where(np.isnan(option.value), np.nan, figure.value))
            else:
                figure = _of_all(by_measure[measure], of_all) if with_unsure else by_measure[measure]
            # Those who were shown an option may not be as unsure as everyone is.
            is_unknown = with_unsure and self._base_of(measure)
            figures.append(figure._replace(value=figure.value * np.nan) if is_unknown else figure)
        return _side_by_side(figures)

    def _scored(self, fitted: dict[Part, Fitted], measures: list[Measure]) -> dict[Measure, Fitted]:
        """Work out measures that leave "don't know" out of the base."""
        has_nets = any(isinstance(measure, AnyOf) for measure in measures)
        measures = self._measures if has_nets else measures
        by_measure = dict[Measure, Fitted]()
        for base, part in self._by_base.items():
            if these := [measure for measure in measures if self._base_of(measure) == base]:
                figures = part.figures(fitted[part], these)
                of_part = {measure: _one(figures, place) for place, measure in enumerate(these)}
                by_measure |= {measure: _within_its_ticks(measure, of_part) for measure in these}
        return by_measure


def _one(figures: Fitted, place: int) -> Fitted:
    return Fitted(*(array[:, place] for array in figures))


def _side_by_side(figures: list[Fitted]) -> Fitted:
    return Fitted(*map(np.column_stack, zip(*figures, strict=True)))


def _within_its_ticks(measure: Measure, on_one_base: dict[Measure, Fitted]) -> Fitted:
    """Hold a tick-all's net between the largest of its options' shares and their sum."""
    figure = on_one_base[measure]
    if not isinstance(measure, AnyOf):
        return figure
    ticks: list[Array] = [other.value for one, other in on_one_base.items() if one.value in measure.chosen]
    if not ticks:
        return figure
    shares = np.nan_to_num(ticks)
    most = shares.sum(axis=0) if len(ticks) == len(measure.chosen) else 1
    return figure._replace(value=np.clip(figure.value, shares.max(axis=0), most))


def _of_all(share: Fitted, unsure: Fitted) -> Fitted:
    """Put "don't know" into the base of a share p, if the share u do not know.

    share of all = (1 − u)·p,     variance = (1 − u)² · Var(p) + p² · Var(u)
    """
    unsure_share = unsure.value.sum(axis=1)
    sure = 1 - unsure_share
    variance = sure**2 * share.variance + share.value**2 * unsure.variance.sum(axis=1)
    return Fitted(sure * share.value, variance, sure * (share.spread + share.value**2 * unsure_share))
