"""Read what the model needs: the engine's figures, and the answers behind their total."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fieldwise.analysis import blocks, hidden
from fieldwise.analysis.figures import Figures
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import Quantity
from fieldwise.estimation.blocks import ClassedAnswers
from fieldwise.modelling.correlations import Scores
from fieldwise.stats.arrays import Array, ratio

# The factors are found from at most this many people, who are spread evenly over the field.
MOST_FOR_FACTORS = 10_000


class Ordinary(NamedTuple):
    """Ordinary figures on the scale from 0 to 1, or the components that follow from them.

    Arrays have a row for each column, with the total first.
    """

    value: Array
    spread: Array  # This is the variance of one answer.
    worth: Array  # The figure is as precise as the mean of this many plain answers.
    base: Array  # This is Kish's effective base, and is 0 where the model may not read the figure.


class Answers(NamedTuple):
    """The answers to one question, of the people in the total."""

    number: int
    place: Array  # This is each person's place among those whom the factors are found from, or −1.
    weight: Array
    values: Array  # This has a row for each person, and a column for each quantity.
    mass: Array  # This is the sum of the weights in each column.

    def mean(self, values: Array) -> Array:
        return ratio(self.weight @ values, self.weight.sum())

    def scores(self, centre: Array, to_components: Array) -> Scores:
        kept = self.place >= 0
        values = (self.values[kept] - centre) @ to_components
        return Scores(self.number, self.place[kept], self.weight[kept], values.astype(np.float32))


class Reader:
    def __init__(self, cuts: list[Cut], figures: Figures) -> None:
        """Prepare to read these columns, of which the first is the total."""
        self._cuts = cuts
        self._figures = figures
        self._people = cuts[0].people
        self.study = self._people.study
        size = len(self._people.weight)
        members = [cut.members for cut in cuts]
        edges = np.cumsum([0, *map(len, members)])
        self._membership = sparse.csr_array((np.ones(edges[-1]), np.concatenate(members), edges), (len(cuts), size))
        self._is_in_total = np.zeros(size, bool)
        self._is_in_total[cuts[0].members] = True
        respondents = cuts[0].respondents
        places = np.arange(min(len(respondents), MOST_FOR_FACTORS))
        chosen = respondents[places * len(respondents) // max(len(places), 1)]
        self._place = np.full(size, -1)
        self._place[chosen] = places
        # This says which columns hold each of the people whom the factors are found from.
        self.membership = self._membership[:, chosen]

    def ordinary(self, quantities: list[Quantity]) -> Ordinary:
        """Read some figures of one question.

        A column that the question itself makes is true by definition there, so the model does not read it. Nor
        does it read one that a few heavy weights elsewhere leave more precise than the total.
        """
        cells = self._figures.cells
        places = [self._figures.places[quantity] for quantity in quantities]
        low, span = np.array([(quantity.measure.low, quantity.measure.span) for quantity in quantities]).T
        value = np.nan_to_num((cells.ends.value[:, places] - low) / span)
        worth = np.nan_to_num(cells.effective_n[:, places])
        spread = cells.spread[:, places]
        is_free = np.array([quantities[0].number not in cut.rests_on for cut in self._cuts])
        is_readable = cells.is_sound[:, places] & cells.is_sound[0, places] & is_free[:, None] & (worth > 0)
        base = cells.base[:, places]
        return Ordinary(value, spread, worth, base * (is_readable & (base <= base[0] * (1 + 1e-9))))

    def answers(self, quantities: list[Quantity]) -> Answers:
        """Read the answers behind some quantities that rest on the same people."""
        number, first, with_unsure = quantities[0]
        measures = tuple(quantity.measure for quantity in quantities)
        block = blocks.block(self._people, number, measures, with_unsure, hidden.own_base(self.study, number, first))
        kept = block.answered & self._is_in_total[block.asked] & (block.weight > 0)
        if isinstance(block.answers, ClassedAnswers):
            values = block.answers.figures[block.answers.chosen[kept]]
        else:
            values = block.answers[:, kept].T
        people = block.asked[kept]
        weight = np.zeros(len(self._place))
        weight[people] = block.weight[kept]
        return Answers(number, self._place[people], block.weight[kept], values, self._membership @ weight)
