"""A language model as the response model, through its option probabilities. As in the paper, it sees no attributes."""

import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fieldwise.errors import Invalid, Unavailable
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel
from fieldwise.predictions import prompts
from fieldwise.predictions.replies import Result
from fieldwise.questionnaire.question import Question, Scalar
from fieldwise.stats.arrays import Array

SMOOTHING = 0.001  # An option outside the endpoint's top few is unlikely, not impossible.
LONGEST_SEQUENCE = 10  # A sequence has at most this many answers from one respondent.

History = tuple[int, ...]  # A history has an option for each question, or UNKNOWN.
Ask = Callable[[Sequence[prompts.Prompt]], list[Result]]


class ModelFailed(Unavailable):
    pass


def _prompt(questions: Sequence[Question], answers: Sequence[int], target: int) -> prompts.Prompt:
    question = questions[target]
    assert isinstance(question, Scalar)  # A panel's questions are single choices.
    history = [
        {"question": question.text_or_id, "answer": question.scored[option].shown}
        for question, option in zip(questions, answers, strict=True)
        if option != UNKNOWN
    ]
    return prompts.build(question, {}, history)


class LanguageModel(ResponseModel):
    """Members with the same answers share one call, so the calls grow with the rounds and not with the panel."""

    def __init__(self, questions: Sequence[Question], ask: Ask) -> None:
        self._questions = questions
        self._ask = ask
        self._known: dict[tuple[History, int], Array] = {}

    def predict(self, members: Members, questions: Sequence[int]) -> list[Array]:
        histories, place = _histories(members)
        self._learn([(history, question) for history in histories for question in questions])
        return [np.array([self._known[history, question] for history in histories])[place] for question in questions]

    def gains(self, members: Members, candidates: Sequence[int], targets: Sequence[int]) -> Array:
        """Find the gains, asking for all the predictions at once after a few calls have shown that the model works."""
        self.predict(members, targets)
        histories, _ = _histories(members)
        wanted = [(history, question) for history in histories for question in candidates]
        for history, question in list(wanted):
            for option in range(len(self._questions[question].scored)):
                after = (*history[:question], option, *history[question + 1 :])
                wanted += [(after, target) for target in targets]
        self._learn(wanted)
        return super().gains(members, candidates, targets)

    def _learn(self, wanted: list[tuple[History, int]]) -> None:
        new = [pair for pair in dict.fromkeys(wanted) if pair not in self._known]
        results = self._ask([_prompt(self._questions, *pair) for pair in new]) if new else []
        for pair, result in zip(new, results, strict=True):
            if result.distribution:
                chances = np.array(result.distribution) + SMOOTHING
                self._known[pair] = chances / chances.sum()
        for result in results:
            if result.action != "done":
                raise ModelFailed(
                    f"panel.model: a call had no usable answer ({result.outcome}); retry, or open a round"
                )
            if not result.distribution:
                raise Invalid(
                    "it gives no option probabilities; that needs logprobs and at most ten options", "panel.model"
                )


def _histories(members: Members) -> tuple[list[History], Array]:
    """List the distinct histories, and each member's place among them."""
    unique, place = np.unique(members.answers, axis=0, return_inverse=True)
    return list(map(tuple, unique.tolist())), place


def examples_of(
    questions: Sequence[Question], answers: Array, rng: np.random.Generator, most: int = LONGEST_SEQUENCE
) -> Iterator[tuple[prompts.Prompt, int]]:
    """Make one respondent's examples: each answer given those before it, in a random order, in the prompt that is
    served.
    """
    so_far = [UNKNOWN] * len(answers)
    for target in rng.permutation(np.flatnonzero(answers != UNKNOWN))[:most]:
        yield _prompt(questions, so_far, target), int(answers[target])
        so_far[target] = int(answers[target])


def sequences(questions: Sequence[Question], answers: Array, seed: int = 0) -> Iterator[bytes]:
    """Write the examples as JSON lines, for fine-tuning elsewhere."""
    rng = np.random.default_rng(seed)
    for prompt, option in (example for row in answers for example in examples_of(questions, row, rng)):
        turns = {"system": prompt.system, "user": prompt.user, "assistant": json.dumps({"answer": option})}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        yield json.dumps({"messages": messages}).encode() + b"\n"
