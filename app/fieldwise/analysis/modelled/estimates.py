"""Give the rows of `estimates` their modelled figures, each with its ordinary figure."""

import numpy as np

from fieldwise.analysis.figures import Figures, Method
from fieldwise.analysis.modelled import words
from fieldwise.analysis.modelled.model import Model
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import Quantity
from fieldwise.stats.arrays import Array

NONE = np.array(None)


def cuts_of(total: Cut, groups: list[tuple[str | None, Cut]], by: str) -> list[Cut]:
    """List the total and the groups, as a table has them. The group of people with rare values is not modelled."""
    return [total, *(cut._replace(variable=None if name is None else by) for name, cut in groups)]


def fields(
    cuts: list[Cut], quantities: list[Quantity], figures: Figures, method: Method
) -> tuple[dict[str, Array], list[str]]:
    """Give the fields that modelling changes or adds, each by group and by the quantity's place in `figures`.

    `figures` are those of the groups alone, without the total. The notes come second.
    """
    cells = Model(cuts, method).cells(quantities, figures, slice(1, None))
    ends = figures.cells.ends
    by_name = dict(zip(("estimate", "std_error", "ci_low", "ci_high"), cells.ends, strict=True))
    by_name |= {"modelled": cells.is_modelled, "disagrees": cells.disagrees}
    by_name["modelled_base"] = np.where(cells.is_modelled, cells.worth, NONE)
    whole = dict(zip(("direct", "direct_std_error", "direct_ci_low", "direct_ci_high"), ends, strict=True))
    places = [figures.places[quantity] for quantity in quantities]
    for name, array in by_name.items():
        whole[name] = np.zeros(ends.value.shape, array.dtype)
        whole[name][:, places] = array
    is_ordinary = np.pad(figures.cells.is_shown[:, places] & ~cells.is_modelled, ((1, 0), (0, 0)))
    meaning = [words.MEANING] if cells.is_modelled.any() else []
    return whole, [*meaning, *words.on_exceptions(cuts), *words.on_unsuited(cuts, quantities, is_ordinary)]
