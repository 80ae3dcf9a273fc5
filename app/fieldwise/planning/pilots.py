"""Judge whether an LLM's predictions would pay, from a few hundred of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldwise.borrowing.model.predictions import predictions_of
from fieldwise.errors import Invalid
from fieldwise.planning.drafts import Drafts
from fieldwise.planning.fields import FEWEST_PEOPLE, Fields
from fieldwise.planning.past import PastWave
from fieldwise.planning.schemas import LlmVerdict, PilotCost, Priced
from fieldwise.predictions import prompts
from fieldwise.predictions.asking import Asker
from fieldwise.records.frame import Frame
from fieldwise.stats.arrays import Array

QUESTIONS = 16
CALLS = 400
LEAST_PAIRS = 10
USUAL_OUTPUT_TOKENS = 10


@dataclass(frozen=True)
class Predicted:
    """Predictions, laid out as the past wave's answers are, with NaN where there is none."""

    values: Array
    price: float  # This is the price of one.


class Pilot:
    """Some answers of the last wave, for a model to predict from their people's attributes."""

    def __init__(self, past: PastWave, fields: Fields, asker: Asker, seed: int) -> None:
        self._past = past
        self._asker = asker
        rng = np.random.default_rng([seed, 3])
        # These people are in every simulated field, so what borrowing predicts for them is known.
        people = np.unique(fields.arrivals(FEWEST_PEOPLE))
        answered = past.answered[people]
        usable = [number for number in predictable(past) if answered[:, number].sum() >= CALLS // QUESTIONS]
        if not usable:
            raise Invalid("a pilot needs rotating scales, yes/no questions or numbers, and there are none", "model")
        if not past.crowd.attributes:
            raise Invalid("the last wave has no attributes, so a model would know nothing about anyone", "model")
        chosen = rng.permutation(usable)[:QUESTIONS].tolist()
        self._cells = [
            (person, number)
            for number in chosen
            for person in rng.permutation(people[answered[:, number]])[: CALLS // len(chosen)].tolist()
        ]
        self._prompts = [self._prompt(*cell) for cell in self._cells]

    def _prompt(self, person: int, number: int) -> prompts.Prompt:
        study = self._past.study
        attributes = {
            name: str(values[person]) for name, values in self._past.crowd.attributes.items() if values[person]
        }
        return prompts.build(study.predicted[number], attributes, [], study.definition.instructions)

    @property
    def cost(self) -> PilotCost:
        model = self._asker.model
        money = sum(model.price(prompt.tokens, USUAL_OUTPUT_TOKENS) for prompt in self._prompts)
        priced = None if model.input_price is None else round(money, 6)
        return PilotCost(model=self._asker.name, calls=len(self._prompts), money=priced)

    def run(self) -> Predicted:
        values = np.full(self._past.crowd.answers.shape, np.nan)
        money = 0.0
        for cell, result in zip(self._cells, self._asker.ask(self._prompts), strict=True):
            money += self._asker.model.price(result.input_tokens, result.output_tokens)
            values[cell] = result.value if result.action == "done" else np.nan
        return Predicted(values, money / len(self._cells))


def predictable(past: PastWave) -> list[int]:
    """List the questions that a model would be asked, and whose predictions can be set against the answers."""
    study = past.study
    scalars = ((number, study.predicted[number]) for number in sorted(study.pooled))
    return [number for number, question in scalars if question.is_scale or len(question.scored) <= 2]


def explained(past: PastWave, drafts: Drafts, predicted: Array, frame: Frame, rows: Array) -> tuple[Array, int]:
    """Find, for each question, the share of what borrowing leaves that the predictions explain. Also count the pairs.

        share = r² − (1 − r²) / (n − 3)

    Here r is the partial correlation of answers and predictions, given what borrowing predicted in a simulated field,
    whose people are these `rows`. The second term takes out what chance alone would explain (Wherry, 1931).
    """
    borrowed = predictions_of(frame)
    people, first = np.unique(rows, return_index=True)
    shares = []
    pairs = 0
    for number in predictable(past):
        usable = past.answered[people, number] & ~np.isnan(predicted[people, number])
        if (n := int(usable.sum())) < LEAST_PAIRS:
            continue
        known = borrowed.of(drafts.kept.index(number)) if borrowed else None
        x = np.column_stack([np.ones(n), *(() if known is None else known[:, first[usable] + 1])])
        both = np.column_stack([past.crowd.answers[people[usable], number], predicted[people[usable], number]])
        answers, predictions = (both - x @ np.linalg.lstsq(x, both, rcond=None)[0]).T
        spread = math.sqrt((answers @ answers) * (predictions @ predictions))
        pairs += n
        if spread < 1e-9:  # The model says the same of everyone.
            shares.append(0.0)
            continue
        r = answers @ predictions / spread
        share = r**2 - (1 - r**2) / (n - 3)
        shares.append(share if r > 0 else min(share, 0))
    if not shares:
        raise Invalid("too few of the predictions are usable to judge the model by; try `fieldwise models check`")
    return np.array(shares), pairs


def verdict(
    past: PastWave, shares: Array, pairs: int, price: float, splits: Sequence[Priced], everything: Priced
) -> LlmVerdict:
    """Set what predictions save against what they cost, in the first split, or in whichever is cheapest with them.

    A split needs more completes than asking everything does. Predictions for everyone remove the share of those extra
    completes that they explain. The verdict is clear if it holds for two standard errors either way.
    """
    share = float(np.clip(shares.mean(), 0, 1))
    # The questions of a pilot are a sample of those that could be predicted.
    sampled = 1 - len(shares) / len(predictable(past))
    between = shares.var(ddof=1) / len(shares) if len(shares) > 1 else 0
    error = math.sqrt(max(between * sampled, (4 * share + 2 * len(shares) / pairs) / pairs))
    calls = float(past.crowd.eligible[:, sorted(past.study.pooled)].mean(axis=0).sum())

    def with_predictions(split: Priced, explains: float) -> tuple[float, float, float]:
        """Return the total cost, what is saved on completes, and what the predictions cost."""
        fewer = max(split.completes - everything.completes, 0) * float(np.clip(explains, 0, 1))
        saves = fewer * split.price
        costs = (split.completes - fewer) * calls * price
        return split.cost - saves + costs, saves, costs

    def cheapest(explains: float) -> tuple[float, float, float]:
        return min(with_predictions(split, explains) for split in splits)

    without = min(design.cost for design in (*splits, everything))
    outcome: Literal["pays", "does_not_pay", "unclear"] = "unclear"
    if cheapest(share - 2 * error)[0] < without:
        outcome = "pays"
    elif cheapest(share + 2 * error)[0] >= without:
        outcome = "does_not_pay"
    shown = cheapest(share) if cheapest(share)[0] < without else with_predictions(splits[0], share)
    total, saves, costs = (round(amount, 2) for amount in shown)
    return LlmVerdict(
        verdict=outcome,
        predictions=pairs,
        explains=round(share, 4),
        explains_se=round(error, 4),
        price=price,
        saves=saves,
        costs=costs,
        total=total,
    )
