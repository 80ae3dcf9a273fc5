"""What there is to estimate about a study's questions, and which of those quantities lend each other strength.

Each quantity is reported by one family, whatever is asked for with it, so it has the same figures everywhere.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from fieldwise.questionnaire.measures import Figure, Measure, Unsure
from fieldwise.studies.layout import Item, Layout

USUAL = Figure()
SHARES = Figure("shares")
DONT_KNOW = Figure("dont_know")


class Quantity(NamedTuple):
    """One measure of the question with this `number`. `with_unsure` puts "don't know" and the like into its base."""

    number: int
    measure: Measure
    with_unsure: bool = False


class Family(NamedTuple):
    """Quantities that are fitted together. Those that are not `reported` only lend strength to the rest."""

    quantities: list[Quantity]
    reported: list[bool]
    follows: int | None = None  # For boxes, this is the place in the list of the family that has their options.

    @property
    def items(self) -> list[Item]:
        return [Item(number, measure) for number, measure, _ in self.quantities]


class Plan:
    """The quantities for some questions and kinds of figure."""

    def __init__(
        self, study: Layout, questions: Collection[int], figures: Sequence[Figure], unsure_in_base: bool = False
    ) -> None:
        self._study = study
        self._unsure_in_base = unsure_in_base
        self._listed: dict[tuple[int, Figure, bool], list[Quantity]] = {}
        self.questions = sorted(questions)
        reported: dict[Figure, set[int]] = {USUAL: set(), SHARES: set()}
        for figure in figures:
            for number in self.questions:
                if number not in study.coded and self.of(number, figure):
                    reported.setdefault(self._home(number, figure), set()).add(number)
        # A box is the sum of its options, so they are worked out with it.
        reported[SHARES].update(*(numbers for figure, numbers in reported.items() if figure.size))
        needed = [figure for figure, numbers in reported.items() if numbers]
        peers = study.with_peers(self.questions)
        self.families = []
        for figure in needed:
            members = [quantity for n in peers for quantity in self._of(n, figure, unsure_in_base and figure != USUAL)]
            is_reported = [member.number in reported[figure] for member in members]
            self.families.append(Family(members, is_reported, needed.index(SHARES) if figure.size else None))
        # A coded question neither lends strength nor takes any.
        for number in sorted(study.coded.keys() & self.questions):
            members = self.of(number, USUAL)
            self.families.append(Family(members, [True] * len(members)))

    def of(self, number: int, figure: Figure) -> list[Quantity]:
        """List a question's quantities for a kind of figure, in order. Nets come with every kind but a box."""
        quantities = self._of(number, figure, self._unsure_in_base)
        return [quantity for quantity in quantities if not quantity.measure.is_net] if figure.size else quantities

    def _home(self, number: int, figure: Figure) -> Figure:
        """Name the family that reports a question's figures. A list with no order has its shares as its usual ones."""
        quantities = self._of(number, figure, self._unsure_in_base)
        if quantities == self._of(number, USUAL, False):
            return USUAL
        return SHARES if quantities == self.of(number, SHARES) else figure

    def _of(self, number: int, figure: Figure, unsure_in_base: bool) -> list[Quantity]:
        key = number, figure, unsure_in_base
        if key not in self._listed:
            self._listed[key] = _quantities(self._study, *key)
        return self._listed[key]


def _quantities(study: Layout, number: int, figure: Figure, unsure_in_base: bool) -> list[Quantity]:
    question = study.tabled[number]
    missing = [option for option in question.options if option.missing]
    if figure == DONT_KNOW:  # It stands beside the shares, as a share of all who answered.
        measures: list[Measure] = [Unsure(option=option.shown, value=option.value, levels=2) for option in missing]
        return [] if unsure_in_base else [Quantity(number, measure, True) for measure in measures]
    measures = question.measures_for(figure)
    first = measures[0]
    if first.option is None:  # A mean never takes in a missing option.
        return [Quantity(number, first)]
    if first.one_of_set or first.value is not None:  # These figures cover every option, whereas a box covers a few.
        measures = [*measures, *question.net_measures]
        if unsure_in_base:
            measures += [
                Unsure(option=option.shown, value=option.value, levels=first.levels, one_of_set=first.one_of_set)
                for option in missing
            ]
    return [Quantity(number, measure, unsure_in_base and bool(missing)) for measure in measures]
