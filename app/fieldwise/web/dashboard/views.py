"""What a results page shows, which is all in its address; and the choices that its form can offer."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import numpy as np
from pydantic import AfterValidator, Field

from fieldwise.analysis import bases, weights
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.coded.cuts import can_cut
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.filters import MOST_GROUPS, Variables
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid, validated
from fieldwise.questionnaire.question import Scalar
from fieldwise.records.frame import Frame
from fieldwise.stats.letters import Correction
from fieldwise.studies.definitions import NESTED
from fieldwise.values import Schema, Text, as_number, as_text

MOST_VALUES = 30  # A number with more values than this is offered in ranges.
MOST_NUMBERS = 10  # At most this many questions are read in order to offer their ranges.

Chosen = Annotated[
    list[Text], Field(max_length=50), AfterValidator(lambda texts: list(dict.fromkeys(filter(None, texts))))
]


class View(Schema):
    """A blank is no choice."""

    where: Chosen = Field([])
    banner: Chosen = Field([])
    split: Text = ""  # These two add to the banner.
    within: Text = ""
    saved: Text = ""
    weights: Literal["", "none", "raked", "given"] = ""  # By default they are the study's own.
    trim: Text = ""
    estimator: Literal["", "human"] = ""
    dont_know: Literal["out", "in"] = "out"
    correction: Correction = "none"
    modelled: Literal["", "true"] = ""
    check: Literal["", "true"] = ""
    row: int = Field(0, ge=0, le=10_000)  # A chart shows this row, counted from 1, or else the headline.
    search: Text = ""
    sort: Literal["", "text", "base", "margin"] = ""
    page: int = Field(1, ge=1, le=10_000)
    id: Text = ""
    done: Text = ""

    @property
    def columns(self) -> list[str]:
        added = NESTED.join(filter(None, (self.within, self.split)))
        return list(dict.fromkeys(filter(None, [*self.banner, added])))

    def request(self, with_banner: bool = True) -> TablesRequest:
        fields = self.model_dump(include=set(TablesRequest.model_fields) - {"banner"}, exclude_defaults=True)
        return validated(TablesRequest, fields | {"banner": self.columns if with_banner else []})

    def weighted(self, usual: str) -> "View":
        """Return the view with the survey weights that it stands for.

        `usual` are those of a view that has chosen none.
        """
        weights = self.weights or usual
        return self.model_copy(update={"weights": weights, "trim": "" if weights == "none" else self.trim})

    def query(self, **changes: Any) -> str:
        """Write the query for the same figures on another page."""
        not_kept = {"split", "within", "page", "id", "done", "check", "row"}
        fields = self.model_dump(exclude=not_kept, exclude_defaults=True) | {"banner": self.columns} | changes
        return urlencode({name: value for name, value in fields.items() if value}, doseq=True)


def _values(variables: Variables, name: str) -> list[str]:
    keep = variables.frame.counted
    levels = variables.named(name, name, to_cut=True)
    numbers = np.array([*map(as_number, levels.levels), None], float)
    if len(levels.levels) > MOST_VALUES and not np.isnan(numbers[:-1]).all():
        known = numbers[levels.codes[keep]]
        if len(known := known[~np.isnan(known)]) < 4 * variables.least:
            return []
        # The outer ends are left open, since each rests on one person.
        highs = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="lower"))
        highs = highs[highs < known.max()].tolist()
        lows = [float(known[known > high].min()) for high in highs]
        pairs = zip(["", *map(as_text, lows)], [*map(as_text, highs), ""], strict=True)
        return [f"{low}..{high}" for low, high in pairs if highs]
    return [value for value in variables.members(name, keep, name) if value is not None]


def choices(frame: Frame, caller: Caller) -> dict[str, Any]:
    """List what a view can choose from.

    `filters` has each variable's values and their labels. `splits` are the variables that can make columns.

    `weights` are those of a view that has not chosen any, and `unweighted` says why, if they are not the study's own.
    """
    study = frame.study
    variables = Variables(frame, min_base(frame.study, caller))
    filters = dict[str, list[tuple[str, str]]]()
    splits = list[str]()
    numbers = 0
    for variable in sorted(study.variables.values(), key=lambda candidate: candidate.source == "answer"):
        name = variable.name
        values = list[str]()
        if coded := variables.coded([name]):
            if not can_cut(frame, *coded):
                continue
        elif variable.source == "answer":
            (number,) = variable.questions
            question = study.questions[number]
            is_number = isinstance(question, Scalar) and not question.options
            numbers += is_number
            if number not in study.items or not (question.is_choice or is_number):
                continue
            if question.options:
                said = frame.columns[number].y[frame.columns[number].answered]
                counts = (
                    said.sum(axis=0)
                    if question.is_list
                    else [(said == option.value).sum() for option in question.scored]
                )
                values = [
                    str(as_text(o.value)) for o, n in zip(question.scored, counts, strict=True) if n >= variables.least
                ]
                splits.append(name)
            if question.options or numbers > MOST_NUMBERS:
                filters[name] = [(value, study.label_of(name, value)) for value in values]
                continue
        try:
            values = _values(variables, name)
        except Invalid:  # It has too many values, or rests on a question that has none.
            continue
        filters[name] = [(value, bases.value_in_words(study, name, value)) for value in values[:MOST_GROUPS]]
        if not any(".." in value for value in values):
            splits.append(name)
    answered = frame.respondent
    usual, why = weights.usual(variables)
    has_own = bool(answered.any() and not np.isnan(frame.weight[answered]).any())
    return {
        "filters": {name: values for name, values in filters.items() if values},
        "splits": splits,
        "has_own": has_own,
        "weights": usual,
        "unweighted": why,
    }
