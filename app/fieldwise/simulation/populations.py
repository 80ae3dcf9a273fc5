"""Where simulated respondents come from: recorded pairs, or the paper's Gaussian design."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.moments import Moments, Sample


class SimulatedPopulation(Protocol):
    """Its truths have the shape (items,), or (replications, items) where each replication has its own questions."""

    mean: Array
    difficulty: Array
    predicted_mean: Array
    predicted_variance: Array

    def draw(self, rep: Array, item: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw an answer and its prediction (NaN if there is none) for each replication and item named."""


class Recorded:
    """Pairs drawn with replacement from people-by-item tables on the unit scale, with NaN for blanks."""

    def __init__(self, answers: Array, predictions: Array) -> None:
        predictions = np.where(np.isnan(answers), np.nan, predictions)
        answered_first = np.argsort(np.isnan(answers), axis=0, kind="stable")
        self._y = np.take_along_axis(answers, answered_first, axis=0)
        self._f = np.take_along_axis(predictions, answered_first, axis=0)
        whole = Moments.of(answers, predictions, predictions[:0])
        self._n = whole.answers.n.astype(int)
        self.lam = np.clip(ratio(whole.cross, whole.paired_f.ss), 0, 1)
        self.mean = whole.answers.mean
        self.difficulty = whole.rss(self.lam) / self._n
        predicted = Sample.of(predictions)
        self.predicted_mean = predicted.mean
        self.predicted_variance = ratio(predicted.ss, predicted.n)

    def draw(self, rep: Array, item: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        person = (rng.random(len(item)) * self._n[item]).astype(int)
        return self._y[person, item], self._f[person, item]

    def with_heterogeneity(self, h: float) -> "Recorded":
        """Stretch each item about its mean, so that log difficulties spread h times as far (equation 11)."""
        wanted = self.difficulty**h
        stretch = np.sqrt(wanted / wanted.mean() * self.difficulty.mean() / self.difficulty)
        return Recorded(self.mean + (self._y - self.mean) * stretch, self.mean + (self._f - self.mean) * stretch)


@dataclass(frozen=True)
class Synthetic:
    """The paper's section 5.1."""

    questions: int = 100
    quality: float = 0.7  # ρ
    heterogeneity: float = 2.0  # The paper calls this h.
    noise: float = 0.5  # σ_η


class Gaussian:
    """The synthetic design, with a fresh draw of the questions' variances for each replication."""

    def __init__(self, design: Synthetic, scale: Array) -> None:
        self._design = design
        self.predicted_variance = scale
        self.mean = np.zeros(scale.shape)
        self.predicted_mean = np.zeros(scale.shape)
        self.difficulty = scale * (1 - design.quality**2 + design.noise**2)

    @classmethod
    def drawn(cls, design: Synthetic, reps: int, rng: np.random.Generator) -> Self:
        h = design.heterogeneity
        return cls(design, np.exp(rng.uniform(-h, h, (reps, design.questions))) * (h / np.sinh(h) if h else 1))

    def draw(self, rep: Array, item: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        signal, error, noise = rng.standard_normal((3, len(item))) * np.sqrt(self.predicted_variance[rep, item])
        rho = self._design.quality
        return signal + self._design.noise * noise, rho * signal + np.sqrt(1 - rho**2) * error
