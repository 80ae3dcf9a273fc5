"""Hold people out, and see whether modelled figures come closer to theirs than ordinary figures do."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from fieldwise.analysis import banners, rows
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.disclosure import too_few
from fieldwise.analysis.figures import Cells, Method, estimated, uncompared
from fieldwise.analysis.means import wanted
from fieldwise.analysis.modelled import words
from fieldwise.analysis.modelled.model import Model, require_room
from fieldwise.analysis.people import Cut, People
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array, ratio

FOLDS = 5
SEED = 0
# Figures with fewer answers are not checked. Nobody quotes them, and they would flatter the model.
LEAST_ANSWERS = 5
SURE = 2  # A verdict needs this many standard errors.
NO_GAIN = 0.98  # At this ratio or above, the gain is too small to be worth the bias.

Verdict = Literal["closer", "unclear", "not_closer"]


class ModelledCheck(BaseModel):
    error_ratio: float = Field(description="The modelled figures' squared error, as a share of the ordinary ones'.")
    error_ratio_se: float
    verdict: Verdict
    summary: str
    cells: int = Field(description="The modelled figures that were checked.")
    notes: list[str]


class _Fold(NamedTuple):
    """What one held-out fifth shows. The first two have a sum over the rows for each column."""

    added: Array  # This is the modelled figures' squared error, less the ordinary ones'.
    ordinary: Array
    is_checked: Array  # This is by column and row.


class WholeTable(NamedTuple):
    """A table as it is modelled from everyone. Arrays have a row for each column, and a column for each of its rows."""

    cuts: list[Cut]
    table: rows.TableRows
    method: Method
    ordinary: Cells
    is_modelled: Array
    exceptions: list[str]  # These notes say what keeps its ordinary figures.


def whole_table(cuts: list[Cut], table: rows.TableRows, method: Method) -> WholeTable:
    require_room(cuts)
    quantities = table.quantities
    figures = estimated(uncompared(cuts), table.plan.families, method)
    ordinary = figures.of(quantities)
    is_modelled = Model(cuts, method, figures).cells(quantities, figures).is_modelled
    unsuited = words.on_unsuited(cuts, quantities, ordinary.is_shown & ~is_modelled)
    return WholeTable(cuts, table, method, ordinary, is_modelled, words.on_exceptions(cuts) + unsuited)


def check(frame: Frame, request: TablesRequest, caller: Caller) -> ModelledCheck:
    """Check the table that this request gives."""
    study = frame.study
    request = banners.with_saved(study, request)
    people = People(frame, request, caller)
    _, cuts, _ = banners.columns(people, request)
    if not cuts[1:]:
        raise Invalid("the total is never modelled, so name some columns to check", "banner")
    table = rows.TableRows(study, wanted(study, request), request.dont_know == "in", request.box)
    if not table.quantities:
        raise Invalid("the study has no question that gives figures", "question")
    return checked(whole_table(cuts, table, Method.of(request)))


def checked(whole: WholeTable) -> ModelledCheck:
    """Measure a table's gain, over the figures that every key may see.

        error ratio = 1 + Σ ((modelled − held out)² − (ordinary − held out)²) / Σ ordinary error

    The held-out figures' own error is in both squares, so it cancels. Figures are taken as shares of their range.
    """
    cuts = whole.cuts
    people = cuts[0].people
    least = max(people.study.definition.min_base, LEAST_ANSWERS)
    is_wanted = whole.is_modelled & ~too_few(whole.ordinary.n, least, whole.ordinary.base)

    fold_of = np.zeros(len(people.weight), int)
    fold_of[cuts[0].respondents] = 1 + np.random.default_rng(SEED).permutation(len(cuts[0].respondents)) % FOLDS
    # A fifth of a figure's answers may be too few to show, and only a sum over the whole table leaves here.
    unlimited = [cut._replace(people=cut.people.without_limit()) for cut in cuts]
    folds = [
        _held_out(unlimited, fold_of == fold, whole.table, whole.method, is_wanted) for fold in range(1, FOLDS + 1)
    ]
    added, ordinary, is_checked = (np.array(arrays) for arrays in zip(*folds, strict=True))
    clusters = np.count_nonzero(ordinary)
    if clusters < FOLDS or ordinary.sum() <= 0:
        causes = " ".join(whole.exceptions)
        cause = "this table has too few modelled figures, or too few answers that differ, to hold any out."
        raise Invalid(f"{cause} {causes}".strip(), "banner")
    change = added.sum() / ordinary.sum()
    # This is the linearised variance of a ratio, with each column of each fold as a cluster.
    variance = ((added - change * ordinary) ** 2).sum() * clusters / (clusters - 1) / ordinary.sum() ** 2
    error_ratio, std_error = _with_everyone(max(1 + change, 0), np.sqrt(variance))
    verdict = _verdict(error_ratio, std_error)
    return ModelledCheck(
        error_ratio=error_ratio,
        error_ratio_se=std_error,
        verdict=verdict,
        summary=_summary(verdict, error_ratio, std_error),
        cells=int(is_checked.any(axis=0).sum()),
        notes=[*people.notes, *whole.exceptions, f"Figures of under {least} answers are not checked."],
    )


def _with_everyone(error_ratio: float, std_error: float) -> tuple[float, float]:
    """Allow for the whole sample being larger than the part k that was modelled, and so gaining less.

    If the model is worth a set number of answers, the whole sample's ratio is r / (k + (1 − k)·r). A loss is left as
    it was measured.
    """
    kept = 1 - 1 / FOLDS
    divisor = min(kept + (1 - kept) * error_ratio, 1)
    return float(error_ratio / divisor), float(std_error / divisor)


def _held_out(cuts: list[Cut], is_held: Array, table: rows.TableRows, method: Method, is_wanted: Array) -> _Fold:
    """Model the table without some people, and compare it with their own answers."""
    rest = [cut._replace(members=cut.members[~is_held[cut.members]]) for cut in cuts]
    held = [cut._replace(members=cut.members[is_held[cut.members]]) for cut in cuts]
    families = table.plan.families
    quantities = table.quantities
    figures = estimated(uncompared(rest), families, method)
    modelled = Model(rest, method, figures).cells(quantities, figures)
    plain = estimated(uncompared(rest), families, method.of_answers_alone()).of(quantities)
    theirs = estimated(uncompared(held), families, method.of_answers_alone()).of(quantities)
    span = np.array([quantity.measure.span for quantity in quantities])
    is_checked = modelled.is_modelled & is_wanted & (theirs.n > 0)

    def squared_miss(value: Array) -> Array:
        return np.where(is_checked, (value - theirs.ends.value) / span, 0) ** 2

    # A cell counts by the share of its answers that were held out, so that it counts once over all the folds.
    counts = ratio(theirs.n, theirs.n + plain.n)
    # Two plain means share their squared gap in inverse proportion to their bases, which gives the held-out error.
    held_out_error = ratio(plain.base, plain.base + theirs.base) * squared_miss(plain.ends.value)
    miss = squared_miss(figures.of(quantities).ends.value)
    added = squared_miss(modelled.ends.value) - miss
    return _Fold((counts * added).sum(axis=1), (counts * (miss - held_out_error)).sum(axis=1), is_checked)


def _verdict(error_ratio: float, std_error: float) -> Verdict:
    if error_ratio >= NO_GAIN:
        return "not_closer"
    return "closer" if error_ratio + SURE * std_error < 1 else "unclear"


def _summary(verdict: Verdict, error_ratio: float, std_error: float) -> str:
    low = error_ratio - SURE * std_error
    high = error_ratio + SURE * std_error
    measured = "On people who were held out, their squared error was"
    if low > 0:
        measured += f" {error_ratio:.2f} of the ordinary figures' (likely {low:.2f} to {high:.2f})."
    elif verdict == "not_closer":
        measured += f" {error_ratio:.2f} of the ordinary figures', which is very uncertain."
    else:  # The ratio is then too uncertain to be worth stating, and may be 0 by chance.
        measured += f" likely at most {high:.2f} of the ordinary figures'."
    if verdict == "closer":
        return f"The modelled figures came closer. {measured}"
    if verdict == "unclear":
        return f"It is not clear that the modelled figures come closer. {measured}"
    return f"The modelled figures did not come closer, so use the ordinary ones. {measured}"
