"""Blocks spread each unit evenly over the field. Where answers follow the time of arrival, that removes variance."""

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.cases import Cases

ASKED_IN_STRETCH = 4
CONVINCING = 3  # standard errors; below this no credit is taken, so that noise cannot narrow an interval


def credit(cases: Cases, influences: Array, weight: Array, group: Array, groups: int) -> Array:
    """What to take off each group's variance. `weight` and `group` are by person; 0 for those not represented.

    The field is cut into stretches. A stretch whose people differ from the rest by m adds m² times the squared error
    in how many of them its answers stand for. The usual variance assumes the error of independent draws, and this
    puts the error that was seen in its place.
    """
    people, rows = np.flatnonzero(weight), cases.asked & (weight[cases.person] > 0)
    count = max(int(rows.sum()) // (ASKED_IN_STRETCH * groups), 1)
    cell = np.zeros(len(weight), int)
    cell[people] = group[people] * count + np.arange(len(people)) * count // max(len(people), 1)
    person, u, w = cases.person[rows], influences[rows], cases.weight[rows]

    def total(values: Array) -> Array:
        return np.bincount(cell[person], values, groups * count)

    pairs = total(w) ** 2 - total(w**2)
    squared_gap = ratio(total(u) ** 2 - total(u**2), np.where(pairs > 1e-9 * total(w**2), pairs, 0))  # unbiased for m²
    assumed = total(w * (w - weight[person]))
    seen = (total(w) - np.bincount(cell[people], weight[people], groups * count)) ** 2
    terms = (squared_gap * (assumed - seen)).reshape(groups, count)
    found, most = terms.sum(axis=1), total(u**2 * (1 - weight[person] / w)).reshape(groups, count).sum(axis=1)
    return np.where(found > CONVINCING * np.sqrt((terms**2).sum(axis=1)), np.minimum(found, most), 0)
