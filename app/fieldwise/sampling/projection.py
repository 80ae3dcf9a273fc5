"""What adapting and the predictions have saved so far, and how many more answers a margin needs."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fieldwise.borrowing.gains import Gains
from fieldwise.stats import draws
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.difficulty import log_pooled, peer_prior, pooled
from fieldwise.stats.estimators import ESTIMATORS, estimate
from fieldwise.stats.intervals import Estimate
from fieldwise.stats.moments import Moments

LEAST_FOR_MARGIN = 30  # answers before a unit may stop at its target margin
NEARLY_CERTAIN = 0.75  # a unit's mean chance, above which it is certain for many


def answers_by_unit(moments: Moments, design: Design) -> Array:
    """The most that any of its items with weight has, since a follow-up is asked of only some of a unit's people."""
    return design.units.max(moments.answers.n * (design.weight > 0))


class Saved(NamedTuple):
    """The further budget, as a share of that spent, that the same error would need."""

    adapting: Array  # with equal numbers of answers, as far as eligibility allows
    borrowing: Array  # with neither it nor the LLM, beyond the LLM's own
    predictions: Array  # without the LLM


class Eligible(NamedTuple):
    """For each unit, where some people are not eligible for it."""

    most: Array  # the answers that it could have had
    incidence: Array  # as its rate allows for it


def savings(
    moments: Moments,
    design: Design,
    design_effect: Array | float = 1,
    gains: Gains | None = None,
    eligible: Eligible | None = None,
) -> Saved:
    """The allocation followed each question's luck, so its own variance would flatter it. A pooled one does not."""
    gains = gains or Gains.none(len(design.unit))
    n = np.maximum(moments.answers.n, 1)
    lam = ESTIMATORS["stable"].lam(moments, design)
    rss = moments.rss(lam) + n * (n - 1) * moments.pool_variance(lam)
    # Fitting λ explains some variance by chance: about one answer's worth, times how far it was trusted.
    rss = np.minimum(rss * (1 + (lam > 0) / (n + 20)), np.maximum(rss, moments.answers.ss))

    def difficulty(squares: Array) -> Array:
        by_scale = pooled(squares, n, *peer_prior(squares, n, design, design.peers))
        numeric = log_pooled(squares, n, design.numeric)[0] if design.numeric.sum() > 3 else ratio(squares, n - 1)
        return np.asarray(design.weight * np.where(design.numeric, numeric, by_scale))

    ours = difficulty(rss)
    cost = design.cost * (design.units.sum(design.weight) > 0)
    answers = answers_by_unit(moments, design)
    equal = ratio((cost * answers).sum(axis=-1), cost.sum())
    # A follow-up has only a share of its unit's answers under any policy, which makes it that much harder.
    per_answer = ours * gains.difficulty * answers[..., design.unit] / n
    human = difficulty(moments.answers.ss)
    error, without_llm, with_neither = (
        (each * design_effect / n).sum(axis=-1) for each in (ours * gains.variance, human * gains.human_variance, human)
    )
    # What is borrowed rests on the number of people, and not on how the answers are shared out.
    borrowed = ours * (gains.variance - gains.difficulty) / n
    with_equal = ratio(per_answer.sum(axis=-1), equal) + borrowed.sum(axis=-1)
    if eligible:  # eligibility makes counts and weights unequal under any policy
        counts = _without_adapting(answers, design.units.sum(ours * gains.difficulty), cost, eligible)
        with_equal = ((ratio(per_answer, counts[design.unit]) + borrowed) * design_effect).sum(axis=-1)
    return Saved(
        *(ratio(each, error) for each in (with_equal - error, with_neither - without_llm, without_llm - error))
    )


def _without_adapting(answers: Array, difficulty: Array, cost: Array, eligible: Eligible) -> Array:
    """Each unit's answers for the same cost, had its rate not followed the root of its difficulty over its cost.

    Units compete for the same people's time, so each got only a multiple of its rate. That multiple is taken to stay.
    """
    most, is_wanted = np.maximum(eligible.most, answers), (cost > 0) & (answers > 0)
    adapted, even = (
        draws.floored(each / eligible.incidence, is_wanted) for each in (np.sqrt(ratio(difficulty, cost)), 1)
    )
    chance = ratio(answers, most)
    multiple, is_full = ratio(chance, adapted), chance > NEARLY_CERTAIN
    if (is_wanted & ~is_full).any():  # a unit that nearly everyone got could not show all of its multiple
        multiple[is_full] = np.maximum(multiple[is_full], multiple[is_wanted & ~is_full].max())
    return np.asarray(most * draws.probabilities(multiple * even, most * cost, float(answers @ cost)))


def unweighted_margin(margin: float, design_effect: Array) -> Array:
    """Kish's effect is only near the true one, so part of it is allowed for twice."""
    return np.asarray(margin / np.sqrt(design_effect + np.minimum(design_effect - 1, 0.05)))


def reached(result: Estimate, n: Array, margin: Array | float) -> Array:
    return np.asarray((result.high - result.low <= 2 * margin) & (n >= LEAST_FOR_MARGIN))


def answers_needed(
    moments: Moments, design: Design, margin: Array | float, largest_pool: int, actual: Array | None = None
) -> Array:
    """For each item, the further answers after which its 95% interval should reach the margin.

    A pool grows with the answers up to `largest_pool`. Past that the predictions are worth less and less. `actual` are
    the margins now, where weights or borrowing make them other than the moments alone would.
    """
    n, pool, z = np.maximum(moments.answers.n, 1), moments.pool.n, special.ndtri(0.975)
    ours, human = estimate(moments, design), estimate(moments, design, "human")
    if actual is not None:
        margin = margin * ratio(np.nan_to_num(ours.high - ours.low) / 2, np.nan_to_num(actual), otherwise=1)
    known, later = n > 1, np.ceil(n * np.geomspace(1, 1e9, 2000)[:, None])
    variance = np.where(known, human.std_error**2 * n, design.prior)
    # Until a share has some answers, it is taken to be as near a half as they allow, where it needs the most.
    hardest = np.where(known, np.clip(0.5, human.low, human.high), 0.5)
    variance = np.where(design.binary & (n < LEAST_FOR_MARGIN), hardest * (1 - hardest), variance)
    # The share of the variance that an endless pool would remove.
    explained = np.clip(
        ratio(1 - np.nan_to_num(ours.std_error / human.std_error, nan=1) ** 2, moments.pool_factor), 0, 1
    )
    pool = np.minimum(pool * later / n, np.maximum(pool, largest_pool))
    # What small samples and skew add to the interval fades as the square root of n.
    extra = np.where(known, np.maximum((ours.high - ours.low) / (2 * z * ours.std_error) - 1, 0), 0) * np.sqrt(
        n / later
    )
    halves = z * (1 + extra) * np.sqrt(variance * (1 - explained * pool / (pool + later)) / later)
    is_enough = halves <= margin
    exact = np.ceil(later * (halves / margin) ** 2)  # the steps of `later` are about 1% apart
    first = np.where(is_enough.any(axis=0), is_enough.argmax(axis=0), -1)
    needed = np.maximum(exact[first, np.arange(len(n))], LEAST_FOR_MARGIN)
    done = reached(ours, moments.answers.n, margin) | (design.weight == 0)
    return np.where(done, 0, np.maximum(needed - moments.answers.n, 1))
