"""How people's answers to different questions go together, among people who are in the same column."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fieldwise.scheduling.priority import giving_way
from fieldwise.stats.arrays import Array, ratio

# Every component is compared with at most this many, which bounds the work.
MOST_ANCHORS = 500
# About this many components are laid out by person at once, which bounds the memory.
COMPONENTS_AT_ONCE = 200
# A correlation is shrunk to 0, as if by this many people who show none.
CAUTION = 5
# At least this share of a component's variance is taken to lie within the columns.
LEAST_WITHIN = 0.2


class Scores(NamedTuple):
    """The components of some people who answered one question, each with a mean of 0 and a variance of 1."""

    question: int
    people: Array  # These are numbered from 0.
    weight: Array
    values: Array  # This has a row for each of those people, and a column for each component.


class Correlations:
    """Compares every component, in rows, with some anchors, in columns, over the people who answered both."""

    def __init__(self, scores: list[Scores], people: int, preference: Array) -> None:
        """Take the components with the lowest `preference` as the anchors."""
        self._scores = scores
        self.anchors = np.sort(np.argsort(preference, kind="stable")[:MOST_ANCHORS])
        # A component's owner is the place in `scores` that it comes from.
        owner = np.repeat(np.arange(len(scores)), [each.values.shape[1] for each in scores])
        owners, owner_of_anchor = np.unique(owner[self.anchors], return_inverse=True)
        is_anchor = np.isin(np.arange(len(owner)), self.anchors)
        anchored = [
            scores[place]._replace(values=scores[place].values[:, is_anchor[owner == place]]) for place in owners
        ]
        anchor_values = _values(anchored, people)
        anchor_weights = _unit_weights(anchored, people)

        products, counts, overlaps = [], [], []
        batches = min(len(owner) // COMPONENTS_AT_ONCE + 1, len(scores))
        for batch in giving_way(np.array_split(np.arange(len(scores)), batches)):
            some = [scores[place] for place in batch]
            weights = _unit_weights(some, people)
            products.append(_values(some, people) @ anchor_values.T)
            counts.append(np.sign(weights) @ np.sign(anchor_weights).T)
            overlaps.append(weights @ anchor_weights.T)
        by_component = np.ix_(owner, owner_of_anchor)
        question = np.array([each.question for each in scores])[owner]
        # Two components of one question say nothing of what different questions share.
        self.is_apart = question[:, None] != question[self.anchors]
        both = np.vstack(counts).astype(float)[by_component]
        self._believed = both / (both + CAUTION) * self.is_apart
        self._overall = ratio(np.vstack(products), both)
        # This is the variance of each correlation's error.
        self.noise = ratio(self._believed**2, both)
        # The errors of two weighted means have their answers' correlation times Σ w₁·w₂ / √(Σ w₁² · Σ w₂²).
        self.overlap = np.vstack(overlaps)[by_component]

    def within(self, membership: sparse.csr_array) -> Array:
        """Find the correlations that are left when the differences between some columns are taken out.

            within = (overall − Σ share · gap₁ · gap₂) / √((1 − Σ share · gap₁²) · (1 − Σ share · gap₂²))

        The overall ones have the columns' own noise in them, and figures that were pulled towards that would get
        worse. `membership` has a row for each column. Columns that share people are first made orthogonal.
        """
        by_person = membership.T.tocsr()
        gaps = []
        for each in self._scores:
            answered = by_person[each.people]
            gaps.append(ratio(answered.T @ each.values, np.sqrt(answered.sum(axis=0) * len(each.people))[:, None]))
        scaled = np.hstack(gaps)
        shared = (membership @ membership.T).toarray()
        cosines = ratio(shared, np.sqrt(np.outer(shared.diagonal(), shared.diagonal())))
        apart = np.linalg.pinv(cosines, rcond=0.01, hermitian=True) @ scaled
        spread = np.sqrt(np.maximum(1 - (scaled * apart).sum(axis=0), LEAST_WITHIN))
        left = (self._overall - scaled.T @ apart[:, self.anchors]) / np.outer(spread, spread[self.anchors])
        return np.asarray(np.clip(left, -1, 1) * self._believed)


def _values(scores: list[Scores], people: int) -> Array:
    """Lay out the components with a row for each, and a column for each person."""
    edges = np.cumsum([0, *(each.values.shape[1] for each in scores)])
    values = np.zeros((edges[-1], people), np.float32)
    for first, last, each in zip(edges, edges[1:], scores, strict=False):
        values[first:last, each.people] = each.values.T
    return values


def _unit_weights(scores: list[Scores], people: int) -> Array:
    """Lay out the weights with a column for each person, scaled so that the squares of each row add up to 1."""
    weights = np.zeros((len(scores), people), np.float32)
    for row, each in zip(weights, scores, strict=True):
        row[each.people] = ratio(each.weight, np.linalg.norm(each.weight))
    return weights
