"""One round of the loop: which question, and which members. The service and the evaluation both run this."""

import importlib.util
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fieldwise.errors import Invalid
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel, Trained
from fieldwise.panels.latent import LatentClasses
from fieldwise.stats.arrays import Array

# Questions are compared on a sample of the members.
SAMPLED_SHARE = 0.1
FEWEST_SAMPLED = 2000
CLUSTERED_AT_ONCE = 2000


def trainable(name: str) -> type[Trained]:
    if name == "latent-class":
        return LatentClasses
    if name != "graph":
        raise Invalid(f"there is no {name!r}; choose latent-class, graph or llm:NAME", "model")
    if not importlib.util.find_spec("torch"):
        raise Invalid('the graph model needs torch; in the checkout, run: pip install ".[graph]"')
    from fieldwise.panels.graph import GraphNetwork

    return GraphNetwork


@dataclass(frozen=True)
class Elicitor:
    model: ResponseModel
    helper: ResponseModel  # The helper clusters and imputes.
    targets: Sequence[int]
    selection: Literal["gain", "k-means", "random"] = "gain"
    impute: bool = False
    greedy: bool = True  # Without it, questions are picked at random, as a baseline.

    def _believed(self, members: Members, asked: Sequence[int]) -> Members:
        """Fill in the answers of the members who were not asked.

        Imputed answers are hard labels, and the helper itself sees only real ones.
        """
        if not (self.impute and asked):
            return members
        for question, chances in zip(asked, self.helper.predict(members, asked), strict=True):
            real = members.answers[:, question]
            members = members.with_answers(question, np.where(real == UNKNOWN, chances.argmax(axis=1), real))
        return members

    def predict(self, members: Members, asked: Sequence[int]) -> list[Array]:
        """Predict the targets. Where a member has answered a target, that answer stands."""
        predicted = self.model.predict(self._believed(members, asked), self.targets)
        return [
            np.where(real[:, None] == UNKNOWN, chances, real[:, None] == np.arange(chances.shape[1]))
            for chances, real in zip(predicted, members.answers[:, self.targets].T, strict=True)
        ]

    def choose(
        self, members: Members, asked: Sequence[int], available: dict[int, Array], count: int, rng: np.random.Generator
    ) -> tuple[int, Array, float]:
        """Choose the question, the members to ask, and their expected gain.

        `available` says who can get each candidate.
        """
        believed = self._believed(members, asked)
        candidates = list(available)
        sample = rng.permutation(len(members))[: max(round(SAMPLED_SHARE * len(members)), FEWEST_SAMPLED)]
        question = candidates[rng.integers(len(candidates))]
        if self.greedy:
            gains = self.model.gains(believed.only(sample), candidates, self.targets)
            gains *= np.column_stack([available[candidate][sample] for candidate in candidates])
            if self.selection == "gain":  # Only those with the most to tell will be asked.
                gains = np.sort(gains, axis=0)[-int(np.ceil(count * len(sample) / len(members))) :]
            question = candidates[gains.sum(axis=0).argmax()]
        rows = rng.permutation(np.flatnonzero(available[question]))
        gains_by_member = self.model.gains(believed, [question], self.targets)[:, 0]
        if self.selection == "gain":
            rows = rows[np.argsort(-gains_by_member[rows], kind="stable")]
        elif self.selection == "k-means" and count < len(rows):
            rows = rows[_centres(self.helper.embed(members, self.targets)[rows], count, rng)]
        return question, np.sort(rows[:count]), float(gains_by_member[rows[:count]].sum())


def _centres(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Pick a different member near each of `count` k-means centres.

    The points come in a random order, and are clustered a block at a time, since the work grows with the square of
    their number.
    """
    chosen = []
    for block in np.array_split(np.arange(len(points)), -(-len(points) // CLUSTERED_AT_ONCE)):
        if size := count * (block[-1] + 1) // len(points) - count * block[0] // len(points):
            with warnings.catch_warnings(action="ignore"):  # Members who look alike leave some clusters empty.
                centres, _ = kmeans2(points[block].astype(float), size, minit="points", seed=rng)
            chosen.append(block[linear_sum_assignment(cdist(centres, points[block]))[1]])
    return np.concatenate(chosen)
