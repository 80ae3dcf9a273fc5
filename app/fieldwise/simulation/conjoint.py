"""The allocation paper's conjoint experiment (its Table EC.1), with the service's own policy."""

from typing import Literal

import numpy as np
from scipy import special

from fieldwise.simulation.engine import Conditions, Field
from fieldwise.stats import policies
from fieldwise.stats.arrays import Array
from fieldwise.stats.conjoint import ConjointUcb, Task, information
from fieldwise.stats.design import Design

TASKS = 50
ALTERNATIVES = 3
BUDGET = 2000
QUALITY = 0.7
NOISE = 0.3


class Choices:
    """Tasks with two partworths each. The person and the model choose independently, as in the paper."""

    def __init__(self, rng: np.random.Generator, equal_lengths: bool) -> None:
        turn, heading = rng.uniform(0, 2 * np.pi, (2, TASKS, 1))
        angles = turn + 2 * np.pi * np.arange(ALTERNATIVES) / ALTERNATIVES
        size = np.exp(rng.uniform(-1, 1, (TASKS, 1, 1))) / np.sinh(1)
        self.features = size * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        worth = np.hstack([np.cos(heading), np.sin(heading)]) * (
            1 if equal_lengths else rng.uniform(0, 1.5, (TASKS, 1))
        )
        self._human, self._model = (
            special.softmax(np.einsum("tkd,td->tk", self.features, partworths), axis=1)
            for partworths in (worth, QUALITY * worth + rng.normal(0, NOISE, worth.shape))
        )
        self.mean = self._human.ravel()
        self.predicted_mean = self._model.ravel()
        self.predicted_variance = self.predicted_mean * (1 - self.predicted_mean)
        # Independent choices make the best λ 0, and the sandwich the inverse of the Hessian.
        traces = [np.trace(np.linalg.inv(information(*task))) for task in zip(self.features, self._human, strict=True)]
        self.difficulty = np.repeat(traces, ALTERNATIVES) / ALTERNATIVES

    def draw(self, rep: Array, item: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        task = item[::ALTERNATIVES] // ALTERNATIVES
        return rng.multinomial(1, self._human[task]).ravel() * 1.0, rng.multinomial(1, self._model[task]).ravel() * 1.0


def gaps(policy: Literal["ucb", "uniform"], draws: int, reps: int, equal_lengths: bool = True) -> Array:
    """Find the gap in percent for each of several draws of the tasks, since the paper does not publish its own."""
    task = np.repeat(np.arange(TASKS), ALTERNATIVES)
    design = Design(np.full(len(task), ALTERNATIVES), task >= 0, task, task, np.ones(len(task)), np.ones(TASKS))
    by_draw = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        choices = Choices(rng, equal_lengths)
        models = [[Task(slice(n * ALTERNATIVES, (n + 1) * ALTERNATIVES), x)] for n, x in enumerate(choices.features)]
        field = Field(choices, design, Conditions(), reps, rng)
        field.run(ConjointUcb(models, "A") if policy == "ucb" else policies.Uniform(), BUDGET)
        need = design.units.sum(choices.difficulty)
        by_draw.append(100 * ((need / field.assigned).sum(axis=1).mean() * BUDGET / np.sqrt(need).sum() ** 2 - 1))
    return np.array(by_draw)
