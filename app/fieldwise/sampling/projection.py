"""What adapting and the predictions have saved so far, and how many more answers a margin needs."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.borrowing.gains import Gains
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import LEAST_TO_POOL_NUMERIC, log_pooled, peer_prior, pooled
from fieldwise.stats.estimators import ESTIMATORS, estimate
from fieldwise.stats.intervals import Estimate
from fieldwise.stats.moments import Moments

LEAST_FOR_MARGIN = 30
"""A unit needs this many answers before it may stop at its target margin."""
NEARLY_CERTAIN = 0.75
"""If a unit's mean chance is above this, many people are certain to get it, and a higher rate would add few answers."""


def answers_by_unit(moments: Moments, design: Design) -> Array:
    """Count each unit's answers as the most that any of its items has, leaving out those of no importance.

    A follow-up is asked of only some of a unit's people.
    """
    return design.units.max(moments.answers.n * (design.importance > 0))


class Saved(NamedTuple):
    """The further budget that the same error would have needed without each saving, as a share of what was spent."""

    adapting: Array
    """Had every unit got an equal number of answers, as far as eligibility allows."""
    borrowing: Array
    """Had neither borrowing nor the LLM been used, less what the LLM saves."""
    predictions: Array
    """Had the LLM not been used."""


class Eligible(NamedTuple):
    """What limits each unit's answers, where some people are not eligible for it."""

    most: Array
    """The answers that the unit would have if everyone eligible had been asked it."""
    incidence: Array
    """The share of people who are eligible, by which the unit's rate was divided."""


def savings(
    moments: Moments,
    design: Design,
    design_effect: Array | float = 1,
    gains: Gains | None = None,
    eligible: Eligible | None = None,
) -> Saved:
    """Estimate what adapting, borrowing and the LLM have each saved, by comparing total errors with and without them.

        error = Σ w·A·(design effect)·(the share of the variance that borrowing leaves) / n
        saved = (error without − error with) / error as it is

    Error falls in proportion to the budget, so that is also the share of budget saved. The error is the allocation
    paper's objective. The comparison is ours.
    """
    gains = gains or Gains.none(len(design.unit))
    n = np.maximum(moments.answers.n, 1)
    lam = ESTIMATORS["stable"].lam(moments, design)
    rss = moments.rss(lam) + n * (n - 1) * moments.pool_variance(lam)
    # Fitting λ explains some variance by chance: about one answer's worth, times how far it was trusted.
    rss = np.minimum(rss * (1 + (lam > 0) / (n + 20)), np.maximum(rss, moments.answers.ss))
    need = _need(rss, n, design)
    need_without_llm = _need(moments.answers.ss, n, design)

    def total_error(item_need: Array) -> Array:
        return np.asarray((item_need * design_effect / n).sum(axis=-1))

    error = total_error(need * gains.variance)
    error_without_llm = total_error(need_without_llm * gains.human_variance)
    error_with_neither = total_error(need_without_llm)

    cost = design.cost * (design.units.sum(design.importance) > 0)
    answers = answers_by_unit(moments, design)
    # A follow-up has only a share of its unit's answers under any policy, which makes it that much harder.
    need_per_answer = need * gains.difficulty * answers[..., design.unit] / n
    # The error of what is borrowed rests on the number of people, and not on how the answers are shared out.
    error_of_borrowed = need * (gains.variance - gains.difficulty) / n
    if eligible:
        # Eligibility makes counts and design weights unequal under any policy.
        counts = _without_adapting(answers, design.units.sum(need * gains.difficulty), cost, eligible)
        by_item = ratio(need_per_answer, counts[design.unit]) + error_of_borrowed
        error_if_uniform = (by_item * design_effect).sum(axis=-1)
    else:
        equal_count = ratio((cost * answers).sum(axis=-1), cost.sum())
        error_if_uniform = ratio(need_per_answer.sum(axis=-1), equal_count) + error_of_borrowed.sum(axis=-1)

    return Saved(
        adapting=ratio(error_if_uniform - error, error),
        borrowing=ratio(error_with_neither - error_without_llm, error),
        predictions=ratio(error_without_llm - error, error),
    )


def _need(rss: Array, n: Array, design: Design) -> Array:
    """Work out w·A for each item, with A pooled among its peers.

    The allocation followed each question's luck, so the question's own variance would flatter it.
    """
    of_scales = pooled(rss, n, peer_prior(rss, n, design, design.peers)).value
    if design.numeric.sum() >= LEAST_TO_POOL_NUMERIC:
        of_numbers = log_pooled(rss, n, design.numeric).value
    else:
        of_numbers = ratio(rss, n - 1)
    return np.asarray(design.importance * np.where(design.numeric, of_numbers, of_scales))


