"""The elicitation paper's protocol, on a dataset folder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from fieldwise.errors import Invalid, quoted, validated
from fieldwise.imports.datasets import Dataset
from fieldwise.panels.elicitation import Elicitor
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel
from fieldwise.stats.arrays import Array, ratio
from fieldwise.values import Name, require_unique

TIERS = (0.5, 0.3, 0.1, 0.05)
MEASURES = ("accuracy", "brier", "perplexity")

METHODS: dict[str, dict[str, Any]] = {
    "highest gain": {"selection": "gain"},
    "k-means, imputing (the paper's)": {"selection": "k-means", "impute": True},
    "baseline: random question, random members": {"selection": "random", "greedy": False},
    "baseline: random members": {"selection": "random"},
    "baseline: random members, imputing": {"selection": "random", "impute": True},
    "ablation: k-means, random question, imputing": {"selection": "k-means", "impute": True, "greedy": False},
    "ablation: k-means, not imputing": {"selection": "k-means"},
}


class Trial(BaseModel):
    candidates: list[Name] = Field(min_length=1)
    targets: list[Name] = Field(min_length=1)


class Protocol(BaseModel):
    splits: dict[str, list[Name]]
    trials: list[Trial] = Field(min_length=1)


@dataclass(frozen=True)
class Scores:
    by_round: list[dict[str, float]]  # The first entry is from before the first round.
    by_member: Array  # This is each member's accuracy after the last round.


class PanelTrials:
    def __init__(self, data: Dataset, trials: int | None = None, members: int | None = None, seed: int = 0) -> None:
        self._seed = seed
        self.questions = data.questions
        answers = np.full(data.answers.shape, UNKNOWN, np.int16)
        for number, question in enumerate(data.questions):
            for value, place in question.places.items():
                answers[data.answers[:, number] == value, number] = place
        protocol = self._protocol(data)
        everyone = Members(data.attributes, answers)
        test = np.isin(data.ids, protocol.splits.get("test", []))
        known = (
            np.isin(
                data.ids, [person_id for name, ids in protocol.splits.items() if name != "test" for person_id in ids]
            )
            & ~test
        )
        if not test.any() or not known.any():
            raise Invalid("protocol.json: its splits need a test list and a train list, with ids from answers.csv")
        self.known = everyone.only(np.flatnonzero(known))
        self.test = everyone.only(np.flatnonzero(test)[:members])
        numbers = {question.id: number for number, question in enumerate(data.questions) if question.options}
        for names in (trial.candidates + trial.targets for trial in protocol.trials):
            try:
                require_unique("trials", "among a trial's candidates and targets, the question", names)
            except ValueError as error:
                raise Invalid(str(error), "protocol.json") from None
            for name in set(names) - numbers.keys():
                raise Invalid(f"protocol.json: questions.json has no {quoted(name)} with options")
        self.trials = [
            ([numbers[n] for n in t.candidates], [numbers[n] for n in t.targets]) for t in protocol.trials[:trials]
        ]

    def _protocol(self, data: Dataset) -> Protocol:
        """Read the protocol.

        Without one, a third of the people are the test, in ten draws with a fifth of the questions as targets.
        """
        if (data.folder / "protocol.json").exists():
            return validated(Protocol, data.json("protocol.json"), "protocol.json: ")
        rng = np.random.default_rng(self._seed)
        names = [question.id for question in data.questions if question.options]
        if len(names) < 2:
            raise Invalid("questions.json: a panel needs at least two questions with options")
        ids = rng.permutation(data.ids).tolist()
        size = min(max(len(names) // 5, 1), 5)
        draws = [rng.permutation(names).tolist() for _ in range(10)]
        trials = [Trial(targets=draw[:size], candidates=draw[size:][:20]) for draw in draws]
        return Protocol(splits={"test": ids[: len(ids) // 3], "train": ids[len(ids) // 3 :]}, trials=trials)

    def run(
        self,
        models: tuple[ResponseModel, ResponseModel],
        method: dict[str, Any],
        share: float,
        rounds: int,
        advance: Callable[[], None] = lambda: None,
    ) -> Scores:
        """Score a method. Each figure is a mean over the targets, and then over the trials."""
        truth = self.test.answers
        rng = np.random.default_rng(self._seed)
        scores = []
        count = round(share * len(truth))
        right, scored = np.zeros((2, len(truth)))
        if share and not count:
            raise Invalid(f"--share: {share:g} of {len(truth):,} members is nobody; raise it")
        nothing = Members(self.test.attributes, np.full_like(truth, UNKNOWN))
        for candidates, targets in self.trials:
            elicitor = Elicitor(*models, targets, **method)
            members = nothing
            asked = list[int]()
            by_round = []
            for step in range(rounds + 1):
                available = {candidate: np.ones(len(truth), bool) for candidate in candidates if candidate not in asked}
                if step and count and available:
                    question, rows, _ = elicitor.choose(members, asked, available, count, rng)
                    invited = np.isin(np.arange(len(truth)), rows)
                    members = members.with_answers(question, np.where(invited, truth[:, question], UNKNOWN))
                    asked.append(question)
                pairs = list(zip(elicitor.predict(members, asked), truth[:, targets].T, strict=True))
                if not (
                    each_target := [score(p[y != UNKNOWN], y[y != UNKNOWN]) for p, y in pairs if (y != UNKNOWN).any()]
                ):
                    raise Invalid("answers.csv: no test person has answered a trial's targets")
                by_round.append(np.mean(each_target, axis=0))
            right += sum(p.argmax(axis=1) == y for p, y in pairs)
            scored += sum(y != UNKNOWN for _, y in pairs)
            scores.append(by_round)
            advance()
        return Scores(
            [dict(zip(MEASURES, means, strict=True)) for means in np.mean(scores, axis=0).tolist()],
            ratio(right, scored),
        )


def score(chances: Array, truth: Array) -> tuple[float, float, float]:
    hit = truth[:, None] == np.arange(chances.shape[1])
    surprise = -np.log(np.maximum(chances[hit], 1e-12)).mean()
    return (chances.argmax(axis=1) == truth).mean(), ((chances - hit) ** 2).sum(axis=1).mean(), np.exp(surprise)


def tiers(result: Scores, unobserved: Scores, observed: Scores) -> list[float]:
    """Find the accuracy among the members who gain most from being asked every round rather than never."""
    order = np.argsort(unobserved.by_member - observed.by_member, kind="stable")
    return [float(result.by_member[order[: max(round(share * len(order)), 1)]].mean()) for share in TIERS]
