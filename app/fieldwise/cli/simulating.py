"""Commands that simulate."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fieldwise import plots
from fieldwise.cli import output, refielding
from fieldwise.cli.arguments import AsJson, Seed, amounts, dataset
from fieldwise.cli.output import say
from fieldwise.errors import Invalid

if TYPE_CHECKING:
    from fieldwise.simulation.measures import SimulationResult

app = typer.Typer()
PANEL = "Plan and evaluate"
SYNTHETIC = "synthetic"  # This stands for the design in the allocation paper.

# Written out here, since importing them would load numpy for every command; a test keeps them in step.
POLICIES = (
    "ucb",
    "ucb-argmax",
    "uniform",
    "paper-ppi",
    "paper-ppi++",
    "epsilon-greedy",
    "explore-then-commit",
    "oracle",
)
ESTIMATORS = ("stable", "ppi++", "ppi", "human", "shrunk")


FOR_BOTH = ("source", "predictions", "reps", "unit", "seed", "weight", "cost", "plot", "as_json")
FOR_PEOPLE = ("people", "per_respondent", "minutes", "core", "where", "margin", "report", "borrow")


def _whole(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Whole interviews", **limits)


def _refuse_unused(context: typer.Context, whole: bool) -> None:
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if (
            source
            and source.name != "DEFAULT"
            and parameter.name not in FOR_BOTH
            and (parameter.name in FOR_PEOPLE) != whole
        ):
            raise Invalid(f"it {'does not go' if whole else 'goes only'} with --people", parameter.opts[0])


def _choices(option: str, given: list[str], allowed: tuple[str, ...]) -> list[Any]:
    names = [name.strip() for text in given for name in text.split(",")]
    if unknown := [name for name in names if name not in (*allowed, "all")]:
        raise Invalid(f"{option}: there is no {unknown[0]!r}; choose from {', '.join(allowed)}, or all")
    return list(allowed if "all" in names else dict.fromkeys(names))


@app.command(rich_help_panel=PANEL)
def simulate(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A dataset folder, a data file, a study's id, or `synthetic`.")],
    budget: Annotated[list[float] | None, typer.Option(help="Answers, one each. Repeat it to compare.")] = None,
    people: Annotated[list[int] | None, _whole("Completes, in place of a budget.", min=2, max=100_000)] = None,
    per_respondent: Annotated[list[int] | None, _whole("Rotating units each; repeat it.", min=1)] = None,
    minutes: Annotated[list[float] | None, _whole("Or the length of an interview; repeat it.")] = None,
    core: Annotated[list[str] | None, _whole("A module that everyone is asked; repeat it.")] = None,
    where: Annotated[list[str] | None, _whole("ATTRIBUTE:VALUE, to score a subgroup.")] = None,
    margin: Annotated[float | None, _whole("Show the completes needed for this.", min=0.0001, max=1)] = None,
    report: Annotated[Literal["mean", "shares", "top2"], _whole("The figure to score.")] = "mean",
    borrow: Annotated[bool, _whole("From attributes and other answers, as the service does.")] = True,
    predictions: Annotated[str | None, typer.Option(help="A file in the folder's predictions/, without .csv.")] = None,
    reps: Annotated[int | None, typer.Option(min=2, max=100_000, help="500, or 100 with --people.")] = None,
    policy: Annotated[list[str] | None, typer.Option(help=f"One or more of {', '.join(POLICIES)}; or all.")] = None,
    estimator: Annotated[
        list[str] | None, typer.Option(help=f"One or more of {', '.join(ESTIMATORS)}; or all.")
    ] = None,
    unit: Literal["question", "module"] = "question",
    seed: Seed = 0,
    weight: Annotated[list[str] | None, typer.Option(help="QUESTION=WEIGHT; repeat it.")] = None,
    cost: Annotated[list[str] | None, typer.Option(help="UNIT=COST; repeat it.")] = None,
    pool: Annotated[
        int | None, typer.Option(min=0, max=100_000, help="Pool size; by default its mean is known.")
    ] = None,
    adaptive_pool: Annotated[bool, typer.Option("--adaptive-pool", help="Grow pools as the service does.")] = False,
    missing: Annotated[float, typer.Option(min=0, max=1, help="The share of predictions that never arrive.")] = 0,
    open_at_once: Annotated[int, typer.Option("--open", min=1, help="Assignments out at a time.")] = 1,
    prediction_delay: Annotated[int, typer.Option(min=0, help="Answers by which each prediction lags.")] = 0,
    radius: Annotated[
        float | None, typer.Option(min=0, max=1e6, help="For the paper's policies: R in R/√(n−1).")
    ] = None,
    pilot: Annotated[float, typer.Option(min=0, max=1, help="For explore-then-commit.")] = 0.3,
    questions: Annotated[int, typer.Option(min=1, max=2000, help="Synthetic only.")] = 100,
    quality: Annotated[float, typer.Option(min=0, max=1, help="Synthetic only: ρ.")] = 0.7,
    heterogeneity: Annotated[float, typer.Option(min=0, max=10, help="Synthetic only: h.")] = 2,
    plot: Annotated[
        Path | None, typer.Option(help="Save error against budget or length, as a .png, .svg or .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a study many times with the service's own code, and score it against the truth.

    With no --policy, the table compares the default with uniform allocation.
    """
    _refuse_unused(context, bool(people))
    if people and source == SYNTHETIC:
        raise Invalid("the synthetic design has no whole people; give a dataset folder", "--people")
    if people:
        wanted = refielding.Refielding(
            people, per_respondent or [], minutes or [], core or [], where or [], margin, report, borrow, plot
        )
        return refielding.simulate(
            source, predictions, wanted, (unit, amounts(weight), amounts(cost)), reps or 100, seed, as_json
        )
    if not budget:
        raise Invalid("give a number of answers, or --people for whole interviews", "--budget")
    reps = reps or 500
    from fieldwise.simulation import measures, scenarios
    from fieldwise.simulation.engine import Conditions
    from fieldwise.simulation.populations import Synthetic

    policies = _choices("--policy", policy or (["ucb"] if as_json else ["ucb", "uniform"]), POLICIES)
    estimators = _choices("--estimator", estimator or (["stable"] if as_json else ["stable", "human"]), ESTIMATORS)
    if plot:
        plots.check(plot)
    synthetic = Synthetic(questions, quality, heterogeneity)
    data = None if source == SYNTHETIC else dataset(source)
    scenario = scenarios.load(data, predictions, unit, amounts(weight), amounts(cost), synthetic)
    for amount in budget:
        scenario.require_budget(amount)
    conditions = Conditions(
        1000 if adaptive_pool and pool is None else pool, adaptive_pool, missing, open_at_once, prediction_delay
    )
    results: list[dict[str, Any]] = []
    scored: dict[tuple[float, str, str], measures.SimulationResult] = {}
    with output.progress() as bars:
        task = bars.add_task("Simulating", total=reps * len(budget) * len(policies))
        for spend, name in product(sorted(set(budget)), policies):
            plan = measures.SimulationPlan(spend, name, radius, pilot, conditions)
            outcomes = measures.simulate(
                scenario.source, scenario.design, plan, estimators, reps, seed, lambda n: bars.advance(task, n)
            )
            for used, outcome in outcomes.items():
                scored[spend, name, used] = outcome
                pools = {} if conditions.pool is None else {"mean_pool": float(outcome.pool.mean())}
                results.append(
                    {"budget": spend, "policy": name, "estimator": used, "reps": reps, **outcome.summary(), **pools}
                )
    if plot:
        _plot(plot, results)
    if as_json:
        output.print_json(results[0] if len(results) == 1 else {"results": results})
    else:
        _report(results)
        _compare(scored)
        if scenario.note:
            say(scenario.note)
    return None


