"""PPI++ M-estimation with the sandwich covariance: linear, logistic and multinomial-logit models.

The estimate minimises the answers' loss, plus λ times the pool's predicted loss less that of the people asked. See
appendix A of the allocation paper, and docs/method.md. A linear model takes the closed form that ppi-python does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from fieldwise.stats.arrays import Array, ratio

Family = Literal["linear", "logistic", "conjoint"]

SPARE_ANSWERS = 3  # beyond one for each term
FLAT = 1e-6  # curvature, as a share of what it is at θ = 0, below which the loss has no lowest point
FEWEST_IN_POOL = 10
THINNEST = 0.1  # a side's information about any term, for its size, as a share of the answers'
FEWEST_DISSENTERS = 2  # as Agresti and Coull add to a share
FEWEST_AT_AN_END = 5  # answers; with fewer, the lowest or the highest is just one value among many
CAUTION = 10  # pairs; λ starts at 0 and earns its size


class Unfit(Exception):
    """Why a model has no estimate, and which terms are to blame."""

    def __init__(self, reason: str, terms: Array | None = None) -> None:
        super().__init__(reason)
        self.reason, self.terms = reason, [] if terms is None else terms.tolist()


@dataclass(frozen=True)
class Data:
    """A row for each person and question. `y` and `f` have a column for each alternative, and NaN if there is none."""

    family: Family
    x: Array  # pattern × alternative × term
    offered: Array  # pattern × alternative, since tasks can differ in their number of alternatives
    pattern: Array
    person: Array
    block: Array  # the question; each has its own pool
    weight: Array
    asked: Array
    y: Array
    f: Array
    f_weight: Array  # in comparing the predictions of the people asked with the pool's


@dataclass(frozen=True)
class Fit:
    coefficients: Array
    covariance: Array
    dof: Array  # for each coefficient's t interval
    lam: float


def _link(data: Data, x: Array, theta: Array) -> tuple[Array, Array, Array]:
    """For each pattern: the cumulant, the expected answer, and that answer's covariance."""
    eta = x @ theta
    if data.family == "linear":
        return eta[:, 0] ** 2 / 2, eta, np.ones((len(eta), 1, 1))
    if data.family == "logistic":
        p = special.expit(eta)
        return np.logaddexp(0, eta[:, 0]), p, (p * (1 - p))[..., None]
    eta = np.where(data.offered, eta, -np.inf)
    p = special.softmax(eta, axis=1)
    return special.logsumexp(eta, axis=1), p, p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])


class _Influences(NamedTuple):
    """Each has a row for each of the data's rows, and a column for each term."""

    through_y: Array  # through the answers
    through_f: Array  # through the predictions
    expected: Array  # the variance that the model itself expects of the first
    through_dissent: Array  # through answers that a nearly unanimous group could have given, and happened not to


