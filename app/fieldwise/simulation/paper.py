"""Rerun the allocation paper's experiments, and write the page that sets our figures beside its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldwise import plots
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from fieldwise.simulation.measures import SimulationPlan, simulate
from fieldwise.simulation.populations import Recorded, Synthetic
from fieldwise.simulation.scenarios import Scenario

TUNED_RADIUS = 1.2
REPRODUCED_WITHIN = 0.25  # The tolerance is this share of the paper's gap, or one point, whichever is more.

POLICIES: dict[str, dict[str, Any]] = {
    "Fieldwise": {"policy": "ucb"},
    "UCB as printed": {"policy": "paper-ppi++"},
    "UCB, small radius": {"policy": "paper-ppi++", "radius": TUNED_RADIUS},
    "ε-greedy": {"policy": "epsilon-greedy"},
    "Explore-then-commit": {"policy": "explore-then-commit"},
    "Uniform": {"policy": "uniform"},
}

# The paper's gaps in percent, in the order UCB, ε-greedy, explore-then-commit, uniform. Where it prints only an
# error, the gap is that error over its oracle's.
Reported = Sequence[float | None]
FIGURE_1: Reported = (3.2, 8.8, None, 34.4)
FIGURE_3: dict[float, Reported] = {0.5: (6.2, None, None, 2.2), 1: (), 1.5: (), 2: (8.1, None, None, 34.4)}
TABLE_2 = {
    500: (5.5, 19.8, 21.1, 11.8),
    1000: (3.9, 6.2, 19.7, 10.6),
    1500: (2.7, 4, 13.9, 10),
    2000: (2.1, 3.7, 9.9, 10.3),
}
TABLE_3 = {
    "weight": {
        0.25: (3.7, 6.4, 19.9, 11.4),
        0.5: (4, 7.5, 20.5, 14.2),
        0.75: (4, 9.4, 21.5, 18.6),
        1: (4.3, 14.3, 25.1, 28),
    },
    "cost": {
        0.25: (3.8, 6.2, 19.2, 10.5),
        0.5: (4, 6.7, 19, 11.6),
        0.75: (3.9, 7.7, 18.9, 13.9),
        1: (4, 10.9, 19.1, 18.4),
    },
}
TABLE_4 = {
    0: (1.9, 3.7, 17.7, 0),
    0.25: (2, 3.7, 18, 0.8),
    0.5: (2.2, 4, 18.3, 2.7),
    1: (3.8, 6.1, 19.7, 10.5),
    1.5: (7.1, 10.7, 22.2, 23.2),
    2: (11.7, 18.1, 25.8, 40.3),
}
TABLE_EC2 = {0.1: 66.9, 0.2: 35.2, 0.3: 19.7, 0.4: 11.1, 0.5: 6.4}
MODULES = (3.8, 10.6, 9.1, 29.7)

Results = dict[str, dict[str, float]]  # These are kept by policy, then measure.


@dataclass
class PaperPage:
    reps: int
    images: Path
    advance: Callable[[int], None]
    parts: list[str] = field(default_factory=list)
    agreement: dict[str, list[bool]] = field(default_factory=dict)

    def run(self, scenario: Scenario, plan: SimulationPlan) -> dict[str, float]:
        """Run one plan. The paper's policies get the paper's estimator, and ours gets ours."""
        outcomes = simulate(
            scenario.source,
            scenario.design,
            plan,
            ("stable" if plan.policy == "ucb" else "ppi++",),
            self.reps,
            0,
            self.advance,
        )
        return next(iter(outcomes.values())).summary()

    def compare(self, scenario: Scenario, budget: float) -> Results:
        return {name: self.run(scenario, SimulationPlan(budget, **settings)) for name, settings in POLICIES.items()}

    def beside(self, name: str, measured: float, published: float | None) -> str:
        if published is None:
            return f"{measured:.1f}"
        close = abs(measured - published) <= max(1, REPRODUCED_WITHIN * published)
        if name != "Fieldwise":
            self.agreement.setdefault(name, []).append(close)
        return f"{measured:.1f} ({published:g}){'' if close or name == 'Fieldwise' else ' ✗'}"

    def table(self, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        lines = [list(header), *(list(map(str, row)) for row in rows)]
        lines.insert(1, ["---"] * len(lines[0]))
        self.parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def gaps(self, title: str, label: str, results: Mapping[Any, Results], reported: Mapping[Any, Reported]) -> None:
        self.parts.append(f"## {title}")
        rows = []
        for setting, by_policy in results.items():
            ucb, *others = reported.get(setting) or (None,) * 4
            pairs = zip(by_policy.items(), (ucb, ucb, ucb, *others), strict=True)
            rows.append(
                [
                    setting,
                    *(self.beside(name, measured["gap_percent"], published) for (name, measured), published in pairs),
                ]
            )
        self.table([label, *POLICIES], rows)

    def plot(self, name: str, description: str, *panels: plots.Plot) -> None:
        plots.save(self.images / f"{name}.png", *panels)
        self.parts.append(f"![{description}](images/{name}.png)")


def _lines(results: Mapping[Any, Results], measure: str) -> dict[str, plots.Points]:
    return {name: [(x, by_policy[name][measure]) for x, by_policy in results.items()] for name in POLICIES}


def _synthetic(page: PaperPage) -> None:
    def design(**changes: Any) -> Scenario:
        return scenarios.load(None, synthetic=Synthetic(**changes))

    by_budget = {budget: page.compare(design(), budget) for budget in (500, 1000, 2000)}
    page.gaps("Figure 1: synthetic design, by budget", "Budget", by_budget, {2000: FIGURE_1})
    runs = {budget: results["Fieldwise"] for budget, results in by_budget.items()}
    runs |= {budget: page.run(design(), SimulationPlan(budget)) for budget in (5000, 10_000)}
    regret = [(budget, run["expected_error"] - run["oracle_error"]) for budget, run in runs.items()]
    slope, late = (np.polyfit(np.log(points)[:, 0], np.log(points)[:, 1], 1)[0] for points in (regret, regret[2:]))
    reference = [(b, regret[2][1] * np.log(b) / np.log(2000) * (2000 / b) ** 2) for b, _ in regret]
    page.plot(
        "figure-1",
        "Expected error and regret by budget",
        plots.Plot("Budget", "Expected error", _lines(by_budget, "expected_error")),
        plots.Plot("Budget", "Regret", {"Fieldwise": regret, "ln B / B²": reference}, logarithmic=True),
    )
    page.parts.append(
        f"The default's regret has a log-log slope of {slope:.2f} over budgets from 500 to 10,000, and {late:.2f} from "
        "2,000 up. The paper reports a slope near −2 for its policy. This is a measurement, not a theorem."
    )
    for number, name, label, values, reported in (
        (2, "quality", "Model quality ρ", (0, 0.3, 0.5, 0.7, 0.9, 0.95), {}),
        (3, "heterogeneity", "Heterogeneity h", tuple(FIGURE_3), FIGURE_3),
    ):
        results = {value: page.compare(design(**{name: value}), 1000) for value in values}
        page.gaps(f"Figure {number}: synthetic design at a budget of 1,000, by {name}", label, results, reported)
        panels = (
            plots.Plot(label, y, _lines(results, m))
            for y, m in (("Expected error", "expected_error"), ("Gap (%)", "gap_percent"))
        )
        page.plot(f"figure-{number}", f"Expected error and gap by {name}", *panels)


def _twin(page: PaperPage, data: Dataset, predictions: str) -> None:
    twin = scenarios.load(data, predictions)
    by_budget = {budget: page.compare(twin, budget) for budget in TABLE_2}
    page.gaps("Table 2: Twin-2K, by budget", "Budget", by_budget, TABLE_2)
    page.parts.append("The paper does not report real error or coverage. These are the same runs:")
    measures = (
        ("excess_error_percent", "Error above the oracle's (%)"),
        ("worst_coverage", "Worst question's coverage"),
    )
    page.plot(
        "table-2",
        "Real error and coverage by budget",
        *(plots.Plot("Budget", y, _lines(by_budget, m)) for m, y in measures),
    )

    z = np.random.default_rng(0).uniform(-1, 1, len(twin.design.cost))
    for varied, reported in TABLE_3.items():
        changed: dict[float, dict[str, Any]] = {a: {varied: 1 + a * z} for a in reported}
        results = {a: page.compare(replace(twin, design=replace(twin.design, **changed[a])), 1000) for a in reported}
        page.gaps(f"Table 3: Twin-2K at 1,000, with dispersed {varied}s", "Dispersion a", results, reported)

    assert isinstance(twin.source, Recorded)
    stretched = replace(twin.design, bounded=False)
    results = {h: page.compare(Scenario(twin.source.with_heterogeneity(h), stretched), 1000) for h in TABLE_4}
    page.gaps("Table 4: Twin-2K at 1,000, with difficulties spread or evened", "Heterogeneity h", results, TABLE_4)

    page.parts.append("## Table EC.2: explore-then-commit on Twin-2K at 1,000")
    gaps = {
        pilot: page.run(twin, SimulationPlan(1000, "explore-then-commit", pilot=pilot))["gap_percent"]
        for pilot in TABLE_EC2
    }
    page.table(
        ["Pilot share", *map(str, gaps)],
        [["Gap", *(page.beside("Explore-then-commit", gaps[p], TABLE_EC2[p]) for p in gaps)]],
    )

    modules = {200: page.compare(scenarios.load(data, predictions, "module"), 200)}
    page.gaps("Section 6.5: Twin-2K in modules", "Budget", modules, {200: MODULES})


INTRODUCTION = """# The allocation paper, rerun

