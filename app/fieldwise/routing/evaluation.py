"""The routing paper's report: baselines, the trade-off over α, ablations and the break-even volume."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fieldwise.errors import Invalid
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.options import Option
from fieldwise.questionnaire.question import Scalar
from fieldwise.routing import scorer, training
from fieldwise.routing.router import Action, Router
from fieldwise.routing.supervision import Supervision
from fieldwise.routing.training import Recipe, choices_of, outcome
from fieldwise.stats.arrays import Array, ratio

ALPHAS = (0, 0.02, 0.05, 0.1, 0.3, 1)
SEEDS = 3  # Each ablation is run with this many seeds.


def split(data: Supervision) -> tuple[Supervision, Supervision]:
    """Split the people in two.

    The test people are those whose id, or its checksum if it is not a number, divides by 5.
    """
    numbers = [
        int(person_id[-1]) if person_id.isascii() and person_id.isdigit() else zlib.crc32(person_id.encode())
        for person_id in data.ids
    ]
    test = (np.array(numbers) % 5 == 0)[data.person]
    if test.all() or not test.any():
        raise Invalid(
            "answers.csv: the test people are those whose id divides by 5, and there must be some, and others"
        )
    return data.only(~test), data.only(test)


@dataclass
class Evaluation:
    known: Supervision
    test: Supervision
    recipe: Recipe
    advance: Callable[[], None] = lambda: None
    router: Router = field(init=False)

    def __post_init__(self) -> None:
        self.router = training.train(self.known, self.recipe, self.advance)

    def _outcome(self, choices: Array | int) -> dict[str, float]:
        return outcome(self.test, np.broadcast_to(choices, self.test.y.shape), self.recipe.alpha)

    def _fitted(self, **changes: Any) -> dict[str, float]:
        self.advance()
        return self._outcome(choices_of(training.fit(self.known, replace(self.recipe, **changes)), self.test))

    def headline(self) -> dict[str, Any]:
        """Compare the router with the baselines.

        As in the paper, the best fixed action is picked on the test people themselves, which flatters it.
        """
        alpha = self.recipe.alpha
        actions = self.test.actions
        scores = self.test.scores("accuracy", alpha)
        rng = np.random.default_rng(self.recipe.seed)
        best, best_for_variance = (
            int(self.test.scores(o, alpha).mean(axis=0).argmax()) for o in ("accuracy", "variance")
        )
        lookup = training.lookup(self.known, self.recipe)
        routed = self._outcome(choices_of(self.router, self.test))
        fixed = self._outcome(best)
        gain = routed["act"] - fixed["act"]
        saved = fixed["cost"] - routed["cost"]
        supervision = float(self.known.cost.sum())
        return {
            "router": routed,
            "best_fixed": fixed | {"action": actions[best].name},
            "best_fixed_for_variance": self._outcome(best_for_variance) | {"action": actions[best_for_variance].name},
            "question_lookup": self._outcome(lookup[self.test.question]),
            "random": self._outcome(rng.integers(len(actions), size=len(scores))),
            "worst_case": self._outcome(scores.argmin(axis=1)),
            "uses_fixed_action": not self.router.card.beats_fixed,
            "break_even_requests": round(alpha * supervision / gain) if gain > 0 else None,
            "break_even_requests_in_money": round(supervision / saved) if saved > 0 else None,
        }

    def other_objective(self) -> dict[str, dict[str, float]]:
        other = "variance" if self.recipe.objective == "accuracy" else "accuracy"
        return {f"router_for_{other}": self._fitted(objective=other)}

    def trade_off(self) -> dict[float, dict[str, float]]:
        return {alpha: self._fitted(alpha=alpha) for alpha in ALPHAS}

    def fixed_actions(self) -> dict[str, dict[str, float]]:
        return {action.name: self._outcome(place) for place, action in enumerate(self.test.actions)}

    def ablations(self) -> dict[str, dict[str, float]]:
        """Score the router without each of its parts, as means over seeds. Two of the three need histories."""
        runs: dict[str, Callable[[int], dict[str, float]]] = {
            "everything": lambda seed: self._fitted(seed=seed),
            "no_curriculum": lambda seed: self._fitted(seed=seed, curriculum=False),
        }
        if self.router.card.depth:
            runs |= {
                "no_augmentation": lambda seed: self._fitted(seed=seed, augment=False),
                "no_joint_learning": self._two_stage,
            }
        results = {name: [run(self.recipe.seed + seed) for seed in range(SEEDS)] for name, run in runs.items()}
        return {
            name: {key: float(np.mean([r[key] for r in result])) for key in result[0]}
            for name, result in results.items()
        }

    def _two_stage(self, seed: int) -> dict[str, float]:
        """Choose first the model, by its score with the least history, and then that model's amount of history."""
        self.advance()
        scores = self.known.scores("accuracy", self.recipe.alpha)
        embedded = training.reduced(self.known.embedded)
        known, test = (training.requests_of(part, self.router.card) for part in (self.known, self.test))
        by_model: dict[str, list[int]] = {}
        for place, action in sorted(enumerate(self.test.actions), key=lambda pair: pair[1].history_size or 0):
            by_model.setdefault(action.model, []).append(place)
        first = scorer.train(
            known.without_history(), scores[:, [choices[0] for choices in by_model.values()]], embedded, seed
        )
        second = [
            np.array(choices)[
                scorer.predict(scorer.train(known, scores[:, choices], embedded, seed), test).argmax(axis=1)
            ]
            for choices in by_model.values()
        ]
        model = scorer.predict(first, test.without_history()).argmax(axis=1)
        return self._outcome(np.array(second)[model, np.arange(len(model))])


