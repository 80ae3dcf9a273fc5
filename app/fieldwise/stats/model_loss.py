"""The loss that a regression or a conjoint model minimises, and each row's influence on where its minimum is.

    loss(θ) = Σ a·ℓ(θ; y) + λ·Σ b·ℓ(θ; f),    ℓ(θ; y) = cumulant(x·θ) − y·x·θ

a is a row's weight among the answers. b is its weight in the pool, or minus its weight among the people asked, so
that the second sum is 0 on average. Source: PPI++ (Angelopoulos, Duchi and Zrnic, 2023), which is equation EC.1 of the
allocation paper.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.model_data import ModelData, Unfit

SPARE_ANSWERS = 3
"""A model needs this many answers beyond one for each term."""
FLAT = 1e-6
"""Where the curvature is below this share of what it is at θ = 0, the loss is taken to have no lowest point."""
FEWEST_IN_POOL = 10
THINNEST = 0.1
"""The pool and the people asked must each have this share of the answers' information about every term, per person."""
FEWEST_DISSENTERS = 2
"""A group is taken to have at least this many people who differ, as Agresti and Coull add to a share."""
FEWEST_AT_AN_END = 5
"""Unless this many gave the lowest or the highest answer, it is just one value among many."""


class _Link(NamedTuple):
    """What the model says of each pattern at some θ."""

    cumulant: Array
    mean: Array
    """The expected answer, by pattern and alternative."""
    covariance: Array
    """The covariance of the answer, by pattern and two alternatives."""


class Influences(NamedTuple):
    """Each row's part in the error of each coefficient. The arrays have a row for each row of the data."""

    through_answers: Array
    through_predictions: Array
    """This part is for λ = 1."""
    expected_squares: Array
    """What the model itself expects of the squares of `through_answers`."""
    through_dissent: Array
    """The part from answers that a nearly unanimous group could have given, and happened not to."""


