"""`fieldwise simulate --people`: whole interviews."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from fieldwise.cli import output
from fieldwise.cli.output import say
from fieldwise.errors import Invalid


@dataclass(frozen=True)
class Plan:
    people: list[int]
    per_respondent: list[int]
    minutes: list[float]
    core: list[str]
    where: list[str]
    margin: float | None
    report: str


def simulate(
    source: str, predictions: str | None, plan: Plan, design: tuple[Any, ...], reps: int, seed: int, as_json: bool
) -> None:
    """`design` is the unit, the weights and the costs."""
    from fieldwise.simulation import scenarios, waves

    lengths: list[dict[str, Any]] = [{"per_respondent": each} for each in plan.per_respondent]
    lengths += [{"interview_seconds": 60 * each} for each in plan.minutes]
    if not lengths:
        raise Invalid("say how long an interview is, with --per-respondent or --minutes", "--people")
    (data, crowd), (unit, weights, costs), results = scenarios.wave(source, predictions), design, []
    with output.progress() as bars:
        task = bars.add_task("Simulating", total=reps * len(plan.people) * len(lengths))
        for size, length in product(plan.people, lengths):
            study = scenarios.interview(
                data, unit, weights, costs, plan.core, completes=size, report=plan.report, **length
            )
            score = waves.score(study, crowd, plan.where, reps, seed, lambda n: bars.advance(task, n))
            results.append({"people": size, **length, "reps": reps, **score._asdict()})
            if plan.margin:  # a margin falls as the square root of the completes
                results[-1]["completes_needed"] = math.ceil(size * (score.worst_margin / plan.margin) ** 2)
    if as_json:
        return output.print_json(results[0] if len(results) == 1 else {"results": results})
    header = ["completes", "minutes", "error ratio", "cover %", "worst %", "margin", "worst margin"]
    rows = (
        [
            each["people"],
            f"{each['minutes']:.1f}",
            f"{each['error_ratio']:.2f} ±{each['error_ratio_se']:.2f}",
            *(f"{100 * each[name]:.1f}" for name in ("coverage", "worst_coverage")),
            *(each[name] for name in ("mean_margin", "worst_margin", "completes_needed") if name in each),
        ]
        for each in results
    )
    output.table([*header, f"for ±{plan.margin:g}"] if plan.margin else header, rows)
    return say(
        "\nThe error ratio is against a plain split questionnaire. Margins are shares of the range."
        "\nMinutes are the mean taken, which is less than was set if people are eligible for less."
    )
