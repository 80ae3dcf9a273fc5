"""What a response model must do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from fieldwise.questionnaire.question import Question
from fieldwise.stats.arrays import Array
from fieldwise.stats.personas import Personas

UNKNOWN = -1


@dataclass(frozen=True)
class Members:
    attributes: Sequence[dict[str, str]]
    answers: Array  # For each member and question, this holds the option's number, or UNKNOWN.
    _encoded: dict[str, Array] = field(default_factory=dict)  # Encoding is slow, so it is kept from round to round.

    def __len__(self) -> int:
        return len(self.answers)

    def only(self, rows: Array) -> "Members":
        encoded = {name: table[rows] for name, table in self._encoded.items()}
        return Members([self.attributes[row] for row in rows], self.answers[rows], encoded)

    def with_answers(self, question: int, answers: Array | int) -> Self:
        changed = self.answers.copy()
        changed[:, question] = answers
        return replace(self, answers=changed)

    def encoded(self, personas: Personas) -> Array:
        if (name := repr(personas)) not in self._encoded:
            self._encoded[name] = personas.encode(self.attributes)
        return self._encoded[name]


class Options:
    """All the questions' options side by side, a column for each."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.sizes = np.array([len(question.scored) for question in questions])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.question = np.repeat(np.arange(len(questions)), self.sizes)

    def of(self, question: int) -> slice:
        return slice(self.starts[question], self.starts[question] + self.sizes[question])

    def chosen(self, answers: Array) -> Any:
        """Make a sparse table with a 1 for each answer."""
        member, question = np.nonzero(answers != UNKNOWN)
        cells = member, self.starts[question] + answers[member, question]
        return sparse.csr_array((np.ones(len(member), np.float32), cells), (len(answers), len(self.question)))


def entropy(probabilities: Sequence[Array]) -> Array:
    """Find each member's entropy, −Σ p·log p, summed over the questions."""
    return np.asarray(sum(special.entr(chances).sum(axis=1) for chances in probabilities))


class ResponseModel:
    def predict(self, members: Members, questions: Sequence[int]) -> list[Array]:
        """Give, for each question, each member's probability of each option."""
        raise NotImplementedError

    def embed(self, members: Members, targets: Sequence[int]) -> Array:
        """Place each member as a point. Members who are close here are expected to answer alike."""
        return np.hstack(self.predict(members, targets))

    def gains(self, members: Members, candidates: Sequence[int], targets: Sequence[int]) -> Array:
        """Find, for each member and candidate, the expected fall in the entropy of their answers to the targets."""
        gains = np.tile(entropy(self.predict(members, targets))[:, None], len(candidates))
        for place, (question, chances) in enumerate(zip(candidates, self.predict(members, candidates), strict=True)):
            for option, chance in enumerate(chances.T):
                gains[:, place] -= chance * entropy(self.predict(members.with_answers(question, option), targets))
        return gains


class Trained(ResponseModel):
    """A model that learns from earlier respondents. Its state is plain JSON."""

    def __init__(self, questions: Sequence[Question], state: dict[str, Any]) -> None:
        self.options = Options(questions)
        self.personas = Personas(**state["personas"])
        self.arrays = {name: np.array(values, np.float32) for name, values in state["arrays"].items()}

    @classmethod
    def train(cls, questions: Sequence[Question], people: Members, seed: int = 0) -> dict[str, Any]:
        personas = Personas.learn(people.attributes)
        arrays = cls._fit(Options(questions), people.encoded(personas), people.answers, np.random.default_rng(seed))
        return {"personas": vars(personas), "arrays": {name: array.tolist() for name, array in arrays.items()}}

    @staticmethod
    def _fit(options: Options, attributes: Array, answers: Array, rng: np.random.Generator) -> dict[str, Array]:
        raise NotImplementedError
