"""Field a past wave's people again as interviews, and score the result against a plain split questionnaire."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from fieldwise.analysis.figures import Ends, Figures, Method, estimated
from fieldwise.analysis.modelled.model import Model
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import Plan, Quantity
from fieldwise.analysis.schemas import Selection
from fieldwise.auth.callers import SERVICE
from fieldwise.errors import Invalid
from fieldwise.records.frame import Frame
from fieldwise.sampling import pacing
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import FIGURES
from fieldwise.studies.study import Study

SPLITS = 10  # Each field is split this many times, since splits cost next to nothing.
USUAL_LENGTHS = (0.25, 0.5, 0.75)


class Score(NamedTuple):
    """Errors are shares of a plain split's. Margins are half-widths of 95% intervals, as a share of the range."""

    minutes: float
    error_ratio: float
    error_ratio_se: float
    error: float  # The error is the mean over the items, squared and on the unit scale.
    full_minutes: float  # This and the next are the figures for asking everything.
    full_error_ratio: float
    completes_to_match: int  # This and the next are what it takes to match the error of asking everything.
    split_completes_to_match: int
    coverage: float
    worst_coverage: float
    mean_margin: float
    worst_margin: float


def score(
    study: Study,
    crowd: Crowd,
    where: list[str],
    reps: int,
    seed: int,
    advance: Callable[[int], None],
    borrow: bool = True,
) -> Score:
    """Score a study for the study's number of completes.

    The truth is the mean over the crowd, or over those who match `where`.
    """
    rng = np.random.default_rng(seed)
    size = study.definition.completes or 0
    members = _members(study, crowd, where, rng)
    y = np.where(members[:, None], study.on_unit_scales(crowd.answers), np.nan)
    weight = study.design.importance * (~np.isnan(y)).any(axis=0)
    if not weight.any():
        raise Invalid("nobody in the dataset matches it", "--where")
    truth = _means(y)
    counted = weight > 0
    weight = weight / weight.sum()
    spread = _means((y - truth) ** 2)
    seconds = np.array([unit.seconds for unit in study.units])
    runs = []
    for _ in range(reps):
        chosen = rng.integers(len(crowd), size=size)
        field = Interviews(study, crowd[chosen], rng, borrow)
        result = _estimated(field.run(), where)
        sample = y[chosen]
        samples = [
            np.where(asked[:, study.design.unit], sample, np.nan) for asked in splits(study, field.eligible, rng)
        ]
        error, whole, *plain = (
            (guess - truth) ** 2 @ weight
            for guess in (np.nan_to_num(result.value, nan=0.5), *map(_means, (sample, *samples)))
        )
        # The luck of who came is in every design's error, and has a known mean. Taking it out saves replications.
        answers = (~np.isnan(sample)).sum(axis=0)
        usual = np.where(answers > 0, ratio(spread, answers), (0.5 - truth) ** 2) @ weight
        held = (result.low <= truth + 1e-12) & (truth - 1e-12 <= result.high)
        margin = np.nan_to_num(result.high - result.low, nan=1) / 2
        taken = [(units @ seconds).mean() / 60 for units in (field.asked, field.eligible & _wanted(study))]
        errors = error - whole + usual, np.mean(plain) - whole + usual, usual
        runs.append((*errors, taken, held[counted], margin[counted]))
        advance(1)
    error, split, whole, lengths, covered, margins = map(np.array, zip(*runs, strict=True))
    times = float(ratio(error.mean(), split.mean(), otherwise=1))
    minutes, full_minutes = np.mean(lengths, axis=0)
    return Score(
        minutes=float(minutes),
        error_ratio=times,
        error_ratio_se=float(ratio((error - times * split).std(ddof=1) / np.sqrt(reps), split.mean())),
        error=float(error.mean()),
        full_minutes=float(full_minutes),
        full_error_ratio=float(ratio(whole.mean(), split.mean(), otherwise=1)),
        completes_to_match=round(size * ratio(error.mean(), whole.mean(), otherwise=1).item()),
        split_completes_to_match=round(size * ratio(split.mean(), whole.mean(), otherwise=1).item()),
        coverage=float(covered.mean()),
        worst_coverage=float(covered.mean(axis=0).min()),
        mean_margin=float(margins.mean()),
        worst_margin=float(margins.mean(axis=0).max()),
    )


