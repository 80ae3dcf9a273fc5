"""λ and difficulty for each item, borrowing strength from the rest of the survey. See docs/method.md."""

import numpy as np
from scipy import special

from fieldwise.stats.arrays import Array, Groups, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments

LEAST_SLOPE_SPREAD = 0.01  # variance of true slopes between questions
SURVEY_SLOPE_VARIANCE = 0.1  # prior, about 0, on the survey-wide slope; it matters only in very short surveys
INDEX_DAMPING = 2.5  # keeps a question's own luck from steering its sample size
CAUTION = 5  # answers of extra pooling for each unit of unruliness
ALL_EQUAL_SURPRISE = 30
LEAST_TO_POOL_NUMERIC = 4
YES_NO_FLOOR = 0.1  # without it, shares near 3% are starved and come out a third too low


def plug_in_slope(moments: Moments, design: Design) -> Array:
    """The textbook λ, before the allowance for a finite pool."""
    total = design.questions.total
    return np.clip(ratio(total(moments.cross), total(moments.paired_f.ss)), 0, 1)


def shrunk_slope(moments: Moments, design: Design) -> Array:
    """Each question's slope of y on f, shrunk to the survey's by a random-effects model.

    The shares of one question get one slope, so that they still add up to 1.
    """
    answers, questions = moments.answers, design.questions
    # A numeric question's declared range says little about its spread, so it gets no pseudo-answers.
    variance = np.where(design.numeric, answers.variance, (answers.ss + 2 * design.prior) / (answers.n + 1))
    ss_f, cross, variance = questions.sum(moments.paired_f.ss), questions.sum(moments.cross), questions.sum(variance)
    pairs = questions.sum(moments.paired_y.n) / questions.sum(np.ones(len(design.options)))
    own = ratio(cross, ss_f)
    rss = np.maximum(questions.sum(moments.paired_y.ss) - own * cross, 0)
    precision = ratio(ss_f * (pairs + 6), rss + 8 * variance)

    over_survey = design.question_sections.total
    total = over_survey(precision)
    centre = ratio(over_survey(precision * own), total)
    excess = over_survey(precision * (own - centre) ** 2) - (over_survey(1.0 * (precision > 0)) - 1)
    room = total - ratio(over_survey(precision**2), total)
    spread = np.clip(ratio(excess, np.where(room > 1e-9 * total, room, 0)), LEAST_SLOPE_SPREAD, 1)
    trust = precision * spread / (1 + precision * spread)
    centre = over_survey(trust * own) / (over_survey(trust) + spread / SURVEY_SLOPE_VARIANCE)
    slope = questions.spread(np.clip(centre + trust * (own - centre), 0, 1))
    # Skippers' predictions vary without explaining any answer, which lowers the best λ.
    among_answers = ratio(questions.total(moments.paired_f.ss), moments.paired_f.n)
    among_asked = ratio(questions.total(moments.asked.ss), moments.asked.n)
    return np.asarray(slope * np.minimum(ratio(among_answers, among_asked, otherwise=1), 1))


def peer_prior(rss: Array, n: Array, design: Design, peers: Groups) -> tuple[Array, Array]:
    """The typical difficulty A₀ among an item's peers, and ν, the number of answers that it is worth."""
    dof = np.maximum(n - 1, 0)
    own, seen = ratio(rss, dof), dof > 0
    count = peers.total(seen)
    typical = (peers.total(own) + 2 * design.prior) / (count + 2)
    mean = ratio(peers.total(own), count)
    noise = ratio(peers.total(ratio(1.2, dof)), count)
    observed = ratio(peers.total(seen * (own - mean) ** 2), (count - 1) * mean**2)
    variation = _steadied(np.maximum(observed - noise, 0) / (1 + noise), count)
    return typical, 1.2 * (1 + variation) / variation


def _steadied(variation: Array, count: Array) -> Array:
    """Pull a group's measured variation towards 0.2, with the weight of eight questions."""
    return np.asarray((count * variation + 8 * 0.2) / (count + 8))


