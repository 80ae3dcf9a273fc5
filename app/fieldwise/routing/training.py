"""Train a router, and keep it only if it beats the best fixed action on people whom it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldwise.errors import Invalid
from fieldwise.routing import scorer
from fieldwise.routing.router import Card, Objective, Router, mark, wording
from fieldwise.routing.supervision import Supervision
from fieldwise.stats.arrays import Array
from fieldwise.stats.personas import Personas

HELD_OUT = 5  # One person in this many is held out.
FEWEST_PEOPLE = 10
QUESTION_AXES = 16


@dataclass(frozen=True)
class Recipe:
    objective: Objective = "accuracy"
    alpha: float = 0.05
    seed: int = 0
    curriculum: bool = True
    augment: bool = True


def requests_of(data: Supervision, card: Card) -> scorer.Requests:
    persona = card.personas.encode(data.attributes)[data.person]
    return scorer.Requests(persona, data.question, data.similarity[:, : card.depth], data.code[:, : card.depth])


def fit(data: Supervision, recipe: Recipe) -> Router:
    """Fit a router, without checking it against the best fixed action.

    The variance objective routes by question alone. A question has one λ, so mixing models within it would add their
    differences in level to the variance that they are meant to remove.
    """
    scores = data.scores(recipe.objective, recipe.alpha)
    personal = recipe.objective == "accuracy"
    card = Card(
        actions=data.actions,
        objective=recipe.objective,
        alpha=recipe.alpha,
        personas=Personas.learn([data.attributes[person] for person in np.unique(data.person)] * personal),
        depth=data.code.shape[1] * personal,
        embeddings=data.embeddings,
        questions=[(question.id, wording(question)) for question in data.questions],
        fixed=int(scores.mean(axis=0).argmax()),
        beats_fixed=True,
    )
    weights = scorer.train(
        requests_of(data, card), scores, reduced(data.embedded), recipe.seed, recipe.curriculum, recipe.augment
    )
    return Router(card, weights, np.zeros(0, np.int64))


def reduced(embedded: Array) -> Array:
    """Project the questions' embeddings along the few axes on which they differ most."""
    if not embedded.size:
        return embedded
    left, sizes, _ = np.linalg.svd(embedded - embedded.mean(axis=0), full_matrices=False)
    return np.asarray((left * sizes)[:, :QUESTION_AXES], np.float32)


def outcome(data: Supervision, choices: Array, alpha: float) -> dict[str, float]:
    rows = np.arange(len(choices))
    accuracy = float(data.right[rows, choices].mean())
    cost = float(data.cost[rows, choices].mean())
    removed = float(data.removed(data.f[rows, choices]).mean())
    return {"accuracy": accuracy, "cost": cost, "act": accuracy - alpha * cost, "variance_removed": removed}


def choices_of(router: Router, data: Supervision) -> Array:
    return router.choose_all(requests_of(data, router.card))


def lookup(data: Supervision, recipe: Recipe) -> Array:
    """Find the best action for each question."""
    scores = data.scores(recipe.objective, recipe.alpha)
    table = np.array([np.bincount(data.question, column, len(data.questions)) for column in scores.T])
    return np.asarray(np.where(table.any(axis=0), table.argmax(axis=0), scores.mean(axis=0).argmax()))


def worth(data: Supervision, choices: Array, recipe: Recipe) -> float:
    scores = outcome(data, choices, recipe.alpha)
    return scores["accuracy" if recipe.objective == "accuracy" else "variance_removed"] - recipe.alpha * scores["cost"]


def held_out(data: Supervision, recipe: Recipe) -> tuple[Supervision, Supervision]:
    """Split the people into those to learn from and those to check on."""
    people = np.unique(data.person)
    if len(people) < FEWEST_PEOPLE:
        raise Invalid(f"a router needs requests from at least {FEWEST_PEOPLE} people to learn from; collect more")
    held = np.isin(data.person, np.random.default_rng(recipe.seed).permutation(people)[::HELD_OUT])
    return data.only(~held), data.only(held)


def train(data: Supervision, recipe: Recipe, advance: Callable[[], None] = lambda: None) -> Router:
    known, unseen = held_out(data, recipe)
    trial = fit(known, recipe)
    advance()
    router = fit(data, recipe)
    advance()
    fixed = max(
        worth(unseen, np.full(len(unseen.y), action), recipe) for action in {trial.card.fixed, router.card.fixed}
    )
    used = np.isin(np.arange(len(data.questions)), data.question)
    questions = [pair if known else ("", "") for pair, known in zip(router.card.questions, used, strict=True)]
    card = router.card.model_copy(
        update={"beats_fixed": worth(unseen, choices_of(trial, unseen), recipe) > fixed, "questions": questions}
    )
    marks = [mark(data.ids[who], data.questions[what]) for who, what in zip(data.person, data.question, strict=True)]
    return replace(router, card=card, trained_on=np.sort(np.array(marks, np.int64)))