class Loss:
    """It works on terms that are uncorrelated and of unit size among the answers, so that their units cannot matter."""

    def __init__(self, data: ModelData) -> None:
        """Raise `Unfit` if there are too few answers, or if they cannot tell some terms apart."""
        self._data = data
        self._y = np.nan_to_num(data.y)
        self._f = np.nan_to_num(data.f)
        self._is_answered = ~np.isnan(data.y[:, 0])
        is_predicted = ~np.isnan(data.f[:, 0])
        if self._is_answered.sum() < data.x.shape[2] + SPARE_ANSWERS:
            raise Unfit("too_few_answers" if self._is_answered.any() else "no_answers")

        self.pairs = int((self._is_answered & is_predicted).sum())
        self._answer_weight = data.weight * self._is_answered / data.weight[self._is_answered].sum()
        self._prediction_weight, self.pool_factor = self._weigh_predictions(is_predicted)

        self._x = data.x
        self._term_size, self.to_terms = self._whitening()
        self._x = data.x @ self.to_terms
        if self._has_thin_side():
            self._prediction_weight = np.zeros(len(data.person))

    @property
    def uses_predictions(self) -> bool:
        return bool(self._prediction_weight.any())

    def _weigh_predictions(self, is_predicted: Array) -> tuple[Array, float]:
        """Return b for each row, and the mean over questions of M / (M + K), which is the most that λ should be.

            b = (its question's share of the pairs) · (the row's share of the pool − its share of those asked)

        A question with under ten people in its pool has b = 0.
        """
        data = self._data

        def over_question(values: Array) -> Array:
            return np.bincount(data.block, values)[data.block]

        is_asked = is_predicted & data.asked
        is_pooled = is_predicted & ~data.asked
        pool_size = over_question(is_pooled)
        asked_weight = over_question(data.f_weight * is_asked)
        pool_weight = over_question(data.f_weight * is_pooled)

        is_paired = self._is_answered & is_predicted
        share_of_pairs = over_question(data.weight * is_paired) / data.weight[self._is_answered].sum()
        share_of_pairs *= (pool_size >= FEWEST_IN_POOL) & (asked_weight > 0)
        pool_factors = ratio(pool_size, pool_size + over_question(is_asked))
        weight = share_of_pairs * data.f_weight * (ratio(is_pooled, pool_weight) - ratio(is_asked, asked_weight))
        return weight, float(ratio(share_of_pairs @ pool_factors, share_of_pairs.sum()))

    def _whitening(self) -> tuple[Array, Array]:
        """Return each term's size, and the matrix T for which the terms x·T have the identity as their Hessian at 0.

        The coefficients of the given terms are then T·θ. An eigenvalue of 0 means that some terms are collinear.
        """
        hessian = self._hessian(np.zeros(self._x.shape[2]), self._answer_weight)
        size = np.sqrt(np.maximum(np.diag(hessian), 1e-300))
        eigenvalues, eigenvectors = np.linalg.eigh(hessian / np.outer(size, size))
        is_flat = eigenvalues < 1e-11
        if is_flat.any():
            raise Unfit("singular", np.flatnonzero(np.abs(eigenvectors[:, is_flat]).max(axis=1) > 1e-3))
        return size, eigenvectors / np.sqrt(eigenvalues) / size[:, None]

    def _has_thin_side(self) -> bool:
        """Say whether the pool or the people asked have next to nobody for some term.

        That side's noise there could not be measured, so the predictions are then not used.
        """
        if self._data.family == "conjoint" or not self.uses_predictions:
            return False
        for side in (self._prediction_weight > 0, self._prediction_weight < 0):
            share = self._prediction_weight * side / self._prediction_weight[side].sum()
            least_information = np.linalg.eigvalsh(self._hessian(np.zeros(self._x.shape[2]), share))[0]
            if least_information < THINNEST:
                return True
        return False

    def _link(self, theta: Array) -> _Link:
        """Work out the cumulant at η = x·θ, and its first two derivatives, which are the answer's mean and covariance.

            linear: η² / 2        logistic: log(1 + exp η)        conjoint: log Σ exp η, over the alternatives

        Source: generalised linear models with their canonical links (McCullagh and Nelder, 1989).
        """
        eta = self._x @ theta
        if self._data.family == "linear":
            return _Link(eta[:, 0] ** 2 / 2, eta, np.ones((len(eta), 1, 1)))
        if self._data.family == "logistic":
            p = special.expit(eta)
            return _Link(np.logaddexp(0, eta[:, 0]), p, (p * (1 - p))[..., None])
        eta = np.where(self._data.offered, eta, -np.inf)
        p = special.softmax(eta, axis=1)
        return _Link(special.logsumexp(eta, axis=1), p, p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :]))

    def _by_pattern(self, values: Array) -> Array:
        return np.bincount(self._data.pattern, values, len(self._x))

    def _hessian(self, theta: Array, weight: Array) -> Array:
        """Work out the second derivative of the loss with these weights on the rows: H = Σ weight·xᵀ·Cov(y)·x."""
        weighted = self._link(theta).covariance @ self._x * self._by_pattern(weight)[:, None, None]
        return np.tensordot(self._x, weighted, axes=([0, 1], [0, 1]))

    def minimum(self, lam: float) -> tuple[Array, Array]:
        """Find the θ with the least loss at this λ, by Newton's method, and the inverse of the Hessian there.

        Raise `Unfit` if the loss falls for ever, as it does when some terms separate the answers perfectly.
        """
        weight = self._answer_weight + lam * self._prediction_weight
        outcome = self._answer_weight[:, None] * self._y + lam * self._prediction_weight[:, None] * self._f
        pattern_weight = self._by_pattern(weight)
        outcome_by_pattern = [self._by_pattern(alternative) for alternative in outcome.T]
        observed = np.einsum("kp,pkd->d", outcome_by_pattern, self._x)

        def loss_and_gradient(theta: Array) -> tuple[float, Array]:
            link = self._link(theta)
            expected = np.einsum("p,pk,pkd->d", pattern_weight, link.mean, self._x)
            return pattern_weight @ link.cumulant - observed @ theta, expected - observed

        theta = optimize.minimize(
            loss_and_gradient,
            np.zeros(len(observed)),
            jac=True,
            hess=lambda at: self._hessian(at, weight),
            method="trust-exact",
            options={"gtol": 1e-10, "maxiter": 100},
        ).x
        eigenvalues, eigenvectors = np.linalg.eigh(self._hessian(theta, weight))
        _, gradient = loss_and_gradient(theta)
        if eigenvalues[0] < FLAT or np.abs(gradient).max() > 1e-5:
            part_in_flattest_direction = np.abs(self.to_terms @ eigenvectors[:, 0]) * self._term_size
            to_blame = part_in_flattest_direction > 0.1 * part_in_flattest_direction.max()
            raise Unfit("separated", np.flatnonzero(to_blame))
        return theta, (eigenvectors / eigenvalues) @ eigenvectors.T

    def influences(self, theta: Array, inverse_hessian: Array) -> Influences:
        """Work out each row's part in the coefficients' error. Their products add up to the sandwich covariance.

            through its answer:      a · H⁻¹·xᵀ·(y − mean) / √(1 − h)
            through its prediction:  b · (H⁻¹·xᵀ·(f − mean), less the mean of that on its side) / √(1 − h)

        h is the row's leverage, and a side is one question's pool or its people asked. Sources: White (1982), and
        MacKinnon and White (1985) for h.
        """
        data = self._data
        link = self._link(theta)
        fitted = link.mean[data.pattern]
        sensitivity = self._x @ inverse_hessian
        leverage = np.einsum("pkd,pkd->p", sensitivity, link.covariance @ self._x)[data.pattern] * self._answer_weight
        inflation = _inflation(leverage)

        # From here on, the last axis is that of the terms as they were given.
        sensitivity = sensitivity @ self.to_terms.T
        expected_squares = np.einsum("pkd,pkd->pd", sensitivity, link.covariance @ sensitivity)[data.pattern]
        expected_squares *= self._answer_weight[:, None] ** 2

        residual = self._y - fitted
        dissent = np.zeros(len(residual))
        if data.family == "linear":
            residual_variance = self._answer_weight @ (residual * inflation)[:, 0] ** 2
            if residual_variance < 1e-18:
                raise Unfit("no_variation")
            expected_squares *= residual_variance
            dissent = _unseen_dissent(self._y[:, 0], fitted[:, 0], self._is_answered, leverage)

        def effect_of(residuals: Array) -> Array:
            alternatives = range(residuals.shape[1])
            return np.asarray(sum(sensitivity[data.pattern, k] * residuals[:, [k]] for k in alternatives))

        of_predictions = self._centred_on_each_side(effect_of(self._f - fitted))
        return Influences(
            through_answers=self._answer_weight[:, None] * effect_of(residual) * inflation,
            through_predictions=self._prediction_weight[:, None] * of_predictions * inflation,
            expected_squares=expected_squares,
            through_dissent=effect_of((self._answer_weight * np.sqrt(dissent))[:, None]),
        )

    def _centred_on_each_side(self, values: Array) -> Array:
        """Subtract from each row the weighted mean of its side, which is its question's pool or people asked."""
        side = 2 * self._data.block + self._data.asked
        weight = np.abs(self._prediction_weight)
        side_weight = np.bincount(side, weight)
        means = np.stack([ratio(np.bincount(side, weight * term), side_weight) for term in values.T], axis=1)
        return np.asarray(values - means[side])

    def linear_correction(self) -> tuple[Array, Array]:
        """Return what the predictions add to a linear model's θ at λ = 1, and each row's influence through that.

            (the regression of f on x in the pool) − (the same among the people asked)

        Unlike the general form, this loses nothing when the predictions' line is far from the answers'. Source: the
        closed form for least squares in the ppi-python package.
        """
        x = self._x[self._data.pattern, 0]
        weight = np.abs(self._prediction_weight)
        # The line that the two sides share cancels, so it is taken out first.
        shared_line = np.linalg.lstsq(x * np.sqrt(weight)[:, None], self._f[:, 0] * np.sqrt(weight))[0]
        f = self._f[:, 0] - x @ shared_line
        typical_square = np.mean(f[weight > 0] ** 2)

        correction = np.zeros(x.shape[1])
        influence = np.zeros(x.shape)
        for side in (self._prediction_weight > 0, self._prediction_weight < 0):
            signed_weight = self._prediction_weight[side].sum()
            sensitivity = weight[side, None] * x[side] @ np.linalg.inv(x[side].T * weight[side] @ x[side])
            line = f[side] @ sensitivity
            residual = f[side] - x[side] @ line
            # Someone who stands alone for a term has no residual, so the part that leverage hides is taken as typical.
            leverage = (sensitivity * x[side]).sum(axis=1)
            residual = np.copysign(np.sqrt(residual**2 + leverage * typical_square), residual)
            correction += signed_weight * line
            influence[side] = signed_weight * residual[:, None] * sensitivity @ self.to_terms.T
        return correction, influence


