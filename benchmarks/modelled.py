"""How close modelled figures come: python -m benchmarks.modelled DATA_FOLDER [REPLICATIONS] [PART OF A CASE'S NAME]

The folder has the datasets ces2024 and twin2k. The truth is each one's whole file, and samples are drawn from it with
replacement.
"""

import sys
from pathlib import Path

import numpy as np

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support.modelled import Trial, shuffled, study_of, unrelated

folder, reps, only = (*sys.argv[1:], *("60", "")[len(sys.argv) - 2 :])
reps = int(reps)


def trial(name, people, each, banner=None, change=lambda crowd: crowd, **how):
    data = Dataset(Path(folder) / name)
    crowd = change(scenarios.wave(data, None))
    # Every question is a scale, so that each has a mean.
    questions = [question.written | {"ordered": True} for question in data.questions]
    return Trial(study_of(questions, crowd, people, each), crowd, banner or data.attribute_names, **how)


CASES = {
    "CES, 10 of 30": lambda: trial("ces2024", 1000, 10, ours=True),
    "CES, 10 of 30, fielded elsewhere": lambda: trial("ces2024", 1000, 10),
    "CES, 10 of 30, raked": lambda: trial("ces2024", 1000, 10, ours=True, raked=["region", "education", "party"]),
    "CES, everything": lambda: trial("ces2024", 1000, 30),
    "CES, everything, raked": lambda: trial("ces2024", 1000, 30, raked=["region", "education", "party"]),
    "CES, everything, 4,000 people": lambda: trial("ces2024", 4000, 30),
    "CES, everything, 20,000 people": lambda: trial("ces2024", 20_000, 30),
    "CES, region by race": lambda: trial("ces2024", 1000, 10, ["region>race"], ours=True),
    "CES, attributes shuffled": lambda: trial(
        "ces2024", 1000, 10, change=lambda crowd: shuffled(crowd, np.random.default_rng(0)), ours=True
    ),
    "Twin-2K, 13 each": lambda: trial("twin2k", 1000, 13, ours=True),
    "Twin-2K, 13 each, fielded elsewhere": lambda: trial("twin2k", 1000, 13),
    "Twin-2K, 13 each, raked": lambda: trial("twin2k", 1000, 13, ours=True, raked=["age", "education", "party"]),
    "Unrelated, 30 questions, 8 columns far apart": lambda: unrelated(30, 8, 0.8, 1000),
    "Unrelated, 30 questions, 2 columns of 2,000": lambda: unrelated(30, 2, 0.3, 4000),
    "Unrelated, 3 questions, 4 columns far apart": lambda: unrelated(3, 4, 0.8, 400),
}
CHECKED = ("CES, 10 of 30", "CES, everything", "CES, 10 of 30, raked", "Twin-2K, 13 each", *list(CASES)[-3:])

for name, make in CASES.items():
    if only in f"error: {name}.":
        for kind, score in make().scores(reps).items():
            print(f"{name}; {kind}: {score}", flush=True)
for name in CHECKED:
    if only in f"check: {name}.":
        stated, std_errors, true = CASES[name]().checks(reps // 2)
        print(
            f"Check of {name}: true {true:.3f}, stated {stated.mean():.3f}, "
            f"mean miss {np.abs(stated - true).mean():.3f}; scatter {stated.std(ddof=1):.3f}, "
            f"stated error {std_errors.mean():.3f}, "
            f"within two errors {(np.abs(stated - true) <= 2 * std_errors).mean():.0%}",
            flush=True,
        )
