"""How far to trust each question's predictions: the slope of its answers on them, from which λ is made."""

import numpy as np

from fieldwise.stats.arrays import Array, Groups, ratio
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments

LEAST_BETWEEN_QUESTIONS = 0.01
"""The least variance that true slopes are taken to have from one question to another."""
SURVEY_SLOPE_VARIANCE = 0.1
"""The prior variance, about 0, of the survey-wide slope. It matters only in very short surveys."""
PSEUDO_PAIRS = 8
"""Pairs that no prediction explains, which are added so that a lucky fit to a few answers does not look precise."""


def plug_in_slope(moments: Moments, design: Design) -> Array:
    """Find each question's least-squares slope of y on f, held between 0 and 1.

        slope = Σ(y − ȳ)(f − f̄) / Σ(f − f̄)², with both sums over all the question's items

    Source: the λ of PPI++ (Angelopoulos, Duchi and Zrnic, 2023), before its allowance for a finite pool.
    """
    over_question = design.questions.total
    return np.clip(ratio(over_question(moments.cross), over_question(moments.paired_f.ss)), 0, 1)


def shrunk_slope(moments: Moments, design: Design) -> Array:
    """Pull each question's slope of y on f towards the survey's, and further if it rests on few pairs.

        reliability = τ² / (τ² + the variance of the question's own slope)
        slope       = survey's slope + reliability · (own slope − survey's slope), held between 0 and 1

    τ² is the variance of the true slopes between questions. The survey's slope is the mean of the questions' own,
    weighted by reliability and pulled a little towards 0. This is the empirical Bayes estimate of a random-effects
    model (Morris, 1983). The shares of one question get one slope, so that they still add up to 1.
    """
    questions = design.questions
    over_survey = design.question_sections.total
    own_slope, precision = _own_slopes(moments, design)
    between = _variance_between(own_slope, precision, design.question_sections)

    reliability = precision * between / (1 + precision * between)
    survey_slope = over_survey(reliability * own_slope) / (over_survey(reliability) + between / SURVEY_SLOPE_VARIANCE)
    slope = questions.spread(np.clip(survey_slope + reliability * (own_slope - survey_slope), 0, 1))

    # The predictions for people who skipped vary without explaining any answer, which lowers the best λ.
    variance_among_pairs = ratio(questions.total(moments.paired_f.ss), moments.paired_f.n)
    variance_among_asked = ratio(questions.total(moments.asked.ss), moments.asked.n)
    return np.asarray(slope * np.minimum(ratio(variance_among_pairs, variance_among_asked, otherwise=1), 1))


def _own_slopes(moments: Moments, design: Design) -> tuple[Array, Array]:
    """Find each question's least-squares slope, and its precision, which is one over its variance.

        precision = SS(f) / s²,    s² = (RSS + 8·Var(y)) / (m − 2 + 8)

    This is the usual variance of a regression slope. The eight pseudo-pairs in s² are ours.
    """
    answers = moments.answers
    by_question = design.questions.sum
    # A numeric question's declared range says little about its spread, so only the others get two pseudo-answers.
    with_pseudo_answers = (answers.ss + 2 * design.prior_variance) / (answers.n + 1)
    answer_variance = by_question(np.where(design.numeric, answers.variance, with_pseudo_answers))

    prediction_ss = by_question(moments.paired_f.ss)
    cross = by_question(moments.cross)
    pairs = by_question(moments.paired_y.n) / design.items_per_question
    slope = ratio(cross, prediction_ss)
    rss = np.maximum(by_question(moments.paired_y.ss) - slope * cross, 0)
    precision = ratio(prediction_ss * (pairs + (PSEUDO_PAIRS - 2)), rss + PSEUDO_PAIRS * answer_variance)
    return slope, precision


def _variance_between(slope: Array, precision: Array, sections: Groups) -> Array:
    """Estimate τ², the variance of the true slopes between the k questions of a section.

        Q  = Σ p·(slope − the slopes' mean weighted by p)², where p is each slope's precision
        τ² = (Q − (k − 1)) / (Σp − Σp² / Σp), held between 0.01 and 1

    Source: DerSimonian and Laird (1986).
    """
    total_precision = sections.total(precision)
    mean_slope = ratio(sections.total(precision * slope), total_precision)
    questions_with_pairs = sections.total(1.0 * (precision > 0))
    excess = sections.total(precision * (slope - mean_slope) ** 2) - (questions_with_pairs - 1)
    divisor = total_precision - ratio(sections.total(precision**2), total_precision)
    # With one question the divisor is 0, but for rounding.
    divisor = np.where(divisor > 1e-9 * total_precision, divisor, 0)
    return np.clip(ratio(excess, divisor), LEAST_BETWEEN_QUESTIONS, 1)