def _inflation(leverage: Array) -> Array:
    """Give the factor that restores a residual's size, since a fit passes closest to the rows that pull it most.

        1 / √(1 − leverage), with the leverage held to 0.95

    Source: HC2, in MacKinnon and White (1985).
    """
    return np.asarray(1 / np.sqrt(np.maximum(1 - leverage, 0.05))[:, None])


def _unseen_dissent(y: Array, fitted: Array, is_answered: Array, leverage: Array) -> Array:
    """Work out the variance that each row's residual lacks, if nearly all who are like it gave an extreme answer.

        lacking = d² · max(2·leverage − p·(1 − p), 0), summed over the lowest answer and the highest

    p is the share of the row's group who differ from that answer, as its fitted value implies, and d is how far such
    people are from it. Leverage is about one over the group's size, so every group gets at least the variance of two
    people who differ. The rule is ours, after the pseudo-answers of Agresti and Coull (1998).
    """
    answers = y[is_answered]
    # People differ by at least one step of the scale. Gaps that the model explains are not dissent.
    smallest_step = np.diff(np.unique(answers)).min()
    farthest = max(np.abs(y - fitted)[is_answered].max(), smallest_step)
    least_variance = np.minimum(FEWEST_DISSENTERS * leverage, 0.25)

    lacking = np.zeros(len(fitted))
    for end in (answers.min(), answers.max()):
        distances = answers[answers != end] - end
        if len(answers) - len(distances) >= FEWEST_AT_AN_END:
            share_differing = np.clip((fitted - end) / distances.mean(), 0, 0.5)
            squared_distance = min(np.mean(distances**2), farthest**2)
            lacking += squared_distance * np.maximum(least_variance - share_differing * (1 - share_differing), 0)
    return lacking
