"""The draw spreads each unit evenly over the field. Where answers follow the time of arrival, that removes variance."""

import numpy as np

from fieldwise.estimation.columns import Columns
from fieldwise.estimation.rows import Rows
from fieldwise.estimation.tabulation import Influence, Tabulation
from fieldwise.stats.arrays import Array, ratio

ASKED_IN_STRETCH = 4
# No credit is taken until it is this many standard errors, so that noise cannot narrow an interval.
CONVINCING = 3


def credit(tabulation: Tabulation, influence: Influence, columns: Columns) -> Array | float:
    """Find what to take off each column's variance, for each figure, because the draw was spread evenly.

    A column's people are cut into stretches, in their order of arrival. A stretch whose people differ from the rest by
    m adds m² times the squared error in how many people its answers stand for. The usual variance assumes the error of
    independent draws, and the credit puts the error that was seen in its place:

        credit  = Σ m² · (assumed − seen), summed over stretches
        assumed = Σ w · (w − s), over the people asked
        seen    = (Σ w over the people asked − Σ s over everyone)²

    Here s is a survey weight, and w is s times the design weight. `assumed` is the variance under Poisson sampling
    (Särndal, Swensson and Wretman, 1992, section 3.5). The rest is our own; docs/method.md has its coverage.
    """
    spread_over = tabulation.block.spread_over
    asked = tabulation.asked
    if spread_over is None or columns.calibration:
        return 0
    everyone = columns.rows.of_people(spread_over > 0)
    counts = np.maximum(asked.counts // ASKED_IN_STRETCH, 1)
    stretches = Rows(np.arange(counts.sum()), np.cumsum([0, *counts]))
    # The first row of each stretch, among everyone's rows and then among those of the people asked.
    place = stretches.person - stretches.edges[stretches.column]
    starts = everyone.edges[stretches.column] - (-place * everyone.counts[stretches.column] // counts[stretches.column])
    edges = np.append(starts, len(everyone.person))
    numbered = np.arange(len(columns.rows.person))
    among_everyone = np.searchsorted(
        numbered[everyone.places_in(columns.rows)], numbered[asked.places_in(columns.rows)]
    )
    total = Rows(asked.person, np.searchsorted(among_everyone, edges)).sum

    weight = tabulation.weight
    survey_weight = asked.take(spread_over)
    influences = sum(part.in_full() for part in influence.from_sample)
    squares = np.square(influences)
    mass = total(weight)
    squared_weights = total(weight**2)
    pairs = mass**2 - squared_weights
    pairs[pairs <= 1e-9 * squared_weights] = 0
    squared_gap = ratio(total(np.asarray(influences)) ** 2 - total(squares), pairs)  # This is unbiased for m².
    assumed = total(weight * (weight - survey_weight))
    seen = (mass - Rows(everyone.person, edges).sum(everyone.take(spread_over))) ** 2
    terms = (squared_gap * (assumed - seen)).T
    total_credit = stretches.sum(terms)
    most = asked.sum(squares * (1 - survey_weight / weight))
    return np.where(total_credit > CONVINCING * np.sqrt(stretches.sum(terms**2)), np.minimum(total_credit, most), 0)
