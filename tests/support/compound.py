"""Coverage of the kinds whose answer is several numbers."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.callers import SERVICE
from tests.support import borrowing
from tests.support.studies import scale


def scores(people, reps):
    """By kind: coverage, the worst option's, and error as a share of that without borrowing.

    Republicans come late, one region is ineligible, and a tenth skip.
    """
    rng, (questions, crowd) = np.random.default_rng(1), borrowing.partisans(6, 5)
    liking = (crowd.answers[:, :4] - 3) / 2 + rng.normal(size=(len(crowd), 4)) + [1, 0, -0.5, -1.5]
    amounts = np.exp(liking) / np.exp(liking).sum(axis=1, keepdims=True)
    numbers = {"multi": liking > 0, "rank": (-liking).argsort().argsort() + 1, "allocate": 100 * amounts}
    questions += [scale(kind, 4, kind=kind) | ({"total": 100} if kind == "allocate" else {}) for kind in numbers]
    eligible = np.tile((crowd.attributes["region"] != "W")[:, None], 3)
    answered = eligible & (rng.random(eligible.shape) > 0.1)
    answers = np.hstack([crowd.answers, np.where(answered, 1, np.nan)])
    crowd = replace(
        crowd,
        answers=answers,
        eligible=np.hstack([crowd.eligible, eligible]),
        predictions=answers * np.nan,
        numbers={6 + place: each * 1.0 for place, each in enumerate(numbers.values())},
    )
    truth = {kind: each[answered[:, place]].mean(axis=0) for place, (kind, each) in enumerate(numbers.items())}
    case, rows = (
        replace(borrowing.CASES["drift, and an importance raised"], settings={"per_respondent": 3}),
        defaultdict(list),
    )
    for _ in range(reps):
        frame = borrowing.fielded(case, questions, crowd, people, rng)
        both = (
            estimates(frame, EstimatesRequest(question=list(numbers), borrow=each), SERVICE) for each in (True, False)
        )
        for row, plain in zip(*(each.estimates for each in both), strict=True):
            true = truth[row.question_id][int(row.option) - 1]
            errors = ((each.estimate - true) ** 2 for each in (row, plain))
            rows[row.question_id].append((row.ci_low <= true <= row.ci_high, *errors))
    found = {kind: np.reshape(each, (reps, 4, 3)).mean(axis=0) for kind, each in rows.items()}
    return {kind: (x[:, 0].mean(), x[:, 0].min(), x[:, 1].sum() / x[:, 2].sum()) for kind, x in found.items()}
