"""The term that borrowing adds to a mean: its predictions' mean over everyone, less that over the people who drew it.

It has mean zero by the draw, whatever the predictions are worth. See docs/borrowing.md.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.cases import Cases, Influence, Part, Sampled, deviations, influence, moments_of, sums_of
from fieldwise.stats.design import Design
from fieldwise.stats.moments import Moments

SLOPE_SPREAD = 0.25  # of the true slopes on borrowed predictions, between questions and between groups
STEEPEST = 1.5


@dataclass(frozen=True)
class Borrowed:
    """One item's rows, in order of person: everyone who had a chance of drawing it."""

    person: Array
    group: Array
    weight: Array
    drawn: Array  # the weight over the probability; 0 if they did not draw it
    g: Array


class Term:
    """Arrays are by group, unless they are about rows."""

    def __init__(self, cases: Cases, borrowed: Borrowed, groups: int) -> None:
        self._borrowed, self._groups, group = borrowed, groups, borrowed.group
        centred = borrowed.g - self._mean(group, borrowed.weight, borrowed.g)[group]
        self.gap = -self._mean(group, borrowed.drawn, centred)
        self._place = np.minimum(np.searchsorted(borrowed.person, cases.person), len(group) - 1)
        self._inside = borrowed.person[self._place] == cases.person
        self._g = np.where(self._inside, centred[self._place], 0)
        drawn = self._inside & (borrowed.drawn[self._place] > 0)
        self.share = self._mean(cases.group, cases.weight * cases.asked, drawn)  # imported answers borrow nothing
        # The LLM is left with what it knows beyond g, or the two would both be credited for what they share.
        predicted = self._inside & ~np.isnan(cases.f)
        g = (self._g - self._mean(cases.group, predicted, self._g)[cases.group]) * predicted
        cross, squares = (np.bincount(cases.group, g * each, groups) for each in (np.nan_to_num(cases.f), g))
        self._overlap = ratio(cross, squares - 1e-12)
        self.cases = replace(cases, f=cases.f - self._overlap[cases.group] * self._g)

    def _mean(self, group: Array, weight: Array, values: Array) -> Array:
        return ratio(np.bincount(group, weight * values, self._groups), np.bincount(group, weight, self._groups))

    def sums(self) -> dict[str, Array]:
        """Those of the answers less g; and among the answers, g's products with itself, with those, and with f."""
        cases = replace(self.cases, y=self.cases.y - self._g)
        answered, predicted, _ = cases.parts
        answers = Part(cases, answered, cases.weight, self._groups)
        g = self._g - ratio(answers.total(self._g), answers.base)[cases.group]
        f = cases.f - self._mean(cases.group, cases.weight * predicted, np.nan_to_num(cases.f))[cases.group]
        products = [answers.total(g * each) for each in (g, cases.y, np.nan_to_num(f))]
        return sums_of(cases, self._groups) | {"borrowed": np.array([self.gap, self.share, *products])}

    def influence(self, beta: Array, slope: Array) -> Influence:
        """`slope` is the LLM's, λ·m/n."""
        cases, borrowed, inside = self.cases, self._borrowed, self._inside
        group, own = borrowed.group, influence(cases, slope)
        own -= inside * (beta[group] * deviations(group, borrowed.drawn, borrowed.g, self._groups))[self._place]
        # An uploaded pool has no g, so the mean that was taken out of the others' f does not cancel.
        _, asked, pooled = cases.parts
        pool, others = (self._mean(cases.group, cases.f_weight * rows, inside) for rows in (pooled, asked))
        factor = beta + slope * self._overlap * (pool - others)
        whole = factor[group] * deviations(group, borrowed.weight, borrowed.g, self._groups)
        whole[self._place[inside]] += own[inside]
        rows = zip((borrowed.person, group, whole), (cases.person, cases.group, own), strict=True)
        return Influence(cases, own, *(np.concatenate([ours, theirs[~inside]]) for ours, theirs in rows))


class Terms:
    """Every item's term. Arrays have a row for each group and a column for each item."""

    def __init__(self, design: Design, by_item: list[dict[str, Array]], used: list[bool]) -> None:
        """From each item's `Term.sums`."""
        self._design, self.used, self.moments = design, np.array(used), moments_of(by_item)  # of what is left
        self.gap, self._share, *self._products = np.stack([each["borrowed"] for each in by_item], axis=-1)

    def beta(self, lam: Array) -> Array:
        """How far to trust g: each question's own slope in each group, shrunk to 1."""
        squares, with_y, with_f = self._products
        slope = _shrunk(self.moments, self._design, lam, squares, with_y - lam * with_f)
        return np.asarray(slope * self._share)

    def difficulty(self, lam: Array) -> Array:
        """The variance of the answers that g and the LLM leave."""
        return ratio(self.moments.rss(lam), self.moments.answers.n - 1, otherwise=np.nan)


class Borrowing(Terms):
    """A sample's terms, with their rows."""

    def __init__(self, sample: Sampled, borrowed: Callable[[int], Borrowed | None]) -> None:
        self._sample, self._borrowed, by_item, used = sample, borrowed, [], []
        for item in range(len(sample.design.options)):
            term, nothing = self.term(item), {"borrowed": np.zeros((5, sample.groups))}
            by_item.append(term.sums() if term else sample.sums[item] | nothing)
            used.append(term is not None)
        super().__init__(sample.design, by_item, used)

    def term(self, item: int) -> Term | None:
        borrowed = self._borrowed(item)
        if borrowed is None or not len(borrowed.person):
            return None
        return Term(self._sample.cases(item), borrowed, self._sample.groups)


def _shrunk(moments: Moments, design: Design, lam: Array, squares: Array, cross: Array) -> Array:
    """The shares of one question get one slope, so that they still add up to 1."""
    total, n = design.questions.total, moments.answers.n
    squares, cross = total(squares), total(cross)
    left = np.maximum(total(moments.rss(lam)) - ratio(cross**2, squares), 0)
    # Pseudo-answers keep a few that agree from passing for a perfect fit.
    noise = (left + 2 * total(np.where(design.numeric, moments.answers.variance, design.prior))) / np.maximum(n, 1)
    return np.asarray(np.clip(1 + ratio(cross, squares + noise / SLOPE_SPREAD**2), 0, STEEPEST))