def _plot(path: Path, results: list[dict[str, Any]]) -> None:
    panels = []
    for measure, label in (
        ("excess_error_percent", "Error above the oracle's (%)"),
        ("worst_coverage", "Worst question's coverage"),
    ):
        lines: dict[str, list[tuple[float, float]]] = {}
        for result in results:
            lines.setdefault(f"{result['policy']}, {result['estimator']}", []).append(
                (result["budget"], result[measure])
            )
        panels.append(plots.Plot("Budget", label, lines))
    plots.save(path, *panels)


def _report(results: list[dict[str, Any]]) -> None:
    def figure(scores: dict[str, Any], name: str, scale: int = 1, digits: int = 1) -> str:
        return f"{scores[name] * scale:.{digits}f} ±{scores[name + '_se'] * scale:.{digits}f}"

    output.table(
        ("policy, estimator", "budget", "gap %", "excess %", "cover %", "worst %", "bias", "margin"),
        (
            (
                f"{result['policy']}, {result['estimator']}",
                f"{result['budget']:g}",
                figure(result, "gap_percent"),
                figure(result, "excess_error_percent"),
                figure(result, "coverage", 100),
                figure(result, "worst_coverage", 100),
                figure(result, "bias", digits=2),
                result["mean_margin"],
            )
            for result in results
        ),
    )
    say("\n± is one Monte Carlo standard error. Margin is the intervals' mean half-width, as a share of the range.")


def _compare(scored: dict[tuple[float, str, str], "SimulationResult"]) -> None:
    rivals = {("uniform", "stable"): "uniform allocation", ("ucb", "human"): "ucb without predictions"}
    for (budget, policy, estimator), rival in scored.items():
        if (fieldwise := scored.get((budget, "ucb", "stable"))) and (words := rivals.get((policy, estimator))):
            times, error = rival.error_ratio(fieldwise)  # Error falls as 1 / budget.
            more = f"{budget * (times - 1):+,.0f} ±{budget * error:,.0f}"
            more += "" if abs(times - 1) > 2 * error else ", which is noise"
            say(f"To match ucb at {budget:g}, {words} would need about {budget * times:,.0f} ({more}).")


@app.command(rich_help_panel=PANEL)
def reproduce(
    source: Annotated[str, typer.Argument(help="The Twin-2K dataset, as a folder or a study.")],
    predictions: str = "gpt-4.1-mini.full",
    out: Annotated[Path, typer.Option(help="The page to write; its plots go in images/ beside it.")] = Path(
        "docs/paper.md"
    ),
    reps: Annotated[int, typer.Option(min=2, max=100_000)] = 500,
) -> None:
    """Rerun the allocation paper's experiments, and write our figures beside theirs."""
    from fieldwise.simulation import paper

    with output.progress() as bars:
        task = bars.add_task("Simulating", total=None)
        paper.write_page(dataset(source), predictions, out, reps, lambda n: bars.advance(task, n))
    say(f"Wrote {out}")
