"""The scorer: a small network that predicts every action's score for a request.

It works on frozen embeddings and trains on a CPU in seconds, in numpy, so it needs no extra. `encoder` has the paper's.
"""

from dataclasses import dataclass, replace

import numpy as np

from fieldwise.stats.arrays import Array

HIDDEN = 32
ANSWER_BUCKETS = 64
CURRICULUM_EPOCHS = 10
FULL_EPOCHS = 10
FIRST_SHARE = 0.3
DROP = 0.25
MOST_DROPPED = 2
MOST_DROPPED_SHARE = 0.4
SWAP = 0.15
LEARNING_RATE = 0.01
STEPS_PER_EPOCH = 100
DECAY = 8  # The decay is strong, since a score is one noisy hit or miss. Each question's own scores are left free.

NetworkWeights = dict[str, Array]


@dataclass(frozen=True)
class Requests:
    """A row for each request. Histories are ranked, with a code of -1 where they run out."""

    persona: Array
    question: Array
    similarity: Array
    code: Array  # This is a hash of the earlier question and its answer.

    def __getitem__(self, rows: Array) -> "Requests":
        return Requests(*(values[rows] for values in vars(self).values()))

    def without_history(self) -> "Requests":
        return replace(self, similarity=self.similarity[:, :0], code=self.code[:, :0])


def perturbed(requests: Requests, rng: np.random.Generator) -> Requests:
    """Make another view of each request: a few earlier answers dropped, and perhaps two swapped."""
    present = requests.code >= 0
    rows = np.arange(len(requests.code))
    luck = np.where(present, rng.random(present.shape), 1)
    allowed = np.minimum(MOST_DROPPED, (MOST_DROPPED_SHARE * present.sum(axis=1, keepdims=True)).astype(int))
    kept = present & ~((luck < DROP) & (luck.argsort(axis=1).argsort(axis=1) < allowed))
    order = np.argsort(~kept, axis=1, kind="stable")
    left = kept.sum(axis=1)
    rows = rows[(left > 1) & (rng.random(len(rows)) < SWAP)]
    one = rng.integers(left[rows])
    other = (one + 1 + rng.integers(left[rows] - 1)) % left[rows]
    order[rows, one], order[rows, other] = order[rows, other], order[rows, one]
    similarity, code = (
        np.take_along_axis(array, order, axis=1)
        for array in (requests.similarity * kept, np.where(kept, requests.code, -1))
    )
    return replace(requests, similarity=similarity, code=code)


def _inputs(requests: Requests, embedded: Array) -> Array:
    size, depth = requests.code.shape
    said = np.zeros((size, ANSWER_BUCKETS + 1 if depth else 0), np.float32)
    for rank in range(depth):
        said[np.arange(size), requests.code[:, rank]] += (requests.code[:, rank] >= 0) / (1 + rank)
    parts = (requests.persona, embedded[requests.question], requests.code >= 0, 2 * requests.similarity, said)
    return np.hstack(parts, dtype=np.float32)


def _forward(weights: NetworkWeights, x: Array, question: Array) -> tuple[Array, Array]:
    hidden = np.maximum(x @ weights["input"] + weights["question"][question], 0)
    return hidden, hidden @ weights["output"] + weights["question_score"][question] + weights["score"]


def predict(weights: NetworkWeights, requests: Requests) -> Array:
    return _forward(weights, _inputs(requests, weights["embedded"]), requests.question)[1]


def admitted(margins: Array, epoch: int, epochs: int = CURRICULUM_EPOCHS) -> Array:
    """Choose an epoch's requests. In the curriculum, those whose best action is clearest come first."""
    share = min(FIRST_SHARE + (1 - FIRST_SHARE) * epoch / max(epochs - 1, 1), 1) if epochs else 1
    return np.argsort(-margins, kind="stable")[: int(np.ceil(share * len(margins) - 1e-9))]


def margins_and_targets(scores: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Find each request's margin and targets.

    What all the actions share on a request is noise to the choice between them, so the targets leave it out.
    """
    ordered = np.sort(scores, axis=1)
    margins = ordered[:, -1] - ordered[:, -min(scores.shape[1], 2)] + 1e-9 * rng.random(len(scores))
    return margins, (scores - scores.mean(axis=1, keepdims=True)).astype(np.float32)


def gradients(weights: NetworkWeights, x: Array, question: Array, scores: Array) -> NetworkWeights:
    """Find the gradients of the mean Smooth-L1 loss."""
    hidden, predicted = _forward(weights, x, question)
    at_output = np.clip(predicted - scores, -1, 1) / len(x)
    at_hidden = at_output @ weights["output"].T * (hidden > 0)
    asked = np.zeros((len(weights["question"]), len(x)), np.float32)
    asked[question, np.arange(len(x))] = 1
    return {
        "input": x.T @ at_hidden,
        "question": asked @ at_hidden,
        "output": hidden.T @ at_output,
        "question_score": asked @ at_output,
        "score": at_output.sum(axis=0),
    }


def train(
    requests: Requests, scores: Array, embedded: Array, seed: int = 0, curriculum: bool = True, augment: bool = True
) -> NetworkWeights:
    """Train the network.

    `embedded` has a row for each question, which may be empty. The optimiser is AdamW, as in the paper.
    """
    rng = np.random.default_rng(seed)
    actions = scores.shape[1]
    margins, scores = margins_and_targets(scores, rng)
    width = _inputs(requests[np.arange(1)], embedded).shape[1]
    shapes = {"input": (width, HIDDEN), "question": (len(embedded), HIDDEN), "output": (HIDDEN, actions)}
    weights = {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {"question_score": np.zeros((len(embedded), actions), np.float32), "score": scores.mean(axis=0)}
    first, second = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    epochs = CURRICULUM_EPOCHS + FULL_EPOCHS
    step = 0
    for epoch in range(epochs):
        rows = rng.permutation(admitted(margins, epoch if curriculum else epochs))
        for batch in np.array_split(rows, min(STEPS_PER_EPOCH, len(rows) // 32 + 1)):
            view = perturbed(requests[batch], rng) if augment and requests.code.shape[1] else requests[batch]
            step += 1
            rate = LEARNING_RATE * min(step / 20, 1 - epoch / epochs)
            for name, gradient in gradients(weights, _inputs(view, embedded), view.question, scores[batch]).items():
                first[name] += 0.1 * (gradient - first[name])
                second[name] += 0.01 * (gradient**2 - second[name])
                move = first[name] / (1 - 0.9**step) / (np.sqrt(second[name] / (1 - 0.99**step)) + 1e-8)
                weights[name] -= rate * (move + DECAY * weights[name] * (name in shapes))
    return weights | {"embedded": embedded}
