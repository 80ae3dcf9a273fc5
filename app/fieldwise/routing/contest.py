"""Fine-tune an encoder, and compare it with the simpler routers on the same held-out requests."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from fieldwise.routing import scorer, training
from fieldwise.routing.encoder import Encoder
from fieldwise.routing.router import request_text
from fieldwise.routing.supervision import Supervision, said
from fieldwise.routing.training import Recipe, choices_of, outcome
from fieldwise.stats.arrays import Array
from fieldwise.tuning import runs

ENCODER = "encoder"


@dataclass(frozen=True)
class Tuning:
    name: str
    folder: Path  # The folder is for its checkpoints.
    epochs: int = scorer.CURRICULUM_EPOCHS + scorer.FULL_EPOCHS
    requests: int | None = None  # It learns from this many requests, and is tested on a quarter as many.
    at_once: int = 4


@dataclass
class Contest:
    encoder: Encoder
    losses: list[float]
    learnt: int
    tested: int
    results: dict[str, dict[str, float]]
    has_won: bool


def text_of(data: Supervision, row: int, recipe: Recipe, rng: np.random.Generator | None = None) -> str:
    """Write a request as the encoder reads it. With `rng`, its history is perturbed."""
    person = data.person[row]
    earlier = data.earlier[[row]]
    if recipe.objective != "accuracy":
        return request_text(data.questions[data.question[row]], {}, [])
    if rng and recipe.augment and earlier.size:
        earlier = scorer.perturbed(scorer.Requests(earlier, earlier, earlier, earlier), rng).code
    history = [
        said(data.questions[answered], data.answers[person, answered]) for answered in earlier[0] if answered >= 0
    ]
    return request_text(data.questions[data.question[row]], data.attributes[person], history)


def run(
    known: Supervision,
    unseen: Supervision,
    recipe: Recipe,
    tuning: Tuning,
    scoring: Callable[[int], Callable[[], None]],
) -> Contest:
    """Train the encoder, and compare it with its rivals.

    `scoring` is told how many requests are to be scored, and gives what to call after each.
    """
    rng = np.random.default_rng(recipe.seed)
    most = tuning.requests
    sample = known.only(rng.permutation(len(known.y))[:most])
    # Routing by question has only a text for each question to score, so its test can be whole.
    is_sampled = most is not None and recipe.objective == "accuracy"
    test = unseen.only(rng.permutation(len(unseen.y))[: (most or 0) // 4]) if is_sampled else unseen
    scores = sample.scores(recipe.objective, recipe.alpha)
    encoder = Encoder.pretrained(tuning.name, len(known.actions), recipe.seed)
    words = "".join(text_of(sample, row, recipe) for row in range(len(scores)))
    options = asdict(recipe) | {"encoder": tuning.name, "epochs": tuning.epochs, "requests": len(scores)}
    runs.claim(tuning.folder, options, scores.tobytes() + words.encode())
    losses = encoder.train(
        lambda row, rng: text_of(sample, row, recipe, rng),
        scores,
        tuning.epochs,
        tuning.folder,
        tuning.at_once,
        recipe.seed,
    )
    texts = [text_of(test, row, recipe) for row in range(len(test.y))]
    network = training.fit(known, recipe)
    choices: dict[str, Array] = {
        ENCODER: encoder.scores(texts, scoring(len(texts))).argmax(axis=1),
        "small network": choices_of(network, test),
        "lookup by question": training.lookup(known, recipe)[test.question],
        "best fixed action": np.full(len(texts), network.card.fixed),
    }
    worth = {name: training.worth(test, choice, recipe) for name, choice in choices.items()}
    if len(sample.y) < len(known.y):
        choices["small network, from the encoder's requests"] = choices_of(training.fit(sample, recipe), test)
        choices["lookup, from the encoder's requests"] = training.lookup(sample, recipe)[test.question]
    act = test.scores("accuracy", recipe.alpha)
    rows = np.arange(len(texts))
    results = {
        name: outcome(test, choice, recipe.alpha)
        | {"act_error": float(np.std(act[rows, choice] - act[rows, choices[ENCODER]]) / np.sqrt(len(rows)))}
        for name, choice in choices.items()
    }
    for figures in results.values() if is_sampled else ():
        del figures["variance_removed"]  # A few answers to each question fit any predictions.
    return Contest(encoder, losses, len(scores), len(texts), results, worth.pop(ENCODER) > max(worth.values()))