def _without_adapting(answers: Array, need: Array, cost: Array, eligible: Eligible) -> Array:
    """Estimate the answers that each unit would have had for the same cost, had its rate not followed √(need / cost).

        multiple = (answers / eligible people) / the adapted rate,    chance = min(1, k·multiple·the even rate)

    Units compete for the same people's time, so each got only some multiple of its rate. That multiple is taken to
    stay, and k is set to spend the same. The rule is ours, and is rough.
    """
    most = np.maximum(eligible.most, answers)
    is_wanted = (cost > 0) & (answers > 0)
    adapted_rate = draws.floored(np.sqrt(ratio(need, cost)) / eligible.incidence, is_wanted)
    even_rate = draws.floored(1 / eligible.incidence, is_wanted)
    chance = ratio(answers, most)
    multiple = ratio(chance, adapted_rate)

    # A unit that nearly everyone got could not show all of its multiple.
    is_full = chance > NEARLY_CERTAIN
    if (is_wanted & ~is_full).any():
        multiple[is_full] = np.maximum(multiple[is_full], multiple[is_wanted & ~is_full].max())
    return np.asarray(most * draws.probabilities(multiple * even_rate, most * cost, float(answers @ cost)))


def unweighted_margin(margin: float, design_effect: Array) -> Array:
    """Find the margin that an unweighted estimate must reach for the weighted one to reach `margin`.

        margin / √(design effect + min(design effect − 1, 0.05))

    The design effect is Kish's (1965). It is only near the true one, so we allow for a part of it twice.
    """
    return np.asarray(margin / np.sqrt(design_effect + np.minimum(design_effect - 1, 0.05)))


def reached(result: Estimate, n: Array, margin: Array | float) -> Array:
    """Say whether each item's interval is within ± `margin`, on enough answers to be believed."""
    return np.asarray((result.high - result.low <= 2 * margin) & (n >= LEAST_FOR_MARGIN))


def answers_needed(
    moments: Moments, design: Design, margin: Array | float, largest_pool: int, actual: Array | None = None
) -> Array:
    """Forecast, for each item, the further answers after which its 95% interval should reach the margin.

        margin at N answers = 1.96 · (1 + extra·√(n / N)) · √(variance · (1 − R²·M / (M + N)) / N)

    R² is the share of the variance that an endless pool would remove, and M is the pool by then. It grows with the
    answers, up to `largest_pool`. `extra` is what small samples and skew add to the interval now. The last factor is
    the variance of PPI++ (Angelopoulos, Duchi and Zrnic, 2023); the fading of `extra` is ours.

    `actual` are the margins now, where weights or borrowing make them other than the moments alone would.
    """
    n = np.maximum(moments.answers.n, 1)
    z = special.ndtri(0.975)
    default = estimate(moments, design)
    human = estimate(moments, design, "human")
    if actual is not None:
        margin = margin * ratio(np.nan_to_num(default.high - default.low) / 2, np.nan_to_num(actual), otherwise=1)

    is_measured = n > 1
    variance = np.where(is_measured, human.std_error**2 * n, design.prior_variance)
    # Until a share has some answers, it is taken to be as near a half as they allow, where it needs the most.
    hardest_share = np.where(is_measured, np.clip(0.5, human.low, human.high), 0.5)
    variance = np.where(design.binary & (n < LEAST_FOR_MARGIN), hardest_share * (1 - hardest_share), variance)

    removed_now = 1 - np.nan_to_num(default.std_error / human.std_error, nan=1) ** 2
    r_squared = np.clip(ratio(removed_now, moments.pool_factor), 0, 1)
    extra = np.where(is_measured, np.maximum((default.high - default.low) / (2 * z * default.std_error) - 1, 0), 0)

    # Each row of these is one value of N. They are about 1% apart.
    later_n = np.ceil(n * np.geomspace(1, 1e9, 2000)[:, None])
    later_pool = np.minimum(moments.pool.n * later_n / n, np.maximum(moments.pool.n, largest_pool))
    later_variance = variance * (1 - r_squared * later_pool / (later_pool + later_n)) / later_n
    later_margin = z * (1 + extra * np.sqrt(n / later_n)) * np.sqrt(later_variance)

    is_enough = later_margin <= margin
    first_enough = np.where(is_enough.any(axis=0), is_enough.argmax(axis=0), -1)
    # That row overshoots by up to 1%, so its N is scaled to meet the margin exactly.
    exact_n = np.ceil(later_n * (later_margin / margin) ** 2)
    needed = np.maximum(exact_n[first_enough, np.arange(len(n))], LEAST_FOR_MARGIN)
    is_done = reached(default, moments.answers.n, margin) | (design.importance == 0)
    return np.where(is_done, 0, np.maximum(needed - moments.answers.n, 1))
