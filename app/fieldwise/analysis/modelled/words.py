"""The notes that go with modelled figures, wherever they are shown."""

from itertools import chain

import numpy as np

from fieldwise.analysis.modelled.model import is_experiment, modelled_columns
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import Quantity
from fieldwise.errors import listed
from fieldwise.stats.arrays import Array
from fieldwise.values import DISAGREES, MODELLED

MEANING = (
    "Modelled figures are not counts. Each is pulled from its column's own answers towards what the rest of the table "
    "suggests, which makes it closer to the truth on average, and biased towards the total. Its interval holds on "
    "average over the cells, and less often for a cell that truly stands out."
)
KEY = (
    f"A modelled figure is marked {MODELLED}, and has its ordinary figure with it. {DISAGREES} means that the "
    "two disagree by more than chance, so look at both before you quote either. A modelled base is the number of plain "
    "answers that would be as precise."
)
IN_A_TABLE = "Letters come from the ordinary figures. The total and quartiles are never modelled."
NO_COLUMNS = "Nothing is modelled, since the total and an experiment's arms never are, and there are no other columns."


def on_unsuited(cuts: list[Cut], quantities: list[Quantity], is_ordinary: Array) -> list[str]:
    """Name the questions that have ordinary figures among the modelled, for a cause that `on_exceptions` does not give.

    `is_ordinary` marks the figures that are shown and are not modelled, by column and quantity.
    """
    number = np.array([quantity.number for quantity in quantities])
    unsuited = set[int]()
    for column in chain.from_iterable(modelled_columns(cuts)):
        unsuited |= set(number[is_ordinary[column]].tolist()) - set(cuts[column].rests_on)
    study = cuts[0].people.study
    coded = listed([study.questions[place].id for place in sorted(unsuited & study.coded.keys())])
    notes = [f"Open questions are never modelled: {coded}."] if coded else []
    names = listed([study.questions[place].id for place in sorted(unsuited - study.coded.keys())])
    if not names:
        return notes
    return [
        *notes,
        f"Some columns keep their ordinary figures for {names}. The model is not used where an option was not shown, "
        "everyone agrees, a few answers or weights outweigh the rest, or a number varies far less than elsewhere.",
    ]


def on_exceptions(cuts: list[Cut]) -> list[str]:
    """Write the notes on the columns and questions that keep their ordinary figures."""
    study = cuts[0].people.study
    variables = dict.fromkeys(cut.variable for cut in cuts if cut.variable)
    notes = []
    if arms := [variable for variable in variables if is_experiment(study, variable)]:
        notes.append(f"An experiment's arms are never modelled, so these columns are ordinary: {listed(arms)}.")
    if makers := sorted({number for cut in cuts if cut.variable not in (None, *arms) for number in cut.rests_on}):
        names = listed([study.questions[number].id for number in makers])
        notes.append(f"A question is not modelled in the columns that its own answers make or filter: {names}.")
    return notes
