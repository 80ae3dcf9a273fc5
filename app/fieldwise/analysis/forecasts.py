"""What a margin will still take, for everyone or for a subgroup: in answers, completes, minutes and money."""

import math

import numpy as np

from fieldwise.analysis.people import People
from fieldwise.analysis.schemas import Forecast, ForecastRequest, Length, Selection, UnitForecast
from fieldwise.auth.service import Key
from fieldwise.errors import Invalid
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records.frame import Frame
from fieldwise.records.store import StudyReader
from fieldwise.records.summary import Summary
from fieldwise.sampling import pacing
from fieldwise.sampling.blocks import Blocks
from fieldwise.stats import draws, outlook
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.moments import Moments
from fieldwise.studies.layout import Layout
from fieldwise.values import from_millionths

LENGTHS = (0.25, 0.5, 0.75, 1)  # shares of the rotating part
LEAST_FOR_SHARE = 30  # respondents, before their own share of a subgroup is believed


def forecast(reader: StudyReader, frame: Frame, request: ForecastRequest, viewer: Key | None = None) -> Forecast:
    study, definition = frame.study, frame.study.definition
    if not (margin := request.margin or definition.target_margin):
        raise Invalid("give one as a share of the range, such as 0.05, or set the study's target_margin", "margin")
    people = People(frame, Selection(), viewer)
    keep = people.matching(request.where)
    share = _share(people, keep, request)
    progress, summary = progress_of(reader), Summary(reader.study, reader.tallies).moments()[0]
    # Borrowing is worth less in a subgroup, whose people are more alike, so none is counted on there.
    answers = _answers_needed(
        people, keep, margin / progress.gains.margin if progress.gains and not request.where else margin
    )
    units, given = [], np.zeros(len(study.units))
    for number, unit in enumerate(study.units):
        items, sums = study.design.unit == number, reader.tallies.unit(number)
        # Skips are paid for too.
        paid = (sums.answered + sums.skipped + sums.excluded + 1) / (summary.answers.n[items] + 1)
        given[number] = np.ceil(answers[items] * paid - 1e-9).max(initial=0)
        money = from_millionths(math.ceil(given[number] / share) * unit.cost)
        units.append(UnitForecast(id=unit.id, answers_needed=int(answers[items].max(initial=0)), budget_needed=money))
    sampler = Blocks(study, progress, np.random.default_rng(0))
    sampler.learn(summary)
    rates = (
        draws.floored(sampler.pace().rates, study.rotating & sampler.weighted)
        if sampler.wanted().any()
        else study.rotating * 1.0
    )
    incidence, seconds = progress.incidence, np.array([unit.seconds for unit in study.units])
    core = float((seconds * incidence) @ ~study.rotating) + study.check_seconds

    def length(sizes: Array, total: float) -> Length:
        asked = np.where(study.rotating, draws.probabilities(rates, sizes * incidence, total), 1) * incidence
        minutes = (core + (seconds * asked) @ study.rotating) / 60
        return Length(minutes=round(minutes, 1), completes_needed=math.ceil(ratio(given, asked).max() / share - 1e-9))

    now, whole = length(pacing.sizes_of(study), pacing.allowance(study, incidence)), (seconds * incidence) @ (rates > 0)
    total = round(sum(unit.budget_needed for unit in units) + now.completes_needed * definition.cost_per_complete, 6)
    return Forecast(
        margin=margin,
        budget_needed=total,
        shortfall=round(max(total - from_millionths(max(reader.row.budget - reader.row.spent, 0)), 0), 6),
        completes_needed=now.completes_needed,
        minutes=now.minutes,
        lengths=[length(seconds, part * whole) for part in LENGTHS] if whole else [],
        share=share,
        units=units,
    )


def _share(people: People, keep: Array, request: ForecastRequest) -> float:
    """Of the subgroup among completes."""
    if request.share and not request.where:
        raise Invalid("it is the share of a subgroup; name one with where", "share")
    if request.share or not request.where:
        return request.share or 1
    respondents = people.frame.counted & ~people.frame.uploaded
    if respondents.sum() >= LEAST_FOR_SHARE and (keep & respondents).sum() >= people.least:
        return float((keep & respondents).sum() / respondents.sum())
    wanted: dict[str, set[str]] = {}
    for name, value in (people.variables.split(each, "where") for each in request.where):
        wanted.setdefault(name, set()).add(value)
    margins = {name: _margin(people.study, name) for name in wanted}
    if not all(values <= margins[name].keys() for name, values in wanted.items()):
        raise Invalid("too few have answered to tell how large this subgroup is; give its share, such as 0.2", "share")
    return math.prod(
        sum(margins[name][value] for value in values) / sum(margins[name].values()) for name, values in wanted.items()
    )


def _margin(study: Layout, name: str) -> dict[str, float]:
    return {study.value_of(name, value): share for value, share in study.definition.population.get(name, {}).items()}


def _answers_needed(people: People, keep: Array, margin: Array | float) -> Array:
    """For each reported item. Weights are taken to go on costing what they have cost so far."""
    study = people.study
    items = study.reported_items
    sample = people.sample(items, keep - 1)
    if sample.answers.max() < people.least:  # they would show what a few people said
        sample = people.sample(items, np.full(len(keep), -1))
    moments: Moments = sample.moments.of_group(0)
    needed = outlook.answers_needed(moments, study.design, margin, study.definition.pool_size if study.queue else 0)
    return np.asarray(np.ceil(needed * ratio(sample.answers[0], moments.answers.n, otherwise=1) - 1e-9))
