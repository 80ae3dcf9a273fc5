"""A linear model of answers, from what is known of everyone (x) and from a few factors that each person has.

    factors = x·Γ + noise
    answer  = intercept + factors·loadings + x·direct + noise

This is a MIMIC model (Jöreskog and Goldberger, 1975). It is fitted by variational EM, as in Bishop (1999), "Variational
principal components". Every prior variance is learnt by MacKay's (1992) update, so whatever is useless switches off.
Passing x through the factors lets all the answers teach what an attribute means, and not only one question's. A "block"
here is one unit's answers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fieldwise.stats.arrays import Array, ratio

MOST_FACTORS = 8
# At most this many columns of x are used, since the cost grows with their square.
MOST_INPUTS = 150
# The fit takes STEPS steps, and updates the direct effects once in DIRECT_EVERY steps. Twice as many of either, or
# more factors, gained nothing on four surveys.
STEPS = 12
DIRECT_EVERY = 4
# The start is steadied by FEW made-up people, and by adding RIDGE to the variance of each input.
FEW = 5
RIDGE = 0.25
LEAST_NOISE = 0.05
# A factor is dropped if people's answers reveal less than this share of its variance.
LEAST_USE = 0.005
# An input's prior variance is drawn towards that of its variable, as if by this many coefficients.
PEERS = 2


class UnitAnswers(NamedTuple):
    """A unit's answers, as uncorrelated columns of about unit variance."""

    people: Array
    values: Array

    def of(self, kept: Array) -> "UnitAnswers":
        """Keep the answers of some people, who are numbered afresh. `kept` is indexed by person."""
        rows = kept[self.people]
        return UnitAnswers(np.cumsum(kept)[self.people[rows]] - 1, self.values[rows])


@dataclass(frozen=True)
class Factors:
    """A fitted model. Its arrays have a row for each column of the blocks."""

    # These columns of x are used, and are the columns of `slopes`.
    inputs: Array
    intercept: Array
    # These add the effects of x that are direct to those that pass through the factors.
    slopes: Array
    loadings: Array
    noise: Array
    # For each block, this is what its answers add to the precision of a person's factors.
    information: Array


def inverses(matrices: Array) -> Array:
    """Invert many small positive definite matrices, by the sweep operator (Goodnight, 1979).

    Sweeping them all together is five times as quick as LAPACK.
    """
    swept = np.array(matrices.transpose(1, 2, 0), np.float32, order="C")
    for k in range(len(swept)):
        pivot = 1 / swept[k, k]
        column = swept[:, k].copy()
        row = swept[k] * pivot
        swept -= column[:, None] * row
        swept[k] = row
        swept[:, k] = -column * pivot
        swept[k, k] = pivot
    return swept.transpose(2, 0, 1)


def edges(blocks: list[UnitAnswers]) -> Array:
    """Return where each block's columns start, and where the last block ends."""
    return np.cumsum([0, *(block.values.shape[1] for block in blocks)])


def _matrix(rows: list[Array], values: list[Array], people: int) -> sparse.csr_array:
    ends = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.concatenate(values, dtype=np.float32), np.concatenate(rows), ends), (len(rows), people))