def pooled(rss: Array, n: Array, typical: Array, worth: Array) -> Array:
    return np.asarray((worth * typical + rss) / (worth + np.maximum(n - 1, 0)))


def _survey_mean(values: Array, among: Array, extra: float = 0) -> Array:
    return ratio((among * values).sum(axis=-1, keepdims=True), among.sum(axis=-1, keepdims=True) + extra)


def log_pooled(rss: Array, n: Array, members: Array, caution: Array | float = 0.0) -> tuple[Array, Array]:
    """Difficulty pooled among `members` on the log scale, where no declared range sets a prior; and its worth.

    `caution` makes the members' typical difficulty worth that many more answers.
    """
    dof = np.maximum(n - 1, 1)
    seen = members & (n > 1) & (rss > 0)
    logs = np.log(np.where(seen, rss / dof, 1)) - special.digamma(dof / 2) + np.log(dof / 2)
    centre = _survey_mean(logs, seen)
    sizes, place = np.unique(dof, return_inverse=True)  # polygamma is slow, and few sizes are distinct
    noise = _survey_mean(special.polygamma(1, sizes / 2)[place], seen)
    variation = np.maximum(_survey_mean((logs - centre) ** 2, seen, extra=-1) - noise, 0)
    worth = 2 / _steadied(variation, seen.sum(axis=-1, keepdims=True)) + caution
    return pooled(rss, n, np.exp(centre), worth), worth + np.maximum(n - 1, 0)


def _unruliness(moments: Moments, members: Array) -> Array:
    """How far numeric answers are from normal, survey-wide: near 0 if they are not skewed and never all equal.

    A small sample of skewed answers usually has too low a variance and too low a mean together. An index that
    believed its variance would stop there, and keep the wrong mean.
    """
    n, ss = np.maximum(moments.answers.n, 3), moments.answers.ss
    surprise = np.where(ss > 0, moments.skew**2 * (n + 1) * (n + 3) / (6 * (n - 2)) - 1, ALL_EQUAL_SURPRISE)
    seen = members & (moments.answers.n >= 3)
    noise = 1 / np.sqrt(1 + seen.sum(axis=-1, keepdims=True))
    return np.asarray(np.maximum(_survey_mean(surprise, seen) - noise, 0))


def optimistic(difficulty: Array, worth: Array) -> Array:
    """Half a standard error above a variance that rests on `worth` answers."""
    return np.asarray(difficulty * (1 + 0.5 * np.sqrt(2 / worth)))


def upper_bound(moments: Moments, design: Design) -> Array:
    """The optimistic difficulty that the default index uses."""
    lam = shrunk_slope(moments, design) * moments.pool_factor
    n = moments.answers.n
    rss = moments.rss(lam) + n * (n - 1) * moments.pool_variance(lam)
    typical, worth = peer_prior(rss, n, design, design.peers)
    worth = INDEX_DAMPING * worth
    difficulty, worth = pooled(rss, n, typical, worth), worth + np.maximum(n - 1, 0)
    if design.numeric.sum() < LEAST_TO_POOL_NUMERIC:
        # Too few to pool. One pseudo-answer from the declared range keeps a lucky start from starving the question.
        difficulty = np.where(design.numeric, pooled(rss, n, design.prior, np.ones(1)), difficulty)
        worth = np.where(design.numeric, np.maximum(n, 1), worth)
    else:
        on_logs, log_worth = log_pooled(rss, n, design.numeric, CAUTION * _unruliness(moments, design.numeric))
        usable = design.numeric & (design.numeric & (rss > 0)).any(axis=-1, keepdims=True)
        difficulty, worth = np.where(usable, on_logs, difficulty), np.where(usable, log_worth, worth)
    floor = YES_NO_FLOOR * design.binary * 2 / np.maximum(design.options, 2)
    return optimistic(np.maximum(difficulty, floor), worth)