class _Problem:
    """Works on terms that are uncorrelated and of unit size among the answers, so that units cannot matter."""

    def __init__(self, data: Data) -> None:
        self.data, self.y, self.f = data, np.nan_to_num(data.y), np.nan_to_num(data.f)
        answered, predicted = ~np.isnan(data.y[:, 0]), ~np.isnan(data.f[:, 0])
        self.answered, self.pairs = answered, int((answered & predicted).sum())
        if answered.sum() < data.x.shape[2] + SPARE_ANSWERS:
            raise Unfit("too_few_answers" if answered.any() else "no_answers")

        def total(rows: Array, weight: Array = data.f_weight) -> Array:
            return np.bincount(data.block, weight * rows)[data.block]

        self.on_y = data.weight * answered / data.weight[answered].sum()
        asked, pooled = predicted & data.asked, predicted & ~data.asked
        pool, others = (np.bincount(data.block, rows)[data.block] for rows in (pooled, asked))
        paired = total(answered & predicted, data.weight) / data.weight[answered].sum()
        paired *= (pool >= FEWEST_IN_POOL) & (total(asked) > 0)
        self.pool_factor = float(ratio(paired @ ratio(pool, pool + others), paired.sum()))
        self.on_f = paired * data.f_weight * (ratio(pooled, total(pooled)) - ratio(asked, total(asked)))
        self.x = data.x
        curvature = self.hessian(np.zeros(data.x.shape[2]), self.on_y)
        self._size = np.sqrt(np.maximum(np.diag(curvature), 1e-300))
        spread, axes = np.linalg.eigh(curvature / np.outer(self._size, self._size))
        if spread[0] < 1e-11:
            raise Unfit("singular", np.flatnonzero(np.abs(axes[:, spread < 1e-11]).max(axis=1) > 1e-3))
        self.to_terms = axes / np.sqrt(spread) / self._size[:, None]
        self.x = data.x @ self.to_terms
        # If one side has next to nobody for some term, its noise there cannot be measured, so predictions are not used.
        for side in (self.on_f > 0, self.on_f < 0) if data.family != "conjoint" and self.on_f.any() else ():
            share = self.on_f * side / self.on_f[side].sum()
            if np.linalg.eigvalsh(self.hessian(np.zeros(len(spread)), share))[0] < THINNEST:
                self.on_f = np.zeros(len(share))
                break

    def _by_pattern(self, values: Array) -> Array:
        return np.bincount(self.data.pattern, values, len(self.x))

    def hessian(self, theta: Array, weight: Array) -> Array:
        curved = _link(self.data, self.x, theta)[2] @ self.x * self._by_pattern(weight)[:, None, None]
        return np.tensordot(self.x, curved, axes=([0, 1], [0, 1]))

    def solve(self, lam: float) -> tuple[Array, Array]:
        """θ, and the inverse of the Hessian there."""
        weight = self.on_y + lam * self.on_f
        outcome = self.on_y[:, None] * self.y + lam * self.on_f[:, None] * self.f
        mass, pull = self._by_pattern(weight), np.einsum("kp,pkd->d", [self._by_pattern(c) for c in outcome.T], self.x)

        def loss(theta: Array) -> tuple[float, Array]:
            cumulant, mean, _ = _link(self.data, self.x, theta)
            return mass @ cumulant - pull @ theta, np.einsum("p,pk,pkd->d", mass, mean, self.x) - pull

        start, limits = np.zeros(len(pull)), {"gtol": 1e-10, "maxiter": 100}
        theta = optimize.minimize(
            loss, start, jac=True, hess=lambda at: self.hessian(at, weight), method="trust-exact", options=limits
        ).x
        spread, axes = np.linalg.eigh(self.hessian(theta, weight))
        if spread[0] < FLAT or np.abs(loss(theta)[1]).max() > 1e-5:
            blame = np.abs(self.to_terms @ axes[:, 0]) * self._size
            raise Unfit("separated", np.flatnonzero(blame > 0.1 * blame.max()))
        return theta, (axes / spread) @ axes.T

    def influences(self, theta: Array, inverse: Array) -> _Influences:
        data, (_, mean, covariance) = self.data, _link(self.data, self.x, theta)
        reach = self.x @ inverse
        leverage = np.einsum("pkd,pkd->p", reach, covariance @ self.x)[data.pattern] * self.on_y
        reach = reach @ self.to_terms.T
        spread = np.einsum("pkd,pkd->pd", reach, covariance @ reach)[data.pattern] * self.on_y[:, None] ** 2
        inflation = _inflation(leverage)
        residual = self.y - mean[data.pattern]
        dissent = np.zeros(len(residual))
        if data.family == "linear":
            unexplained = self.on_y @ (residual * inflation)[:, 0] ** 2
            if unexplained < 1e-18:
                raise Unfit("no_variation")
            spread *= unexplained
            dissent = _unseen_dissent(self.y[:, 0], mean[data.pattern, 0], self.answered, leverage)

        def through(residuals: Array) -> Array:
            return np.asarray(sum(reach[data.pattern, k] * residuals[:, [k]] for k in range(residuals.shape[1])))

        predicted = through(self.f - mean[data.pattern])
        side = 2 * data.block + data.asked
        size = np.abs(self.on_f)
        centre = np.stack([ratio(np.bincount(side, size * c), np.bincount(side, size)) for c in predicted.T], axis=1)
        through_y = self.on_y[:, None] * through(residual) * inflation
        through_f = self.on_f[:, None] * (predicted - centre[side]) * inflation
        return _Influences(through_y, through_f, spread, through((self.on_y * np.sqrt(dissent))[:, None]))

    def linear_correction(self) -> tuple[Array, Array]:
        """The pool's line through the predictions less that of the people asked, and the rows' influence on it.

        Unlike the general form, this loses nothing when the predictions' line is far from the answers'.
        """
        x, f, size = self.x[self.data.pattern, 0], self.f[:, 0], np.abs(self.on_f)
        f = f - x @ np.linalg.lstsq(x * np.sqrt(size)[:, None], f * np.sqrt(size))[0]
        spread, shift, through = np.mean(f[size > 0] ** 2), np.zeros(x.shape[1]), np.zeros(x.shape)
        for side in (self.on_f > 0, self.on_f < 0):
            pull = size[side, None] * x[side] @ np.linalg.inv(x[side].T * size[side] @ x[side])
            line, factor = f[side] @ pull, self.on_f[side].sum()
            # Someone who stands alone for a term has no residual, so the part that leverage hides is taken as typical.
            residual = f[side] - x[side] @ line
            residual = np.copysign(np.sqrt(residual**2 + (pull * x[side]).sum(axis=1) * spread), residual)
            shift += factor * line
            through[side] = factor * residual[:, None] * pull @ self.to_terms.T
        return shift, through