class _Fitting:
    """The state of a fit in progress. `y` has a row for each column of the blocks, and a column for each person."""

    def __init__(self, blocks: list[UnitAnswers], x: sparse.csr_array, centre: Array, variable: Array) -> None:
        self.blocks = blocks
        self.edges = edges(blocks)
        people = x.shape[0]
        self.block = np.repeat(np.arange(len(blocks)), np.diff(self.edges))
        self.seen = _matrix(
            [block.people for block in blocks], [np.ones(len(block.people)) for block in blocks], people
        )
        columns = [column for block in blocks for column in block.values.T]
        # The direct effects are taken out of `y` as they are fitted.
        self.y = _matrix([blocks[place].people for place in self.block], columns, people)
        self.n = np.diff(self.y.indptr)
        self.inputs = self._most_telling(x, centre)
        self.x = (x[:, self.inputs].toarray() - centre[self.inputs]).astype(np.float32)
        self.gram = (self.x.T @ self.x).astype(float)
        self.variable = np.unique(variable[self.inputs], return_inverse=True)[1]
        self.loadings = self._principal_axes()
        width, factors = self.loadings.shape
        inputs = len(self.inputs)
        # These are the expected squares of the loadings, which later include the loadings' own error.
        self.squares = self.loadings[:, :, None] * self.loadings[:, None]
        self.intercept = np.zeros(width)
        self.noise = np.full(width, 0.7)
        self.direct = np.zeros((width, inputs))
        self.gamma = np.zeros((factors, inputs))
        self.loading_prior = (self.loadings**2).mean(axis=0)
        self.direct_prior = np.full(inputs, 0.01)
        self.gamma_prior = np.full((factors, inputs), 0.03)

    def _most_telling(self, x: sparse.csr_array, centre: Array) -> Array:
        """Choose the columns of x that have the highest mean squared correlation with the answers."""
        if x.shape[1] <= MOST_INPUTS:
            return np.arange(x.shape[1])
        spread = (x * x).mean(axis=0) - centre**2
        covariances = (self.y @ x).toarray() - np.outer(self.y.sum(axis=1), centre)
        return np.sort(np.argsort(-ratio(ratio(1, self.n) @ covariances**2, spread), kind="stable")[:MOST_INPUTS])

    def _principal_axes(self) -> Array:
        """Start the loadings at the principal axes of the answers, which leaves nothing to chance.

        Where few people answered both of two units, their covariance is filled in from what x explains of each.
        """
        width = len(self.n)
        pairs = (self.seen @ self.seen.T).toarray()[np.ix_(self.block, self.block)]
        most = max(min(MOST_FACTORS, width // 2), 1)
        with_x = ratio(self.y @ self.x, self.n[:, None] + FEW)
        through_x = with_x @ np.linalg.solve(self.gram / len(self.x) + RIDGE * np.eye(len(self.gram)), with_x.T)
        np.fill_diagonal(through_x, 1)
        covariance = ((self.y @ self.y.T).toarray() + FEW * through_x) / (pairs + FEW)
        sizes, axes = linalg.eigh(covariance, subset_by_index=(width - most, width - 1))
        return np.asarray(0.8 * axes * np.sqrt(np.maximum(sizes - 0.7, 0.02)), float)

    @property
    def information(self) -> Array:
        """What each block adds to the precision of a person's factors: Σ loadings·loadingsᵀ / noise."""
        by_block = np.zeros((len(self.blocks), *self.squares.shape[1:]), np.float32)
        np.add.at(by_block, self.block, self.squares / self.noise[:, None, None])
        return by_block

    def step(self, direct: bool) -> None:
        """Infer each person's factors z, and then update the coefficients.

            z = (I + Σ information of the blocks answered)⁻¹ · (Σ loadings · residual / noise + x·Γ)

        This is the E step of factor analysis (Rubin and Thayer, 1982), with x·Γ as the prior mean.
        """
        factors = len(self.gamma)
        residuals = self.y.copy()
        residuals.data -= np.repeat(self.intercept, self.n)
        precision = (self.seen.T @ self.information.reshape(len(self.blocks), -1)).reshape(-1, factors, factors)
        covariance = inverses(precision + np.eye(factors, dtype=np.float32))
        evidence = residuals.T @ (self.loadings / self.noise[:, None]).astype(np.float32)

        def infer() -> tuple[Array, Array]:
            expected = self.x @ self.gamma.T.astype(np.float32)
            return np.einsum("nij,nj->ni", covariance, evidence + expected), expected

        self.revealed = np.eye(factors) - covariance.mean(axis=0)
        self._update_gamma(np.subtract(*infer()))
        z = infer()[0]
        self._update_loadings(residuals, z, covariance)
        if direct and len(self.inputs):
            self._update_direct(z)
        self.intercept = ratio(self.y.sum(axis=1) - (self.loadings * (self.seen @ z)[self.block]).sum(axis=1), self.n)

    def _update_gamma(self, surprise: Array) -> None:
        """Move Γ by a Newton step in which the factors are integrated out.

        `surprise` is each person's inferred factors less x·Γ. The usual EM step would take what it had itself inferred
        for data, and so would hardly move.
        """
        weight = np.abs(self.revealed).sum(axis=1)[:, None, None]
        prior = self.gamma_prior
        covariance = np.linalg.inv(weight * self.gram + np.eye(len(self.gram)) / prior[:, None])
        self.gamma += np.einsum("kij,kj->ki", covariance, surprise.T @ self.x - self.gamma / prior)
        self.gamma_prior = self._learnt(self.gamma**2, 1 - np.einsum("kii->ki", covariance) / prior)

    def _update_loadings(self, residuals: sparse.csr_array, z: Array, covariance: Array) -> None:
        """Update the loadings by Bayesian regression on the factors, and then their prior and the noise.

        loadings = (Σ E[z·zᵀ] / noise + 1 / prior)⁻¹ · Σ z · residual / noise
        """
        factors = len(self.gamma)
        noise = self.noise[:, None]
        squares = self.seen @ (z[:, :, None] * z[:, None] + covariance).reshape(len(z), -1)
        squares = squares.reshape(-1, factors, factors)[self.block]
        cross = residuals @ z
        error = np.linalg.inv(squares / noise[..., None] + np.diag(1 / self.loading_prior))
        self.loadings = np.einsum("qij,qj->qi", error, cross) / noise
        self.squares = self.loadings[:, :, None] * self.loadings[:, None] + error
        determined = (1 - np.einsum("qii->qi", error) / self.loading_prior).sum(axis=0)
        self.loading_prior = ((self.loadings**2).sum(axis=0) + 1e-7) / (np.maximum(determined, 0) + 1e-3)
        left = residuals.power(2).sum(axis=1) - 2 * (self.loadings * cross).sum(axis=1)
        self.noise = np.maximum((left + (self.squares * squares).sum(axis=(1, 2)) + 3) / (self.n + 3), LEAST_NOISE)

    def _update_direct(self, z: Array) -> None:
        """Update each block's direct effects, by a ridge regression on x of what the factors leave."""
        determined = np.zeros(len(self.inputs))
        for block, start, stop in zip(self.blocks, self.edges, self.edges[1:], strict=False):
            if start == stop or not len(block.people):
                continue
            x = self.x[block.people]
            noise = self.noise[start:stop].mean()
            left = block.values - z[block.people] @ self.loadings[start:stop].T
            centred = x - x.mean(axis=0)
            covariance = np.linalg.inv(centred.T @ centred / noise + np.diag(1 / self.direct_prior))
            self.direct[start:stop] = left.T @ centred @ covariance / noise
            determined += (stop - start) * (1 - np.diag(covariance) / self.direct_prior)
            net = block.values - x @ self.direct[start:stop].T
            self.y.data[self.y.indptr[start] : self.y.indptr[stop]] = net.T.ravel()
        self.direct_prior = self._learnt((self.direct**2).sum(axis=0), determined)

    def _learnt(self, squares: Array, determined: Array) -> Array:
        """Find each input's prior variance, drawn towards that of its variable's other inputs.

            variance = (Σ coefficient² + PEERS · typical) / (number of well-determined coefficients + PEERS)

        Without PEERS this is the evidence update of MacKay (1992), "Bayesian interpolation".
        """
        same = self.variable[:, None] == self.variable
        typical = (squares @ same + 1e-4) / (np.maximum(determined, 0) @ same + 0.5)
        return np.asarray((squares + PEERS * typical) / (np.maximum(determined, 0) + PEERS))


def fit(blocks: list[UnitAnswers], x: sparse.csr_array, centre: Array, variable: Array) -> Factors:
    """Fit the model.

    `x` has a row for each person, `centre` is its mean, and `variable` says where each column is from.
    """
    fitting = _Fitting(blocks, x, centre, variable)
    for step in range(1, STEPS + 1):
        fitting.step(direct=step % DIRECT_EVERY == 0)
    used = np.diag(fitting.revealed) >= min(LEAST_USE, np.diag(fitting.revealed).max())
    slopes = fitting.direct + fitting.loadings @ fitting.gamma
    information = fitting.information[:, used][:, :, used]
    return Factors(fitting.inputs, fitting.intercept, slopes, fitting.loadings[:, used], fitting.noise, information)