`fieldwise reproduce TWIN2K_FOLDER` writes this page; do not edit it. The paper is Ye, Lyu and Tao, *Adaptive Budget
Allocation in LLM-Augmented Surveys* (arXiv:2604.12497). The data is Twin-2K-500 (Toubia et al., 2025, CC BY 4.0),
with the predictions `{predictions}`. Each figure rests on {reps} replications.

Every cell is a gap in percent: the paper's measure, defined in [the simulator's page](simulate.md). **The paper's
figure is in brackets, and ✗ marks one that we fail to reproduce**, being more than one point and more than a
quarter away. Fieldwise's own policy is set beside the paper's UCB.

## What we reproduce, and what we do not

{agreement}

- Algorithm 2's printed confidence radius is far larger than any variance, so it allocates almost uniformly. The
  paper does not say what radius its experiments used. "Small radius" is {radius}/√(n − 1), our attempt to find
  it.
- ε-greedy and explore-then-commit starve a question whose first answers all agree. How badly depends on details
  that the paper leaves out, such as any floor on a variance. We use none.
- The paper names GPT-4o and does not publish its draws of weights, costs and synthetic variances, so small
  differences are expected. We average the synthetic design over fresh draws, and rescale Table 4's difficulties
  by stretching each question's values."""


def write_page(data: Dataset, predictions: str, out: Path, reps: int, advance: Callable[[int], None]) -> None:
    page = PaperPage(reps, out.parent / "images", advance)
    page.images.mkdir(parents=True, exist_ok=True)
    plots.check(page.images / "figure-1.png")
    _twin(page, data, predictions)
    _synthetic(page)
    page.table(
        ["Policy", "The paper's figures that we reproduce"],
        [[name, f"{sum(close)} of {len(close)}"] for name, close in page.agreement.items()],
    )
    opening = INTRODUCTION.format(predictions=predictions, reps=reps, radius=TUNED_RADIUS, agreement=page.parts.pop())
    out.write_text("\n\n".join([opening, *page.parts]) + "\n", encoding="utf-8")