def _estimated(frame: Frame, where: list[str]) -> Ends:
    """Estimate each reported item, on the unit scale."""
    members = np.flatnonzero(People(frame, Selection(), SERVICE).matching(where))
    return Ends(*(array[0] for array in reported(frame, [members], "none")))


def reported(frame: Frame, groups: list[Array], weights: Literal["none", "given"]) -> Ends:
    """Estimate each reported item on the unit scale, with a row for each group of people."""
    people = People(frame, Selection(weights=weights), SERVICE)
    figures = _of_reported([Cut(people, members) for members in groups])
    return _on_unit_scale(frame.study, figures.of([Quantity(*item) for item in frame.study.reported_items]).ends)


def modelled(frame: Frame, groups: list[Array], weights: Literal["none", "given"], rests_on: tuple[int, ...]) -> Ends:
    """Model the same, taking the groups for the columns of one variable, which `rests_on` some questions."""
    people = People(frame, Selection(weights=weights), SERVICE)
    columns = [Cut(people, members, rests_on=rests_on) for members in groups]
    model = Model([people.cut([]), *(cut._replace(variable="groups") for cut in columns)], Method())
    quantities = [Quantity(*item) for item in frame.study.reported_items]
    return _on_unit_scale(frame.study, model.cells(quantities, _of_reported(columns), slice(1, None)).ends)


def _of_reported(cuts: list[Cut]) -> Figures:
    study = cuts[0].people.study
    kinds = {FIGURES[study.questions[number].report or study.definition.report] for number in study.items}
    return estimated(cuts, Plan(study, study.items, sorted(kinds)).families, Method())


def _on_unit_scale(study: Study, ends: Ends) -> Ends:
    low, span = np.array([(measure.low, measure.span) for _, measure in study.reported_items]).T
    return Ends((ends.value - low) / span, ends.std_error / span, (ends.low - low) / span, (ends.high - low) / span)


def usual_lengths(study: Study, crowd: Crowd) -> list[int]:
    """Choose numbers of rotating units to try, as shares of those that the average person is eligible for."""
    eligible = sum(crowd.eligible[:, unit.questions].any(axis=1).mean() for unit in study.units if not unit.core)
    return sorted({max(round(share * eligible), 1) for share in USUAL_LENGTHS})


def _means(table: Array) -> Array:
    """Take each column's mean. A question that got no answer is scored as a guess at the middle."""
    return ratio(np.nansum(table, axis=0), (~np.isnan(table)).sum(axis=0), 0.5)


def _wanted(study: Study) -> Array:
    return np.array([unit.core or unit.weight > 0 for unit in study.units])


def _members(study: Study, crowd: Crowd, where: list[str], rng: np.random.Generator) -> Array:
    if not where:
        return np.ones(len(crowd), bool)
    everyone = Study(study.definition.model_copy(update={"completes": len(crowd)}))
    return People(Interviews(everyone, crowd, rng).run(), Selection(), SERVICE).matching(where, "--where")[1:]


def splits(study: Study, eligible: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield who is asked what by a randomiser, which gives each rotating unit the same chance."""
    kinds, kind = np.unique(eligible, axis=0, return_inverse=True)
    wanted = study.rotating & _wanted(study)
    sizes = pacing.sizes_of(study)
    chances = [
        draws.probabilities((eligible_units & wanted) * 1.0, sizes, pacing.allowance(study, eligible_units))
        for eligible_units in kinds
    ]
    for _ in range(SPLITS):
        order = rng.random(eligible.shape).argsort(axis=1)
        asked = np.zeros(eligible.shape, bool)
        ends = np.take_along_axis(np.array(chances)[kind.ravel()], order, axis=1).cumsum(axis=1)
        np.put_along_axis(asked, order, np.diff(np.floor(ends + rng.random((len(ends), 1))), prepend=0) > 0, axis=1)
        yield asked | (eligible & ~study.rotating)