def generated(people: int = 1000, seed: int = 0) -> Supervision:
    """Make up requests with histories.

    The large model makes better use of a long history, and the small one knows one group better. An earlier answer
    helps only if its question is close to the target.
    """
    rng = np.random.default_rng(seed)
    sizes = (0, 1, 3, 5)
    options = [Option(value=value) for value in (0, 1)]
    questions: list[Scalar] = [SingleQuestion(id=f"q{number}", options=options) for number in range(20)]
    actions = [Action(name=f"{m}.k{k}", model=m, history_size=k) for m in ("small", "large") for k in sizes]
    person, question = np.divmod(np.arange(people * len(questions)), len(questions))
    group = rng.integers(3, size=people)
    y = rng.integers(2, size=len(person)) * 1.0
    present = np.arange(5) < rng.integers(6, size=(len(y), 1))
    similarity = -np.sort(-rng.random(present.shape), axis=1) * rng.random((len(y), 1)) * present
    code = np.where(present, rng.integers(scorer.ANSWER_BUCKETS, size=present.shape), -1)
    chance = []
    cost = []
    for large, knack in enumerate(rng.normal(0, 0.06, (2, len(questions)))):
        for k in sizes:
            evidence = ((similarity[:, :k] - 0.25) * present[:, :k]).sum(axis=1)
            chance.append(
                0.6 + knack[question] + (0.08 + 0.17 * large) * evidence + 0.12 * (not large) * (group[person] == 0)
            )
            cost.append((1 + large) * (4 + present[:, :k].sum(axis=1)))
    # Actions tend to be right on the same requests.
    luck = np.where(
        rng.random((len(y), len(actions))) < 0.7, rng.random((len(y), 1)), rng.random((len(y), len(actions)))
    )
    right = luck < np.array(chance).T
    embedded = rng.normal(0, 0.25, (len(questions), 16))
    return Supervision(
        *(actions, questions, [str(n) for n in range(people)], [{"group": str(g)} for g in group], embedded, None),
        *(y.reshape(people, -1), person, question, code[:, :0], similarity, code, y),  # Its histories have no text.
        *(np.where(right, y[:, None], 1 - y[:, None]), right),
        ratio(np.array(cost).T, np.max(cost)),
    )
