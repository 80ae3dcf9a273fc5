import numpy as np
import pytest

from fieldwise.sampling import projection
from fieldwise.simulation.engine import Conditions, Field
from fieldwise.simulation.populations import Recorded
from fieldwise.stats import draws
from fieldwise.stats.design import Design
from fieldwise.stats.estimators import estimate
from fieldwise.stats.moments import Moments
from fieldwise.stats.policies import PooledUcb, Uniform
from tests.support.interviews import interview
from tests.support.servers import ADMIN_KEY
from tests.support.studies import ask, loaded, refused, scale, signed_in


def recorded(skill, rng, spreads):
    view = rng.normal(size=(5000, len(spreads)))
    guess = skill * view + np.sqrt(1 - skill**2) * rng.normal(size=view.shape)
    return Recorded(*(np.round(np.clip(0.5 + spreads * each, 0, 1) * 4) / 4 for each in (view, guess)))


def test_the_confidence_sequence_holds_when_checked_after_every_answer():
    rng = np.random.default_rng(0)
    view = rng.normal(size=(5000, 1)) + rng.normal(0, 0.7, (2, 5000, 1))
    kinds = (view > 1.5, np.round(np.clip(0.6 + 0.3 * view, 0, 1) * 4) / 4, np.minimum(np.exp(0.6 * view) / 30, 1))
    truth, design = Recorded(*np.concatenate(kinds, axis=2)), Design.of([2, 5, 0])
    field, always = Field(truth, design, Conditions(pool=300), 600, rng), {True: True, False: True}
    for _ in range(400):
        field.run(Uniform(), 3)
        for anytime in always:
            result = estimate(field.moments(), design, anytime=anytime)
            always[anytime] &= (result.low <= truth.mean) & (truth.mean <= result.high)
    assert always[True].mean(axis=0).min() >= 0.95
    assert always[False].mean() < 0.8


@pytest.mark.parametrize(("skill", "spreads"), [(0, [0.25] * 20), (0.8, np.linspace(0.08, 0.45, 20))])
def test_the_savings_shown_are_those_really_made(skill, spreads):
    rng = np.random.default_rng(0)
    truth, design = recorded(skill, rng, np.array(spreads)), Design.of([5] * 20)
    field = Field(truth, design, Conditions(), 200, rng)
    field.run(PooledUcb(), 600)
    adapting, _, predicting = (each.mean() for each in projection.savings(field.moments(), design))
    error = (truth.difficulty / field.assigned).sum(axis=1).mean()
    assert adapting == pytest.approx((truth.difficulty / 30).sum() / error - 1, abs=0.03)
    ours, human = (np.mean((estimate(field.moments(), design, e).value - truth.mean) ** 2) for e in ("stable", "human"))
    assert predicting == pytest.approx(human / ours - 1, rel=0.2, abs=0.015)


def test_units_stop_at_the_target_margin_for_about_the_forecast_cost(local):
    rng = np.random.default_rng(0)
    study = local.create(scale("a", 2, cost=2), scale("b"), budget=300)

    def field(people):
        return [ask(study, n, lambda q: int(rng.integers(1, 3 if q == "a" else 6)))["status"] for n in people]

    field(range(60))
    assert "margin" in refused(422, study.get, "/forecast")
    spent, forecast = study.status()["spent"], study.get("/forecast", margin=0.08)
    assert forecast["shortfall"] == pytest.approx(spent + forecast["budget_needed"] - 300)
    study.adjust(target_margin=0.08)
    study.set_budget(1000)
    assert field(range(60, 330))[-1] == "full"
    assert study.status()["spent"] - spent == pytest.approx(forecast["budget_needed"], rel=0.25)
    assert all(
        row["ci_high"] - row["ci_low"] <= 0.16 * span for row, span in zip(study.estimates(), (1, 4), strict=True)
    )
    assert study.get("/forecast")["budget_needed"] == 0


@pytest.mark.parametrize("skewed", [False, True])
def test_the_forecast_allows_for_a_full_pool_and_for_skew(skewed):
    rng, design = np.random.default_rng(0), Design.of([0])

    def sample(n):
        f = rng.normal(0.5, 0.1, (n + 300, 1))
        y = rng.lognormal(-4, 0.7, (n, 1)) if skewed else f[:n] + rng.normal(0, 0.03, (n, 1))
        return Moments.of(y, f[:n], f[n:])

    def margin(moments):
        result = estimate(moments, design)
        return float((result.high - result.low)[0] / 2)

    ratios = []
    for now in map(sample, [100] * 30):
        more = projection.answers_needed(now, design, margin(now) / 2, largest_pool=0)[0]
        ratios.append(margin(sample(100 + int(more))) / (margin(now) / 2))
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_before_launch_a_yes_or_no_is_taken_at_its_hardest(local):
    study = local.create(scale("a", 2), budget=10**4)
    assert study.get("/forecast", margin=0.05)["completes_needed"] == 385


