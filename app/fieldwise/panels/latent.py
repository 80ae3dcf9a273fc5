"""The default response model: latent classes, with the class predicted from attributes by a ridge logit."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from fieldwise.panels.interface import Members, Options, Trained
from fieldwise.stats.arrays import Array, ratio

MOST_CLASSES = 32
PEOPLE_PER_CLASS = 50
RUNS = 5  # EM stops at a different fit from each start, and their mixture predicts better than any one
ROUNDS = 40
RIDGE = 1.0
PSEUDO_ANSWERS = 1.0  # Each class starts with this many answers, at the overall shares.
MOST_PEOPLE = 20_000  # Training takes at most this many people.


class LatentClasses(Trained):
    """Answers are independent given the class, so beliefs and information gain are exact."""

    @staticmethod
    def _fit(options: Options, attributes: Array, answers: Array, rng: np.random.Generator) -> dict[str, Array]:
        rows = rng.permutation(len(answers))[:MOST_PEOPLE]
        x = _with_constant(attributes[rows])
        chosen = options.chosen(answers[rows])
        classes = int(np.clip(len(rows) // PEOPLE_PER_CLASS, 2, MOST_CLASSES))

        def shares(counts: Array) -> Array:
            totals = np.zeros((len(options.sizes), *counts.shape[1:]))
            np.add.at(totals, options.question, counts)
            return ratio(counts, totals[options.question])

        overall = shares(chosen.sum(axis=0) + 1.0)[:, None]
        runs = []
        for _ in range(RUNS):
            beliefs = rng.dirichlet(np.full(classes, 0.3), len(rows))
            slopes = np.zeros((x.shape[1], classes))
            for _ in range(ROUNDS):
                chances = shares(chosen.T @ beliefs + PSEUDO_ANSWERS * overall)
                beliefs = special.softmax(special.log_softmax(x @ slopes, axis=1) + chosen @ np.log(chances), axis=1)
                slopes = _logit(x, beliefs, slopes)
            runs.append((slopes, chances))
        return {"slopes": np.stack([s for s, _ in runs], axis=1), "chances": np.hstack([c for _, c in runs])}

    def _beliefs(self, members: Members) -> Array:
        slopes = self.arrays["slopes"]
        prior = special.log_softmax(np.tensordot(_with_constant(members.encoded(self.personas)), slopes, 1), axis=2)
        evidence = self.options.chosen(members.answers) @ np.log(self.arrays["chances"])
        return np.asarray(special.softmax(prior.reshape(evidence.shape) + evidence, axis=1))

    def _chances(self, question: int) -> Array:
        return self.arrays["chances"][self.options.of(question)]

    def predict(self, members: Members, questions: Sequence[int]) -> list[Array]:
        beliefs = self._beliefs(members)
        return [beliefs @ self._chances(question).T for question in questions]

    def embed(self, members: Members, targets: Sequence[int]) -> Array:
        return np.asarray(self._beliefs(members) @ self.arrays["chances"].T)

    def gains(self, members: Members, candidates: Sequence[int], targets: Sequence[int]) -> Array:
        """Find the mutual information of candidate and target, summed over the targets."""
        beliefs = self._beliefs(members)
        wanted = np.vstack([self._chances(target) for target in targets])
        gains = np.tile(special.entr(beliefs @ wanted.T).sum(axis=1, keepdims=True), len(candidates))
        for place, question in enumerate(candidates):
            for chance in self._chances(question):
                joint = special.entr(beliefs @ (wanted * chance).T).sum(axis=1)
                gains[:, place] += len(targets) * special.entr(beliefs @ chance) - joint
        return np.asarray(np.maximum(gains, 0))


def _with_constant(attributes: Array) -> Array:
    return np.pad(attributes, ((0, 0), (0, 1)), constant_values=1)


def _logit(x: Array, beliefs: Array, start: Array) -> Array:
    """Take a few steps towards the best slopes, which is all that each round of EM needs."""
    wanted = beliefs.astype(np.float32)

    def loss(flat: Array) -> tuple[float, Array]:
        slopes = flat.reshape(start.shape)
        logs = special.log_softmax(x @ slopes.astype(np.float32), axis=1)
        gradient = x.T @ (np.exp(logs) - wanted) + RIDGE * slopes
        return RIDGE * (flat @ flat) / 2 - (wanted * logs).sum(dtype=float), gradient.ravel()

    solution = optimize.minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 5})
    return np.asarray(solution.x.reshape(start.shape))
