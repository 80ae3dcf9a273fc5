"""`fieldwise simulate --people`: whole interviews."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from fieldwise import plots
from fieldwise.cli import output
from fieldwise.cli.arguments import dataset
from fieldwise.cli.output import say


@dataclass(frozen=True)
class Refielding:
    people: list[int]
    per_respondent: list[int]
    minutes: list[float]
    core: list[str]
    where: list[str]
    margin: float | None
    report: str
    borrow: bool
    plot: Path | None


def simulate(
    source: str, predictions: str | None, plan: Refielding, design: tuple[Any, ...], reps: int, seed: int, as_json: bool
) -> None:
    """Simulate whole interviews, and report on them. `design` has the unit, the importances and the costs."""
    from fieldwise.simulation import refielding, scenarios

    if plan.plot:
        plots.check(plan.plot)
    data = dataset(source)
    crowd = scenarios.wave(data, predictions)
    unit, weights, costs = design
    results = []
    study_of = partial(scenarios.interview, data, unit, weights, costs, plan.core, report=plan.report)
    counts = plan.per_respondent or ([] if plan.minutes else refielding.usual_lengths(study_of(completes=1), crowd))
    lengths: list[dict[str, Any]] = [{"per_respondent": count} for count in counts]
    lengths += [{"interview_seconds": 60 * minutes} for minutes in plan.minutes]
    studies = [(size, length, study_of(completes=size, **length)) for size, length in product(plan.people, lengths)]
    with output.progress() as bars:
        task = bars.add_task("Simulating", total=reps * len(studies))
        for size, length, study in studies:
            score = refielding.score(study, crowd, plan.where, reps, seed, lambda n: bars.advance(task, n), plan.borrow)
            results.append({"people": size, **length, "reps": reps, **score._asdict()})
            if plan.margin:  # A margin falls as the square root of the completes.
                results[-1]["completes_needed"] = math.ceil(size * (score.worst_margin / plan.margin) ** 2)
    if plan.plot:
        _plot(plan.plot, results)
    if as_json:
        return output.print_json(results[0] if len(results) == 1 else {"results": results})
    return _report(results, plan.margin)


def _report(results: list[dict[str, Any]], margin: float | None) -> None:
    header = ["completes", "minutes", "error ratio", "asking all", "cover %", "worst %", "margin", "worst margin"]
    rows = (
        [
            result["people"],
            f"{result['minutes']:.1f}",
            f"{result['error_ratio']:.2f} ±{result['error_ratio_se']:.2f}",
            f"{result['full_error_ratio']:.2f}",
            *(f"{100 * result[name]:.1f}" for name in ("coverage", "worst_coverage")),
            *(result[name] for name in ("mean_margin", "worst_margin", "completes_needed") if name in result),
        ]
        for result in results
    )
    output.table([*header, f"for ±{margin:g}"] if margin else header, rows)
    say("\nFor the same error as asking everything:")
    for result in results:
        say(
            "  {full_minutes:.1f} minutes become {minutes:.1f}, with {completes_to_match:,} completes in place of "
            "{people:,}. A plain split would need {split_completes_to_match:,}.".format(**result)
        )
    say(
        "\nErrors are squared, and are shares of a plain split questionnaire's. Margins are shares of the range."
        "\nMinutes are the mean taken, which is less than was set if people are eligible for less."
    )


def _plot(path: Path, results: list[dict[str, Any]]) -> None:
    """Plot error and completes against length. Each line ends at the whole questionnaire, where all designs meet."""
    errors = {}
    completes = {}
    sizes = sorted({result["people"] for result in results})
    for size in sizes:
        of_size = sorted((result for result in results if result["people"] == size), key=lambda point: point["minutes"])
        named = f", {size:,} completes" if len(sizes) > 1 else ""
        last = of_size[-1]
        whole = 100 * math.sqrt(last["error"] * last["full_error_ratio"] / (last["error_ratio"] or 1))
        for name, field in (("Fieldwise", "completes_to_match"), ("A plain split", "split_completes_to_match")):
            points = [*((point["minutes"], point[field]) for point in of_size), (last["full_minutes"], size)]
            completes[name + named] = points
            errors[name + named] = [(minutes, whole * math.sqrt(needed / size)) for minutes, needed in points]
        errors[f"Asking everything{named}"] = [
            (minutes, whole) for minutes in (of_size[0]["minutes"], last["full_minutes"])
        ]
    plots.save(
        path,
        plots.Plot("Minutes for each interview", "Typical error, % of the range", errors),
        plots.Plot("Minutes for each interview", "Completes for the error of asking everything", completes),
    )
