"""Why a figure is not given."""

from itertools import groupby

import numpy as np

from fieldwise.analysis import hidden
from fieldwise.analysis.disclosure import TOO_FEW
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import Quantity
from fieldwise.records import hindsight
from fieldwise.records.design_weights import weighed
from fieldwise.stats.arrays import Array
from fieldwise.values import UNCHECKED

NO_ANSWERS = "no_answers"
NOT_SHOWN = "not_shown"
RARELY_TOGETHER = "rarely_together"
UNCLEAR_BLANKS = "unclear_blanks"
NOT_CODED = "not_coded"
# A figure with this reason is given, but with a mark, and with no interval and no test.
MODEL_ALONE = "model_alone"

# What a cell says in place of its figure, and the note that explains it.
IN_WORDS = {
    TOO_FEW: "too few",
    "not_asked": "not asked",
    NOT_SHOWN: "not shown",
    RARELY_TOGETHER: "rarely together",
    UNCLEAR_BLANKS: "unclear blanks",
    NOT_CODED: "not coded",
}
NOTES = {
    NOT_SHOWN: "“Not shown” means that nobody in that column was shown the option.",
    RARELY_TOGETHER: "“Rarely together” means that some of that column could hardly be asked both that question and "
    "the one that makes the column, so those who were cannot stand for them, however large their base. Cut by an "
    "attribute or a core question instead.",
    UNCLEAR_BLANKS: "“Unclear blanks” means that a blank in an imported file could be either “not asked” or “not "
    "eligible”, which give different figures. Import the file again, with blanks set to not_asked or not_eligible.",
    NOT_CODED: "“Not coded” means that too few of that column's open answers have been coded. Check more of them.",
    MODEL_ALONE: f"{UNCHECKED} marks a figure that is the model's alone, but for any answers that people have "
    "checked. That column has too few of those to correct it, so it can be several points out, and has no interval "
    "and no test.",
}
WITHHELD = NOTES.keys() - {MODEL_ALONE}


def given(reason: str | None, ends: list[float]) -> list[float]:
    """Keep what may be given of a figure, whose estimate comes first among its `ends`."""
    if reason == MODEL_ALONE:
        return ends[:1]
    return [] if reason else ends


def notes_on(reasons: Array) -> list[str]:
    given = set(reasons.flat)
    return [text for reason, text in NOTES.items() if reason in given]


def reasons(cuts: list[Cut], quantities: list[Quantity | None], n: Array) -> Array:
    """Give the reason for withholding each quantity in each column from every key, or None.

    The cuts must be of one run. A quantity that is None is passed over.
    """
    people = cuts[0].people
    withheld: Array = np.full(n.shape, None, object)
    places = [(place, quantity) for place, quantity in enumerate(quantities) if quantity]
    peers = [cut.peers() for cut in cuts] if people.together else []
    for number, run in groupby(places, lambda entry: entry[1].number):
        by_place = dict(run)
        rows = weighed(people.frame, number)
        if people.together:
            joint = people.together.of(number)
            is_lacking = [joint.is_lacking(cut.members, its_peers) for cut, its_peers in zip(cuts, peers, strict=True)]
            withheld[np.ix_(is_lacking, list(by_place))] = RARELY_TOGETHER
        if rows.is_unclear or (people.together and people.together.is_unclear):
            withheld[:, list(by_place)] = UNCLEAR_BLANKS
    withheld[(n == 0) & (withheld != RARELY_TOGETHER)] = NO_ANSWERS
    for place, quantity in places:
        if condition := hidden.shown_if(people.study, quantity.number, quantity.measure):
            column = people.frame.columns[quantity.number]
            responded = column.by_person(column.responded, len(people.weight))
            saw = responded & hindsight.saw(people.frame, condition)
            is_hidden = [responded[cut.members].any() and not saw[cut.members].any() for cut in cuts]
            withheld[np.array(is_hidden), place] = NOT_SHOWN
    return withheld