def test_the_forecast_and_the_field_page_go_by_the_margins_that_readers_see(local):
    """Unweighted, the mean is within the margin. Raked it is not, and nor are its shares."""
    rng, sex = np.random.default_rng(0), np.where(np.arange(300) < 30, "m", "f")
    answers, population = rng.integers(1, 6, (300, 1)) * 1.0, {"sex": {"f": 1, "m": 1}}
    study = loaded(local, [scale("a")], answers, None, {"sex": sex}, population=population)

    def forecast(**view):
        return study.get("/forecast", margin=0.05, **view)

    assert (forecast(weights="none")["completes_needed"], forecast()["completes_needed"] > 100) == (0, True)
    assert forecast(weights="none", figures="all")["completes_needed"] > 0
    shares = [row["cells"][0] for row in study.get("/tables", weights="raked")["tables"][0]["rows"] if row["is_share"]]
    widest = max(cell["ci_high"] - cell["ci_low"] for cell in shares) / 2
    page = signed_in(local, ADMIN_KEY)[0].get(f"/dashboard/studies/{study.id}").text
    assert f"±{100 * widest:.1f}" in page and "0 of 1 questions" in page


def test_what_uniform_would_have_given_allows_for_units_that_are_certain_or_at_the_floor():
    """Half the people own a car. The short units are certain, and a long and easy one is at the least rate."""
    seconds, for_owners = np.array([10.0, 40, 20, 30, 15, 60, 25]), np.array([0, 0, 1, 1, 0, 1, 0], bool)
    difficulty, incidence = np.array([0.35, 0.25, 0.25, 0.08, 0.7, 0.025, 0.6]), np.where(for_owners, 0.5, 1)

    def answers(rates):
        rates = draws.floored(rates / incidence, incidence > 0)
        return sum(1000 * draws.probabilities(rates * may, seconds, 90) for may in (1, ~for_owners))

    adapted, uniform = answers(np.sqrt(difficulty / seconds)), answers(1)
    guessed = projection._without_adapting(
        adapted, difficulty, seconds, projection.Eligible(2000 * incidence, incidence)
    )
    assert difficulty @ (1 / guessed) == pytest.approx(difficulty @ (1 / uniform), rel=0.1)


@pytest.mark.parametrize("policy", ["ucb", "uniform"])
def test_adapting_is_not_blamed_for_what_few_are_eligible_for(local, seeded_draws, policy):
    """The brands are equally hard, so there is nothing to save, and nothing is lost."""
    rng, names = np.random.default_rng(0), [f"brand{n}" for n in range(5)]
    study = local.create(*map(scale, names), budget=None, completes=400, policy=policy)
    for n in range(400):
        unknown = [name for name, share in zip(names, (1, 0.9, 0.5, 0.1, 0.06), strict=True) if rng.random() > share]
        ask(study, n, int(rng.integers(1, 6)), exclude=unknown)
    assert -4 <= study.status()["savings"]["completes"]["adapting"] <= 12


def test_only_a_policy_under_which_people_were_drawn_counts_as_adapting(service, seeded_draws):
    study, rng = service.create(scale("hard"), scale("easy"), policy="ucb"), np.random.default_rng(0)

    def saved_after(people):
        for n in people:
            interview(study, n, hard=int(rng.choice([1, 5])), easy=int(rng.integers(2, 4)))
        return study.status()["savings"]["adapting"]

    study.adjust(policy="uniform")
    assert saved_after(range(30)) == 0
    study.adjust(policy="ucb")
    assert saved_after([]) == 0
    assert saved_after(range(30, 90)) > 0


def test_the_saving_allows_for_follow_ups_and_outlasts_a_change_of_policy(local, seeded_draws):
    """One module is hard, and has a follow-up for a fifth of its people. The others are easy."""
    follow_up = scale("why", 2, module="hard", ask_if="{opener} = 1")
    questions = [scale("opener", module="hard"), follow_up, *(scale(name, module=name) for name in "abc")]
    errors = {}
    for policy in ("uniform", "ucb"):
        study = local.create(*questions, unit="module", budget=None, completes=400, policy=policy)
        rng = np.random.default_rng(0)
        for n in range(400):
            easy = {name: int(rng.integers(2, 4)) for name in "abc"}
            interview(study, n, opener=int(rng.integers(1, 6)), why=int(rng.integers(1, 3)), **easy)
        errors[policy] = sum(row["difficulty"] / row["n"] for row in study.estimates(borrow=False))
    saved = study.status()["savings"]["completes"]["adapting"]
    assert saved == pytest.approx(400 * (errors["uniform"] / errors["ucb"] - 1), rel=0.35)
    study.adjust(policy="uniform")
    assert study.status()["savings"]["completes"]["adapting"] == pytest.approx(saved, rel=0.1)
    assert "Not adapting" not in signed_in(local, ADMIN_KEY)[0].get(f"/dashboard/studies/{study.id}").text
