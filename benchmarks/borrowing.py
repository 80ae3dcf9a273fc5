"""Whether borrowing is safe: python -m benchmarks.borrowing CES_FOLDER [REPLICATIONS] [PART OF A CASE'S NAME]"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support import borrowing

folder, reps, only = (*sys.argv[1:], *("400", "")[len(sys.argv) - 2 :])
data = Dataset(Path(folder))
crowd = scenarios.wave(data, None)


def shuffled(rng):
    return replace(crowd, answers=rng.permuted(crowd.answers, axis=0))


def useless(crowd, rng):
    return replace(crowd, predictions=rng.uniform(1, 2, crowd.answers.shape))


NOTHING_TO_GAIN = {
    "shuffled columns, 200 people": (200, 10, shuffled),
    "shuffled columns, 30 people": (30, 10, shuffled),
    "shuffled columns, one question each": (300, 1, shuffled),
    "shuffled columns, a useless LLM": (200, 10, lambda rng: useless(shuffled(rng), rng)),
    "30 people": (30, 10, lambda rng: crowd),
    "one question each": (300, 1, lambda rng: crowd),
    "a useless LLM": (200, 10, lambda rng: useless(crowd, rng)),
}
for name, (people, each, draw) in NOTHING_TO_GAIN.items():
    if only in f"null: {name}":
        study = scenarios.interview(data, "question", {}, {}, [], completes=people, per_respondent=each)
        print("{}: error {:.3f} ±{:.3f}".format(name, *borrowing.error_ratio(study, draw, int(reps) // 4)), flush=True)

# The twelve questions that follow party most, which is where a mismatch between the sides would show.
republican = borrowing.republican(crowd)
twelve = np.sort(np.argsort(-np.abs(crowd.answers[republican].mean(0) - crowd.answers[~republican].mean(0)))[:12])
tables = {name: getattr(crowd, name)[:, twelve] for name in ("answers", "eligible", "predictions")}
real = [data.questions[n].written for n in twelve], replace(crowd, **tables)
for name, case in borrowing.CASES.items():
    if only in f"case: {name}":
        people = borrowing.partisans(6, 5) if case.nominal else real
        for kind, score in borrowing.scores(case, *people, 600, int(reps)).items():
            print(f"{name}; {kind}: {score}", flush=True)
if only in "case: five-point scales":
    for kind, score in borrowing.scores(borrowing.Case(), *borrowing.partisans(12, 5), 600, int(reps)).items():
        print(f"five-point scales; {kind}: {score}", flush=True)
