"""How often a table book finds a difference where there is none."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from fieldwise.analysis import waves
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.schemas import TrendRequest
from fieldwise.analysis.tables import book
from fieldwise.auth.callers import SERVICE
from tests.support import borrowing

MARGINS = ["party:Democrat=0.3", "party:Independent=0.2", "party:Republican=0.5"]
CASE = replace(borrowing.CASES["drift, and an importance raised"], settings={"per_respondent": 4})


def _crowd():
    """Region has nothing to do with the answers. One party is not eligible for some questions, and some skip."""
    questions, crowd = borrowing.partisans(10, 5, size=200_000)
    eligible, rng = crowd.eligible.copy(), np.random.default_rng(5)
    eligible[borrowing.republican(crowd), :2] = False
    answers = np.where(eligible & (rng.random(eligible.shape) > 0.05), crowd.answers, np.nan)
    return questions, replace(crowd, eligible=eligible, answers=answers)


def between_columns(people, reps):
    """By kind of row and weighting, the share of tested pairs that get a letter."""
    (questions, crowd), rng, found = _crowd(), np.random.default_rng(0), defaultdict(list)
    for _ in range(reps):
        frame = borrowing.fielded(CASE, questions, crowd, people, rng)
        for name, margin in (("unweighted", []), ("raked", MARGINS)):
            made = book(frame, TablesRequest(banner=["region"], margin=margin), SERVICE)
            for table in made.tables:
                pairs = list(combinations([n for n, each in enumerate(table.bases) if n and not each.small], 2))
                for row in table.rows:
                    letters = sum(len(cell.above) for cell in row.cells)
                    found[name, row.kind].append((letters, len(pairs)))
    return {key: np.divide(*np.sum(each, axis=0)) for key, each in found.items()}


def between_waves(people, reps, returning):
    """The share of changes found significant. The second wave has half as many Republicans, and both are raked."""
    (questions, crowd), rng, found = _crowd(), np.random.default_rng(0), defaultdict(list)
    request, chance = TrendRequest(margin=MARGINS), np.where(borrowing.republican(crowd), 0.5, 1)
    for _ in range(reps):
        first = rng.choice(len(crowd), people, replace=False)
        back = first[rng.random(people) < returning * chance[first]]
        second = np.concatenate([back, rng.choice(len(crowd), people - len(back), p=chance / chance.sum())])
        read = []
        for ids in (first, second):
            ids = ids[np.argsort(borrowing.republican(crowd)[ids] + rng.normal(size=people))]
            frame = borrowing.in_order(CASE, questions, crowd[ids], rng)
            followed = np.array([1 + np.flatnonzero(ids == each)[0] for each in back], int)
            read.append(waves.wave_of(frame, request, TablesRequest(box=1), frame.study.questions, followed, SERVICE))
        for name in read[1].figures:
            change = waves.point_of(read[1], read[0], name, reworded=False).change
            found["means" if name[1] is None else "shares"].append(change.significant)
    return {key: np.mean(each) for key, each in found.items()}
