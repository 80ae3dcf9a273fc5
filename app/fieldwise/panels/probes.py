"""A quick measure of a response model: held-out people's answers, each predicted from a few of their others."""

import numpy as np

from fieldwise.panels.evaluation import MEASURES, score
from fieldwise.panels.interface import UNKNOWN, Members, ResponseModel

GIVEN = 4  # This many answers are given, as after the paper's four rounds.


class Probes:
    def __init__(self, people: Members, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        usable = np.flatnonzero((people.answers != UNKNOWN).any(axis=1))
        chosen = people.only(np.resize(rng.permutation(usable), count))
        given = np.full_like(chosen.answers, UNKNOWN)
        targets = []
        for row, answers in enumerate(chosen.answers):
            target, *others = rng.permutation(np.flatnonzero(answers != UNKNOWN))[: GIVEN + 1]
            given[row, others] = answers[others]
            targets.append(target)
        self._members = Members(chosen.attributes, given)
        self._targets = np.array(targets)
        self._truth = chosen.answers[np.arange(count), self._targets]

    def measure(self, model: ResponseModel, attributes: bool = True) -> dict[str, float]:
        members = self._members if attributes else Members([{}] * len(self._truth), self._members.answers)
        by_target = {target: np.flatnonzero(self._targets == target) for target in np.unique(self._targets).tolist()}
        predicted = [model.predict(members.only(rows), [target])[0] for target, rows in by_target.items()]
        widest = max(array.shape[1] for array in predicted)
        chances = np.vstack([np.pad(array, ((0, 0), (0, widest - array.shape[1]))) for array in predicted])
        truth = self._truth[np.concatenate(list(by_target.values()))]
        return dict(zip(MEASURES, map(float, score(chances, truth)), strict=True))