def _inflation(leverage: Array) -> Array:
    """A fit passes closest to the rows that pull it most, so their residuals are too small (HC2)."""
    return np.asarray(1 / np.sqrt(np.maximum(1 - leverage, 0.05))[:, None])


def _unseen_dissent(y: Array, fitted: Array, answered: Array, leverage: Array) -> Array:
    """For each row, the variance that its residual lacks if nearly all who are like it gave the lowest or top answer.

    Such a group is given at least the variance of a few people who differ as the others in the sample do. A row's
    leverage is about one over the size of its group.
    """
    answers = y[answered]
    # People differ by at least one step. Gaps that the model explains are not dissent.
    farthest = max(np.abs(y - fitted)[answered].max(), np.diff(np.unique(answers)).min())
    least, found = np.minimum(FEWEST_DISSENTERS * leverage, 0.25), np.zeros(len(fitted))
    for end in (answers.min(), answers.max()):
        distances = answers[answers != end] - end
        if len(answers) - len(distances) >= FEWEST_AT_AN_END:
            dissenting = np.clip((fitted - end) / distances.mean(), 0, 0.5)
            found += min(np.mean(distances**2), farthest**2) * np.maximum(least - dissenting * (1 - dissenting), 0)
    return found


def _best_lambda(through_y: Array, through_f: Array) -> float:
    """The λ with the least total variance, each coefficient measured against its own."""
    scale = ratio(1, (through_y**2).sum(axis=0))
    fall, rise = -(through_y * through_f).sum(axis=0) @ scale, (through_f**2).sum(axis=0) @ scale
    return float(np.clip(ratio(fall, rise - 1e-12), 0, 1))


def fit(
    data: Data,
    wanted: float | Literal["stable", "ppi++"] = "stable",
    explained: Callable[[sparse.csr_array], Array] | None = None,
) -> Fit:
    """Raises Unfit. `wanted` is λ, or how to choose it. `explained` gives the covariance that raking removes."""
    problem = _Problem(data)
    theta, inverse = problem.solve(0)  # predictions cannot rescue a model that the answers alone do not identify
    through_y, through_f, expected, through_dissent = problem.influences(theta, inverse)
    lam = 0.0
    if wanted and problem.on_f.any():
        if data.family == "linear":
            shift, through_f = problem.linear_correction()
        trust = problem.pairs / (problem.pairs + CAUTION) if wanted == "stable" else 1
        lam = (
            min(_best_lambda(through_y, through_f), problem.pool_factor) * trust if isinstance(wanted, str) else wanted
        )
        if data.family == "linear":
            theta = theta + lam * shift
        else:
            try:
                theta, inverse = problem.solve(lam)
                through_y, through_f, expected, through_dissent = problem.influences(theta, inverse)
            except Unfit:
                if not isinstance(wanted, str):
                    raise
                lam = 0.0
    rows = np.arange(len(data.person))
    by_person = sparse.csr_array((np.ones(len(rows)), (data.person, rows))) @ sparse.csr_array(
        through_y + lam * through_f
    )
    covariance = (by_person.T @ by_person).toarray() - (explained(by_person) if explained else 0)
    covariance += through_dissent.T @ through_dissent

    # A coefficient that rests on a few people has few degrees of freedom, and those people may agree by luck.
    each = np.stack([np.bincount(data.person, column) for column in expected.T], axis=1)
    dof = np.maximum(ratio(each.sum(axis=0) ** 2, (each**2).sum(axis=0)) - 1, 1)
    own = np.diag(covariance)
    raised = np.maximum(each.sum(axis=0) - own, 0) * 2 / (dof + 2)
    return Fit(problem.to_terms @ theta, covariance + np.diag(raised), dof, float(lam))


def criterion(covariance: Array, kind: Literal["A", "D"]) -> Array:
    """A covariance as one number: its trace, or the d-th root of its determinant."""
    if kind == "A":
        return np.asarray(np.trace(covariance, axis1=-2, axis2=-1))
    return np.asarray(np.exp(np.linalg.slogdet(covariance)[1] / covariance.shape[-1]))
