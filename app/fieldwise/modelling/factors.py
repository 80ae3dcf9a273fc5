"""The few factors that many questions share."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fieldwise.modelling.correlations import Correlations
from fieldwise.stats.arrays import Array, ratio

MOST_FACTORS = 8
# The factors explain at most this share of a component's variance.
MOST_EXPLAINED = 0.9
ROUNDS = 5


class Factors(NamedTuple):
    loadings: Array  # This has a row for each component, and a column for each factor.
    # For each factor, this says how far its questions were put to the same people, from 0 to 1.
    overlap: Array


def within(correlations: Correlations, membership: sparse.csr_array) -> Factors:
    """Find the principal axes of the correlations within some columns. `membership` has a row for each column.

    The correlations inside a question are filled in from the loadings, round by round, as in iterated principal axis
    factoring (Harman, 1976, Modern Factor Analysis).
    """
    anchors = correlations.anchors
    is_apart = correlations.is_apart
    measured = correlations.within(membership)
    count = min(MOST_FACTORS, len(anchors))
    strength, axes = linalg.eigh(measured[anchors], subset_by_index=(len(anchors) - count, len(anchors) - 1))
    # Noise alone gives eigenvalues of up to twice this. An axis near that edge is kept, since the model finds out
    # how far the columns stand apart on it, and a useless one then does no harm.
    noise = np.sqrt(correlations.noise[anchors].sum(axis=1).mean())
    axes = axes[:, strength > max(noise, 1e-6)]
    filled = measured
    for _ in range(ROUNDS):
        among_anchors = filled[anchors]
        axes = np.linalg.qr(among_anchors @ axes).Q
        strength, rotation = np.linalg.eigh(axes.T @ among_anchors @ axes)
        axes = axes @ rotation
        loadings = ratio(filled @ axes, np.sqrt(np.maximum(strength, 0)))
        loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True) / np.sqrt(MOST_EXPLAINED), 1)
        filled = np.where(is_apart, measured, loadings @ loadings[anchors].T)

    def over_pairs(by_pair: Array) -> Array:
        """Sum over the pairs of different questions, each weighted by how much both load on a factor."""
        return np.asarray((by_pair @ loadings[anchors] ** 2 * loadings**2).sum(axis=0))

    return Factors(loadings, ratio(over_pairs(correlations.overlap * is_apart), over_pairs(1.0 * is_apart)))
