"""A language model as the response model, through its option probabilities. As in the paper, it sees no attributes."""

import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fieldwise.errors import Invalid, Unavailable
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel
from fieldwise.predictions import prompts
from fieldwise.predictions.replies import Result
from fieldwise.stats.arrays import Array
from fieldwise.studies.questions import Question

SMOOTHING = 0.001  # an option outside the endpoint's top few is unlikely, not impossible
LONGEST_SEQUENCE = 10  # answers from one respondent

Ask = Callable[[Sequence[prompts.Prompt]], list[Result]]


def _prompt(questions: Sequence[Question], answers: Sequence[int], target: int) -> prompts.Prompt:
    history = [
        {"question": question.text_or_id, "answer": question.scored[option].shown}
        for question, option in zip(questions, answers, strict=True)
        if option != UNKNOWN
    ]
    return prompts.build(questions[target], {}, history)


class LanguageModel(ResponseModel):
    """Members with the same answers share one call, so the calls grow with the rounds and not with the panel."""

    def __init__(self, questions: Sequence[Question], ask: Ask) -> None:
        self._questions, self._ask = questions, ask
        self._known: dict[tuple[tuple[int, ...], int], Array] = {}

    def predict(self, members: Members, questions: Sequence[int]) -> list[Array]:
        unique, place = np.unique(members.answers, axis=0, return_inverse=True)
        histories = list(map(tuple, unique.tolist()))
        new = [(each, q) for each in histories for q in questions if (each, q) not in self._known]
        results = self._ask([_prompt(self._questions, *each) for each in new]) if new else []
        for pair, result in zip(new, results, strict=True):
            if result.distribution:
                chances = np.array(result.distribution) + SMOOTHING
                self._known[pair] = chances / chances.sum()
        for result in results:
            if result.action != "done":
                raise Unavailable(f"panel.model: a call had no usable answer ({result.outcome}); try again")
            if not result.distribution:
                raise Invalid(
                    "panel.model: it gives no option probabilities; that needs logprobs and at most ten options"
                )
        return [np.array([self._known[each, question] for each in histories])[place] for question in questions]


def sequences(questions: Sequence[Question], answers: Array, seed: int = 0) -> Iterator[str]:
    """JSON lines for fine-tuning: each answer given those before it, in a random order, in the prompt served."""
    rng = np.random.default_rng(seed)
    for row in answers:
        so_far = [UNKNOWN] * len(row)
        for target in rng.permutation(np.flatnonzero(row != UNKNOWN))[:LONGEST_SEQUENCE]:
            prompt, so_far[target] = _prompt(questions, so_far, target), int(row[target])
            turns = {"system": prompt.system, "user": prompt.user, "assistant": json.dumps({"answer": so_far[target]})}
            yield json.dumps({"messages": [{"role": role, "content": text} for role, text in turns.items()]}) + "\n"
