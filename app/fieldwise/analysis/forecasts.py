"""What a margin will still take, for everyone or for a subgroup: in answers, completes, minutes and money."""

import math

import numpy as np

from fieldwise.analysis import rows, weights
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.figures import Method, estimated
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import SHARES, Family, Plan, Quantity
from fieldwise.analysis.schemas import Forecast, ForecastRequest, Length, QuestionForecast, UnitForecast, WeightsRequest
from fieldwise.analysis.withholding import NOT_SHOWN, NOTES, UNCLEAR_BLANKS
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid, listed
from fieldwise.estimation.sums import of_figures
from fieldwise.fielding.live_sampler import progress_of
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.records.store import StudyReader
from fieldwise.records.summary import TallyMoments
from fieldwise.sampling import pacing, projection
from fieldwise.sampling.blocks import Blocks
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import FIGURES, Item, Layout
from fieldwise.values import from_millionths

# A forecast is also made for interviews that hold these shares of the rotating part.
LENGTHS = (0.25, 0.5, 0.75, 1)
# A subgroup's share is taken from the respondents once there are this many.
LEAST_FOR_SHARE = 30


def forecast(reader: StudyReader, frame: Frame, request: ForecastRequest, caller: Caller) -> Forecast:
    study = frame.study
    definition = study.definition
    if not (margin := request.margin or definition.target_margin):
        raise Invalid("give one as a share of the range, such as 0.05, or set the study's target_margin", "margin")
    chosen = WeightsRequest(weights=request.weights, trim=request.trim)
    notes = list[str]()
    if request.weights == "auto" and not request.trim:
        chosen.weights, notes = weights.usual(Variables(frame, min_base(study, caller)))
    people = People(frame, chosen, caller)
    keep = people.matching(request.where)
    share = _share(people, keep, request)
    progress = progress_of(reader)
    summary = TallyMoments(reader.study, reader.tallies).moments()[0]
    questions = _questions(Cut(people, np.flatnonzero(keep)), margin, request)
    units = []
    given = np.zeros(len(study.units))
    for number, unit in enumerate(study.units):
        sums = reader.tallies.unit(number)
        estimated_here = [member for member in unit.questions if member in questions]
        answers = np.array([questions[member].answers_needed for member in estimated_here], int)
        # Skips are paid for too.
        paid = (sums.answered + sums.skipped + sums.excluded + 1) / np.array(
            [reader.tallies.answers(n).y.n + 1 for n in estimated_here]
        )
        given[number] = np.ceil(answers * paid - 1e-9).max(initial=0)
        money = from_millionths(math.ceil(given[number] / share) * unit.cost)
        units.append(UnitForecast(id=unit.id, answers_needed=int(answers.max(initial=0)), budget_needed=money))
    sampler = Blocks(study, progress, np.random.default_rng(0))
    sampler.learn(summary)
    rates = (
        draws.floored(sampler.pace().rates, study.rotating & sampler.weighted)
        if sampler.wanted().any()
        else study.rotating * 1.0
    )
    incidence = progress.incidence
    seconds = np.array([unit.seconds for unit in study.units])
    core = float((seconds * incidence) @ ~study.rotating) + study.check_seconds

    def length(sizes: Array, total: float) -> Length:
        """Find the minutes and the completes needed if an interview takes `total` of the units' `sizes`."""
        asked = np.where(study.rotating, draws.probabilities(rates, sizes * incidence, total), 1) * incidence
        minutes = (core + (seconds * asked) @ study.rotating) / 60
        return Length(minutes=round(minutes, 1), completes_needed=math.ceil(ratio(given, asked).max() / share - 1e-9))

    now = length(pacing.sizes_of(study), pacing.allowance(study, incidence))
    whole = (seconds * incidence) @ (rates > 0)
    total = round(sum(unit.budget_needed for unit in units) + now.completes_needed * definition.cost_per_complete, 6)
    if (conditional := [unit.id for unit in study.units if unit.ask_if]) and frame.respondent.sum() < LEAST_FOR_SHARE:
        notes.append(f"Until there are respondents, everyone is taken to be eligible for {listed(conditional)}.")
    if definition.population and request.weights != "none" and not frame.respondent.any():
        notes.append("Until there are respondents, it is not known how much the weights will widen the margins.")
    notes += people.notes
    if any(weighed(frame, number).is_unclear for number in study.items):
        notes.append(NOTES[UNCLEAR_BLANKS])
    return Forecast(
        margin=margin,
        budget_needed=total,
        shortfall=round(max(total - from_millionths(max(reader.row.budget - reader.row.spent, 0)), 0), 6),
        completes_needed=now.completes_needed,
        minutes=now.minutes,
        lengths=[length(seconds, part * whole) for part in LENGTHS] if whole else [],
        share=share,
        units=units,
        questions=list(questions.values()),
        weighting=people.weighting,
        notes=notes,
    )


def _share(people: People, keep: Array, request: ForecastRequest) -> float:
    """Find the subgroup's share of the completes: as given, as seen so far, or from the population's margins."""
    if request.share and not request.where:
        raise Invalid("it is the share of a subgroup; name one with where", "share")
    if request.share or not request.where:
        return request.share or 1
    respondents = people.frame.respondent
    if respondents.sum() >= LEAST_FOR_SHARE and (keep & respondents).sum() >= people.least:
        return float((keep & respondents).sum() / respondents.sum())
    wanted: dict[str, set[str]] = {}
    for name, value in (people.variables.split(text, "where") for text in request.where):
        wanted.setdefault(name, set()).add(value)
    margins = {name: _margin(people.study, name) for name in wanted}
    if not all(values <= margins[name].keys() for name, values in wanted.items()):
        raise Invalid("too few have answered to tell how large this subgroup is; give its share, such as 0.2", "share")
    return math.prod(
        sum(margins[name][value] for value in values) / sum(margins[name].values()) for name, values in wanted.items()
    )


def _margin(study: Layout, name: str) -> dict[str, float]:
    return {study.value_of(name, value): share for value, share in study.definition.population.get(name, {}).items()}


def _quantities(study: Layout, request: ForecastRequest) -> tuple[list[Family], list[Quantity]]:
    """List the quantities that must reach the margin, with the families that estimate them."""
    if request.figures == "all":
        table = rows.TableRows(study, study.items)
        return table.plan.families, [
            heading.quantity for headings in table.by_question.values() for heading in headings
        ]
    figure_of = {}
    for number in study.items:
        question = study.questions[number]
        figure_of[number] = (
            SHARES if rows.lacks_order(question) else FIGURES[question.report or study.definition.report]
        )
    plan = Plan(study, study.items, list(dict.fromkeys(figure_of.values())))
    return plan.families, [quantity for number, figure in figure_of.items() for quantity in plan.of(number, figure)]


def _questions(cut: Cut, margin: float, request: ForecastRequest) -> dict[int, QuestionForecast]:
    """Find how many more answers each question needs.

    The weights are taken to go on costing what they have cost so far, and borrowing to go on saving what it has.
    """
    study = cut.people.study
    families, quantities = _quantities(study, request)
    figures = estimated([cut], families, Method())
    if figures.cells.n.max() < cut.people.least:  # The figures would show what a few people said.
        cut = cut._replace(members=cut.members[:0])
        figures = estimated([cut], families, Method())
    places = np.array([figures.places[quantity] for quantity in quantities])
    cells = of_figures(figures.cells, places)
    moments = of_figures(figures.sums, places).moments().of_group(0)
    design = study.design_of([Item(number, measure) for number, measure, _ in quantities])
    halves = (cells.ends.high - cells.ends.low)[0] / [2 * quantity.measure.span for quantity in quantities]
    largest_pool = study.definition.pool_size if study.queue else 0
    needed = projection.answers_needed(moments, design, margin, largest_pool, halves)
    needed = needed * ratio(cells.n[0], cells.base[0], otherwise=1)
    is_given = np.equal(cells.reason[0], None) & (cells.n[0] > 1)  # type: ignore[call-overload]
    forecasts = {}
    for number in study.items:
        is_of_question = design.question == number
        # A row may be of fewer people than answered its question, or of more, and it is their answers that are bought.
        column = cut.people.frame.columns[number]
        n = int(np.isin(column.person[column.answered], cut.members).sum())
        answers = np.ceil(needed * ratio(n, cells.n[0], otherwise=1) - 1e-9)
        forecasts[number] = QuestionForecast(
            id=study.questions[number].id,
            n=n,
            margin=float(halves[is_of_question & is_given].max()) if is_given[is_of_question].any() else None,
            answers_needed=int(answers[is_of_question & (cells.reason[0] != NOT_SHOWN)].max(initial=0)),
        )
    return forecasts
